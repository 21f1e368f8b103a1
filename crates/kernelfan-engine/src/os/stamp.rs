//! What `stat` says of a file, and the clock that file times come from. `files/edits.rs` says how they are used.

use std::fs::{File, Metadata};
use std::io;
use std::path::Path;
use std::time::{Duration, SystemTime};

use serde::{Deserialize, Serialize};

use super::system::stamp as system;

pub(super) const SECOND: i64 = 1_000_000_000;
/// FAT keeps times to two seconds; other file systems without fractions, to one.
const COARSEST_GRAIN: i64 = 2 * SECOND;

/// Equal for all paths that lead to one file.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct FileIdentity {
    device: u64,
    inode: u64,
}

/// A file's identity, size and times. Equal stamps mean equal content, provided that the first was taken after the
/// clock's tick in which the file was written. That depends on the ctime, which unlike the mtime no user can set back.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Stamp {
    pub(super) device: u64,
    pub(super) inode: u64,
    pub(super) size: u64,
    pub(super) modified: i64,
    pub(super) changed: i64,
}

impl Stamp {
    /// The stamp of what `path` leads to.
    pub fn of(path: &Path) -> Option<Self> {
        Self::with_metadata(path).ok().map(|(stamp, _)| stamp)
    }

    /// The same, together with the file's metadata.
    pub fn with_metadata(path: &Path) -> io::Result<(Self, Metadata)> {
        system::at(path, true)
    }

    /// The same for a link itself.
    pub fn of_link(path: &Path) -> io::Result<(Self, Metadata)> {
        system::at(path, false)
    }

    /// The stamp of an open file.
    pub fn of_file(file: &File) -> io::Result<Self> {
        system::of_file(file)
    }

    /// Whether both are of one file, whatever was done to it in between.
    pub fn is_same_file(self, other: Self) -> bool {
        self.identity() == other.identity()
    }

    /// In bytes.
    pub fn size(self) -> u64 {
        self.size
    }

    pub(crate) fn modified_second(self) -> i64 {
        self.modified.div_euclid(SECOND)
    }

    pub(crate) fn identity(self) -> FileIdentity {
        FileIdentity { device: self.device, inode: self.inode }
    }

    /// The first moment at which a further edit is sure to give another stamp.
    pub(crate) fn reliable_from(self) -> FileTime {
        let grain = if self.changed % SECOND == 0 { COARSEST_GRAIN } else { 1 };
        FileTime(self.changed.saturating_add(grain))
    }

    pub(crate) fn is_older_than(self, start: FileTime) -> bool {
        self.reliable_from() <= start
    }

    /// Renaming a folder changes only its ctime. Changing its entries changes its mtime too.
    pub(crate) fn was_moved_since(self, start: FileTime) -> bool {
        self.changed >= start.0 && self.modified < start.0
    }
}

/// A moment on the clock that stamps files, which lags the wall clock by up to one tick.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct FileTime(i64);

impl FileTime {
    /// No later edit is stamped before this.
    pub(crate) fn now() -> Self {
        Self(system::file_clock())
    }

    /// Every earlier edit is stamped before this.
    pub(crate) fn after_all_edits() -> Self {
        Self(SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_nanos() as i64)
    }

    /// Whether this is too far ahead to be waited for, as a file server's clock may.
    pub(crate) fn is_far_ahead(self) -> bool {
        self.0 > Self::after_all_edits().0 + COARSEST_GRAIN
    }

    /// Waits until the file clock has come this far.
    pub(crate) async fn reached(self) {
        while Self::now() < self && !self.is_far_ahead() {
            tokio::time::sleep(Duration::from_millis(1)).await;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn stamp(modified: i64, changed: i64) -> Stamp {
        Stamp { device: 1, inode: 1, size: 1, modified, changed }
    }

    #[test]
    fn a_stamp_is_reliable_only_after_the_tick_that_made_it() {
        let fine = stamp(0, 5 * SECOND + 7);
        assert!(
            !fine.is_older_than(FileTime(5 * SECOND + 7)) && fine.is_older_than(FileTime(5 * SECOND + 8))
        );
        // Whole seconds suggest a file system that rounds, by as much as two.
        let coarse = stamp(0, 5 * SECOND);
        assert!(
            !coarse.is_older_than(FileTime(7 * SECOND - 1)) && coarse.is_older_than(FileTime(7 * SECOND))
        );
    }

    #[test]
    fn a_renamed_folder_is_told_from_one_that_gained_an_entry() {
        let moved =
            [stamp(1, 20), stamp(20, 20), stamp(1, 5)].map(|folder| folder.was_moved_since(FileTime(10)));
        assert_eq!(moved, [true, false, false]);
    }

    #[test]
    fn both_ways_to_a_stamp_agree_and_links_share_an_identity() {
        let folder = tempfile::tempdir().unwrap();
        let path = |name| folder.path().join(name);
        ["a", "copy"].into_iter().for_each(|name| std::fs::write(path(name), "text").unwrap());
        std::fs::hard_link(path("a"), path("link")).unwrap();
        assert_eq!(crate::os::OpenFolder::new(folder.path()).unwrap().stamp("a"), Stamp::of(&path("a")));
        assert_eq!(Stamp::of_file(&File::open(path("a")).unwrap()).ok(), Stamp::of(&path("a")));
        let [a, link, copy] = ["a", "link", "copy"].map(|name| Stamp::of(&path(name)).unwrap().identity());
        assert!(a == link && a != copy);
    }
}
