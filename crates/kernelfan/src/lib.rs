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

#[cfg(feature = "baseline")]
mod baseline;
mod build;
mod disassembly;
mod embed;
// Its seeds come from compilers that only Linux has.
#[cfg(all(test, target_os = "linux"))]
mod fuzz;
#[cfg(feature = "analysis")]
mod import;
#[cfg(feature = "launcher")]
mod launch;
mod manifest;
pub mod package;
mod plan;
mod report;

#[cfg(feature = "baseline")]
pub use baseline::{Baseline, Comparison, Regression, Tolerance};
pub use build::{Build, CacheCheck, CachePruning, CacheStats, Event, Interrupt, LauncherStats, Session};
pub use disassembly::Disassembler;
pub use embed::embed;
#[cfg(feature = "analysis")]
pub use kernelfan_analysis::tuning::listing::{
    Block, FunctionListing, Holder, Instruction, InstructionMix, SourceLine,
};
pub use kernelfan_compile::Toolchain;
pub use kernelfan_engine::{JobRecord, Role};
pub use kernelfan_inspect::{Argument, CodeVersions, Diagnostic, Figure, Function, Severity};
#[cfg(feature = "launcher")]
pub use kernelfan_launcher::Launched;
pub use kernelfan_model::{
    Cause, Cudart, Emit, Error, ErrorKind, Language, Problem, Result, Target, VariantValue, Vendor,
};
#[cfg(feature = "launcher")]
pub use launch::launch;
pub use manifest::{CodeObjectVersion, Generate, Kernel, Manifest, OptLevel};
pub use report::{
    Bundle, BundleRecord, Origin, Report, ReportRecord, SkippedKernel, Status, Step, Unit, UnitRecord,
};

/// What only the `kernelfan` command needs. It may change in any release.
#[doc(hidden)]
pub mod internal {
    pub use kernelfan_analysis::short_names::{is_named, short_names};
    pub use kernelfan_inspect::{Condition, has_device_code};
    #[cfg(feature = "launcher")]
    pub use kernelfan_launcher::{call, history};
    pub use kernelfan_model::{Gpu, Place, Sample, Trial, Verdict};

    pub use crate::build::WatchedInputs;
    pub use crate::report::devices_in_words;
}

/// This differs between any two versions of the library's code, released or not. It is in the keys of what depends on
/// that code, and not only on a compiler: the answers of probes, the looser keys of steps, the out-dir's snapshot and
/// the launcher's notes.
const CODE_DIGEST: &str = concat!(env!("CARGO_PKG_VERSION"), "+", env!("KERNELFAN_SOURCE_HASH"));
