//! Stamps from a file's identity and change time, which only an open handle gives.

use std::fs::{File, Metadata};
use std::io;
use std::os::windows::fs::OpenOptionsExt;
use std::os::windows::io::AsRawHandle;
use std::path::Path;

use windows_sys::Win32::Storage::FileSystem::{
    BY_HANDLE_FILE_INFORMATION, FILE_BASIC_INFO, FILE_FLAG_BACKUP_SEMANTICS, FILE_FLAG_OPEN_REPARSE_POINT,
    FILE_ID_INFO, FILE_INFO_BY_HANDLE_CLASS, FILE_READ_ATTRIBUTES, FileBasicInfo, FileIdInfo,
    GetFileInformationByHandle, GetFileInformationByHandleEx,
};

use super::check;
use crate::os::Stamp;
use crate::os::stamp::SECOND;

/// Windows counts in steps of 100 ns from 1601, which is this many steps before 1970.
const UNIX_EPOCH: i64 = 116_444_736_000_000_000;
/// Files are stamped by a clock that moves 64 times a second, or more often.
const LONGEST_TICK: i64 = SECOND / 60;

pub(in crate::os) fn at(path: &Path, follows_link: bool) -> io::Result<(Stamp, Metadata)> {
    let flags = FILE_FLAG_BACKUP_SEMANTICS | if follows_link { 0 } else { FILE_FLAG_OPEN_REPARSE_POINT };
    let file = File::options().access_mode(FILE_READ_ATTRIBUTES).custom_flags(flags).open(path)?;
    Ok((of_file(&file)?, file.metadata()?))
}

pub(in crate::os) fn of_file(file: &File) -> io::Result<Stamp> {
    let mut info = BY_HANDLE_FILE_INFORMATION::default();
    // SAFETY: the handle is open, and `info` is valid for writing.
    check(unsafe { GetFileInformationByHandle(file.as_raw_handle(), &mut info) })?;
    let joined = |high: u32, low: u32| u64::from(high) << 32 | u64::from(low);
    // ReFS needs all 128 bits to tell files apart, and FAT has only the short number.
    let long =
        information::<FILE_ID_INFO>(file, FileIdInfo).map(|id| u128::from_le_bytes(id.FileId.Identifier));
    let long = long.unwrap_or(joined(info.nFileIndexHigh, info.nFileIndexLow).into());
    let times = information::<FILE_BASIC_INFO>(file, FileBasicInfo)?;
    let nanoseconds = |time: i64| time.saturating_sub(UNIX_EPOCH).saturating_mul(100);
    Ok(Stamp {
        device: u64::from(info.dwVolumeSerialNumber) ^ ((long >> 64) as u64).rotate_left(32),
        inode: long as u64,
        size: joined(info.nFileSizeHigh, info.nFileSizeLow),
        modified: nanoseconds(times.LastWriteTime),
        // FAT keeps no change time.
        changed: nanoseconds(if times.ChangeTime == 0 { times.LastWriteTime } else { times.ChangeTime }),
    })
}

/// `T` must be the plain struct that goes with `class`.
fn information<T: Default>(file: &File, class: FILE_INFO_BY_HANDLE_CLASS) -> io::Result<T> {
    let (mut info, size) = (T::default(), size_of::<T>() as u32);
    // SAFETY: the handle is open, and `info` is valid for writing this many bytes.
    check(unsafe {
        GetFileInformationByHandleEx(file.as_raw_handle(), class, (&raw mut info).cast(), size)
    })?;
    Ok(info)
}

pub(in crate::os) fn file_clock() -> i64 {
    std::time::UNIX_EPOCH.elapsed().unwrap_or_default().as_nanos() as i64 - LONGEST_TICK
}
