//! Builds GPU kernels (OpenCL C, HIP, CUDA, OpenMP offload) for many GPUs at once, and caches them.
//!
//! ```no_run
//! use kernelfan::{Build, Manifest};
//!
//! let report = Build::new(Manifest::load("targets.toml")?.define("TILE", 16)).run()?;
//! for unit in report.units() {
//!     println!("{} for {}: {:?}", unit.kernel(), unit.target().name(), unit.output());
//! }
//! println!("{}", report.summary());
//! # Ok::<(), kernelfan::Error>(())
//! ```
//!
//! Every call blocks and runs its own threads, inside a tokio runtime or outside one.
//! Only [`embed`] and [`Build::embed`], which are for build.rs, print anything.

// A one-way stack: each of these uses only those above it. `tests/layers.rs` holds the order.
mod error;

mod file_start;

mod model;

mod inspect;

mod manifest;

mod graph;

mod toolchain;

mod plan;

mod compile;

mod report;

mod build;

#[cfg(feature = "baseline")]
mod baseline;

pub mod package;

#[cfg(feature = "analysis")]
mod foreign;

mod disassembly;

#[cfg(feature = "launcher")]
mod launcher;

mod embed;

// Its seeds come from compilers that only Linux has.
#[cfg(all(test, target_os = "linux"))]
mod fuzz;

#[cfg(feature = "baseline")]
pub use baseline::{Baseline, Comparison, Regression, Tolerance};
pub use build::{
    Build, CacheCheck, CachePruning, CacheStats, Event, Footprint, Interrupt, LauncherStats, Session,
    has_device_code,
};
pub use disassembly::Disassembler;
#[cfg(feature = "analysis")]
pub use disassembly::{Block, FunctionListing, Holder, Instruction, InstructionMix, SourceLine};
pub use embed::embed;
pub use error::{Error, ErrorKind, Place, Result};
pub use inspect::{Diagnostic, Severity};
pub use kernelfan_engine::Role;
#[cfg(feature = "launcher")]
pub use launcher::{Launched, launch};
pub use manifest::{CodeObjectVersion, Generate, Kernel, Manifest, OptLevel};
pub use model::{
    Argument, Cause, CodeVersions, Condition, Cudart, Emit, Figure, Function, Gpu, Language, Problem, Sample,
    Target, Trial, VariantValue, Vendor,
};
pub use report::{
    Bundle, BundleRecord, JobRecord, Origin, Report, ReportRecord, SkippedKernel, Status, Step, Unit,
    UnitRecord,
};
pub use toolchain::Toolchain;
