//! Normalizes the paths that users give.

use std::path::{Component, Path, PathBuf};

use kernelfan_engine::path::{RealPath, spell};

use crate::{Error, Result};

/// Spells `path` as compilers and keys see it: relative to `root` if it is inside, and without `.` components.
pub fn from_root(root: &Path, path: &Path) -> String {
    let steps =
        path.strip_prefix(root).unwrap_or(path).components().filter(|step| *step != Component::CurDir);
    let path = spell(steps.collect::<PathBuf>());
    // A compiler would take these for an option or a response file.
    if path.starts_with(['-', '@']) {
        format!("./{path}")
    } else if path.is_empty() {
        ".".into()
    } else {
        path
    }
}

/// An absolute path, without links or `..` in the folders above it, so that it compares with the project's.
pub fn resolved(path: &Path) -> Result<PathBuf> {
    let absolute = std::path::absolute(path).map_err(|error| Error::io("use the path", path, &error))?;
    let above = absolute.ancestors().skip(usize::from(absolute.file_name().is_some()));
    let real = above
        .filter_map(|folder| Some(folder.real_path().ok()?.join(absolute.strip_prefix(folder).ok()?)))
        .next();
    Ok(real.unwrap_or(absolute).components().collect())
}
