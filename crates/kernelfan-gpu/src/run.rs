//! Runs the saxpy kernel through whichever driver is asked for.

use crate::image::Image;
use crate::saxpy::Saxpy;
use crate::{Driver, Error, cuda, opencl};

/// Loads `code` as [`load`](crate::load) does, runs its `saxpy` in blocks of 64, and copies `y` back.
///
/// The entry point must be `saxpy(float a, const float *x, float *y, unsigned n)`, with an unmangled name.
/// The last block is whole, so the kernel must do nothing at an index of `n` or more.
///
/// # Errors
///
/// Those of [`load`](crate::load), and [`Error::Refused`] when the launch fails. `x` and `y` must be of one
/// length, which is not zero. [`Driver::Hip`] is always [`Error::Unavailable`].
pub fn run_saxpy(
    driver: Driver,
    target: &str,
    code: &[u8],
    a: f32,
    x: &[f32],
    y: &mut [f32],
) -> Result<(), Error> {
    if x.len() != y.len() || x.is_empty() {
        return Err(Error::Invalid { reason: "x and y must be of one length, which is not zero" });
    }
    let n = u32::try_from(x.len()).map_err(|_| Error::Invalid { reason: "x and y are too long" })?;
    let (image, saxpy) = (Image::new(code)?, Saxpy { a, x, y, n });
    match driver {
        Driver::Cuda => cuda::launch::run(target, &image, saxpy),
        Driver::OpenCl => opencl::launch::run(target, &image, saxpy),
        Driver::Hip | Driver::Vulkan => Err(Error::unavailable(driver, "cannot run this kernel")),
    }
}
