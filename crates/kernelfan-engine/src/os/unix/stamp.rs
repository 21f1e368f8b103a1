//! Stamps from `stat`, and the clock that the kernel takes them from.

use std::ffi::CString;
use std::fs::{File, Metadata};
use std::io;
use std::mem::MaybeUninit;
use std::os::fd::AsRawFd;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use crate::os::stamp::SECOND;
use crate::os::{OpenFolder, Stamp};

pub(in crate::os) fn at(path: &Path, follows_link: bool) -> io::Result<(Stamp, Metadata)> {
    let meta = if follows_link { path.metadata() } else { path.symlink_metadata() }?;
    Ok((from_metadata(&meta), meta))
}

pub(in crate::os) fn of_file(file: &File) -> io::Result<Stamp> {
    Ok(from_metadata(&file.metadata()?))
}

impl OpenFolder {
    /// As [`Stamp::of`], for a path below this folder. That is quicker, as the kernel need not walk here again.
    #[allow(clippy::unnecessary_cast, reason = "the fields' types differ between platforms")]
    pub fn stamp(&self, path: &str) -> Option<Stamp> {
        let (path, mut stat) = (CString::new(path).ok()?, MaybeUninit::uninit());
        // SAFETY: the descriptor is open, the path ends in NUL, and `stat` is valid for writing.
        let is_found = unsafe { libc::fstatat(self.0.as_raw_fd(), path.as_ptr(), stat.as_mut_ptr(), 0) } == 0;
        // SAFETY: a call that succeeds has filled it.
        let stat = is_found.then(|| unsafe { stat.assume_init() })?;
        Some(Stamp {
            device: stat.st_dev as u64,
            inode: stat.st_ino as u64,
            size: stat.st_size as u64,
            modified: nanoseconds(stat.st_mtime as i64, stat.st_mtime_nsec as i64),
            changed: nanoseconds(stat.st_ctime as i64, stat.st_ctime_nsec as i64),
        })
    }
}

fn from_metadata(meta: &Metadata) -> Stamp {
    Stamp {
        device: meta.dev(),
        inode: meta.ino(),
        size: meta.len(),
        modified: nanoseconds(meta.mtime(), meta.mtime_nsec()),
        changed: nanoseconds(meta.ctime(), meta.ctime_nsec()),
    }
}

fn nanoseconds(seconds: i64, fraction: i64) -> i64 {
    seconds.saturating_mul(SECOND).saturating_add(fraction)
}

pub(in crate::os) fn file_clock() -> i64 {
    #[cfg(target_os = "linux")]
    const CLOCK: libc::clockid_t = libc::CLOCK_REALTIME_COARSE;
    #[cfg(not(target_os = "linux"))]
    const CLOCK: libc::clockid_t = libc::CLOCK_REALTIME;
    let mut time = libc::timespec { tv_sec: 0, tv_nsec: 0 };
    // SAFETY: `time` is valid for writing, and the clock exists.
    unsafe { libc::clock_gettime(CLOCK, &mut time) };
    nanoseconds(time.tv_sec, time.tv_nsec)
}
