//! Loads AMD code through the HIP runtime. It lists no devices: amdkfd does that without ROCm.

use std::ffi::{c_char, c_int, c_uint, c_void};
use std::ptr;

use crate::error::Failure;
use crate::image::Image;
use crate::library::{self, Defer, Handle, functions};
use crate::{Driver, Error, target};

const NO_DEVICE: c_int = 100;

/// Several times the size of `hipDeviceProp_t` in any release.
#[repr(C, align(8))]
struct Properties([u8; 8192]);

functions! {
    Hip {
        fn hipGetErrorName(status: c_int) -> *const c_char;
        fn hipInit(flags: c_uint) -> c_int;
        fn hipGetDeviceCount(count: *mut c_int) -> c_int;
        fn hipGetDeviceProperties(properties: *mut c_void, device: c_int) -> c_int;
        fn hipGetDevice(device: *mut c_int) -> c_int;
        fn hipSetDevice(device: c_int) -> c_int;
        fn hipModuleLoadData(module: *mut Handle, image: *const c_void) -> c_int;
        fn hipModuleUnload(module: Handle) -> c_int;
    }
}

pub(crate) fn load(target: &str, image: &Image) -> Result<(), Error> {
    let hip = Hip::find(Driver::Hip, library::open(Driver::Hip)?)?;
    let device = hip.device(target).map_err(Failure::unavailable)?;
    let device = device.ok_or_else(|| Error::no_device(Driver::Hip, target))?;

    let mut previous = 0;
    // SAFETY: the pointer is to a live int.
    hip.check("hipGetDevice", unsafe { (hip.hipGetDevice)(&mut previous) }).map_err(Failure::unavailable)?;
    // SAFETY: the call takes only a number.
    hip.check("hipSetDevice", unsafe { (hip.hipSetDevice)(device) }).map_err(Failure::unavailable)?;
    // SAFETY: the call takes only a number.
    let _restore = Defer(|| unsafe { (hip.hipSetDevice)(previous) });

    let mut module = ptr::null_mut();
    // SAFETY: the image is as long as its header says, and outlives the module.
    let status = unsafe { (hip.hipModuleLoadData)(&mut module, image.as_ptr()) };
    hip.check("hipModuleLoadData", status).map_err(Failure::refused)?;
    // SAFETY: the module was loaded above and is not used again.
    unsafe { (hip.hipModuleUnload)(module) };
    Ok(())
}

impl Hip {
    fn check(&self, call: &'static str, status: c_int) -> Result<(), Failure> {
        if status == 0 {
            return Ok(());
        }
        // SAFETY: the runtime answers any status with a static C string.
        let name = unsafe { library::error_name((self.hipGetErrorName)(status), status) };
        Err(Failure { driver: Driver::Hip, call, name })
    }

    fn device(&self, arch: &str) -> Result<Option<c_int>, Failure> {
        // Counting comes first: it says plainly that there is no device, where hipInit blames an invalid one.
        let mut count = 0;
        // SAFETY: the pointer is to a live int, and the runtime starts itself on any call.
        match unsafe { (self.hipGetDeviceCount)(&mut count) } {
            NO_DEVICE => return Ok(None),
            status => self.check("hipGetDeviceCount", status)?,
        }
        // SAFETY: zero is the only valid flag.
        self.check("hipInit", unsafe { (self.hipInit)(0) })?;
        for device in 0..count {
            let mut properties = Properties([0; 8192]);
            // SAFETY: the buffer is aligned for the structure and larger than it.
            let status = unsafe { (self.hipGetDeviceProperties)((&raw mut properties).cast(), device) };
            self.check("hipGetDeviceProperties", status)?;
            if target_id(&properties.0).is_some_and(|id| target::arch(&id) == arch) {
                return Ok(Some(device));
            }
        }
        Ok(None)
    }
}

/// Finds `gcnArchName` by its text, since its offset differs between releases.
fn target_id(properties: &[u8]) -> Option<String> {
    let after_name = properties.get(256..)?;
    let start = after_name.windows(3).position(|bytes| bytes == b"gfx")?;
    target::amd_from_name(&library::text(after_name.get(start..)?))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn finds_the_target_id_at_any_offset() {
        for offset in [396, 1160] {
            let properties = [b"gfx000", &vec![0; offset - 6][..], b"gfx90a:xnack-\0\x01"].concat();
            assert_eq!(target_id(&properties).unwrap(), "gfx90a:xnack-");
        }
    }
}
