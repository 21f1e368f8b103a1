//! Asks this machine's GPU drivers what devices they have, and has them load built code.
//!
//! Drivers are opened at run time, so a program that uses this crate starts on a machine with none. The crate is
//! independent of manifests, compilers and the terminal.

#![warn(missing_docs, clippy::undocumented_unsafe_blocks)]

mod amdkfd;
mod cuda;
mod device;
mod error;
mod hip;
mod image;
mod library;
mod opencl;
#[cfg(feature = "launch")]
mod run;
#[cfg(feature = "launch")]
mod saxpy;
mod target;
#[cfg(feature = "vulkan")]
mod vulkan;

use std::fmt;
use std::path::Path;

pub use device::{Device, Survey};
pub use error::Error;
#[cfg(feature = "launch")]
pub use run::run_saxpy;
#[cfg(all(feature = "launch", feature = "vulkan"))]
pub use vulkan::run_shader;

/// With this variable set to `figures` or `instructions`, a program that links this crate only has RADV compile a module.
/// Its arguments are the driver's library, the file for the report, the module, the same with names, and each `NAME=VALUE`.
pub const RADV_JOB: &str = "KERNELFAN_RADV_JOB";
/// Whether this program obeys [`RADV_JOB`].
pub const HAS_RADV_JOB: bool = cfg!(all(feature = "vulkan", target_os = "linux"));

/// A driver that can load code.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Driver {
    /// NVIDIA's driver API. It takes a cubin, PTX text or a fatbin.
    Cuda,
    /// Any OpenCL platform. It takes a program binary or SPIR-V.
    OpenCl,
    /// AMD's HIP runtime. It takes a code object or an offload bundle.
    Hip,
    /// Vulkan's loader. It takes SPIR-V, on any device.
    Vulkan,
}

impl fmt::Display for Driver {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Cuda => "CUDA",
            Self::OpenCl => "OpenCL",
            Self::Hip => "HIP",
            Self::Vulkan => "Vulkan",
        })
    }
}

/// Lists the devices that OpenCL, CUDA and Linux's amdkfd report, in that order.
///
/// A GPU that two of them know is listed twice. A driver that is absent or fails leaves a note.
pub fn survey() -> Survey {
    let mut survey = Survey::default();
    opencl::survey(&mut survey);
    cuda::survey(&mut survey);
    amdkfd::survey(Path::new(amdkfd::TOPOLOGY), &mut survey);
    survey
}

/// Has `driver` load `code` on its first device whose arch is `target`, and unloads it. No kernel runs. Gives the
/// device's name, which but for Vulkan is `target`.
///
/// `target` is compared with [`Device::arch`], so it is `sm_90` for code built for `sm_90a` or `compute_80`,
/// and `gfx90a` for `gfx90a:xnack-`. The target `spirv64` picks any OpenCL device that takes SPIR-V.
/// PTX needs no trailing NUL.
///
/// The driver parses `code` inside this process, so pass only code that you would trust as a library.
///
/// # Errors
///
/// [`Error::Unavailable`] says nothing about the code. [`Error::Refused`] and [`Error::Invalid`] do.
pub fn load(driver: Driver, target: &str, code: &[u8]) -> Result<String, Error> {
    let (image, loaded) = (image::Image::new(code)?, |()| target.to_owned());
    match driver {
        Driver::Cuda => cuda::load(target, &image).map(loaded),
        Driver::OpenCl => opencl::load(target, &image).map(loaded),
        #[cfg(feature = "vulkan")]
        Driver::Vulkan => vulkan::load(code),
        #[cfg(not(feature = "vulkan"))]
        Driver::Vulkan => Err(Error::unavailable(driver, "needs kernelfan's feature `vulkan`")),
        Driver::Hip => hip::load(target, &image).map(loaded),
    }
}
