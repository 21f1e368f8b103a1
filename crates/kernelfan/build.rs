//! Hashes the sources of the library's crates, so that nobody has to raise a number when a stored answer changes.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::Path;
use std::{fs, io};

/// In a published crate only the first exists. There the version tells the code apart.
const FOLDERS: [&str; 10] = [
    "src",
    "../kernelfan-analysis/src",
    "../kernelfan-compile/src",
    "../kernelfan-engine/src",
    "../kernelfan-gpu/src",
    "../kernelfan-inspect/src",
    "../kernelfan-launcher/src",
    "../kernelfan-model/src",
    "../kernelfan-model/catalog",
    "../kernelfan-reach/src",
];

fn main() -> io::Result<()> {
    let mut hasher = DefaultHasher::new();
    for folder in FOLDERS.map(Path::new).into_iter().filter(|folder| folder.is_dir()) {
        println!("cargo::rerun-if-changed={}", folder.display());
        hash(folder, &mut hasher)?;
    }
    println!("cargo::rustc-env=KERNELFAN_SOURCE_HASH={:016x}", hasher.finish());
    Ok(())
}

fn hash(path: &Path, hasher: &mut DefaultHasher) -> io::Result<()> {
    if path.is_file() {
        fs::read(path)?.hash(hasher);
    } else if path.is_dir() {
        let mut children =
            fs::read_dir(path)?.map(|entry| Ok(entry?.path())).collect::<io::Result<Vec<_>>>()?;
        children.sort();
        children.iter().try_for_each(|child| hash(child, hasher))?;
    }
    Ok(())
}
