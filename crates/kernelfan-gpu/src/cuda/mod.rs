//! Lists NVIDIA GPUs and loads code on them through the CUDA driver API. It needs no toolkit.

#[cfg(feature = "launch")]
pub(crate) mod launch;

use std::ffi::{c_char, c_int, c_uint, c_void};
use std::ptr;

use libloading::Library;

use crate::error::Failure;
use crate::image::Image;
use crate::library::{self, Defer, Handle, functions};
use crate::{Device, Driver, Error, Survey, target};

const WARP_SIZE: c_int = 10;
const MULTIPROCESSOR_COUNT: c_int = 16;
const COMPUTE_CAPABILITY_MAJOR: c_int = 75;
const COMPUTE_CAPABILITY_MINOR: c_int = 76;

const JIT_ERROR_LOG_BUFFER: c_int = 5;
const JIT_ERROR_LOG_BUFFER_SIZE_BYTES: c_int = 6;

const NO_DEVICE: c_int = 100;
const JIT_COMPILER_NOT_FOUND: c_int = 221;
const JIT_COMPILATION_DISABLED: c_int = 223;

// Where cuda.h renames a function to `_v2`, the plain symbol is an older one with other types or rules.
functions! {
    Api {
        fn cuGetErrorName(status: c_int, name: *mut *const c_char) -> c_int;
        fn cuInit(flags: c_uint) -> c_int;
        fn cuDriverGetVersion(version: *mut c_int) -> c_int;
        fn cuDeviceGetCount(count: *mut c_int) -> c_int;
        fn cuDeviceGet(device: *mut c_int, ordinal: c_int) -> c_int;
        fn cuDeviceGetName(name: *mut c_char, len: c_int, device: c_int) -> c_int;
        fn cuDeviceGetAttribute(value: *mut c_int, attribute: c_int, device: c_int) -> c_int;
        fn cuDeviceTotalMem_v2(bytes: *mut usize, device: c_int) -> c_int;
        fn cuDevicePrimaryCtxRetain(context: *mut Handle, device: c_int) -> c_int;
        fn cuDevicePrimaryCtxRelease_v2(device: c_int) -> c_int;
        fn cuCtxPushCurrent_v2(context: Handle) -> c_int;
        fn cuCtxPopCurrent_v2(context: *mut Handle) -> c_int;
        fn cuModuleLoadDataEx(
            module: *mut Handle, image: *const c_void, count: c_uint, options: *mut c_int,
            values: *mut *mut c_void,
        ) -> c_int;
        fn cuModuleUnload(module: Handle) -> c_int;
    }
}

functions! {
    /// From CUDA 12.4 on.
    LazyLoading {
        fn cuModuleGetFunctionCount(count: *mut c_uint, module: Handle) -> c_int;
        fn cuModuleEnumerateFunctions(functions: *mut Handle, count: c_uint, module: Handle) -> c_int;
        fn cuFuncLoad(function: Handle) -> c_int;
    }
}

pub(crate) fn survey(survey: &mut Survey) {
    let found = Cuda::open().and_then(|cuda| {
        let devices = cuda.devices().map_err(Failure::unavailable)?;
        Ok(devices.into_iter().map(|device| cuda.describe(device)).collect::<Vec<_>>())
    });
    match found {
        Ok(devices) if devices.is_empty() => survey.notes.push("CUDA has no device.".to_owned()),
        Ok(devices) => survey.devices.extend(devices),
        Err(error) => survey.notes.push(format!("{error}.")),
    }
}

pub(crate) fn load(target: &str, image: &Image) -> Result<(), Error> {
    let cuda = Cuda::open()?;
    cuda.with_module(target, image, |module| cuda.load_kernels(module).map_err(Failure::refused))
}

struct Cuda {
    library: &'static Library,
    api: Api,
}

impl Cuda {
    fn open() -> Result<Self, Error> {
        let library = library::open(Driver::Cuda)?;
        Ok(Self { library, api: Api::find(Driver::Cuda, library)? })
    }

    fn check(&self, call: &'static str, status: c_int) -> Result<(), Failure> {
        if status == 0 {
            return Ok(());
        }
        let mut name = ptr::null();
        // SAFETY: the driver sets `name` to a static C string, or to null for a status it does not know.
        let name = unsafe {
            (self.api.cuGetErrorName)(status, &mut name);
            library::error_name(name, status)
        };
        Err(Failure { driver: Driver::Cuda, call, name })
    }

    /// Starts the driver, so it comes before every other call.
    fn devices(&self) -> Result<Vec<c_int>, Failure> {
        // SAFETY: zero is the only valid flag.
        match unsafe { (self.api.cuInit)(0) } {
            NO_DEVICE => return Ok(Vec::new()),
            status => self.check("cuInit", status)?,
        }
        let mut count = 0;
        // SAFETY: the pointer is to a live int.
        self.check("cuDeviceGetCount", unsafe { (self.api.cuDeviceGetCount)(&mut count) })?;
        let device = |ordinal| {
            let mut device = 0;
            // SAFETY: the pointer is to a live int.
            self.check("cuDeviceGet", unsafe { (self.api.cuDeviceGet)(&mut device, ordinal) })?;
            Ok(device)
        };
        (0..count).map(device).collect()
    }

    fn attribute(&self, device: c_int, attribute: c_int) -> Option<u32> {
        let mut value = 0;
        // SAFETY: the pointer is to a live int.
        let status = unsafe { (self.api.cuDeviceGetAttribute)(&mut value, attribute, device) };
        u32::try_from(value).ok().filter(|_| status == 0)
    }

    fn target(&self, device: c_int) -> Option<String> {
        let major = self.attribute(device, COMPUTE_CAPABILITY_MAJOR)?;
        Some(target::nvidia(major, self.attribute(device, COMPUTE_CAPABILITY_MINOR)?))
    }

    fn describe(&self, device: c_int) -> Device {
        let (mut name, mut version, mut memory) = ([0_u8; 256], 0, 0);
        // SAFETY: the length is the buffer's. A failure leaves the name empty.
        unsafe { (self.api.cuDeviceGetName)(name.as_mut_ptr().cast(), name.len() as c_int, device) };
        // SAFETY: the pointer is to a live int.
        let has_version = unsafe { (self.api.cuDriverGetVersion)(&mut version) } == 0;
        // SAFETY: the pointer is to a live size_t.
        let has_memory = unsafe { (self.api.cuDeviceTotalMem_v2)(&mut memory, device) } == 0;
        Device {
            driver: "cuda",
            name: library::text(&name),
            vendor: "NVIDIA".to_owned(),
            version: has_version.then(|| format!("CUDA {}.{}", version / 1000, version % 1000 / 10)),
            is_gpu: true,
            compute_units: self.attribute(device, MULTIPROCESSOR_COUNT),
            memory: has_memory.then_some(memory as u64),
            warp_size: self.attribute(device, WARP_SIZE),
            target: self.target(device),
            ..Device::default()
        }
    }

    /// Calls `then` with the loaded module and its context current, and leaves the thread as it found it.
    fn with_module(
        &self,
        target: &str,
        image: &Image,
        then: impl FnOnce(Handle) -> Result<(), Error>,
    ) -> Result<(), Error> {
        let api = &self.api;
        let devices = self.devices().map_err(Failure::unavailable)?;
        let device = devices.into_iter().find(|&device| self.target(device).as_deref() == Some(target));
        let device = device.ok_or_else(|| Error::no_device(Driver::Cuda, target))?;

        let mut context = ptr::null_mut();
        // SAFETY: the pointer is to a live handle.
        let status = unsafe { (api.cuDevicePrimaryCtxRetain)(&mut context, device) };
        self.check("cuDevicePrimaryCtxRetain", status).map_err(Failure::unavailable)?;
        // SAFETY: it undoes the retain above.
        let _release = Defer(|| unsafe { (api.cuDevicePrimaryCtxRelease_v2)(device) });
        // SAFETY: the context is retained.
        let status = unsafe { (api.cuCtxPushCurrent_v2)(context) };
        self.check("cuCtxPushCurrent", status).map_err(Failure::unavailable)?;
        // SAFETY: it undoes the push above, on the same thread.
        let _pop = Defer(|| unsafe { (api.cuCtxPopCurrent_v2)(&mut context) });

        let mut log = vec![0_u8; 16 * 1024];
        let mut options = [JIT_ERROR_LOG_BUFFER, JIT_ERROR_LOG_BUFFER_SIZE_BYTES];
        // An option that is a number is passed in place of the pointer.
        let mut values = [log.as_mut_ptr().cast(), ptr::without_provenance_mut(log.len())];
        let mut module = ptr::null_mut();
        // SAFETY: both arrays have two entries. The image ends in a NUL and is as long as its header says.
        // It and the log outlive the module.
        let status = unsafe {
            (api.cuModuleLoadDataEx)(
                &mut module,
                image.as_ptr(),
                2,
                options.as_mut_ptr(),
                values.as_mut_ptr(),
            )
        };
        self.check("cuModuleLoadDataEx", status).map_err(|failure| match status {
            JIT_COMPILER_NOT_FOUND | JIT_COMPILATION_DISABLED => failure.unavailable(),
            _ => failure.refused_with(library::text(&log)),
        })?;
        // SAFETY: the module was loaded above, and this runs before its context is popped.
        let _unload = Defer(|| unsafe { (api.cuModuleUnload)(module) });
        then(module)
    }

    /// The driver puts off loading each kernel until its first use, which would hide a bad one.
    fn load_kernels(&self, module: Handle) -> Result<(), Failure> {
        let Ok(lazy) = LazyLoading::find(Driver::Cuda, self.library) else { return Ok(()) };
        let mut count = 0;
        // SAFETY: the module is loaded, and the pointer is to a live unsigned int.
        let status = unsafe { (lazy.cuModuleGetFunctionCount)(&mut count, module) };
        self.check("cuModuleGetFunctionCount", status)?;
        if count == 0 {
            return Ok(());
        }
        let mut kernels = vec![ptr::null_mut(); count as usize];
        // SAFETY: the list has room for `count` handles.
        let status = unsafe { (lazy.cuModuleEnumerateFunctions)(kernels.as_mut_ptr(), count, module) };
        self.check("cuModuleEnumerateFunctions", status)?;
        // SAFETY: each handle is a kernel of the loaded module.
        kernels
            .into_iter()
            .try_for_each(|kernel| self.check("cuFuncLoad", unsafe { (lazy.cuFuncLoad)(kernel) }))
    }
}
