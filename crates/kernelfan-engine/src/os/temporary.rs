//! Temporary folders that are removed even when a signal ends the process, which runs no destructor.

use std::path::{Path, PathBuf};
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::{fs, io};

/// The folders that exist now. The process does not exit on a signal while another thread holds this lock.
static FOLDERS: Mutex<Vec<PathBuf>> = Mutex::new(Vec::new());

fn folders() -> MutexGuard<'static, Vec<PathBuf>> {
    FOLDERS.lock().unwrap_or_else(PoisonError::into_inner)
}

/// A folder that is removed when it is dropped, or by [`exit_at_once`].
pub struct TemporaryFolder(PathBuf);

impl TemporaryFolder {
    /// Makes a hidden folder inside `parent`.
    pub fn new_in(parent: &Path) -> io::Result<Self> {
        let mut folders = folders();
        let path = tempfile::TempDir::with_prefix_in(".kernelfan-", parent)?.keep();
        folders.push(path.clone());
        Ok(Self(path))
    }

    /// Where it is.
    pub fn path(&self) -> &Path {
        &self.0
    }
}

impl Drop for TemporaryFolder {
    fn drop(&mut self) {
        let mut folders = folders();
        let _ = fs::remove_dir_all(&self.0);
        folders.retain(|path| *path != self.0);
    }
}

/// Runs `work`, and makes [`exit_at_once`] wait for it. It must be short, and neither make nor drop a
/// [`TemporaryFolder`].
pub fn uninterrupted<T>(work: impl FnOnce() -> T) -> T {
    let _lock = folders();
    work()
}

/// Removes the temporary folders and ends the process, whatever its other threads are doing.
pub fn exit_at_once(status: u8) -> ! {
    /// A removal fails if another thread adds a file meanwhile.
    const ATTEMPTS: usize = 10;
    let folders = folders();
    for folder in folders.iter() {
        (0..ATTEMPTS).find(|_| fs::remove_dir_all(folder).is_ok());
    }
    super::system::process::exit(status)
}
