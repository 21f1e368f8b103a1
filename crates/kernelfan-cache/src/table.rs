//! The index's sled database. If it is damaged, it starts empty.

use std::fs::{self, File};
use std::path::{Path, PathBuf};

use crate::table_files::{lock, remove_table, table_files};
use crate::{Digest, Key};

/// This file holds the digest of sled's files as they were last closed. sled may panic or abort the process
/// when it reads a damaged file, so files that no longer match are deleted before it sees them.
/// Sizes and mtimes would not show a flipped bit, and would save little: hashing takes 7 ms for 100,000 entries.
const CHECKSUM: &str = "seal";
/// sled's default of 512 KiB would be most of a small cache.
const SEGMENT_SIZE: usize = 16 * 1024;

pub(crate) struct Table {
    db: sled::Db,
    folder: PathBuf,
    lock: File,
}

impl Table {
    pub(crate) fn open(folder: &Path) -> Option<Self> {
        fs::create_dir_all(folder).ok()?;
        let lock = lock(folder)?;
        if fs::read(folder.join(CHECKSUM)).ok().as_deref() != Some(checksum(folder).as_ref()) {
            remove_table(folder);
        }
        let config = sled::Config::new().path(folder).segment_size(SEGMENT_SIZE).flush_every_ms(None);
        Some(Self { db: config.open().ok()?, folder: folder.into(), lock })
    }

    pub(crate) fn get<const N: usize>(&self, key: Digest) -> Option<[u8; N]> {
        self.db.get(key).ok()??.as_ref().try_into().ok()
    }

    pub(crate) fn set(&self, key: Digest, value: &[u8]) -> Option<()> {
        self.db.insert(key, value).ok().map(drop)
    }

    pub(crate) fn close(self) {
        let flushed = self.db.flush();
        drop(self.db);
        if flushed.is_ok() {
            // If this fails, the index starts empty next time.
            let _ = fs::write(self.folder.join(CHECKSUM), checksum(&self.folder));
        }
        drop(self.lock);
    }
}

fn checksum(folder: &Path) -> Digest {
    let files = table_files(folder);
    Key::new("index")
        .list(files.iter().filter_map(|path| File::open(path).and_then(Digest::of_reader).ok()))
        .finish()
}
