//! A file or folder that is removed unless it is kept.

use std::hash::{BuildHasher, RandomState};
use std::path::{Path, PathBuf};
use std::{fs, io};

/// A file or folder that is removed when this is dropped.
#[derive(Debug)]
pub struct Temporary(Option<PathBuf>);

impl Temporary {
    /// Has `create` make it in `folder`, under a random name. `create` must fail if the path exists.
    pub fn new_in<T>(
        folder: &Path,
        prefix: &str,
        create: impl FnOnce(&Path) -> io::Result<T>,
    ) -> io::Result<(Self, T)> {
        Self::at(
            &folder.join(format!("{prefix}{:016x}", RandomState::new().hash_one(std::process::id()))),
            create,
        )
    }

    /// Has `create` make it at `path`.
    pub fn at<T>(path: &Path, create: impl FnOnce(&Path) -> io::Result<T>) -> io::Result<(Self, T)> {
        let path = std::path::absolute(path)?;
        let created = create(&path)?;
        Ok((Self(Some(path)), created))
    }

    /// Its absolute path.
    pub fn path(&self) -> &Path {
        self.0.as_ref().expect("only `keep` takes the path")
    }

    /// Leaves it where it is.
    pub fn keep(mut self) -> PathBuf {
        self.0.take().unwrap_or_default()
    }

    /// Renames it to `path`, where it stays.
    pub fn persist(self, path: &Path) -> io::Result<()> {
        crate::rename(self.path(), path).map(|()| drop(self.keep()))
    }
}

impl Drop for Temporary {
    fn drop(&mut self) {
        if let Some(path) = &self.0 {
            let _ = fs::remove_file(path).or_else(|_| fs::remove_dir_all(path));
        }
    }
}
