//! A bounded log of what builds did, for `explain` and `profile`. Each line is about one compile.

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::PathBuf;

use crate::{Cache, Digest};

/// The lines about one subject are all in one of these files, so that finding them reads little.
const SHARDS: u8 = 32;
/// At this size a file replaces its older half.
const LARGEST_SHARD: u64 = 256 << 10;
const OLDER: &str = "old";

impl Cache {
    /// Adds `line`, which has no line break. Appends do not mix, so this takes no lock.
    pub fn append_to_journal(&self, subject: &str, line: &str) -> io::Result<()> {
        let path = self.journal_folder().join(shard_of(subject).to_string());
        let open = || File::options().append(true).create(true).open(&path);
        let mut file = open().or_else(|_| fs::create_dir_all(self.journal_folder()).and_then(|()| open()))?;
        if file.metadata()?.len() >= LARGEST_SHARD {
            crate::rename(&path, &path.with_extension(OLDER))?;
            file = open()?;
        }
        file.write_all(format!("{line}\n").as_bytes())
    }

    /// All lines, or some that include those about `subject`. The lines about one subject are in order.
    pub fn journal(&self, subject: Option<&str>) -> String {
        let shards = subject.map(shard_of).map_or(0..SHARDS, |shard| shard..shard + 1);
        let paths = shards.map(|shard| self.journal_folder().join(shard.to_string()));
        let halves = paths.flat_map(|path| [path.with_extension(OLDER), path]);
        halves.filter_map(|path| Some(String::from_utf8_lossy(&fs::read(path).ok()?).into_owned())).collect()
    }

    pub(crate) fn journal_folder(&self) -> PathBuf {
        self.folder.join("journal")
    }
}

fn shard_of(subject: &str) -> u8 {
    Digest::of(subject.as_bytes()).as_bytes()[0] % SHARDS
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_newest_lines_stay_in_order_within_a_bound() {
        let dir = tempfile::tempdir().unwrap();
        let cache = Cache::new(dir.path());
        (0..1000).for_each(|number| cache.append_to_journal("k.cu", &format!("{number:1000}")).unwrap());
        let text = cache.journal(Some("k.cu"));
        let numbers: Vec<usize> = text.lines().map(|line| line.trim().parse().unwrap()).collect();
        assert!(numbers.iter().copied().eq(1000 - numbers.len()..1000));
        assert!((LARGEST_SHARD..=2 * LARGEST_SHARD + 2002).contains(&(text.len() as u64)));
        assert_eq!(cache.journal(None), text);
    }
}
