//! Reads and writes the cache's files. An error here never fails a build: it is a miss, and one warning.

use std::fs::{self, File};
use std::io::{self, ErrorKind, Read, Write};
use std::path::{Path, PathBuf};
use std::sync::OnceLock;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::SystemTime;

use crate::{Address, CacheIndex, Digest, compression};

/// All that kernelfan writes lies in this folder, whose name holds the format's version.
const FORMAT_FOLDER: &str = "kernelfan-v1";
/// The text of `CACHEDIR.TAG`, which tells backup tools to skip the folder.
const BACKUP_TAG: &str = "Signature: 8a477f597d28d172789f06886806bc55\n# The cache of kernelfan.\n";
pub(crate) const UNFINISHED_PREFIX: &str = "unfinished-";
/// Sizes are rounded up to this, since a small file takes a whole block of the disk.
pub(crate) const BLOCK: u64 = 4096;

/// A cache folder, as one build uses it. Opening it touches no file.
pub struct Cache {
    pub(crate) folder: PathBuf,
    pub(crate) opened: SystemTime,
    /// The bytes stored since the last [`Cache::enforce_size_limit`].
    pub(crate) written: AtomicU64,
    index: CacheIndex,
    fault: OnceLock<String>,
}

impl Cache {
    /// The cache in `dir`, which need not exist.
    pub fn new(dir: &Path) -> Self {
        let folder = dir.join(FORMAT_FOLDER);
        Self {
            index: CacheIndex::new(folder.join("index")),
            folder,
            opened: SystemTime::now(),
            written: AtomicU64::new(0),
            fault: OnceLock::new(),
        }
    }

    /// The folder in which RADV keeps its built-in shaders. Nothing else depends on what it holds.
    pub fn radv_folder(&self) -> PathBuf {
        self.folder.join("radv")
    }

    /// The index, which holds only data that can be recomputed.
    pub fn index(&self) -> &CacheIndex {
        &self.index
    }

    /// The first thing that went wrong, for the build's one warning.
    pub fn fault(&self) -> Option<&str> {
        self.fault.get().map(String::as_str)
    }

    /// The bytes at `address`, if they are present and intact. Marks them as just used.
    pub fn get(&self, address: Address) -> Option<Vec<u8>> {
        let path = self.folder.join(address.path());
        let packed =
            matches!(address, Address::Object(_)).then(|| path.with_extension(compression::EXTENSION));
        self.read(address, path).or_else(|| self.read(address, packed?))
    }

    /// Whether there is an object with this digest, which is then marked as just used. It is not read.
    pub fn touch(&self, digest: Digest) -> bool {
        let path = self.folder.join(Address::Object(digest).path());
        [path.with_extension(compression::EXTENSION), path]
            .iter()
            .any(|path| File::open(path).and_then(|file| crate::os::touch(&file, path)).is_ok())
    }

    fn read(&self, address: Address, path: PathBuf) -> Option<Vec<u8>> {
        let read = File::open(&path).and_then(|mut file| {
            let mut bytes = Vec::new();
            file.read_to_end(&mut bytes)?;
            // A read-only cache still serves hits.
            let _ = crate::os::touch(&file, &path);
            Ok(bytes)
        });
        match read.map(|bytes| intact_content(address, &path, bytes)) {
            Ok(Some(bytes)) => return Some(bytes),
            Ok(None) => {
                let _ = fs::remove_file(&path);
                self.note_fault(format!("the cache file {} was damaged, so it was not used", path.display()));
            }
            Err(error) if error.kind() == ErrorKind::NotFound => {}
            Err(error) => self.note_fault(format!("cannot read the cache file {}: {error}", path.display())),
        }
        None
    }

    /// Stores `bytes` at `address`, atomically. Returns whether they were stored.
    pub fn put(&self, address: Address, bytes: &[u8]) -> bool {
        let mut path = self.folder.join(address.path());
        let packed = matches!(address, Address::Object(_)).then(|| compression::compress(bytes)).flatten();
        if packed.is_some() {
            path.set_extension(compression::EXTENSION);
        }
        let bytes = packed.as_deref().unwrap_or(bytes);
        let written = self.replace(&path, bytes).or_else(|_| {
            self.create_folders(&path)?;
            self.replace(&path, bytes)
        });
        match &written {
            Ok(()) => {
                self.written.fetch_add((bytes.len() as u64).next_multiple_of(BLOCK), Ordering::Relaxed);
            }
            Err(error) => self.note_fault(format!(
                "cannot write to the cache in {}, so results are not kept: {error}",
                self.folder.display()
            )),
        }
        written.is_ok()
    }

    /// Writes a temporary file and renames it to `path`. There is no fsync, since a file that a power cut
    /// left incomplete fails its check when it is read.
    pub(crate) fn replace(&self, path: &Path, bytes: &[u8]) -> io::Result<()> {
        // Others may share the cache, so its files get the usual mode, and not a temporary file's.
        let made = tempfile::Builder::new()
            .prefix(UNFINISHED_PREFIX)
            .make_in(&self.folder, |path| File::create_new(path));
        let (mut file, unfinished) = made?.into_parts();
        file.write_all(bytes)?;
        file.set_modified(SystemTime::now())?;
        crate::persist(unfinished, path)
    }

    fn create_folders(&self, path: &Path) -> io::Result<()> {
        fs::create_dir_all(path.parent().unwrap_or(&self.folder))?;
        fs::write(self.folder.join("CACHEDIR.TAG"), BACKUP_TAG)
    }

    pub(crate) fn note_fault(&self, fault: String) {
        let _ = self.fault.set(fault);
    }
}

/// What the file at `path` stands for, unless it is damaged.
pub(crate) fn intact_content(address: Address, path: &Path, bytes: Vec<u8>) -> Option<Vec<u8>> {
    let content = if path.extension().is_some() { compression::decompress(&bytes).ok()? } else { bytes };
    address.holds(&content).then_some(content)
}
