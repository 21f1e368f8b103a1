//! Notices files that were edited while a compiler read them.
//!
//! # The danger
//!
//! A result is stored under the digests of the files that its job read, but the compiler and kernelfan read those files
//! at different times. If the user saves a header in between, the code of one version is stored under the digest of
//! another, and is served from the cache from then on. Hashing before and after the job does not help: the headers are
//! not known before, and an edit may be undone before the second hash.
//!
//! # The protocol
//!
//! 1. Before a job starts, it reads the clock that the kernel stamps files with: its `start`, a [`FileTime`].
//! 2. After the job, each file that it read is looked at again and hashed.
//! 3. [`Files::changed_since`] then demands that the ctime of each is older than `start`. Every write moves the ctime,
//!    and no user can set it back, so such a file has had one content from before the job until it was hashed. The
//!    links and folders on the way to it are checked too, since one may have been swapped for another and back.
//! 4. If a file is younger, the job runs again (see `Task::run`). If files keep changing, the last result is used for
//!    this build, and is not stored.
//!
//! # Ticks
//!
//! The file clock moves in ticks: a few milliseconds on Linux, and up to two seconds on FAT. Two edits within one tick
//! leave the same stamp, so a stamp identifies the content only from the next tick on: its `reliable_from`.
//!
//! - The first job of a build waits until the tick in which the build began has passed. Otherwise the very save that
//!   triggered the build would look like an edit during the job.
//! - A job that runs again waits for the `reliable_from` of the file that changed.
//! - A digest that was taken before its stamp was reliable is used in this build, but is not kept for the next.
//!
//! # Other clocks
//!
//! A file server may stamp files with times that are far ahead of this machine's, and waiting for those would never
//! end. Such a file counts as unchanged if this build saw the same stamp before the job started.

use std::path::{Path, PathBuf};

use rustc_hash::FxHashSet;

use super::{Files, Observation};
use crate::PathState;
use crate::os::{FileTime, Stamp};

impl Files {
    /// If any of these files may have changed since `start`, the time from which all of them are reliable.
    pub(crate) fn changed_since<'a>(
        &self,
        start: FileTime,
        files: impl Iterator<Item = &'a Observation>,
    ) -> Option<FileTime> {
        let mut checked = FxHashSet::default();
        let mut latest = None;
        for seen in files {
            let Some(stamp) = seen.stamp else { continue };
            // See "Other clocks" above.
            let is_steady = stamp.reliable_from().is_far_ahead() && seen.since <= start;
            if seen.presence != PathState::Folder && !stamp.is_older_than(start) && !is_steady {
                latest = latest.max(Some(stamp.reliable_from()));
            }
            latest = latest.max(self.swapped(start, self.root.join(&*seen.path), &mut checked));
        }
        latest
    }

    /// As `changed_since`, for the links and folders on the way to `path`: one may have been swapped, and swapped back.
    fn swapped(&self, start: FileTime, path: PathBuf, checked: &mut FxHashSet<Stamp>) -> Option<FileTime> {
        let (mut paths, mut latest) = (vec![path], None);
        while let Some(path) = paths.pop() {
            for step in path.ancestors().take_while(|step| *step != self.root) {
                let Ok((stamp, meta)) = Stamp::of_link(step) else { continue };
                if !checked.insert(stamp) {
                    break;
                }
                let is_swapped = if meta.is_symlink() {
                    !stamp.is_older_than(start)
                } else {
                    stamp.was_moved_since(start)
                };
                if is_swapped && !stamp.reliable_from().is_far_ahead() {
                    latest = latest.max(Some(stamp.reliable_from()));
                }
                if meta.is_symlink() {
                    paths
                        .extend(step.parent().zip(step.read_link().ok()).map(|(folder, to)| folder.join(to)));
                }
            }
        }
        latest
    }

    /// Whether a file that is absent now may have been there at `start`.
    pub(crate) fn may_have_vanished(&self, start: FileTime, seen: &Observation) -> bool {
        let folder = || Path::new(&*seen.path).ancestors().find_map(|step| Stamp::of(&self.root.join(step)));
        seen.stamp.is_none()
            && seen.since > start
            && folder().is_some_and(|stamp| !stamp.is_older_than(start))
    }
}

#[cfg(all(test, unix))]
mod tests {
    use std::fs;

    use crate::os::{self, FileTime};
    use crate::testing::Folder;

    /// Whether `change`, made after a job's start, is noticed for the file `inc/v.h`, where `inc` is a link.
    fn is_noticed(change: impl FnOnce(&Folder)) -> bool {
        let folder = Folder::new(&[("one/v.h", "1"), ("two/v.h", "2")]);
        os::symlink("one".as_ref(), &folder.path("inc")).unwrap();
        let (edited, files) = (FileTime::after_all_edits(), folder.files());
        while FileTime::now() < edited {}
        let start = FileTime::now();
        change(&folder);
        files.changed_since(start, [&*files.look_again("inc/v.h")].into_iter()).is_some()
    }

    #[test]
    fn an_edit_is_noticed_even_if_it_is_undone() {
        assert!(!is_noticed(|_| ()));
        assert!(!is_noticed(|folder| folder.write("one/other.h", "")));
        assert!(is_noticed(|folder| ["2", "1"].into_iter().for_each(|text| folder.write("one/v.h", text))));
    }

    #[test]
    fn a_link_or_folder_that_was_swapped_and_swapped_back_is_noticed() {
        assert!(is_noticed(|folder| {
            fs::remove_file(folder.path("inc")).unwrap();
            os::symlink("one".as_ref(), &folder.path("inc")).unwrap();
        }));
        assert!(is_noticed(|folder| {
            fs::rename(folder.path("one"), folder.path("away")).unwrap();
            fs::rename(folder.path("away"), folder.path("one")).unwrap();
        }));
    }
}
