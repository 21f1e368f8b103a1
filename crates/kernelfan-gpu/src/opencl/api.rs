//! OpenCL's functions, error names and calling conventions, with no logic specific to kernelfan.

use std::ffi::{c_char, c_void};
use std::ptr;

use libloading::Library;

use crate::error::Failure;
use crate::library::{self, Handle, functions};
use crate::{Driver, Error};

const DEVICE_NOT_FOUND: i32 = -1;
const PLATFORM_NOT_FOUND: i32 = -1001;
const DEVICE_TYPE_ALL: u64 = 0xFFFF_FFFF;

functions! {
    Api {
        fn clGetPlatformIDs(room: u32, platforms: *mut Handle, count: *mut u32) -> i32;
        fn clGetDeviceIDs(
            platform: Handle, kind: u64, room: u32, devices: *mut Handle, count: *mut u32,
        ) -> i32;
        fn clGetDeviceInfo(
            device: Handle, key: u32, room: usize, value: *mut c_void, size: *mut usize,
        ) -> i32;
        fn clCreateContext(
            properties: *const isize, count: u32, devices: *const Handle, notify: *const c_void,
            user_data: *mut c_void, status: *mut i32,
        ) -> Handle;
        fn clReleaseContext(context: Handle) -> i32;
        fn clCreateProgramWithBinary(
            context: Handle, count: u32, devices: *const Handle, lengths: *const usize,
            binaries: *const *const u8, binary_status: *mut i32, status: *mut i32,
        ) -> Handle;
        fn clBuildProgram(
            program: Handle, count: u32, devices: *const Handle, options: *const c_char,
            notify: *const c_void, user_data: *mut c_void,
        ) -> i32;
        fn clGetProgramBuildInfo(
            program: Handle, device: Handle, key: u32, room: usize, value: *mut c_void, size: *mut usize,
        ) -> i32;
        fn clReleaseProgram(program: Handle) -> i32;
    }
}

functions! {
    /// From OpenCL 2.1 on.
    Il {
        fn clCreateProgramWithIL(
            context: Handle, il: *const c_void, length: usize, status: *mut i32,
        ) -> Handle;
    }
}

pub(crate) struct OpenCl {
    pub library: &'static Library,
    pub api: Api,
}

/// A device that the driver listed, and its platform. Both live as long as the process.
#[derive(Clone, Copy)]
pub(crate) struct DeviceId {
    pub platform: Handle,
    pub handle: Handle,
}

impl OpenCl {
    pub(super) fn open() -> Result<Self, Error> {
        let library = library::open(Driver::OpenCl)?;
        Ok(Self { library, api: Api::find(Driver::OpenCl, library)? })
    }

    /// The devices of every platform that works, and the failure of one that does not.
    pub(super) fn devices(&self) -> (Vec<DeviceId>, Option<Failure>) {
        // SAFETY: `list` passes a buffer with the room that it states.
        let platforms = list("clGetPlatformIDs", |room, ids, count| unsafe {
            (self.api.clGetPlatformIDs)(room, ids, count)
        });
        let (mut devices, mut failed) = (Vec::new(), None);
        for platform in platforms.map_err(|failure| failed = Some(failure)).unwrap_or_default() {
            // SAFETY: the platform was listed, and `list` passes a buffer with the room that it states.
            let handles = list("clGetDeviceIDs", |room, ids, count| unsafe {
                (self.api.clGetDeviceIDs)(platform, DEVICE_TYPE_ALL, room, ids, count)
            });
            match handles {
                Ok(handles) => {
                    devices.extend(handles.into_iter().map(|handle| DeviceId { platform, handle }))
                }
                Err(failure) => failed = Some(failure),
            }
        }
        (devices, failed)
    }

    /// The value of a device query, or `None` if the driver does not answer it.
    pub(super) fn info(&self, device: DeviceId, key: u32) -> Option<Vec<u8>> {
        // SAFETY: the driver listed the device, and `bytes` passes a buffer with the room that it states.
        bytes(|room, value, size| unsafe {
            (self.api.clGetDeviceInfo)(device.handle, key, room, value, size)
        })
    }
}

/// Asks for a count and then for that many handles. Having none is no failure.
fn list(call: &'static str, ask: impl Fn(u32, *mut Handle, *mut u32) -> i32) -> Result<Vec<Handle>, Failure> {
    let mut count = 0;
    match ask(0, ptr::null_mut(), &mut count) {
        DEVICE_NOT_FOUND | PLATFORM_NOT_FOUND => return Ok(Vec::new()),
        status => check(call, status)?,
    }
    let mut handles = vec![ptr::null_mut(); count as usize];
    if count > 0 {
        check(call, ask(count, handles.as_mut_ptr(), ptr::null_mut()))?;
    }
    Ok(handles)
}

/// Asks for a size and then for a value of that size.
pub(crate) fn bytes(ask: impl Fn(usize, *mut c_void, *mut usize) -> i32) -> Option<Vec<u8>> {
    let mut size = 0;
    if ask(0, ptr::null_mut(), &mut size) != 0 || size == 0 {
        return None;
    }
    // The buffer is made of 64-bit words, since some drivers store a number through the pointer and expect it aligned.
    let mut words = vec![0_u64; size.div_ceil(8)];
    let status = ask(size, words.as_mut_ptr().cast(), ptr::null_mut());
    (status == 0).then(|| words.into_iter().flat_map(u64::to_ne_bytes).take(size).collect())
}

/// Makes a call that returns an object and reports its status through a pointer.
pub(crate) fn create(call: &'static str, make: impl FnOnce(*mut i32) -> Handle) -> Result<Handle, Failure> {
    let mut status = 0;
    let handle = make(&mut status);
    check(call, status).map(|()| handle)
}

/// OpenCL has no function that names an error, so these are the ones that this crate's calls can return.
pub(crate) fn check(call: &'static str, status: i32) -> Result<(), Failure> {
    let failure = |name| Err(Failure { driver: Driver::OpenCl, call, name });
    let name = match status {
        0 => return Ok(()),
        -2 => "CL_DEVICE_NOT_AVAILABLE",
        -3 => "CL_COMPILER_NOT_AVAILABLE",
        -4 => "CL_MEM_OBJECT_ALLOCATION_FAILURE",
        -5 => "CL_OUT_OF_RESOURCES",
        -6 => "CL_OUT_OF_HOST_MEMORY",
        -11 => "CL_BUILD_PROGRAM_FAILURE",
        -30 => "CL_INVALID_VALUE",
        -32 => "CL_INVALID_PLATFORM",
        -33 => "CL_INVALID_DEVICE",
        -34 => "CL_INVALID_CONTEXT",
        -36 => "CL_INVALID_COMMAND_QUEUE",
        -38 => "CL_INVALID_MEM_OBJECT",
        -42 => "CL_INVALID_BINARY",
        -43 => "CL_INVALID_BUILD_OPTIONS",
        -44 => "CL_INVALID_PROGRAM",
        -45 => "CL_INVALID_PROGRAM_EXECUTABLE",
        -46 => "CL_INVALID_KERNEL_NAME",
        -47 => "CL_INVALID_KERNEL_DEFINITION",
        -48 => "CL_INVALID_KERNEL",
        -49 => "CL_INVALID_ARG_INDEX",
        -50 => "CL_INVALID_ARG_VALUE",
        -51 => "CL_INVALID_ARG_SIZE",
        -52 => "CL_INVALID_KERNEL_ARGS",
        -54 => "CL_INVALID_WORK_GROUP_SIZE",
        -55 => "CL_INVALID_WORK_ITEM_SIZE",
        -59 => "CL_INVALID_OPERATION",
        -61 => "CL_INVALID_BUFFER_SIZE",
        -63 => "CL_INVALID_GLOBAL_WORK_SIZE",
        _ => return failure(format!("error {status}")),
    };
    failure(name.to_owned())
}
