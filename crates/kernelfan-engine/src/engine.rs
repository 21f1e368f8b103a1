//! The state that all jobs of one build share.

use std::path::PathBuf;
use std::sync::{Arc, Mutex, OnceLock, Weak};
use std::time::Duration;

use kernelfan_cache::{Cache, Digest};
use rustc_hash::FxHashMap;
use tokio::sync::OnceCell;

use crate::local_cache::LocalCache;
use crate::os::FileTime;
use crate::probe::Probes;
use crate::shared_cache::SharedCache;
use crate::task::SharedOutcome;
use crate::workers::Workers;
use crate::{Executor, Files, KnownInputs, Machine, Roots, Store};

/// How long a build that has ended waits for its remote jobs to be cancelled.
const CANCELLING: Duration = Duration::from_millis(500);

/// The servers that a build may use.
#[derive(Clone, Default)]
pub struct Remote {
    /// The shared cache.
    pub store: Option<Arc<dyn Store>>,
    /// Whether results go into it.
    pub may_upload: bool,
    /// Runs jobs.
    pub executor: Option<Arc<dyn Executor>>,
    /// How many jobs the executor is given at once.
    pub jobs: usize,
    /// Whether a compile that the executor cannot run fails, instead of running on this machine.
    pub is_only: bool,
}

/// One build's view of the files, its cache and its jobs in flight.
pub struct Engine {
    pub(crate) machine: Arc<Machine>,
    pub(crate) files: Files,
    pub(crate) local_cache: LocalCache,
    pub(crate) probes: Probes,
    pub(crate) started: FileTime,
    pub(crate) shared: Option<Arc<SharedCache>>,
    pub(crate) workers: Option<Workers>,
    remote_fault: Arc<OnceLock<String>>,
    in_flight: Mutex<FxHashMap<Digest, Weak<OnceCell<SharedOutcome>>>>,
}

impl Engine {
    /// An engine for the project in `root`, which must be absolute and free of links.
    pub fn new(
        machine: Arc<Machine>,
        root: PathBuf,
        cache: Option<Arc<Cache>>,
        knowledge: KnownInputs,
    ) -> Self {
        let epoch = std::env::var("SOURCE_DATE_EPOCH").ok().filter(|epoch| !epoch.is_empty());
        Self {
            machine,
            files: Files::new(root, epoch, cache.clone(), knowledge.files),
            local_cache: LocalCache::new(cache),
            probes: Probes::new(knowledge.probes),
            started: FileTime::after_all_edits(),
            shared: None,
            workers: None,
            remote_fault: Arc::default(),
            in_flight: Mutex::default(),
        }
    }

    /// This engine, with remote servers added.
    #[must_use]
    pub fn with_remote(mut self, Remote { store, may_upload, executor, jobs, is_only }: Remote) -> Self {
        self.shared =
            store.map(|store| SharedCache::new(store, may_upload, self.remote_fault.clone()).into());
        self.workers =
            executor.map(|executor| Workers::new(executor, jobs, is_only, self.remote_fault.clone()));
        self
    }

    /// This engine, with one input for all the places where a result's headers are not. That is much quicker to check,
    /// but does not tell a watcher which paths to watch.
    #[must_use]
    pub fn listing_search_folders(mut self) -> Self {
        self.files.lists_search_folders = true;
        self
    }

    /// Whether the shared cache has failed, and whether the executor has, so that no further request goes to it.
    pub fn failed_servers(&self) -> [bool; 2] {
        [
            self.shared.as_ref().is_some_and(|shared| shared.has_failed()),
            self.workers.as_ref().is_some_and(Workers::has_failed),
        ]
    }

    /// Whether it has a shared cache or an executor.
    pub fn has_remote(&self) -> bool {
        self.shared.is_some() || self.workers.is_some()
    }

    /// Waits for cancellations and, if asked, for uploads. Returns the first thing that went wrong with a server.
    pub fn finish_remote(self: &Arc<Self>, waits_for_uploads: bool) -> Option<&str> {
        let engine = self.clone();
        let finish = async move {
            if let Some(workers) = &engine.workers {
                let _ = tokio::time::timeout(CANCELLING, workers.executor.finish()).await;
            }
            if let Some(shared) = engine.shared.as_ref().filter(|_| waits_for_uploads) {
                engine.machine.stop.unless_set(shared.finish_uploads()).await;
            }
        };
        if self.has_remote() {
            self.machine.wait(finish);
        }
        self.remote_fault.get().map(String::as_str)
    }

    /// Waits until the files written so far no longer look as if they were edited during a job that starts now.
    pub fn wait_for_clock_tick(&self) {
        self.machine.wait(FileTime::after_all_edits().reached());
    }

    /// The build's view of the file system.
    pub fn files(&self) -> &Files {
        &self.files
    }

    /// The machine that it runs on.
    pub fn machine(&self) -> &Machine {
        &self.machine
    }

    /// The cache, unless the build goes without.
    pub fn cache(&self) -> Option<&Cache> {
        self.local_cache.cache()
    }

    /// Whether this machine's cache has an outcome under `key` whose inputs are unchanged.
    pub fn has_result(&self, key: Digest, roots: &Roots) -> bool {
        self.local_cache.recall(key, roots, &self.files).is_some()
    }

    /// Whether there are new file digests or probe results that the last snapshot did not have.
    pub fn has_learned(&self) -> bool {
        self.files.has_learned() || self.probes.has_learned()
    }

    /// The shared cell for the result under `key`. It lives for as long as any task waits for it.
    pub(crate) fn cell(&self, key: Digest) -> Arc<OnceCell<SharedOutcome>> {
        let mut in_flight = self.in_flight.lock().unwrap();
        in_flight.get(&key).and_then(Weak::upgrade).unwrap_or_else(|| {
            if in_flight.len() == in_flight.capacity() {
                in_flight.retain(|_, cell| cell.strong_count() > 0);
            }
            let cell = Arc::default();
            in_flight.insert(key, Arc::downgrade(&cell));
            cell
        })
    }
}
