//! How much memory jobs may take.

use windows_sys::Win32::System::SystemInformation::{GlobalMemoryStatusEx, MEMORYSTATUSEX};

/// A running job is not measured here.
pub(crate) fn resident(_process: u32) -> u64 {
    0
}

/// Windows does not overcommit memory, so the remaining commit limit counts too.
pub(crate) fn available() -> u64 {
    let mut status = MEMORYSTATUSEX { dwLength: size_of::<MEMORYSTATUSEX>() as u32, ..Default::default() };
    // SAFETY: `status` is valid for writing, and says its size.
    let asked = super::check(unsafe { GlobalMemoryStatusEx(&mut status) });
    asked.map_or(u64::MAX, |()| status.ullAvailPhys.min(status.ullAvailPageFile))
}
