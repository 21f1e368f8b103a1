//! What the unit tests share.

use std::fs;
use std::path::PathBuf;

use crate::Files;

/// A temporary project.
pub(crate) struct Folder(tempfile::TempDir);

impl Folder {
    pub(crate) fn new(files: &[(&str, &str)]) -> Self {
        let folder = Self(tempfile::tempdir().unwrap());
        files.iter().for_each(|(path, text)| folder.write(path, text));
        folder
    }

    pub(crate) fn path(&self, path: &str) -> PathBuf {
        self.0.path().join(path)
    }

    pub(crate) fn write(&self, path: &str, text: &str) {
        fs::create_dir_all(self.path(path).parent().unwrap()).unwrap();
        fs::write(self.path(path), text).unwrap();
    }

    /// A fresh view of the files, as a new build would have.
    pub(crate) fn files(&self) -> Files {
        Files::new(self.0.path().into(), None, None, Default::default())
    }
}
