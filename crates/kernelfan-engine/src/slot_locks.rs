//! Shares a machine's cores and memory among processes that do not know of each other, through files in one folder.
//!
//! A job holds a lock on a slot's file while it runs, so a process that is killed holds none. Jobs queue for the lock
//! on one more file, called the turn, and only its holder looks for a free slot.

use std::fs::{self, File, TryLockError};
use std::io::{self, Read, Seek, Write};
use std::path::{Path, PathBuf};
use std::time::Duration;

use crate::Digest;
use crate::os::{self, memory};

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
    _lock: File,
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
        Claim::write(&mut file, 0)?;
        Ok(WorkLock { path, _lock: file })
    }

    fn wait(&self, memory: u64) -> io::Result<SlotLock> {
        fs::create_dir_all(&self.folder)?;
        let mut turn = open(&self.folder.join(TURN))?;
        turn.lock()?;
        let mut budget = Claim::read(&mut turn).bytes;
        Claim::write(&mut turn, budget)?;
        let (mut files, mut waited) = (Vec::new(), SUSPENSION_CHECK);
        loop {
            let checks_suspension = waited >= SUSPENSION_CHECK;
            let (free, taken) = self.survey(&mut files, checks_suspension)?;
            if taken.is_empty() || budget == 0 {
                budget = self.memory.unwrap_or_else(memory::available);
                Claim::write(&mut turn, budget)?;
            }
            let wanted = taken.iter().fold(memory, |sum, claim| sum.saturating_add(claim.bytes));
            if taken.is_empty() || taken.len() < self.count && wanted <= budget {
                let mut slot_lock = files.swap_remove(free);
                slot_lock.lock()?;
                Claim::write(&mut slot_lock, memory)?;
                return Ok(SlotLock { _lock: slot_lock });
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
            match file.try_lock() {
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
    fn read(file: &mut File) -> Self {
        let (mut process, mut bytes) = ([0; 4], [0; 8]);
        let read = file
            .rewind()
            .and_then(|()| file.read_exact(&mut process))
            .and_then(|()| file.read_exact(&mut bytes));
        read.map(|()| Self { process: u32::from_le_bytes(process), bytes: u64::from_le_bytes(bytes) })
            .unwrap_or_default()
    }

    fn write(file: &mut File, bytes: u64) -> io::Result<()> {
        file.rewind()?;
        file.write_all(&[&std::process::id().to_le_bytes()[..], &bytes.to_le_bytes()].concat())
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
    fn jobs_that_fit_sit_side_by_side() {
        let folder = tempfile::tempdir().unwrap();
        let slot_locks = SlotLocks { folder: folder.path().into(), count: 3, memory: Some(10) };
        let held = [3, 3, 4].map(|memory| slot_locks.wait(memory).unwrap());
        assert_eq!(slot_locks.survey(&mut Vec::new(), false).unwrap().1.len(), held.len());
    }
}
