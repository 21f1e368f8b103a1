//! Measures, checks and shrinks a cache. It deletes only names that the cache could have made.

use std::fs::{self, DirEntry, OpenOptions};
use std::io::Write;
use std::path::{Path, PathBuf};
use std::sync::atomic::Ordering;
use std::time::{Duration, SystemTime};

use crate::folder::{BLOCK, UNFINISHED_PREFIX, intact_content};
use crate::{Address, Cache, Digest, compression};

/// A file to which each build appends how much it stored, so that it need not list the cache to know that it fits.
/// Builds append without a lock, so each size is written with its bitwise complement, which shows a torn entry.
const SIZE_LOG: &str = "size";
const LOG_ENTRY: usize = 16;
const MAX_LOG_ENTRIES: usize = 4096;
/// A temporary file of this age was left by a process that died.
const ABANDONED_AFTER: Duration = Duration::from_secs(3600);

/// A count of files and of the disk space that they take.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Tally {
    /// Objects and records.
    pub files: u64,
    /// Their size, in whole blocks.
    pub bytes: u64,
}

impl Tally {
    fn add(&mut self, stored: &StoredFile) {
        self.files += 1;
        self.bytes += stored.size;
    }
}

struct StoredFile {
    path: PathBuf,
    address: Address,
    size: u64,
    used: SystemTime,
}

impl Cache {
    /// All that the cache holds, the index included.
    pub fn usage(&self) -> Tally {
        let mut tally = Tally { files: 0, bytes: self.index().size() };
        self.stored_files().iter().for_each(|stored| tally.add(stored));
        tally
    }

    /// Reads every file, deletes the damaged ones, and counts the intact ones and the damaged ones.
    pub fn verify(&self) -> (Tally, Tally) {
        let (mut whole, mut damaged) = (Tally::default(), Tally::default());
        for stored in self.stored_files() {
            match fs::read(&stored.path).map(|bytes| intact_content(stored.address, &stored.path, bytes)) {
                Ok(Some(_)) => whole.add(&stored),
                // Another process pruned it.
                Err(_) if !stored.path.exists() => {}
                _ => {
                    damaged.add(&stored);
                    let _ = fs::remove_file(&stored.path);
                }
            }
        }
        (whole, damaged)
    }

    /// Deletes the least recently used files until at most `limit` bytes are left, and returns what was deleted.
    pub fn prune(&self, limit: u64) -> Tally {
        if limit == 0 {
            let _ = fs::remove_dir_all(self.journal_folder());
            let _ = fs::remove_dir_all(self.radv_folder());
        }
        self.shrink(limit, limit).0
    }

    /// Ends a build that may have written: brings the cache under `limit` if it has grown past it.
    pub fn enforce_size_limit(&self, limit: u64) {
        let written = self.written.swap(0, Ordering::Relaxed);
        if written == 0 {
            return;
        }
        let size_log = self.folder.join(SIZE_LOG);
        let appended = OpenOptions::new().append(true).open(&size_log);
        let total = appended.and_then(|mut file| file.write_all(&log_entry(written))).ok();
        if total
            .and_then(|()| logged_total(&size_log))
            .is_some_and(|total| total + self.index().size() <= limit)
        {
            return;
        }
        // Shrinking to a tenth below the limit saves the next builds from listing the cache again.
        if self.shrink(limit, limit - limit / 10).1 {
            self.note_fault(format!(
                "`cache-size` ({limit} bytes) is smaller than this one build, so some of its results were not kept"
            ));
        }
    }

    /// If the cache is over `limit`, deletes the least recently used files until it is down to `goal`.
    /// Files that this build used are deleted only to get down to `limit`, and the result says whether any were.
    fn shrink(&self, limit: u64, goal: u64) -> (Tally, bool) {
        self.remove_abandoned();
        // The index can be recomputed more cheaply than results can, so it is deleted first once it
        // takes half of the limit.
        if self.index().size() > limit / 2 {
            self.index().clear();
        }
        let mut stored_files = self.stored_files();
        stored_files.sort_by_key(|stored| stored.used);
        let index = self.index().size();
        let mut total: u64 = stored_files.iter().map(|stored| stored.size).sum();
        let (mut removed, mut removed_one_in_use) = (Tally::default(), false);
        let goal = if total + index > limit { goal } else { limit };
        for stored in &stored_files {
            let is_in_use = stored.used >= self.opened;
            if total + index <= if is_in_use { limit } else { goal } {
                break;
            }
            if fs::remove_file(&stored.path).is_ok() {
                removed.add(stored);
                removed_one_in_use |= is_in_use;
            }
            total -= stored.size;
        }
        // If the log cannot be written, the next build lists the cache again.
        let _ = self.replace(&self.folder.join(SIZE_LOG), &log_entry(total));
        (removed, removed_one_in_use)
    }

    fn remove_abandoned(&self) {
        for file in children(&self.folder) {
            let age =
                file.metadata().and_then(|meta| meta.modified()).ok().and_then(|time| time.elapsed().ok());
            if file.file_name().to_string_lossy().starts_with(UNFINISHED_PREFIX)
                && age > Some(ABANDONED_AFTER)
            {
                let _ = fs::remove_file(file.path());
            }
        }
    }

    fn stored_files(&self) -> Vec<StoredFile> {
        let kinds = [("objects", Address::Object as fn(Digest) -> Address), ("records", Address::Record)];
        let mut stored_files = Vec::new();
        for (kind, address) in kinds {
            let files = children(&self.folder.join(kind)).flat_map(|shard| children(&shard.path()));
            stored_files.extend(files.filter_map(|file| {
                let name = file.file_name().into_string().ok()?;
                let packed =
                    name.strip_suffix(compression::EXTENSION).and_then(|name| name.strip_suffix('.'));
                let address = address(Digest::parse(packed.unwrap_or(&name))?);
                let meta = file.metadata().ok().filter(|meta| meta.is_file())?;
                let (path, size) = (file.path(), meta.len().next_multiple_of(BLOCK));
                path.with_extension("").ends_with(address.path()).then_some(StoredFile {
                    path,
                    address,
                    size,
                    used: meta.modified().ok()?,
                })
            }));
        }
        stored_files
    }
}

pub(crate) fn children(folder: &Path) -> impl Iterator<Item = DirEntry> + use<> {
    fs::read_dir(folder).into_iter().flatten().flatten()
}

fn log_entry(size: u64) -> [u8; LOG_ENTRY] {
    (u128::from(size) << 64 | u128::from(!size)).to_le_bytes()
}

/// The sum of the log's sizes. It is `None` if the log is damaged or long, so that the caller starts a new one.
fn logged_total(path: &Path) -> Option<u64> {
    let bytes = fs::read(path).ok()?;
    let (entries, rest) = bytes.as_chunks::<LOG_ENTRY>();
    if !rest.is_empty() || !(2..MAX_LOG_ENTRIES).contains(&entries.len()) {
        return None;
    }
    entries.iter().try_fold(0u64, |total, entry| {
        let size = (u128::from_le_bytes(*entry) >> 64) as u64;
        total.checked_add(size).filter(|_| log_entry(size) == *entry)
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn put(cache: &Cache, fill: u8) -> Address {
        let bytes = vec![fill; BLOCK as usize];
        let address = Address::Object(Digest::of(&bytes));
        assert!(cache.put(address, &bytes));
        address
    }

    #[test]
    fn the_least_recently_used_goes_first() {
        let dir = tempfile::tempdir().unwrap();
        let cache = Cache::new(dir.path());
        let [first, second, third] = [1, 2, 3].map(|fill| put(&cache, fill));
        cache.get(first).unwrap();
        assert_eq!(cache.prune(2 * BLOCK), Tally { files: 1, bytes: BLOCK });
        assert_eq!([first, second, third].map(|address| cache.get(address).is_some()), [true, false, true]);
    }

    #[cfg(feature = "compression")]
    #[test]
    fn a_compressed_object_is_read_counted_checked_and_pruned() {
        let (dir, text) = (tempfile::tempdir().unwrap(), b"mov.u32 %r1, 1;\n".repeat(10_000));
        let (cache, address) = (Cache::new(dir.path()), Address::Object(Digest::of(&text)));
        let one = Tally { files: 1, bytes: BLOCK };
        assert!(cache.put(address, &text));
        assert_eq!((cache.get(address), cache.verify().0), (Some(text.clone()), one));
        // A build script reads it with this decoder.
        let path = cache.stored_files().remove(0).path;
        let decoder = ruzstd::decoding::StreamingDecoder::new(fs::File::open(&path).unwrap()).unwrap();
        assert_eq!(std::io::read_to_string(decoder).unwrap().as_bytes(), text);
        fs::write(&path, &fs::read(&path).unwrap()[..20]).unwrap();
        assert!(cache.get(address).is_none() && cache.fault().is_some() && !path.exists());
        assert!(cache.put(address, &text));
        assert_eq!(cache.prune(0), one);
    }

    #[test]
    fn builds_that_each_fit_keep_the_total_under_the_limit_without_a_warning() {
        let dir = tempfile::tempdir().unwrap();
        for fill in 0..20 {
            let cache = Cache::new(dir.path());
            let address = put(&cache, fill);
            cache.enforce_size_limit(5 * BLOCK);
            assert!(cache.usage().bytes <= 5 * BLOCK);
            assert!(cache.get(address).is_some());
            assert_eq!(cache.fault(), None);
        }
    }
}
