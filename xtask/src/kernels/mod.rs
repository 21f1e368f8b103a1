//! The tasks that build kernels through the library. Compiling that takes a minute, which the other tasks are spared:
//! without the feature `library`, xtask starts itself again with it.

#[cfg(feature = "library")]
mod building;
#[cfg(feature = "library")]
mod gpu_test;

use std::path::PathBuf;

use anyhow::Result;

#[derive(clap::Subcommand)]
pub(crate) enum Task {
    /// Install the AMD compiler if it is missing, and build targets.toml for its devices and for today's GPUs
    Build,
    /// Build kernels for this machine's NVIDIA GPU, run them, and compare with the CPU
    GpuTest {
        /// On a machine without clang: take the OpenCL kernel from this out-dir of kernels/vendors
        #[arg(long, value_name = "FOLDER")]
        prebuilt: Option<PathBuf>,
    },
}

#[cfg(feature = "library")]
pub(crate) fn run(task: Task) -> Result<()> {
    match task {
        Task::Build => building::run(),
        Task::GpuTest { prebuilt } => gpu_test::run(prebuilt.as_deref()),
    }
}

#[cfg(not(feature = "library"))]
pub(crate) fn run(_: Task) -> Result<()> {
    let mut again = crate::programs::cargo();
    again
        .args(["run", "--quiet", "--package=xtask", "--features=library", "--"])
        .args(std::env::args_os().skip(1));
    crate::programs::run(again.current_dir("."))
}
