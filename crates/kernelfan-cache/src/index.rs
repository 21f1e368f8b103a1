//! Data that a build can recompute or do without: a table of past compile times and digests of large
//! tools, and hit counts.
//!
//! If another process holds the table, look-ups miss instead of waiting.

use std::fs::{self, File};
use std::io::{Read, Seek, Write};
use std::path::PathBuf;
use std::sync::Mutex;

use crate::table::Table;
use crate::table_files::{lock, remove_table, table_files};
use crate::{Digest, add_checksum, verify_checksum};

/// A plain file, so that builds without the table are counted too.
const COUNTS: &str = "counts";

/// Opened on first use, and held until [`CacheIndex::close`].
pub struct CacheIndex {
    folder: PathBuf,
    /// Once it has been tried, the table if it could be opened.
    table: Mutex<Option<Option<Table>>>,
}

impl CacheIndex {
    pub(crate) fn new(folder: PathBuf) -> Self {
        Self { folder, table: Mutex::default() }
    }

    /// The value under `key`.
    pub fn get<const N: usize>(&self, key: Digest) -> Option<[u8; N]> {
        self.with(|table| table.get(key))
    }

    /// Sets the value under `key`.
    pub fn set(&self, key: Digest, value: &[u8]) {
        self.with(|table| table.set(key, value));
    }

    pub(crate) fn counts_file(&self) -> PathBuf {
        self.folder.join(COUNTS)
    }

    /// The hits and the misses of all builds so far.
    pub fn counts(&self) -> (u64, u64) {
        let both = File::open(self.counts_file()).ok().and_then(|file| read_counts(&file)).unwrap_or(0);
        ((both >> 64) as u64, both as u64)
    }

    /// Adds to [`CacheIndex::counts`], unless another process is doing so.
    pub fn count(&self, hits: u64, misses: u64) {
        let add = || {
            fs::create_dir_all(&self.folder).ok()?;
            let mut file = File::options()
                .read(true)
                .write(true)
                .create(true)
                .truncate(false)
                .open(self.counts_file())
                .ok()?;
            file.try_lock().ok()?;
            // On Windows, only the handle that holds the lock may read.
            let both = read_counts(&file).unwrap_or(0) + (u128::from(hits) << 64 | u128::from(misses));
            file.rewind().ok()?;
            file.write_all(&add_checksum(counts_key(), &both.to_le_bytes())).ok()?;
            let length = file.stream_position().ok()?;
            file.set_len(length).ok()
        };
        if hits + misses > 0 {
            add();
        }
    }

    /// Releases the index for other processes. The next use opens it again.
    pub fn close(&self) {
        let mut slot = self.table.lock().unwrap();
        if let Some(table) = slot.take().flatten() {
            table.close();
        }
    }

    pub(crate) fn size(&self) -> u64 {
        table_files(&self.folder).iter().filter_map(|path| path.metadata().ok()).map(|meta| meta.len()).sum()
    }

    pub(crate) fn clear(&self) {
        self.close();
        if let Some(_lock) = lock(&self.folder) {
            remove_table(&self.folder);
            let _ = fs::remove_file(self.counts_file());
        }
    }

    fn with<T>(&self, act: impl FnOnce(&Table) -> Option<T>) -> Option<T> {
        self.table.lock().unwrap().get_or_insert_with(|| Table::open(&self.folder)).as_ref().and_then(act)
    }
}

impl Drop for CacheIndex {
    fn drop(&mut self) {
        self.close();
    }
}

fn read_counts(mut file: &File) -> Option<u128> {
    let mut with_checksum = Vec::new();
    file.read_to_end(&mut with_checksum).ok()?;
    Some(u128::from_le_bytes(verify_checksum(counts_key(), &with_checksum)?.try_into().ok()?))
}

fn counts_key() -> Digest {
    Digest::of(COUNTS.as_bytes())
}

#[cfg(all(test, feature = "index"))]
mod tests {
    use super::*;

    #[test]
    fn values_outlast_many_reopenings() {
        let dir = tempfile::tempdir().unwrap();
        let index = CacheIndex::new(dir.path().into());
        for round in 0..40u8 {
            index.set(Digest::of(&[round]), &[round]);
            index.close();
            assert_eq!(index.get(Digest::of(&[0])), Some([0]), "round {round}");
        }
    }

    #[test]
    fn a_held_index_answers_nothing_and_a_damaged_one_starts_afresh() {
        let dir = tempfile::tempdir().unwrap();
        let (holder, other) = (CacheIndex::new(dir.path().into()), CacheIndex::new(dir.path().into()));
        let key = Digest::of(b"key");
        holder.set(key, &[1]);
        assert_eq!(other.get::<1>(key), None);
        drop((holder, other));

        fs::write(dir.path().join("db"), [0xff; 999]).unwrap();
        let index = CacheIndex::new(dir.path().into());
        assert_eq!(index.get::<1>(key), None);
        index.set(key, &[2]);
        assert_eq!(index.get(key), Some([2]));
    }

    #[test]
    fn counts_add_up_while_another_process_holds_the_table() {
        let dir = tempfile::tempdir().unwrap();
        let (holder, other) = (CacheIndex::new(dir.path().into()), CacheIndex::new(dir.path().into()));
        holder.set(Digest::of(b"key"), &[1]);
        other.count(1, 2);
        other.count(10, 20);
        assert_eq!(holder.counts(), (11, 22));
    }
}
