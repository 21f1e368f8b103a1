//! Writes a file that a user has named.

use std::io::{self, Write};
use std::path::Path;

use super::system::files::write_to_stream;
use super::{create_new, is_open_stream, uninterrupted};

/// Writes `path` atomically, and creates its folder. A link, a device or a pipe is written to directly.
pub fn replace_file(path: &Path, bytes: &[u8]) -> io::Result<()> {
    if is_open_stream(path) {
        return write_to_stream(path, bytes);
    }
    if path.symlink_metadata().is_ok_and(|meta| !meta.is_file()) {
        return std::fs::write(path, bytes);
    }
    let folder = path.parent().filter(|folder| !folder.as_os_str().is_empty()).unwrap_or(Path::new("."));
    std::fs::create_dir_all(folder)?;
    uninterrupted(|| {
        let (mut file, unfinished) =
            tempfile::Builder::new().make_in(folder, |path| create_new(path, false))?.into_parts();
        file.write_all(bytes)?;
        crate::persist(unfinished, path)
    })
}
