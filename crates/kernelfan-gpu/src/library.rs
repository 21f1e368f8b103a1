//! Opens a driver's shared library and wraps its C interface: function tables, strings and clean-up.

use std::ffi::{CStr, c_char, c_void};

use libloading::Library;

use crate::{Driver, Error};

/// An opaque handle to one of the driver's objects.
pub(crate) type Handle = *mut c_void;

/// Declares a table of C functions, with a `find` that fills it or names the function that is missing.
///
/// Each signature must be the one in the vendor's header.
macro_rules! functions {
    ($(#[$doc:meta])* $table:ident { $(fn $name:ident($($arg:ident: $ty:ty),* $(,)?) -> $ret:ty;)* }) => {
        $(#[$doc])*
        #[allow(non_snake_case, clippy::type_complexity)]
        pub(crate) struct $table {
            $(pub $name: unsafe extern "system" fn($($arg: $ty),*) -> $ret,)*
        }

        impl $table {
            pub(crate) fn find(
                driver: $crate::Driver,
                library: &'static libloading::Library,
            ) -> Result<Self, $crate::Error> {
                let lacks = |name| $crate::Error::unavailable(driver, format!("is too old: it lacks {name}"));
                Ok(Self {
                    $($name: {
                        // SAFETY: the field's type is the function's signature, and the library stays loaded.
                        let symbol = unsafe { library.get(stringify!($name)) };
                        *symbol.map_err(|_| lacks(stringify!($name)))?
                    },)*
                })
            }
        }
    };
}
pub(crate) use functions;

/// What `driver`'s library may be called on this system.
fn names(driver: Driver) -> &'static [&'static str] {
    match (driver, std::env::consts::OS) {
        (Driver::Cuda, "windows") => &["nvcuda.dll"],
        (Driver::Cuda, _) => &["libcuda.so.1"],
        (Driver::OpenCl, "windows") => &["OpenCL.dll"],
        (Driver::OpenCl, "macos") => &["/System/Library/Frameworks/OpenCL.framework/OpenCL"],
        (Driver::OpenCl, _) => &["libOpenCL.so.1"],
        (Driver::Vulkan, "windows") => &["vulkan-1.dll"],
        (Driver::Vulkan, _) => &["libvulkan.so.1", "libvulkan.1.dylib"],
        (_, "windows") => &["amdhip64_7.dll", "amdhip64_6.dll", "amdhip64.dll"],
        _ => &["libamdhip64.so", "libamdhip64.so.7", "libamdhip64.so.6", "libamdhip64.so.5"],
    }
}

/// Opens the first of the driver's libraries that loads. It is never closed, since drivers leave threads and exit handlers.
pub(crate) fn open(driver: Driver) -> Result<&'static Library, Error> {
    let mut first_cause = None;
    for &name in names(driver) {
        // SAFETY: these are the vendors' libraries, whose initialisers ask nothing of the process.
        match unsafe { Library::new(name) } {
            Ok(library) => return Ok(Box::leak(Box::new(library))),
            Err(error) => {
                // The source holds the dynamic linker's message, which names what is missing.
                let cause = std::error::Error::source(&error).unwrap_or(&error).to_string();
                first_cause.get_or_insert(cause);
            }
        }
    }
    Err(Error::unavailable(driver, format!("was not found ({})", first_cause.unwrap_or_default())))
}

/// The text before the first NUL, without the padding that some drivers add.
pub(crate) fn text(bytes: &[u8]) -> String {
    let bytes = bytes.split(|&byte| byte == 0).next().unwrap_or_default();
    String::from_utf8_lossy(bytes).trim().to_owned()
}

/// A driver's name for `status`, or the number where it gave none.
///
/// # Safety
///
/// `name` is null or a C string.
pub(crate) unsafe fn error_name(name: *const c_char, status: i32) -> String {
    if name.is_null() {
        return format!("error {status}");
    }
    // SAFETY: it is not null, so the caller promises a C string.
    text(unsafe { CStr::from_ptr(name) }.to_bytes())
}

/// Runs a clean-up when dropped, so that an early return leaks nothing on the device.
pub(crate) struct Defer<F: FnMut() -> i32>(pub F);

impl<F: FnMut() -> i32> Drop for Defer<F> {
    fn drop(&mut self) {
        // A failed release changes nothing about the answer.
        (self.0)();
    }
}
