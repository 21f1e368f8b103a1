//! Windows. It needs no guardian: the system ends a job object's processes when their owner is gone.

pub(super) mod files;
pub(crate) mod memory;
pub(super) mod process;
pub(super) mod programs;
mod response_file;
pub(super) mod signals;
pub(super) mod stamp;

use std::{env, fs, io};

use windows_sys::core::BOOL;

use crate::Temporary;

/// A new folder in the temporary one, which is the user's own.
pub(crate) fn scratch_folder() -> io::Result<Temporary> {
    Ok(Temporary::new_in(&env::temp_dir(), "kernelfan-", |path| fs::create_dir(path))?.0)
}

/// Nothing returns the jobserver's tokens for a process that is killed.
pub(crate) fn owe_tokens(_count: usize) {}

fn check(has_succeeded: BOOL) -> io::Result<()> {
    if has_succeeded == 0 { Err(io::Error::last_os_error()) } else { Ok(()) }
}
