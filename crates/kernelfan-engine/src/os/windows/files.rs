//! Links, devices, and the names that Windows forbids. It has no file modes.

use std::fs::File;
use std::io::{self, Write};
use std::os::windows::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use windows_sys::Win32::Foundation::{ERROR_NO_SYSTEM_RESOURCES, ERROR_TOO_MANY_OPEN_FILES};
use windows_sys::Win32::Storage::FileSystem::{FILE_FLAG_BACKUP_SEMANTICS, FILE_WRITE_ATTRIBUTES};

use super::programs::has_program_extension;
use crate::Stamp;

/// A path that reads as empty and discards what is written to it.
pub const NULL_DEVICE: &str = "NUL";
/// Windows normalizes a path before it checks its length.
pub const LONGEST_PATH: Option<usize> = None;

/// A folder for [`OpenFolder::stamp`]. It is not held open, as that would keep users from renaming those above it.
pub struct OpenFolder(PathBuf);

impl OpenFolder {
    /// `None` if it is not there.
    pub fn new(path: &Path) -> Option<Self> {
        path.is_dir().then(|| Self(path.into()))
    }

    /// As [`Stamp::of`], for a path below this folder.
    pub fn stamp(&self, path: &str) -> Option<Stamp> {
        Stamp::of(&self.0.join(path))
    }
}

/// Where programs keep their caches, unless `XDG_CACHE_HOME` says otherwise.
pub fn user_cache_folder() -> Option<PathBuf> {
    std::env::var_os("LOCALAPPDATA").map(Into::into)
}

/// What is wrong with `name` as the start of a file's name, other than a slash.
pub fn file_name_error(name: &str) -> Option<&'static str> {
    // A device keeps its name with any extension.
    let stem = name.split('.').next().unwrap_or_default().trim_end().to_uppercase();
    let port = stem.strip_prefix("COM").or(stem.strip_prefix("LPT")).unwrap_or_default();
    if name.contains(['<', '>', ':', '"', '|', '?', '*']) {
        Some("has one of < > : \" | ? *, which Windows forbids")
    } else if ["CON", "PRN", "AUX", "NUL"].contains(&&*stem)
        || port.chars().count() == 1 && "123456789¹²³".contains(port)
    {
        Some("is that of a device on Windows")
    } else {
        None
    }
}

/// Sets a folder's mtime.
pub fn set_folder_time(folder: &Path, time: SystemTime) -> io::Result<()> {
    let mut options = File::options();
    options
        .access_mode(FILE_WRITE_ATTRIBUTES)
        .custom_flags(FILE_FLAG_BACKUP_SEMANTICS)
        .open(folder)?
        .set_modified(time)
}

/// Whether this is a file that may be run.
pub fn is_executable(path: impl AsRef<Path>) -> bool {
    has_program_extension(path.as_ref()) && path.as_ref().is_file()
}

/// Makes a file that must not exist yet.
pub fn create_new(path: &Path, _is_executable: bool) -> io::Result<File> {
    File::create_new(path)
}

/// Only its name decides whether a file can be run.
pub fn make_executable(_path: &Path) -> io::Result<()> {
    Ok(())
}

/// Whether `path` stands for the console or for the null device.
pub fn is_open_stream(path: &Path) -> bool {
    ["CON", "CONOUT$", NULL_DEVICE].iter().any(|name| path.as_os_str().eq_ignore_ascii_case(name))
}

pub(in crate::os) fn write_to_stream(path: &Path, bytes: &[u8]) -> io::Result<()> {
    File::options().write(true).open(path)?.write_all(bytes)
}

/// Makes `link` a symbolic link to the file `target`, which need not exist. That takes Developer Mode, or an administrator.
pub fn symlink(target: &Path, link: &Path) -> io::Result<()> {
    std::os::windows::fs::symlink_file(target.components().collect::<PathBuf>(), link)?;
    // Wine claims success, and makes none.
    link.symlink_metadata().map(drop)
}

/// How many files this process may have open.
pub fn open_file_limit() -> usize {
    1 << 16
}

/// Whether an error tells of this machine's state, and says nothing about the file.
pub(crate) fn is_resource_exhaustion(error: &io::Error) -> bool {
    let is = |code: u32| error.raw_os_error() == Some(code as i32);
    error.kind() == io::ErrorKind::OutOfMemory
        || is(ERROR_TOO_MANY_OPEN_FILES)
        || is(ERROR_NO_SYSTEM_RESOURCES)
}

#[cfg(test)]
mod tests {
    #[test]
    fn devices_and_forbidden_characters_are_flaws() {
        for name in ["aux", "Nul.v2", "COM1", "lpt²", "con .x", "a:b", "k-T_int*"] {
            assert!(super::file_name_error(name).is_some(), "{name}");
        }
        for name in ["auxiliary", "com", "com10", "com0", "k.aux", "a b"] {
            assert_eq!(super::file_name_error(name), None, "{name}");
        }
    }
}
