//! Compares each compile with the out-dir's snapshot of the last build, and says whether it is out of date. `explain`
//! and `build` both use this, so they cannot disagree. No compiler runs.

use std::fs::File;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Instant;

use kernelfan_compile::{CompilePlan, PlanRequest, Toolchains};
use kernelfan_engine::os::OpenFolder;
use kernelfan_engine::{Digest, Engine, Entry, Inputs, Machine};
use rayon::prelude::*;

use super::checked::CheckedCall;
use super::groups::{self, UnitGroup};
use super::reason::Reason;
use super::snapshot::{LastBuild, SavedCompile};
use super::unusable::{Unusable, UnusableFiles};
use super::watched_inputs::WatchedInputs;
use super::{budgets, generation};
use crate::plan::{Generated, PlannedBundle};
use crate::report::provenance::CommonInputs;
use crate::report::{CompileResult, Folders, WorkDone};
use crate::{Build, Cause, Problem, Report, Result, SkippedKernel, Status, Step, Unit};

/// Below this many compiles, starting threads costs more than it saves.
const PARALLEL_FROM: usize = 256;

/// Whether a compile has to run. A number is the position of its result among the last build's entries.
pub(super) enum Freshness {
    UpToDate(usize),
    /// Its outputs have new stamps, and the same bytes.
    Touched(usize),
    Outdated(Reason),
}

/// The units and compiles of one build, and what is known of them so far.
pub(super) struct BuildState {
    pub(super) began: Instant,
    pub(super) folders: Arc<Folders>,
    pub(super) engine: Arc<Engine>,
    pub(super) last_build: LastBuild,
    pub(super) units: Vec<Unit>,
    skipped_kernels: Vec<SkippedKernel>,
    pub(super) groups: Vec<UnitGroup>,
    pub(super) bundles: Vec<Arc<PlannedBundle>>,
    pub(super) steps: Vec<Step>,
    pub(super) generated: Generated,
    /// The steps in `last_build` are no longer those of the snapshot.
    pub(super) has_new_steps: bool,
    pub(super) unusable: UnusableFiles,
    plan_for: fn(&Toolchains, &PlanRequest) -> Result<CompilePlan, Problem>,
    shard: Option<(usize, usize)>,
    pub(super) is_filtered: bool,
    pub(super) watched_inputs: WatchedInputs,
}

impl BuildState {
    pub(super) fn new(checked: CheckedCall, build: &Build, machine: &Arc<Machine>) -> Result<Self> {
        let CheckedCall { began, folders, plan, remote, last_build, plan_for, .. } = checked;
        let (last_build, knowledge) = last_build.finish();
        let engine = Arc::new(
            Engine::new(machine.clone(), folders.root.clone(), build.cache()?, knowledge).with_remote(remote),
        );
        let unit = |planned| Unit {
            planned,
            folders: folders.clone(),
            status: Status::Skipped,
            compile: None,
            compiled: None,
            work: None,
            inputs: None,
            problem: None,
        };
        let units = plan.units.into_iter().map(unit).collect();
        let step = |planned| Step {
            planned,
            status: Status::Skipped,
            reason: None,
            problem: None,
            is_reusable: true,
        };
        let generated = plan.sources.generated.clone();
        let watched_inputs = WatchedInputs::new(engine.clone(), plan.sources, &build.manifest);
        Ok(Self {
            began,
            folders,
            engine,
            last_build,
            units,
            skipped_kernels: plan
                .skipped_kernels
                .into_iter()
                .map(|(kernel, reason)| SkippedKernel { kernel, reason })
                .collect(),
            groups: Vec::new(),
            bundles: plan.bundles,
            steps: plan.steps.into_iter().map(step).collect(),
            generated,
            has_new_steps: false,
            unusable: UnusableFiles::default(),
            plan_for,
            shard: build.selection.shard,
            is_filtered: plan.is_filtered,
            watched_inputs,
        })
    }

    /// Gives the units their compiles. It looks at sources and headers, so the steps must have run.
    pub(super) fn find_compiles(&mut self, build: &Build) {
        self.engine.files().prefetch(&self.last_build.sets);
        let toolchains = Toolchains::new(self.engine.clone(), &build.manifest.toolchains);
        let plan_for = |request: &PlanRequest| {
            let libraries = build.manifest.bundles.iter().filter_map(|bundle| bundle.name.as_ref());
            Ok((self.plan_for)(&toolchains, request)?.with_libraries(libraries))
        };
        self.groups = groups::prepare(&mut self.units, &plan_for, &self.engine);
    }

    /// The problem of a failed step whose output this compile has among its sources or these inputs.
    pub(super) fn failed_step(&self, group: usize, inputs: &[Inputs]) -> Option<Problem> {
        match self.unusable.among(&self.groups[group].compile.sources, inputs)? {
            Unusable::Failed(problem) => Some(problem.clone()),
            Unusable::Pending(_) => None,
        }
    }

    /// One for each compile.
    pub(super) fn freshness(&self, build: &Build) -> Vec<Freshness> {
        let out_dir = self.folders.root.join(&self.folders.out_dir);
        let handle = OpenFolder::new(&out_dir);
        let freshness_of = |group| match build.forcing_flag() {
            Some(flag) => Freshness::Outdated(Reason::Asked(flag)),
            None => self.freshness_of(group, &out_dir, handle.as_ref()),
        };
        if self.groups.len() < PARALLEL_FROM {
            self.groups.iter().map(freshness_of).collect()
        } else {
            self.groups.par_iter().map(freshness_of).collect()
        }
    }

    fn freshness_of(&self, group: &UnitGroup, out_dir: &Path, handle: Option<&OpenFolder>) -> Freshness {
        let (mut first_entry, mut first_digest, mut is_touched) = (None, None, false);
        for file in group.units.iter().map(|&unit| &*self.units[unit].planned.file) {
            let Some((entry, stamp)) = self.last_build.of(file) else {
                return Freshness::Outdated(Reason::New);
            };
            first_entry.get_or_insert(entry);
            let earlier = &self.last_build.entries[entry];
            let is_same_key = earlier.value.key == group.key;
            if let Some(reason) = Reason::against(
                earlier,
                is_same_key,
                &group.compile,
                &self.last_build.header,
                self.engine.files(),
            ) {
                return Freshness::Outdated(reason);
            }
            let Some(digest) = earlier.value.compiled.digest else { continue };
            let has_same_bytes = |path: PathBuf| {
                path.is_file() && File::open(path).and_then(Digest::of_reader).is_ok_and(|now| now == digest)
            };
            match handle.and_then(|folder| folder.stamp(file)) {
                None => return Freshness::Outdated(Reason::OutputMissing),
                // The outputs of one compile must be equal. They are not if two runs of an irreproducible compiler wrote them.
                _ if *first_digest.get_or_insert(digest) != digest => {
                    return Freshness::Outdated(Reason::OutputEdited);
                }
                now if now == stamp => {}
                _ if has_same_bytes(out_dir.join(file)) => is_touched = true,
                _ => return Freshness::Outdated(Reason::OutputEdited),
            }
        }
        first_entry.map_or(
            Freshness::Outdated(Reason::New),
            if is_touched { Freshness::Touched } else { Freshness::UpToDate },
        )
    }

    /// The last result for any of the compile's units.
    pub(super) fn last_entry(&self, group: usize) -> Option<&Entry<SavedCompile>> {
        self.groups[group].units.iter().find_map(|&unit| {
            self.last_build.entries.get(self.last_build.of(&self.units[unit].planned.file)?.0)
        })
    }

    /// Sets the status of a unit for which there is no compile.
    pub(super) fn set_uncompiled(&mut self, position: usize) {
        let unit = &mut self.units[position];
        unit.status = match unit.problem() {
            None => Status::Skipped,
            Some(problem) if !problem.is_unsupported() => Status::Failed,
            Some(_) if unit.planned.settings.is_optional => Status::Skipped,
            Some(_) => Status::Unsupported,
        };
    }

    /// Gives a compile's units their result, and checks each against its budget.
    pub(super) fn set_result(
        &mut self,
        group: usize,
        compiled: &Arc<CompileResult>,
        inputs: &Arc<[Inputs]>,
        work: Option<Arc<WorkDone>>,
    ) {
        let has_run = work.as_ref().is_some_and(|work| work.has_run());
        for &position in &self.groups[group].units {
            let unit = &mut self.units[position];
            (unit.compiled, unit.inputs, unit.work) =
                (Some(compiled.clone()), Some(inputs.clone()), work.clone());
            if unit.failed_for_other_archs() {
                let message = format!(
                    "{} was not written, because its code for {} failed",
                    unit.planned.file,
                    compiled.notes.failed_archs.join(", ")
                );
                unit.problem = Some(
                    Problem::new(Cause::Other, message)
                        .with_hint("the code for the other archs is kept in the cache")
                        .into(),
                );
            } else if let Some(problem) = budgets::breach(unit) {
                unit.problem = Some(problem.into());
            }
            unit.status = match unit.problem().map(Problem::is_unsupported) {
                _ if unit.may_be_dropped() => Status::Skipped,
                Some(true) if unit.planned.settings.is_optional => Status::Skipped,
                Some(true) => Status::Unsupported,
                Some(false) => Status::Failed,
                None if has_run => Status::Built,
                None => Status::Cached,
            };
        }
    }

    /// An error that all variants share must not look like a successful sweep, so if all variants were dropped for a
    /// target, they fail. A shard sees only some of them, and leaves that check to `package`.
    pub(super) fn fail_empty_sweeps(&mut self) {
        if self.shard.is_some() || !self.units.iter().any(Unit::is_dropped) {
            return;
        }
        let sweep = |unit: &Unit| {
            (
                unit.planned.kernel.entry,
                unit.planned.kernel.sources.clone(),
                unit.target().folder().to_owned(),
            )
        };
        let kept = self.units.iter().filter(|unit| !unit.is_dropped() && unit.planned.skipped.is_none());
        let kept: rustc_hash::FxHashSet<_> = kept.map(sweep).collect();
        for unit in self.units.iter_mut().filter(|unit| unit.is_dropped() && !kept.contains(&sweep(unit))) {
            unit.status = Status::Failed;
        }
    }

    /// Leaves a compile's units skipped, with a reason.
    pub(super) fn set_skipped(&mut self, group: usize, reason: String) {
        let work = Arc::new(WorkDone { reason, origin: None, jobs: Vec::new() });
        self.groups[group].units.iter().for_each(|&unit| self.units[unit].work = Some(work.clone()));
    }

    /// What every output of this build depends on, with the steps' inputs as the steps read them.
    pub(super) fn common_inputs(&self, build: &Build) -> Option<CommonInputs> {
        let steps = || self.steps.iter().map(|step| &*step.planned);
        CommonInputs::new(&build.manifest, steps()).with_files(steps(), |step, name| {
            self.last_build.header.steps.get(&step.outputs[0])?.facts.inputs.get(name).copied()
        })
    }

    pub(super) fn report(&mut self) -> Report {
        // A step's failure fails the build even if no kernel asks for its outputs.
        let mut untold: Vec<_> = self.steps.iter().filter_map(Step::problem).collect();
        untold.retain(|problem| !self.units.iter().any(|unit| unit.problem() == Some(problem)));
        let untold: std::collections::BTreeSet<_> =
            untold.iter().map(|problem| problem.message.as_str()).collect();
        let error = (!untold.is_empty()).then(|| Vec::from_iter(untold).join("\n"));
        Report {
            folders: self.folders.clone(),
            units: std::mem::take(&mut self.units),
            skipped_kernels: std::mem::take(&mut self.skipped_kernels),
            bundles: Vec::new(),
            steps: std::mem::take(&mut self.steps),
            shard: self.shard,
            settings: Default::default(),
            common_inputs: None,
            warnings: Vec::new(),
            compiles: 0,
            elapsed: self.began.elapsed(),
            is_interrupted: false,
            has_remote: self.engine.has_remote(),
            error,
            is_partial: self.is_filtered,
        }
    }
}

/// What a build would do.
pub(super) fn explain(build: &Build, machine: &Arc<Machine>) -> Result<Report> {
    let mut state = BuildState::new(CheckedCall::new(build, machine)?, build, machine)?;
    generation::explain(build, &mut state);
    state.find_compiles(build);
    for position in 0..state.units.len() {
        state.set_uncompiled(position);
    }
    for (group, freshness) in state.freshness(build).into_iter().enumerate() {
        let inputs = state.last_entry(group).map_or(&[][..], |entry| &entry.inputs);
        let awaited =
            state.unusable.among(&state.groups[group].compile.sources, inputs).map(|why| match why {
                Unusable::Pending(name) => format!("{name} would be generated, and may change"),
                Unusable::Failed(problem) => problem.message.clone(),
            });
        if let Some(reason) = awaited {
            state.set_skipped(group, reason);
            continue;
        }
        match freshness {
            Freshness::Outdated(reason) => {
                let compile = &state.groups[group].compile;
                let is_cached =
                    state.engine.has_result(compile.cache_key(state.engine.files()), &compile.plan.roots);
                state.set_skipped(
                    group,
                    format!("{reason}{}", if is_cached { "; the cache has the result" } else { "" }),
                );
            }
            Freshness::UpToDate(entry) | Freshness::Touched(entry) => {
                let earlier = &state.last_build.entries[entry];
                let (compiled, inputs) = (earlier.value.compiled.clone(), earlier.inputs.clone());
                state.set_result(group, &compiled, &inputs, None);
            }
        }
    }
    Ok(state.report())
}
