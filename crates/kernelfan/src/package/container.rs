//! A package's two forms, a folder and a .tar.zst. Reading one unpacks nothing and follows no link.

use std::fs::{self, File};
use std::io::{self, Read};
use std::path::{Component, Path};

use kernelfan_model::AnyError;
use walkdir::WalkDir;

const ZSTD_LEVEL: i32 = 12;

pub(crate) fn is_archive(path: &Path) -> bool {
    path.to_string_lossy().to_lowercase().ends_with(".tar.zst")
}

/// The name that a package gives the file at `path`, with `/` between folders on every system.
/// There is none if `path` would lead out of the package.
pub(super) fn inner_name(path: &Path) -> Option<String> {
    let steps = path.components().filter(|step| *step != Component::CurDir);
    let names = steps.map(|step| if let Component::Normal(name) = step { name.to_str() } else { None });
    Some(names.collect::<Option<Vec<_>>>()?.join("/"))
}

/// Packs the files of `folder`. The bytes depend on their names, contents and executable bits alone.
pub(super) fn pack(folder: &Path, to: &Path) -> io::Result<()> {
    let mut encoder = zstd::Encoder::new(File::create(to)?, ZSTD_LEVEL)?;
    encoder.include_checksum(true)?;
    let mut archive = tar::Builder::new(encoder);
    for entry in WalkDir::new(folder).sort_by_file_name() {
        let entry = entry?;
        let meta = fs::metadata(entry.path())?;
        if meta.is_file() {
            let mut header = tar::Header::new_gnu();
            header.set_mode(if kernelfan_engine::os::is_executable(entry.path()) { 0o755 } else { 0o644 });
            header.set_size(meta.len());
            header.set_uid(0);
            header.set_gid(0);
            archive.append_data(
                &mut header,
                entry.path().strip_prefix(folder).map_err(io::Error::other)?,
                File::open(entry.path())?,
            )?;
        }
    }
    archive.into_inner()?.finish()?;
    Ok(())
}

/// Calls `visit` with the name of each entry that is not a folder. It gets the content too, unless the entry is
/// something other than a plain file inside the package, such as a link.
pub(crate) fn each_entry(
    package: &Path,
    mut visit: impl FnMut(&str, Option<&mut dyn Read>) -> Result<(), AnyError>,
) -> Result<(), AnyError> {
    if fs::metadata(package)?.is_dir() {
        for entry in WalkDir::new(package).min_depth(1) {
            let entry = entry?;
            let inner = entry.path().strip_prefix(package)?;
            let name = inner_name(inner).unwrap_or_else(|| inner.to_string_lossy().into());
            match entry.file_type() {
                kind if kind.is_dir() => {}
                kind if kind.is_file() => visit(&name, Some(&mut File::open(entry.path())?))?,
                _ => visit(&name, None)?,
            }
        }
        return Ok(());
    }
    let mut archive = tar::Archive::new(zstd::Decoder::new(File::open(package)?)?);
    // Some programs unpack what follows an archive's end mark, so files hidden there must be seen too.
    archive.set_ignore_zeros(true);
    for entry in archive.entries()? {
        let mut entry = entry?;
        let (path, kind) = (entry.path()?.into_owned(), entry.header().entry_type());
        match inner_name(&path) {
            Some(_) if kind.is_dir() => {}
            Some(name) if kind.is_file() => visit(&name, Some(&mut entry))?,
            _ => visit(&path.to_string_lossy(), None)?,
        }
    }
    Ok(())
}
