//! Turns one kernel into one output: finds a toolchain, plans its commands, and runs them as a graph of cached steps.
//! It is independent of the manifest, the out-dir and other compiles.
//!
//! Internal to kernelfan: this API may change in any release.

#![allow(missing_docs, reason = "most items are public only for kernelfan's other crates")]

pub mod argv;
pub mod backends;
mod compile;
pub mod discover;
pub mod graph;
mod link;
pub mod plan;
mod request;
pub mod strategies;
mod toolchains;
pub mod vulkan;

use argv::flags::define as define_directive;
pub use argv::flags::header_paths;
pub use argv::source_positions::SourcePositions;
pub use argv::words::{Bindings, Word};
use backends::bitcode_split::{BITCODE, BitcodeSplit, DESCRIBE_FRAMES, LIBRARY, PART, PRECOMPILED};
pub use compile::{Compile, Compiled, Notes};
use discover::clang::as_clang;
pub use link::bundlers::{BundleKind, BundleMember, check_bundle};
pub use link::host_library::{HostTarget, Linking};
pub use plan::{CompilePlan, DriverSplit, DriverSteps, Split, Stage, StageInput};
pub use request::{CompileOptions, DeviceLinking, PlanRequest, extension};
pub use toolchains::{Toolchain, Toolchains};
