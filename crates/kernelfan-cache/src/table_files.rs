//! The files of the index's table. A build without the feature `index` still measures and clears them.

use std::fs::{self, File};
use std::path::{Path, PathBuf};

use crate::upkeep::children;

const LOCK: &str = "lock";

pub(crate) fn lock(folder: &Path) -> Option<File> {
    let file = File::create(folder.join(LOCK)).ok()?;
    file.try_lock().ok().map(|()| file)
}

/// sled's own files, in a fixed order.
pub(crate) fn table_files(folder: &Path) -> Vec<PathBuf> {
    let is_sleds = |name: &str| matches!(name, "conf" | "db") || name.starts_with("snap.");
    let top = children(folder).filter(|file| is_sleds(&file.file_name().to_string_lossy()));
    let blobs = children(&folder.join("blobs"))
        .filter(|file| file.file_name().to_string_lossy().parse::<u64>().is_ok());
    let mut files: Vec<_> = top.chain(blobs).map(|file| file.path()).collect();
    files.sort();
    files
}

pub(crate) fn remove_table(folder: &Path) {
    for path in table_files(folder) {
        let _ = fs::remove_file(path);
    }
}
