//! Brings the outputs of `[[generate]]` up to date. That is done before any compile looks at a file.

use std::collections::BTreeMap;
use std::fs::File;
use std::sync::mpsc;
use std::time::Duration;

use kernelfan_compile::Toolchains;
use kernelfan_engine::{Digest, Inputs, Key, Need, Outcome, Stamp, Task};
use rustc_hash::FxHashMap;
use tokio::task::AbortHandle;

use super::freshness::BuildState;
use super::out_dir::OutDir;
use super::session::{CompileMessage, EndNotice, Event, Interrupt};
use super::step_job::{ReadyStep, SavedStep, StepInputs, failure, problem_of};
use super::unusable::UnusableFiles;
use crate::plan::PlannedStep;
use crate::report::Folders;
use crate::{Build, Cause, Problem, Result, Status};

const NEED: Need = Need { priority: 0, memory: 256 << 20 };
const INTERRUPT_POLL: Duration = Duration::from_millis(20);

struct Generation<'a> {
    build: &'a Build,
    state: &'a mut BuildState,
    toolchains: Toolchains,
    /// The positions of the steps that have not been looked at.
    waiting: Vec<usize>,
    /// The digest of each output that is up to date.
    written: BTreeMap<String, Digest>,
    /// It is opened only to write, so that a read-only project with nothing to generate builds.
    folder: Option<OutDir>,
}

/// Runs the steps that are out of date. Those that an interrupt or `fail_fast` prevents from running stay skipped.
pub(super) fn run(
    build: &Build,
    state: &mut BuildState,
    interrupt: &Interrupt,
    on_event: &mut dyn FnMut(Event),
) -> Result<()> {
    let mut generation = Generation::new(build, state);
    generation.sweep(interrupt)?;
    generation.run_all(interrupt, on_event);
    generation.finish();
    Ok(())
}

/// Gives each step that would run its reason, and runs none.
pub(super) fn explain(build: &Build, state: &mut BuildState) {
    let mut generation = Generation::new(build, state);
    while generation.next_outdated(|_| false).is_some() {}
    generation.state.unusable = UnusableFiles::new(generation.state, &generation.written);
}

impl<'a> Generation<'a> {
    fn new(build: &'a Build, state: &'a mut BuildState) -> Self {
        let toolchains = Toolchains::new(state.engine.clone(), &[]);
        let waiting = (0..state.steps.len()).collect();
        Self { build, state, toolchains, waiting, written: BTreeMap::new(), folder: None }
    }

    /// Removes what earlier steps wrote and no step lists now, unless the manifest names it as a source.
    fn sweep(&mut self, interrupt: &Interrupt) -> Result<()> {
        let folders = self.folders();
        let mut wanted = self.state.generated.names.clone();
        let left = OutDir::leftovers(&self.build.manifest, &folders, &wanted);
        if left.is_empty() {
            return Ok(());
        }
        let sources: Vec<_> = self.state.watched_inputs.sources.files().collect();
        wanted.extend(
            left.into_iter().filter(|name| sources.contains(&folders.root.join(folders.shown(name)))),
        );
        if let Some(folder) = self.folder(interrupt)? {
            let swept = folder.sweep(|name| wanted.contains(name));
            swept.map_err(|error| crate::Error::io("remove generated files from", &folders.root, &error))?;
        }
        Ok(())
    }

    fn run_all(&mut self, interrupt: &Interrupt, on_event: &mut dyn FnMut(Event)) {
        let (sender, receiver) = mpsc::channel();
        let mut running: FxHashMap<usize, (StepInputs, AbortHandle)> = FxHashMap::default();
        while !(interrupt.is_set()
            || self.build.fail_fast && self.state.steps.iter().any(|step| step.status.is_failure()))
        {
            if let Some((position, mut ready)) = self.next_outdated(|step| running.contains_key(&step)) {
                let step = self.state.steps[position].planned.clone();
                on_event(Event::Generating(&self.state.steps[position]));
                match ready.job(&step, self.state) {
                    Ok(job) => {
                        let task = Task::new(self.state.engine.clone(), NEED, step.timeout, || ())
                            .rechecking(self.build.recheck);
                        let mut notice =
                            EndNotice { number: position as u64, sender: sender.clone(), outcome: None };
                        let run = async move { notice.set(task.run_cached(&job).await.into()) };
                        running.insert(
                            position,
                            (ready.facts, self.state.engine.machine().spawn(run).abort_handle()),
                        );
                    }
                    Err(problem) => self.fail(position, problem),
                }
            } else if running.is_empty() {
                break;
            } else if let Ok(CompileMessage::Ended(number, outcome)) = receiver.recv_timeout(INTERRUPT_POLL) {
                let position = number as usize;
                let Some(((facts, _), outcome)) =
                    running.remove(&position).zip(outcome).filter(|_| !interrupt.is_set())
                else {
                    continue;
                };
                if let Err(problem) = self.place(position, facts, &outcome.outcome, interrupt) {
                    self.fail(position, problem);
                }
            }
        }
        running.values().for_each(|(_, handle)| handle.abort());
        // The channel closes when the last of their processes is gone.
        drop(sender);
        receiver.iter().for_each(drop);
        // A file that a failed step left from an earlier run must not be taken for its output.
        for step in self.state.steps.clone().iter().filter(|step| step.status.is_failure()) {
            if let Ok(Some(folder)) = self.folder(interrupt) {
                step.outputs().iter().for_each(|name| drop(folder.withdraw(name)));
            }
        }
    }

    /// Resolves the steps whose dependencies have all finished, until it finds one that has to run.
    fn next_outdated(&mut self, is_running: impl Fn(usize) -> bool) -> Option<(usize, ReadyStep)> {
        loop {
            let is_open = |other: &usize| self.waiting.binary_search(other).is_ok() || is_running(*other);
            let next = self
                .waiting
                .iter()
                .position(|&step| !self.state.steps[step].planned.waits_for.iter().any(is_open))?;
            let position = self.waiting.remove(next);
            let step = self.state.steps[position].planned.clone();
            let mut earlier = step.waits_for.iter().map(|&other| &self.state.steps[other]);
            if let Some(other) = earlier.find(|other| !other.status.is_success()) {
                match other.problem.clone() {
                    Some(problem) => self.fail(position, problem),
                    None => {
                        self.state.steps[position].reason = Some(format!("{} may change", other.outputs()[0]))
                    }
                }
                continue;
            }
            match ReadyStep::new(&step, self.state, &self.toolchains, &self.written) {
                Err(problem) => self.fail(position, problem),
                Ok(ready) => match self.unchanged_outputs(&step, &ready.facts) {
                    Ok(saved) => self.succeed(position, Status::Cached, saved),
                    Err(reason) => {
                        self.state.steps[position].reason = Some(reason);
                        return Some((position, ready));
                    }
                },
            }
        }
    }

    /// The last run with its outputs' present stamps, or else why the step is out of date.
    fn unchanged_outputs(&self, step: &PlannedStep, facts: &StepInputs) -> Result<SavedStep, String> {
        if let Some(flag) = self.build.forcing_flag() {
            return Err(format!("{flag} was given"));
        }
        let saved =
            self.state.last_build.header.steps.get(&step.outputs[0]).ok_or("it has not run here before")?;
        facts.change_from(&saved.facts).map_or(Ok(()), Err)?;
        if let Some(why) = &saved.uncacheable {
            return Err(format!("its last result was not kept: {why}"));
        }
        self.state
            .engine
            .files()
            .first_change(&saved.traced)
            .map_or(Ok(()), |change| Err(change.to_string()))?;
        let check = |(name, &(digest, stamp)): (&String, &(Digest, Option<Stamp>))| {
            let path = self.state.folders.root.join(self.state.generated.place(name));
            let has_same_bytes = || {
                path.is_file() && File::open(&path).and_then(Digest::of_reader).is_ok_and(|now| now == digest)
            };
            match Stamp::of(&path) {
                None => Err(format!("{name} is missing")),
                now if now == stamp || has_same_bytes() => Ok((digest, now)),
                _ => Err(format!("{name} was changed")),
            }
        };
        let outputs = step.outputs.iter().zip(&saved.outputs).map(check).collect::<Result<_, _>>()?;
        Ok(SavedStep { outputs, ..saved.clone() })
    }

    fn place(
        &mut self,
        position: usize,
        facts: StepInputs,
        outcome: &Outcome,
        interrupt: &Interrupt,
    ) -> Result<(), Problem> {
        let (step, folders) = (self.state.steps[position].planned.clone(), self.folders());
        failure(&step, outcome).map_or(Ok(()), Err)?;
        let folder = self.folder(interrupt).map_err(|error| Problem::new(Cause::Other, error.message()))?;
        let folder = folder.ok_or_else(|| problem_of(&step, "was stopped"))?;
        let mut outputs = Vec::new();
        for (name, blob) in step.outputs.iter().zip(&outcome.outputs) {
            let stamp = folder.place(name, blob, false).map_err(|error| folders.unwritable(name, &error))?;
            outputs.push((blob.digest(), stamp));
        }
        let (traced, uncacheable) = (outcome.inputs.clone(), outcome.uncacheable.clone());
        let status = if outcome.origin.is_run() { Status::Built } else { Status::Cached };
        self.succeed(position, status, SavedStep { facts, traced, uncacheable, outputs });
        Ok(())
    }

    fn succeed(&mut self, position: usize, status: Status, saved: SavedStep) {
        // The snapshot keeps the digests that a probe depends on, which spares the next build the hashing.
        let key = Key::new("traced files").list(saved.traced.iter().map(Inputs::digest));
        self.state.engine.probe(key, |probe| probe.depend_on_inputs(&saved.traced));
        let step = &mut self.state.steps[position];
        (step.status, step.is_reusable) = (status, saved.uncacheable.is_none());
        self.written
            .extend(step.outputs().iter().cloned().zip(saved.outputs.iter().map(|(digest, _)| *digest)));
        let earlier = self.state.last_build.header.steps.insert(step.outputs()[0].clone(), saved.clone());
        self.state.has_new_steps |= earlier != Some(saved);
    }

    fn fail(&mut self, position: usize, problem: Problem) {
        let step = &mut self.state.steps[position];
        (step.status, step.problem) = (Status::Failed, Some(problem));
        // Under --recheck the earlier outputs may still be there, and must not count as up to date.
        self.state.has_new_steps |= self.state.last_build.header.steps.remove(&step.outputs()[0]).is_some();
    }

    fn finish(self) {
        let BuildState { last_build, generated, folders, units, engine, .. } = &mut *self.state;
        last_build.header.steps.retain(|name, _| generated.names.contains(name));
        // `#include "../gen/a.h"` leads through these folders, so they must exist even if they are empty.
        if let Some(stand_in) = generated.folder.as_ref().filter(|_| !generated.names.is_empty()) {
            let include = units.iter().flat_map(|unit| &unit.planned.settings.options.include);
            for folder in
                include.filter(|folder| folder.starts_with(stand_in)).collect::<rustc_hash::FxHashSet<_>>()
            {
                let _ = std::fs::create_dir_all(folders.root.join(folder));
            }
        }
        if self.folder.is_some() {
            engine.wait_for_clock_tick();
        }
        self.state.unusable = UnusableFiles::new(self.state, &self.written);
    }

    /// `None` if the build was interrupted while another held the folder.
    fn folder(&mut self, interrupt: &Interrupt) -> Result<Option<&mut OutDir>> {
        if self.folder.is_none() {
            self.folder =
                OutDir::open_generated(&self.build.manifest, &self.folders(), || !interrupt.is_set())?;
        }
        Ok(self.folder.as_mut())
    }

    fn folders(&self) -> Folders {
        let out_dir = self.state.generated.folder.clone().unwrap_or_else(|| ".".into());
        Folders { root: self.state.folders.root.clone(), out_dir }
    }
}
