//! Runs the jobs that lead to one result: waits for a slot, runs, and works out what was read.
//! The graph is the chain of these calls, so a job's key is made from the outputs of those before it.

mod attempt;
mod conclusion;
mod usage;

use std::sync::{Arc, Mutex};
use std::time::Duration;

use kernelfan_cache::{Digest, Key};
use tokio::sync::OnceCell;

use self::conclusion::Attempt;
use self::usage::StepPlace;
pub use self::usage::{JobRecord, Usage};
use crate::headers::Walk;
use crate::machine::offload;
use crate::os::FileTime;
use crate::{
    Ending, Engine, Files, Headers, Inputs, Job, Need, Outcome, Roots, Uncacheable, debug_log, record,
};

/// How often a job is run again because a file changed while it ran.
const MOST_RERUNS: usize = 2;

/// An outcome that several tasks wait for.
#[derive(Clone)]
pub(crate) struct SharedOutcome {
    outcome: Outcome,
    /// False if it is right only for the task that produced it.
    is_shareable: bool,
}

/// A chain of jobs with one priority and one set of limits.
#[derive(Clone)]
pub struct Task {
    engine: Arc<Engine>,
    need: Need,
    timeout: Duration,
    on_start: Arc<dyn Fn() + Send + Sync>,
    rechecks: bool,
    step: Option<Arc<StepPlace>>,
    usage: Arc<Mutex<Usage>>,
    compiled: Arc<Mutex<Vec<(FileTime, Headers)>>>,
    /// Keeps the results of [`Task::run_shared`] for other tasks.
    shared_runs: Arc<Mutex<Vec<Arc<OnceCell<SharedOutcome>>>>>,
}

impl Task {
    /// `on_start` is called whenever one of the task's jobs gets a slot.
    pub fn new(
        engine: Arc<Engine>,
        need: Need,
        timeout: Duration,
        on_start: impl Fn() + Send + Sync + 'static,
    ) -> Self {
        Self {
            engine,
            need,
            timeout,
            on_start: Arc::new(on_start),
            rechecks: false,
            step: None,
            usage: Arc::default(),
            compiled: Arc::default(),
            shared_runs: Arc::default(),
        }
    }

    /// This task, for the jobs of one step of a graph, which needs the outputs of the `earlier` ones.
    #[must_use]
    pub fn for_step(&self, archs: &[Arc<str>], earlier: &[&Self]) -> Self {
        let mut usage = self.usage.lock().unwrap();
        usage.steps += 1;
        let mut follows = vec![usage.steps];
        earlier.iter().flat_map(|task| &task.step).for_each(|step| follows.extend(&step.follows));
        Self {
            step: Some(StepPlace { number: usage.steps, archs: archs.into(), follows }.into()),
            ..self.clone()
        }
    }

    /// With `is_on`, every job runs, and its result is compared with the stored one and then replaces it.
    #[must_use]
    pub fn rechecking(self, is_on: bool) -> Self {
        Self { rechecks: is_on, ..self }
    }

    /// Whether results are being compared with the stored ones. The caller should then run its plain commands.
    pub fn rechecks(&self) -> bool {
        self.rechecks
    }

    /// Starts a key whose worth depends on kernelfan's own code, such as one that leaves out what an edit cannot reach.
    /// No other version matches it, so a corrected rule never meets what a wrong one stored.
    pub fn key_of_this_version(&self, name: &str) -> Key {
        Key::new(name).part(self.engine.machine.code_digest)
    }

    /// The build's view of the file system.
    pub fn files(&self) -> &Files {
        &self.engine.files
    }

    /// Runs `work`, which hashes, parses or reads files, off the threads that drive the jobs.
    pub async fn compute<T: Send + 'static>(&self, work: impl FnOnce(&Files) -> T + Send + 'static) -> T {
        let engine = self.engine.clone();
        offload(move || work(&engine.files)).await
    }

    /// The time and memory that the task has used so far.
    pub fn usage(&self) -> Usage {
        self.usage.lock().unwrap().clone()
    }

    /// Whether a source or header that the task has started to use was edited since. It may miss an edit.
    pub fn is_outdated(&self) -> bool {
        let Engine { files, machine, .. } = &*self.engine;
        let compiled = self.compiled.lock().unwrap().clone();
        compiled.iter().any(|(start, headers)| {
            files.changed_since(*start, Walk::run(files, &machine.scans, headers, None).seen()).is_some()
        })
    }

    /// The stored outcome under `key`, or else what `produce` gives, which is then stored. Tasks that ask for one key
    /// at the same time share one call of `produce`.
    pub async fn cached(&self, key: Digest, produce: impl Future<Output = Outcome>) -> Outcome {
        self.cached_if(key, &Roots::default(), produce, |_| true).await
    }

    /// The same, but an outcome is stored and shared only if it `may_serve` all who ask for `key`. The key may leave
    /// out the location of the toolchains at `roots`, and then also matches their copies.
    pub async fn cached_if(
        &self,
        key: Digest,
        roots: &Roots,
        produce: impl Future<Output = Outcome>,
        may_serve: impl Fn(&Outcome) -> bool,
    ) -> Outcome {
        let (engine, mut produce) = (&self.engine, Some(produce));
        let recall_or_produce = async {
            let outcome = match self.recall(key, roots).await {
                Some(stored) if !self.rechecks => stored,
                stored => {
                    let mut outcome = produce.take().expect("a cell is filled once").await;
                    let disputed = stored.filter(|stored| outcome.contradicts(stored));
                    outcome.differs_from_cache |= disputed.is_some();
                    if let Some(stored) = disputed {
                        self.forget(key, roots, &stored).await;
                    }
                    if !may_serve(&outcome) {
                        return SharedOutcome { outcome, is_shareable: false };
                    }
                    self.remember(key, roots, &outcome).await;
                    outcome
                }
            };
            engine.shared.iter().for_each(|shared| shared.offer(key, roots, &outcome));
            SharedOutcome { outcome, is_shareable: true }
        };
        let cell = engine.cell(Key::new("stored").part(key).part(roots.digest()).finish());
        let shared = cell.get_or_init(|| recall_or_produce).await.clone();
        match produce {
            Some(own) if !shared.is_shareable => own.await,
            _ => shared.outcome,
        }
    }

    /// As [`Task::cached`], for work that many launchers need at the same moment. One does it, and the others wait.
    pub async fn cached_once(&self, key: Digest, produce: impl Future<Output = Outcome>) -> Outcome {
        if let Some(stored) = self.look_up(key).await {
            return stored;
        }
        let _lock = self.engine.machine.lock_work(key).await;
        self.cached(key, produce).await
    }

    /// The stored outcome under `key`. A recheck finds none.
    pub async fn look_up(&self, key: Digest) -> Option<Outcome> {
        let stored = self.recall(key, &Roots::default()).await.filter(|_| !self.rechecks)?;
        self.engine.shared.iter().for_each(|shared| shared.offer(key, &Roots::default(), &stored));
        Some(stored)
    }

    /// Stores `outcome` in place of what `key` had, for a key that is known only once the outcome is.
    pub async fn store(&self, key: Digest, outcome: &Outcome) {
        self.remember(key, &Roots::default(), outcome).await;
        self.engine.shared.iter().for_each(|shared| shared.offer(key, &Roots::default(), outcome));
    }

    /// Runs `job` unless its result is stored, and stores it.
    pub async fn run_cached(&self, job: &Job) -> Outcome {
        self.cached(self.key_of(job).await, self.run(job)).await
    }

    /// Runs `job` and stores nothing. While this task lives, all that ask for an equal job share the one run.
    pub async fn run_shared(&self, job: &Job) -> Outcome {
        let key = Key::new("not stored").part(self.key_of(job).await).finish();
        let cell = self.engine.cell(key);
        self.shared_runs.lock().unwrap().push(cell.clone());
        let run = || async { SharedOutcome { outcome: self.run(job).await, is_shareable: true } };
        cell.get_or_init(run).await.outcome.clone()
    }

    /// Covers the job and its source's content.
    pub async fn key_of(&self, job: &Job) -> Digest {
        let source = match job.headers.as_ref().and_then(|headers| headers.source.clone()) {
            Some(source) => self.compute(move |files| Inputs::new(vec![files.content(&source)])).await,
            None => Inputs::default(),
        };
        let key = job.key().part(source.digest()).finish();
        log::debug!(
            "key {key} is job `{}`: {:?}{}{}",
            job.role,
            job.commands,
            job.given
                .iter()
                .map(|(name, blob)| format!("\n    given {name}: {}", blob.digest()))
                .collect::<String>(),
            debug_log::facts([&source, &job.tools], &job.roots)
        );
        key
    }

    /// Runs `job`. If a signal kills it, it runs once more, alone. It also runs again if its files change during the
    /// run, or if it must make room in memory for older jobs.
    pub async fn run(&self, job: &Job) -> Outcome {
        let (mut need, mut not_before, mut reruns) = (self.need, self.engine.started, 0);
        loop {
            let attempt = self.engine.machine.stop.unless_set(self.attempt(job, need, not_before)).await;
            let Some(Attempt { mut outcome, retry_from }) = attempt else {
                return Outcome::bare(Ending::Cancelled);
            };
            match (&outcome.ending, retry_from) {
                (Ending::Killed(_), _) if need.priority != Need::ALONE.priority => need = Need::ALONE,
                (Ending::Killed(_) | Ending::TimedOut, _) | (_, None) => return outcome,
                (_, Some(time)) if reruns < MOST_RERUNS => (not_before, reruns) = (time, reruns + 1),
                (_, Some(_)) => {
                    outcome.uncacheable = Some(Uncacheable::EditedDuringCompile);
                    return outcome;
                }
            }
        }
    }

    async fn recall(&self, key: Digest, roots: &Roots) -> Option<Outcome> {
        let (engine, own_roots) = (self.engine.clone(), roots.clone());
        let mut found = offload(move || engine.local_cache.recall(key, &own_roots, &engine.files)).await;
        if let (None, Some(shared)) = (&found, &self.engine.shared) {
            let recall = Box::pin(shared.recall(key, roots, &self.engine));
            found = self.engine.machine.stop.unless_set(recall).await.flatten();
            if let Some(outcome) = &found {
                self.remember(key, roots, outcome).await;
            }
        }
        match &found {
            Some(outcome) => log::debug!(
                "key {key}: hit in {:?}{}",
                outcome.origin,
                debug_log::facts(&outcome.inputs, roots)
            ),
            None => log::debug!("key {key}: miss"),
        }
        found
    }

    /// Removes a stored result, because its replacement may have other inputs or be uncacheable.
    async fn forget(&self, key: Digest, roots: &Roots, stored: &Outcome) {
        let (engine, result) = (self.engine.clone(), record::describe(key, &stored.inputs, roots).0);
        offload(move || engine.local_cache.forget(result)).await;
        if let Some(shared) = &self.engine.shared {
            shared.forget(result).await;
        }
    }

    async fn remember(&self, key: Digest, roots: &Roots, outcome: &Outcome) {
        let (engine, roots, outcome) = (self.engine.clone(), roots.clone(), outcome.clone());
        offload(move || engine.local_cache.remember(key, &roots, &outcome)).await;
    }
}
