//! Windows. It needs no cleanup process: the system ends a job object's processes when their owner is gone.

pub(super) mod files;
pub(crate) mod memory;
pub(super) mod process;
pub(super) mod programs;
mod response_file;
pub(super) mod signals;
pub(super) mod stamp;

use std::io;

use tempfile::TempDir;
use windows_sys::core::BOOL;

/// A new folder in the temporary one, which is the user's own.
pub(crate) fn scratch_folder() -> io::Result<TempDir> {
    TempDir::with_prefix("kernelfan-")
}

/// Nothing returns the jobserver's tokens for a process that is killed.
pub(crate) fn set_held_tokens(_count: usize) {}

fn check(has_succeeded: BOOL) -> io::Result<()> {
    if has_succeeded == 0 { Err(io::Error::last_os_error()) } else { Ok(()) }
}
