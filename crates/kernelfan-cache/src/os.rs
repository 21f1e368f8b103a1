//! What the cache must do differently on Windows.

use std::fs::{self, File};
use std::io;
use std::path::Path;
use std::time::{Duration, SystemTime};

use tempfile::TempPath;

/// On Windows, a rename fails while a reader, a virus scanner or an indexer has one of the files open, so it is retried
/// for about two seconds.
pub fn rename(from: &Path, to: &Path) -> io::Result<()> {
    const ACCESS_DENIED: i32 = 5;
    const SHARING_VIOLATION: i32 = 32;
    let is_busy = |error: &io::Error| {
        cfg!(windows) && matches!(error.raw_os_error(), Some(ACCESS_DENIED | SHARING_VIOLATION))
    };
    for attempt in 0..11 {
        match fs::rename(from, to) {
            Err(error) if is_busy(&error) => std::thread::sleep(Duration::from_millis(1 << attempt)),
            result => return result,
        }
    }
    fs::rename(from, to)
}

/// Renames an unfinished file to `path`, or removes it if that fails.
pub fn persist(mut unfinished: TempPath, path: &Path) -> io::Result<()> {
    rename(&unfinished, path).inspect(|()| unfinished.disable_cleanup(true))
}

/// Sets the mtime of the file at `path`, which is open for reading as `file`. Windows needs it open for writing.
pub(crate) fn touch(file: &File, path: &Path) -> io::Result<()> {
    let now = SystemTime::now();
    if cfg!(windows) {
        File::options().write(true).open(path)?.set_modified(now)
    } else {
        file.set_modified(now)
    }
}
