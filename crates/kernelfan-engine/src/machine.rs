//! What outlives a build: the threads, the job slots and the header scans.

use std::num::NonZero;
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::path::Path;
use std::pin::pin;
use std::sync::{Arc, LazyLock, OnceLock, mpsc};
use std::thread;

use futures_util::future::{Either, select};
use tokio::runtime::{Builder, Runtime};
use tokio::sync::{oneshot, watch};
use tokio::task::JoinHandle;

use crate::headers::Scans;
use crate::os::{self, memory};
use crate::slot_locks::{SlotLocks, WorkLock};
use crate::slots::{Slot, Slots, has_jobserver};
use crate::{Digest, Need, debug_log};

/// tokio's threads only start processes and pass messages. Hashing and scanning are rayon's work.
const MOST_WORKERS: usize = 8;

/// The files that a build has open whatever it does, and those that each running job adds.
const OWN_FILES: usize = 24;
const FILES_PER_JOB: usize = 8;

/// Once set, ends every running job and starts no other.
#[derive(Clone, Debug, Default)]
pub struct Stop(watch::Sender<bool>);

impl Stop {
    /// Sets it, from any thread.
    pub fn set(&self) {
        self.0.send_replace(true);
    }

    /// Whether it is set.
    pub fn is_set(&self) -> bool {
        *self.0.borrow()
    }

    /// What `work` gives, or `None` if this is set first.
    pub(crate) async fn unless_set<T>(&self, work: impl Future<Output = T>) -> Option<T> {
        match select(pin!(self.wait()), pin!(work)).await {
            Either::Left(_) => None,
            Either::Right((value, _)) => Some(value),
        }
    }

    async fn wait(&self) {
        let _ = self.0.subscribe().wait_for(|is_set| *is_set).await;
    }
}

/// This machine's capacity for jobs. Nothing is started or read until a job needs it.
pub struct Machine {
    /// Identifies this build of kernelfan, because other builds may run their probes differently.
    pub(crate) code_digest: &'static str,
    jobs: Option<NonZero<usize>>,
    memory: Option<u64>,
    file_limit: usize,
    runtime: OnceLock<Runtime>,
    slots: OnceLock<Arc<Slots>>,
    slot_locks: Option<SlotLocks>,
    pub(crate) scans: Scans,
    pub(crate) stop: Stop,
}

static CORES: LazyLock<usize> = LazyLock::new(|| thread::available_parallelism().map_or(1, NonZero::get));

impl Machine {
    /// By default the jobserver, or else the number of cores, limits jobs, and free memory is the budget.
    pub fn new(
        jobs: Option<NonZero<usize>>,
        memory: Option<u64>,
        stop: Stop,
        code_digest: &'static str,
    ) -> Self {
        has_jobserver();
        debug_log::start();
        Self {
            code_digest,
            jobs,
            memory,
            file_limit: os::open_file_limit(),
            runtime: OnceLock::new(),
            slots: OnceLock::new(),
            slot_locks: None,
            scans: Scans::default(),
            stop,
        }
    }

    /// Shares the limits on jobs and memory with all processes of this machine that name the same `folder`.
    #[must_use]
    pub fn shared_through(mut self, folder: &Path) -> Self {
        // Other machines may have the same folder mounted.
        let folder = folder.join(Digest::of(&os::host_name()).to_string());
        self.slot_locks = Some(SlotLocks { folder, count: self.job_limit(), memory: self.memory });
        self
    }

    /// About how many jobs run at once.
    pub fn width(&self) -> usize {
        self.jobs.map_or_else(|| *CORES, NonZero::get).min(self.most_jobs()).max(1)
    }

    /// Says what is wrong if this process may not open enough files to run a job.
    pub fn check_file_limit(&self) -> Result<(), String> {
        let (limit, least) = (self.file_limit, OWN_FILES + FILES_PER_JOB);
        if limit < least {
            Err(format!("this process may open only {limit} files, and a build needs {least}"))
        } else {
            Ok(())
        }
    }

    fn most_jobs(&self) -> usize {
        self.file_limit.saturating_sub(OWN_FILES) / FILES_PER_JOB
    }

    /// Runs `future` on the machine's threads.
    pub fn spawn<T: Send + 'static>(
        &self,
        future: impl Future<Output = T> + Send + 'static,
    ) -> JoinHandle<T> {
        let start =
            || Builder::new_multi_thread().worker_threads(CORES.min(MOST_WORKERS)).enable_all().build();
        self.runtime.get_or_init(|| start().expect("threads can be started")).spawn(future)
    }

    /// Runs `future` and waits for it. Unlike tokio's `block_on`, this also works inside another runtime.
    pub fn wait<T: Send + 'static>(&self, future: impl Future<Output = T> + Send + 'static) -> T {
        let (sender, receiver) = mpsc::channel();
        self.spawn(async move { sender.send(future.await).is_ok() });
        receiver.recv().expect("the task does not panic")
    }

    fn job_limit(&self) -> usize {
        if self.jobs.is_none() && has_jobserver() { self.most_jobs().max(1) } else { self.width() }
    }

    /// Waits until no other process that shares this machine's slots does the work with this key.
    pub(crate) async fn lock_work(&self, key: Digest) -> Option<WorkLock> {
        self.slot_locks.as_ref()?.lock_work(key).await.ok()
    }

    /// Waits for a slot in which to run a process.
    pub(crate) async fn slot(&self, need: Need) -> Slot {
        // Where slots are shared, free memory is not used as the budget here, because it already excludes what the
        // other slot holders have reserved.
        let free = || if self.slot_locks.is_some() { u64::MAX } else { memory::available() };
        let slots = self.slots.get_or_init(|| Slots::new(self.job_limit(), self.memory.unwrap_or_else(free)));
        let mut slot = slots.acquire(need).await;
        if let Some(slot_locks) = &self.slot_locks {
            let slot_lock = slot_locks.take(need.memory).await;
            slot.slot_lock =
                slot_lock.inspect_err(|error| log::debug!("a job runs without a slot lock: {error}")).ok();
        }
        slot
    }
}

impl Drop for Machine {
    fn drop(&mut self) {
        self.slots.get().inspect(|slots| slots.close());
        // A plain drop would panic inside another runtime. Whoever spawned tasks has waited for them.
        if let Some(runtime) = self.runtime.take() {
            runtime.shutdown_background();
        }
    }
}

/// Runs `work`, which computes or uses the disk, on rayon's threads. tokio's then stay free to start the next compiler.
pub(crate) async fn offload<T: Send + 'static>(work: impl FnOnce() -> T + Send + 'static) -> T {
    let (sender, receiver) = oneshot::channel();
    rayon::spawn(move || drop(sender.send(catch_unwind(AssertUnwindSafe(work)))));
    receiver.await.expect("rayon runs all that it is given").unwrap_or_else(|panic| resume_unwind(panic))
}
