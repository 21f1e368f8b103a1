//! The basic types that the rest of the library uses: languages, targets, selectors, errors and problems. Nothing here
//! reads a manifest or a source, or knows how a compiler is called.
//!
//! Internal to kernelfan: this API may change in any release.

#![allow(missing_docs, reason = "most items are public only for kernelfan's other crates")]

mod bundle_format;
mod catalog;
mod counter;
mod error;
pub mod file_start;
mod flags;
mod glob;
mod host_format;
mod language;
mod located;
mod macro_name;
mod paths;
mod problem;
mod selector;
mod target;
mod target_list;
mod toolchain_entry;
mod variant;

pub use bundle_format::BundleFormat;
pub use catalog::{Gpu, Vendor};
pub use counter::{Counter, PassThrough, Verdict};
pub use error::{AnyError, Error, ErrorKind, Place, Result};
pub use flags::split_flags;
pub use glob::Glob;
pub use host_format::HostFormat;
pub use language::{Cudart, Emit, Language, Sample, ToolKind, Trial};
pub use located::Located;
pub use macro_name::check_macro_name;
pub use paths::{from_root, resolved};
pub use problem::{Cause, Problem};
pub use selector::{NameSelector, TargetSelector, is_glob, selects};
pub use target::{Arch, Compilers, ListedBy, Target};
pub use toolchain_entry::ToolchainEntry;
pub use variant::VariantValue;

/// The Rust that finds the best code for a GPU. The module that `embed` writes has a copy.
pub const LOOKUP_SOURCE: &str = include_str!("lookup.rs");
