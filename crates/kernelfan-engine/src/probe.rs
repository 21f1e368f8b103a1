//! Probes are queries about this machine's tools. Each runs once, and its answer is cached until a file that it depends
//! on changes. Probes block, and run before any compile.

use std::any::Any;
use std::io;
use std::path::Path;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, OnceLock};
use std::time::Duration;

use kernelfan_cache::{Digest, Key};
use rustc_hash::FxHashMap;
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::files::names_in;
use crate::record::{KEY_VERSION, encode};
use crate::{Blob, Ending, Engine, Input, Inputs, Job, Need, Outcome, PathState, Roots, Task, debug_log};

const NEED: Need = Need { priority: u64::MAX - 1, memory: 0 };
const TIMEOUT: Duration = Duration::from_secs(120);

#[derive(Clone)]
pub(crate) struct Answer {
    pub(crate) inputs: Vec<Inputs>,
    pub(crate) value: Vec<u8>,
}

type AnyAnswer = Arc<dyn Any + Send + Sync>;

pub(crate) struct Probes {
    pub(crate) earlier: FxHashMap<Digest, Answer>,
    /// The reusable answers that this build used, which the next snapshot keeps.
    pub(crate) used: Mutex<FxHashMap<Digest, Answer>>,
    values: Mutex<FxHashMap<Digest, Arc<OnceLock<AnyAnswer>>>>,
    learned: AtomicBool,
    /// An answer holds only for this build.
    has_passing_answer: AtomicBool,
}

impl Probes {
    pub(crate) fn new(earlier: FxHashMap<Digest, Answer>) -> Self {
        Self {
            earlier,
            used: Mutex::default(),
            values: Mutex::default(),
            learned: false.into(),
            has_passing_answer: false.into(),
        }
    }

    pub(crate) fn has_learned(&self) -> bool {
        self.learned.load(Ordering::Relaxed)
    }
}

/// Looks at files and runs tools for one query, and records what the answer depends on.
pub struct Probe<'a> {
    engine: &'a Arc<Engine>,
    facts: Vec<Input>,
    sets: Vec<Inputs>,
    is_reusable: bool,
}

impl Probe<'_> {
    /// Whether there is a file at `path`.
    pub fn is_file(&mut self, path: &str) -> bool {
        self.presence(path) == PathState::Exists
    }

    /// Whether there is a folder at `path`.
    pub fn is_folder(&mut self, path: &str) -> bool {
        self.presence(path) == PathState::Folder
    }

    /// Makes the answer depend on the content of `path`.
    pub fn depend_on(&mut self, path: &str) {
        self.facts.push(self.engine.files.content(path));
    }

    /// Makes the answer depend on which of `paths` lead to the same file or folder.
    pub fn depend_on_identities(&mut self, paths: Vec<&str>) {
        self.depend_on(&crate::input::FileEquivalence::Identity.subject(paths));
    }

    /// Makes the answer depend on inputs that are already known.
    pub fn depend_on_inputs(&mut self, sets: &[Inputs]) {
        self.sets.extend_from_slice(sets);
    }

    /// The bytes of the file at `path`, unless it is a pipe or a device, whose reading might never end.
    pub fn read(&mut self, path: &str) -> Option<Vec<u8>> {
        self.open(path, |path| std::fs::read(path))
    }

    /// The sorted names in `folder`; none if it is missing.
    pub fn list(&mut self, folder: &str) -> Vec<String> {
        self.open(folder, names_in).unwrap_or_default()
    }

    fn open<T>(&mut self, path: &str, read: impl FnOnce(&Path) -> io::Result<T>) -> Option<T> {
        self.depend_on(path);
        self.facts.last()?.file_digest()?;
        let files = &self.engine.files;
        read(&files.root().join(path)).inspect_err(|error| files.note_error(path, error)).ok()
    }

    /// Runs `job`. If its outcome may not be reused, neither may the answer.
    pub fn run(&mut self, job: Job) -> Outcome {
        self.sets.push(job.tools.clone());
        let task = Task::new(self.engine.clone(), NEED, TIMEOUT, || ());
        let outcome = self.engine.machine.wait(async move { task.run(&job).await });
        self.is_reusable &= outcome.is_reusable();
        self.sets.extend(outcome.inputs.iter().cloned());
        outcome
    }

    /// Keeps the answer for this build only.
    pub fn forget(&mut self) {
        self.is_reusable = false;
    }

    /// The engine, for its files and for other probes. What another probe depends on is not added to this one.
    pub fn engine(&self) -> &Arc<Engine> {
        self.engine
    }

    /// What is at `path`, ignoring its content.
    pub fn presence(&mut self, path: &str) -> PathState {
        let fact = self.engine.files.presence(path);
        let state = fact.state;
        self.facts.push(fact);
        state
    }
}

impl Engine {
    /// The answer to the query that `key` names: from the snapshot, from the cache, or from `ask`.
    pub fn probe<T>(self: &Arc<Self>, key: Key, ask: impl FnOnce(&mut Probe) -> T) -> Arc<T>
    where
        T: Serialize + DeserializeOwned + Send + Sync + 'static,
    {
        let key =
            key.part(self.files.locating_variables).part(self.machine.code_digest).part(KEY_VERSION).finish();
        let cell = self.probes.values.lock().unwrap().entry(key).or_default().clone();
        let value =
            cell.get_or_init(|| Arc::new(self.recall_answer(key).unwrap_or_else(|| self.ask(key, ask))));
        value.clone().downcast().expect("one key names one question")
    }

    /// All that the answers so far depend on. `None` if one may differ when it is asked again.
    pub fn inputs_of_probes(&self) -> Option<Vec<Inputs>> {
        let used = self.probes.used.lock().unwrap();
        let inputs = used.values().flat_map(|answer| answer.inputs.clone()).collect();
        (!self.probes.has_passing_answer.load(Ordering::Relaxed)).then_some(inputs)
    }

    fn recall_answer<T: DeserializeOwned>(&self, key: Digest) -> Option<T> {
        let earlier =
            self.probes.earlier.get(&key).filter(|answer| self.files.first_change(&answer.inputs).is_none());
        let answer = earlier.cloned().or_else(|| {
            let outcome = self.local_cache.recall(key, &Roots::default(), &self.files)?;
            self.probes.learned.store(true, Ordering::Relaxed);
            Some(Answer { value: outcome.outputs.first()?.bytes().into(), inputs: outcome.inputs })
        })?;
        let value = rmp_serde::from_slice(&answer.value).ok()?;
        log::debug!("probe {key} still holds{}", debug_log::facts(&answer.inputs, &Roots::default()));
        self.probes.used.lock().unwrap().insert(key, answer);
        Some(value)
    }

    fn ask<T: Serialize>(self: &Arc<Self>, key: Digest, ask: impl FnOnce(&mut Probe) -> T) -> T {
        let mut probe = Probe { engine: self, facts: Vec::new(), sets: Vec::new(), is_reusable: true };
        let value = ask(&mut probe);
        let mut inputs = probe.sets;
        inputs.push(Inputs::new(probe.facts));
        let still_holds = |input: &Input| {
            if input.is_file() {
                self.files.look_again(&input.path);
            }
            self.files.now(input) == *input
        };
        if probe.is_reusable
            && self.files.shortage().is_none()
            && inputs.iter().flat_map(|set| set.iter()).all(still_holds)
        {
            let answer = Answer { inputs, value: encode(&value) };
            let (outputs, inputs) = (vec![Blob::new(answer.value.clone())], answer.inputs.clone());
            self.local_cache.remember(
                key,
                &Roots::default(),
                &Outcome { outputs, inputs, ..Outcome::bare(Ending::Succeeded) },
            );
            self.probes.used.lock().unwrap().insert(key, answer);
            self.probes.learned.store(true, Ordering::Relaxed);
        } else {
            self.probes.has_passing_answer.store(true, Ordering::Relaxed);
        }
        value
    }
}
