//! The words that the rest of the library is written in: languages, targets, selectors, figures and problems.
//! Nothing here reads a manifest or a source, or knows how a compiler is called.

mod budget;
mod catalog;
mod condition;
mod figure;
mod glob;
mod host_format;
mod language;
mod launch_counter;
mod located;
mod paths;
mod problem;
mod selector;
mod target;
mod target_list;
mod variant;

pub(crate) use budget::{Budget, breaches};
pub use catalog::{Gpu, Vendor};
pub use condition::Condition;
pub use figure::{Argument, CodeVersions, Figure, Function};
pub(crate) use glob::Glob;
pub(crate) use host_format::HostFormat;
pub(crate) use language::ToolKind;
pub use language::{Cudart, Emit, Language, Sample, Trial};
pub(crate) use launch_counter::{LaunchCounter, PassThrough};
pub(crate) use located::Located;
pub(crate) use paths::{from_root, resolved};
pub use problem::{Cause, Problem};
pub(crate) use selector::{NameSelector, TargetSelector, is_glob, selects};
pub use target::Target;
pub(crate) use target::{Arch, Compilers, ListedBy};
pub use variant::VariantValue;
