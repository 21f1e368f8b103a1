//! Shares a machine's cores and memory among processes that do not know of each other, through files in one folder.
//!
//! A job holds a lock on a slot's file while it runs, so a process that is killed holds none. Jobs queue for the lock
//! on one more file, called the turn, and only its holder looks for a free slot.

use std::fs::{self, File, TryLockError};
use std::io::{self, Read, Seek, Write};
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use crate::Digest;
use crate::os::{self, memory};
use crate::schedule::must_make_room;

const TURN: &str = "turn";
const POLL: Duration = Duration::from_millis(2);
const WORK_POLL: Duration = Duration::from_millis(20);
/// How often to look for holders that were suspended, as by Ctrl-Z. They would keep every other build waiting.
const SUSPENSION_CHECK: Duration = Duration::from_secs(1);

#[derive(Clone)]
pub(crate) struct SlotLocks {
    pub(crate) folder: PathBuf,
    pub(crate) count: usize,
    /// The memory budget. By default, it is what was free when no slot was taken.
    pub(crate) memory: Option<u64>,
}

/// Held while a job runs.
pub(crate) struct SlotLock {
    file: File,
    claim: Claim,
    budget: u64,
    slot_locks: SlotLocks,
}

impl SlotLock {
    /// Tells the others how much memory the job has, and says whether it must make room for the older ones.
    pub(crate) fn is_outgrown(&mut self, resident: u64) -> bool {
        (self.claim.resident, self.claim.bytes) = (resident, resident.max(self.claim.bytes));
        let _ = self.claim.write(&mut self.file);
        let is_outgrown = |checks_suspension| {
            let (_, taken) = self.slot_locks.survey(&mut Vec::new(), checks_suspension).unwrap_or_default();
            let older =
                taken.iter().filter(|other| other.start < self.claim.start).map(|other| other.resident);
            must_make_room(resident, older.sum(), self.budget)
        };
        is_outgrown(false) && is_outgrown(true)
    }
}

impl Drop for SlotLock {
    /// The next holder has the lock a moment before it has written its own claim.
    fn drop(&mut self) {
        let _ = Claim::default().write(&mut self.file);
    }
}

/// Held while a process does work that others would repeat. Its file lasts no longer.
pub(crate) struct WorkLock {
    path: PathBuf,
    _lock: File,
}

impl Drop for WorkLock {
    fn drop(&mut self) {
        let _ = fs::remove_file(&self.path);
    }
}

/// What a holder writes in its file.
#[derive(Default)]
struct Claim {
    process: u32,
    /// In a slot's file, the memory that its job reserves. In the turn's file, the budget for all jobs.
    bytes: u64,
    /// The memory that the job has now.
    resident: u64,
    /// When the job got its slot, in nanoseconds.
    start: u64,
}

impl SlotLocks {
    pub(crate) async fn take(&self, memory: u64) -> io::Result<SlotLock> {
        let turn = self.folder.join(TURN);
        loop {
            let slot_locks = self.clone();
            let mut waiting = tokio::task::spawn_blocking(move || slot_locks.wait(memory));
            while !File::open(&turn).is_ok_and(|mut file| os::is_suspended(Claim::read(&mut file).process)) {
                if let Ok(slot_lock) = tokio::time::timeout(SUSPENSION_CHECK, &mut waiting).await {
                    return slot_lock?;
                }
            }
            // A new file starts a new queue.
            fs::remove_file(&turn).or_else(|error| if turn.exists() { Err(error) } else { Ok(()) })?;
        }
    }

    /// Fails if the holder is suspended.
    pub(crate) async fn lock_work(&self, key: Digest) -> io::Result<WorkLock> {
        fs::create_dir_all(&self.folder)?;
        let path = self.folder.join(key.to_string());
        let mut file = open(&path)?;
        loop {
            match file.try_lock() {
                Err(TryLockError::WouldBlock) if !os::is_suspended(Claim::read(&mut file).process) => {
                    tokio::time::sleep(WORK_POLL).await;
                }
                locked => break locked?,
            }
        }
        Claim::new(0).write(&mut file)?;
        Ok(WorkLock { path, _lock: file })
    }

    fn wait(&self, memory: u64) -> io::Result<SlotLock> {
        fs::create_dir_all(&self.folder)?;
        let mut turn = open(&self.folder.join(TURN))?;
        turn.lock()?;
        let mut budget = Claim::read(&mut turn).bytes;
        Claim::new(budget).write(&mut turn)?;
        let (mut files, mut waited) = (Vec::new(), SUSPENSION_CHECK);
        loop {
            let checks_suspension = waited >= SUSPENSION_CHECK;
            let (free, taken) = self.survey(&mut files, checks_suspension)?;
            if taken.is_empty() || budget == 0 {
                budget = self.memory.unwrap_or_else(memory::available);
                Claim::new(budget).write(&mut turn)?;
            }
            let wanted = taken.iter().fold(memory, |sum, claim| sum.saturating_add(claim.bytes));
            if taken.is_empty() || taken.len() < self.count && wanted <= budget {
                let (mut file, claim) = (files.swap_remove(free), Claim::new(memory));
                file.lock()?;
                claim.write(&mut file)?;
                return Ok(SlotLock { file, claim, budget, slot_locks: self.clone() });
            }
            std::thread::sleep(POLL);
            waited = if checks_suspension { Duration::ZERO } else { waited + POLL };
        }
    }

    /// The index of a free slot among `files`, which this extends as needed, and the claims on the other slots.
    fn survey(&self, files: &mut Vec<File>, checks_suspension: bool) -> io::Result<(usize, Vec<Claim>)> {
        let (mut free, mut taken, mut position) = (None, Vec::new(), 0);
        loop {
            if position == files.len() {
                let path = self.folder.join(position.to_string());
                match free {
                    Some(free) if !path.exists() => return Ok((free, taken)),
                    _ => files.push(open(&path)?),
                }
            }
            let file = &mut files[position];
            // Under a shared lock, two that look at a free slot at once do not take each other for its holder.
            match file.try_lock_shared() {
                Ok(()) => {
                    file.unlock()?;
                    free.get_or_insert(position);
                }
                Err(TryLockError::WouldBlock) => taken.extend(
                    Some(Claim::read(file))
                        .filter(|claim| !(checks_suspension && os::is_suspended(claim.process))),
                ),
                Err(TryLockError::Error(error)) => return Err(error),
            }
            position += 1;
        }
    }
}

impl Claim {
    fn new(bytes: u64) -> Self {
        let start = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_nanos() as u64;
        Self { process: std::process::id(), bytes, resident: 0, start }
    }

    fn read(file: &mut File) -> Self {
        let mut fields = [[0; 8]; 4];
        let read = file.rewind().and_then(|()| file.read_exact(fields.as_flattened_mut()));
        let [process, bytes, resident, start] = fields.map(u64::from_le_bytes);
        read.map(|()| Self { process: process as u32, bytes, resident, start }).unwrap_or_default()
    }

    fn write(&self, file: &mut File) -> io::Result<()> {
        let fields = [self.process.into(), self.bytes, self.resident, self.start].map(u64::to_le_bytes);
        file.rewind()?;
        file.write_all(fields.as_flattened())
    }
}

fn open(path: &Path) -> io::Result<File> {
    File::options().read(true).write(true).create(true).truncate(false).open(path)
}

// Only the launcher takes slots, and on Windows it runs the plain compiler.
#[cfg(all(test, unix))]
mod tests {
    use super::*;

    #[test]
    fn a_job_waits_for_a_free_slot_lock_and_for_room_in_the_budget() {
        for (count, first, second) in [(1, 1, 1), (9, 6, 6), (9, 1, u64::MAX)] {
            let folder = tempfile::tempdir().unwrap();
            let slot_locks = SlotLocks { folder: folder.path().into(), count, memory: Some(10) };
            let held = slot_locks.wait(first).unwrap();
            let waiter = std::thread::spawn(move || slot_locks.wait(second).is_ok());
            std::thread::sleep(POLL * 20);
            assert!(!waiter.is_finished());
            drop(held);
            assert!(waiter.join().unwrap());
        }
    }

    #[test]
    fn only_a_younger_job_makes_room_and_growth_counts_against_the_next() {
        let folder = tempfile::tempdir().unwrap();
        let slot_locks = SlotLocks { folder: folder.path().into(), count: 9, memory: Some(100) };
        let [mut older, mut younger] = [1, 1].map(|memory| slot_locks.wait(memory).unwrap());
        assert!(!younger.is_outgrown(40) && !older.is_outgrown(60) && younger.is_outgrown(40));
        let taken = slot_locks.survey(&mut Vec::new(), false).unwrap().1;
        assert_eq!(taken.iter().map(|claim| claim.bytes).sum::<u64>(), 100);
        drop(older);
        assert!(!younger.is_outgrown(500));
    }

    #[test]
    fn jobs_that_fit_sit_side_by_side() {
        let folder = tempfile::tempdir().unwrap();
        let slot_locks = SlotLocks { folder: folder.path().into(), count: 3, memory: Some(10) };
        let held = [3, 3, 4].map(|memory| slot_locks.wait(memory).unwrap());
        assert_eq!(slot_locks.survey(&mut Vec::new(), false).unwrap().1.len(), held.len());
    }
}
