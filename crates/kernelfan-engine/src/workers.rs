//! The slots on remote workers, and the jobs that the workers have refused.

use std::sync::{Arc, Mutex, OnceLock};

use kernelfan_cache::Digest;
use rustc_hash::FxHashMap;
use tokio::sync::{Semaphore, SemaphorePermit};

use crate::{Executor, Job, Refusal};

pub(crate) struct Workers {
    pub(crate) executor: Arc<dyn Executor>,
    /// No job may run on this machine instead.
    pub(crate) is_only: bool,
    slots: Semaphore,
    fault: Arc<OnceLock<String>>,
    /// Why jobs with these tools are not sent again; under `None`, why none is.
    refused: Mutex<FxHashMap<Option<Digest>, String>>,
}

impl Workers {
    pub(crate) fn new(
        executor: Arc<dyn Executor>,
        jobs: usize,
        is_only: bool,
        fault: Arc<OnceLock<String>>,
    ) -> Self {
        Self {
            executor,
            is_only,
            slots: Semaphore::new(jobs.min(Semaphore::MAX_PERMITS)),
            fault,
            refused: Mutex::default(),
        }
    }

    /// A slot for `job`, or why there will be none.
    pub(crate) async fn acquire(&self, job: &Job) -> Result<SemaphorePermit<'_>, String> {
        let slot = self.slots.acquire().await.expect("the slots are never closed");
        let refused = self.refused.lock().unwrap();
        refused.get(&None).or(refused.get(&Some(job.tools.digest()))).cloned().map_or(Ok(slot), Err)
    }

    pub(crate) fn has_failed(&self) -> bool {
        self.refused.lock().unwrap().contains_key(&None)
    }

    /// Notes which further jobs the refusal rules out, and returns a message for the user if it is an error.
    pub(crate) fn note(&self, job: &Job, refusal: Refusal) -> Option<String> {
        let (scope, why) = match refusal {
            Refusal::Here => return None,
            Refusal::Job(why) => return Some(format!("it cannot run remotely: {why}")),
            Refusal::Tools(why) => (Some(job.tools.digest()), why),
            Refusal::All(why) => (None, why),
        };
        let text = format!("remote execution failed: {why}");
        let _ = self.fault.set(text.clone());
        Some(self.refused.lock().unwrap().entry(scope).or_insert(text).clone())
    }
}
