//! What the compiler launchers that use one cache share besides its results: call counters and slot locks.

use std::collections::BTreeMap;
use std::fs::{self, File, TryLockError};
use std::io::{self, Seek, Write};
use std::path::PathBuf;
use std::time::{Duration, Instant};

use crate::Cache;

/// A line for each name: its count, a space, and the name.
const COUNTS: &str = "launches";
const LONGEST_WAIT: Duration = Duration::from_secs(3);
const POLL: Duration = Duration::from_millis(1);

/// Locks `file`, unless its holder takes so long that it may have been suspended, as by Ctrl-Z.
pub fn lock_with_timeout(file: &File) -> io::Result<()> {
    let start = Instant::now();
    loop {
        match file.try_lock() {
            Err(TryLockError::WouldBlock) if start.elapsed() < LONGEST_WAIT => std::thread::sleep(POLL),
            locked => return Ok(locked?),
        }
    }
}

impl Cache {
    /// The folder of the lock files with which launchers queue for job slots.
    pub fn slot_locks_folder(&self) -> PathBuf {
        self.folder.join("seats")
    }

    /// Adds each amount to the counter of its name.
    pub fn count(&self, amounts: Vec<(String, u64)>) -> io::Result<()> {
        let open = || {
            File::options().read(true).write(true).create(true).truncate(false).open(self.folder.join(COUNTS))
        };
        let mut file = open().or_else(|_| fs::create_dir_all(&self.folder).and_then(|()| open()))?;
        lock_with_timeout(&file)?;
        let mut counts = parse(&io::read_to_string(&file).unwrap_or_default());
        for (name, amount) in amounts {
            let count = counts.entry(name).or_default();
            *count = count.saturating_add(amount);
        }
        let text: String = counts.iter().map(|(name, count)| format!("{count} {name}\n")).collect();
        file.rewind()?;
        file.write_all(text.as_bytes())?;
        file.set_len(text.len() as u64)
    }

    /// Sets all counters to zero, also those of the index.
    pub fn zero_counts(&self) -> io::Result<()> {
        [self.folder.join(COUNTS), self.index().counts_file()].iter().try_for_each(|path| {
            fs::remove_file(path).or_else(|error| if path.exists() { Err(error) } else { Ok(()) })
        })
    }

    /// What [`Cache::count`] has counted.
    pub fn counts(&self) -> BTreeMap<String, u64> {
        parse(&fs::read_to_string(self.folder.join(COUNTS)).unwrap_or_default())
    }
}

fn parse(text: &str) -> BTreeMap<String, u64> {
    let lines = text.lines().filter_map(|line| line.split_once(' '));
    lines.filter_map(|(count, name)| Some((name.into(), count.parse().ok()?))).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_count_is_lost_when_many_count_at_once() {
        let dir = tempfile::tempdir().unwrap();
        let count =
            |name: &str| (0..50).for_each(|_| Cache::new(dir.path()).count(vec![(name.into(), 1)]).unwrap());
        std::thread::scope(|scope| {
            ["hit", "a b", "hit", "hit"].map(|name| scope.spawn(move || count(name))).len()
        });
        assert_eq!(Cache::new(dir.path()).counts(), [("a b".into(), 50), ("hit".into(), 150)].into());
    }
}
