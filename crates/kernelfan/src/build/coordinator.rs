//! Runs one build from start to end. Only this thread writes to the out-dir, so a late job can overwrite nothing.

use std::path::PathBuf;
use std::sync::Arc;

use kernelfan_compile::graph::classify;
use kernelfan_compile::{Compiled, Notes};
use kernelfan_engine::path::RealPath;
use kernelfan_engine::{
    Digest, Ending, Engine, Entry, Inputs, JobOrigin, Key, KnownInputs, Machine, Stamp, Uncacheable, Usage,
    path,
};
use kernelfan_inspect as inspect;
use rustc_hash::{FxHashMap, FxHashSet};

use super::bundling::{Bundling, MemberState};
use super::checked::CheckedCall;
use super::dispatch::{DispatchEvent, Dispatcher, Outdated};
use super::freshness::{BuildState, Freshness};
use super::history::Cost;
use super::out_dir::OutDir;
use super::snapshot::SavedCompile;
use super::{Event, Session, budgets, generation};
use crate::plan::PlannedUnit;
use crate::report::{CompileResult, WorkDone};
use crate::{Build, Bundle, Cause, Emit, Error, Problem, Report, Result, Status, Unit};
use kernelfan_model::Counter;

struct Coordinator<'a> {
    state: BuildState,
    out_dir: OutDir,
    on_event: &'a mut dyn FnMut(Event),
    /// The results that the snapshot lacks.
    fresh: Vec<Entry<SavedCompile>>,
    costs: Vec<(usize, Cost)>,
    hits: u64,
    /// The time of the jobs that the cache made unnecessary.
    saved: std::time::Duration,
    runs: usize,
    has_failure: bool,
    warnings: Vec<String>,
}

pub(super) fn run(
    checked: CheckedCall,
    build: &Build,
    session: &mut Session,
    on_event: &mut dyn FnMut(Event),
) -> Result<Report> {
    let (folder, mut has_waited) = (checked.out_dir(), false);
    let keep_waiting = || {
        if !std::mem::replace(&mut has_waited, true) {
            on_event(Event::Waiting(&folder));
        }
        !session.interrupt.is_set()
    };
    let out_dir = OutDir::open(&build.manifest, &checked.folders, keep_waiting)?;
    let warnings = checked.warning.iter().cloned().collect();
    let mut state = BuildState::new(checked, build, &session.machine)?;
    let Some(mut out_dir) = out_dir.filter(|_| !session.interrupt.is_stopped()) else {
        state.units.iter_mut().for_each(|unit| unit.problem = None);
        return Ok(Report { is_interrupted: true, ..state.report() });
    };
    out_dir.protect(&state.watched_inputs);
    on_event(Event::Reading(&state.watched_inputs));
    generation::run(build, &mut state, &session.interrupt, on_event)?;
    // A compile must not read the old outputs of a step that was interrupted.
    if state.steps.iter().any(|step| step.status == Status::Skipped) {
        return Ok(Report { is_interrupted: session.interrupt.is_set(), ..state.report() });
    }
    state.find_compiles(build);
    on_event(Event::Planned(&state.units));
    let mut coordinator = Coordinator {
        state,
        out_dir,
        on_event,
        fresh: Vec::new(),
        costs: Vec::new(),
        hits: 0,
        saved: std::time::Duration::ZERO,
        runs: 0,
        has_failure: false,
        warnings,
    };
    let outdated = coordinator.finish_known(build, session.has_built);
    let is_complete = coordinator.dispatch(build, session, outdated);
    Ok(coordinator.finish(build, !is_complete && session.interrupt.is_set()))
}

/// Makes the bundles from outputs that other builds left in the out-dir.
pub(super) fn bundle(build: &Build, machine: Arc<Machine>, outputs: &[PathBuf]) -> Result<Vec<Bundle>> {
    let checked = CheckedCall::new(build, &machine)?;
    let Some(mut out_dir) = OutDir::open(&build.manifest, &checked.folders, || true)? else {
        return Ok(Vec::new());
    };
    let engine =
        Arc::new(Engine::new(machine, checked.folders.root.clone(), build.cache()?, KnownInputs::default()));
    let read = |path: &PathBuf| Ok((path.real_path()?, Digest::of_reader(std::fs::File::open(path)?)?));
    let digests = outputs.iter().map(|path| read(path).map_err(|error| Error::io("read", path, &error)));
    let digests = digests.collect::<Result<FxHashMap<_, _>>>()?;
    let member_state = |member: &PlannedUnit| match digests
        .get(&checked.out_dir().join(&*member.file).real_path().unwrap_or_default())
    {
        Some(digest) => MemberState::Built(*digest),
        None if member.settings.is_optional => MemberState::Omitted,
        None => MemberState::Unknown,
    };
    let (folders, made) = (&checked.folders, &mut FxHashMap::default());
    let mut bundling = Bundling { build, engine: &engine, folders, out_dir: &mut out_dir, made };
    let mut bundles = bundling.run(&checked.plan.bundles, member_state);
    bundling.enforce_budgets(&mut bundles);
    Ok(bundles)
}

/// Whether the call builds every kernel for the targets that the budgets were written for.
fn is_whole_manifest(build: &Build) -> bool {
    build.selection().is_ok_and(|asked| {
        let has_own_targets = asked.targets.is_empty() || build.manifest.targets.is_empty();
        has_own_targets
            && build.manifest.installers_targets().is_none()
            && asked.kernels.is_empty()
            && (asked.files.is_empty() || build.manifest.kernels.is_empty())
            && asked.shard.is_none()
    })
}

impl Coordinator<'_> {
    /// Finishes the units that need no compiler, and returns the rest.
    fn finish_known(&mut self, build: &Build, is_interactive: bool) -> Vec<Outdated> {
        let compiled_files: FxHashSet<_> = (self.state.units.iter())
            .filter(|unit| unit.compile.is_some() && unit.planned.settings.options.emit == Emit::Object)
            .map(|unit| unit.planned.file.clone())
            .collect();
        for position in 0..self.state.units.len() {
            if self.state.units[position].compile.is_none() {
                self.state.set_uncompiled(position);
                if !compiled_files.contains(&self.state.units[position].planned.file) {
                    self.withdraw(position);
                }
                self.announce(position);
            }
        }
        let mut outdated = Vec::new();
        for (group, freshness) in self.state.freshness(build).into_iter().enumerate() {
            match freshness {
                Freshness::Outdated(reason) => match self.check_startable(group) {
                    Ok(()) => outdated.push(Outdated::new(&self.state, group, reason, is_interactive)),
                    Err(problem) => {
                        self.set_result(group, &CompileResult::failed(problem).into(), &Arc::default(), None)
                    }
                },
                Freshness::UpToDate(entry) | Freshness::Touched(entry) => {
                    let earlier = &self.state.last_build.entries[entry];
                    let (compiled, cost, inputs) =
                        (earlier.value.compiled.clone(), earlier.value.cost, earlier.inputs.clone());
                    if let Freshness::Touched(_) = freshness {
                        let stamp = |file: &str| self.out_dir.stamp_if_digest_matches(file, compiled.digest?);
                        let outputs = self
                            .files_of(group)
                            .into_iter()
                            .map(|file| (file.clone(), stamp(&file)))
                            .collect();
                        self.save(group, inputs.clone(), compiled.clone(), cost, outputs);
                    }
                    self.set_result(group, &compiled, &inputs, None);
                }
            }
        }
        outdated
    }

    fn check_startable(&mut self, group: usize) -> Result<(), Problem> {
        self.state.failed_step(group, &[]).map_or(Ok(()), Err)?;
        self.files_of(group).iter().try_for_each(|file| {
            self.out_dir.check_replaceable(file).map_err(|error| self.state.folders.unwritable(file, &error))
        })
    }

    /// Runs the outdated compiles, and says whether all of them came to an end.
    fn dispatch(&mut self, build: &Build, session: &mut Session, outdated: Vec<Outdated>) -> bool {
        let mut dispatcher = Dispatcher::new(session, &self.state, outdated, build);
        dispatcher.running().for_each(|group| self.announce_start(group));
        while let Some(event) =
            (!(build.fail_fast && self.has_failure)).then(|| dispatcher.next(&self.state)).flatten()
        {
            match event {
                DispatchEvent::Started(group) => {
                    // Lets other builds use the cache's index while this one waits for its compilers.
                    self.state.engine.cache().inspect(|cache| cache.index().close());
                    self.announce_start(group);
                }
                DispatchEvent::Ended(outdated, result, usage) => {
                    self.finish_compile(&outdated, *result, &usage)
                }
            }
        }
        let left = dispatcher.finish();
        left.iter().for_each(|outdated| {
            self.state.set_skipped(outdated.group, format!("the build ended before it; {}", outdated.reason))
        });
        left.is_empty()
    }

    fn finish_compile(&mut self, outdated: &Outdated, result: Compiled, usage: &Usage) {
        let Compiled { outcome, notes } = result;
        let compile = self.state.groups[outdated.group].compile.clone();
        let mut compiled = CompileResult::default();
        compiled.problem = classify::problem_of(&outcome.ending)
            .map(|problem| (compile.plan.diagnose)(&outcome.log).unwrap_or(problem));
        compiled.diagnostics = inspect::without_figures(&outcome.log);
        let mut outputs: Vec<_> =
            self.files_of(outdated.group).into_iter().map(|file| (file, None)).collect();
        if let Some(blob) = outcome.outputs.first() {
            let is_executable = compile.plan.request.options.emit == Emit::Executable;
            let placed = compile
                .functions(blob.bytes(), &outcome.log, &notes)
                .map_err(|damage| Problem::new(Cause::BadOutput, format!("the output {damage}")));
            let placed = placed.and_then(|functions| {
                for (file, stamp) in &mut outputs {
                    let unwritable = |error| self.state.folders.unwritable(file, &error);
                    *stamp = self.out_dir.place(file, blob, is_executable).map_err(unwritable)?;
                }
                Ok(functions)
            });
            match placed {
                Ok(functions) => {
                    for (arch, functions) in compile.plan.request.archs.iter().zip(&functions) {
                        compiled.diagnostics += &inspect::launch_warnings(
                            functions,
                            &arch.id,
                            arch.vendor == crate::Vendor::Nvidia,
                        );
                    }
                    compiled.set_output(blob.digest(), functions);
                    (compiled.size, compiled.versions) =
                        (blob.bytes().len() as u64, compile.versions(blob.bytes()));
                }
                Err(problem) => compiled.problem = Some(problem),
            }
        }
        let before = self.state.last_entry(outdated.group).map(|entry| &entry.value.compiled);
        compiled.earlier_digest = before.and_then(|before| {
            before.digest.filter(|digest| Some(*digest) != compiled.digest).or(before.earlier_digest)
        });
        if outcome.differs_from_cache {
            compiled.problem = Some(Problem::irreproducible());
        }
        let passing = compiled
            .problem
            .as_ref()
            .filter(|_| outcome.ending != Ending::CompileError || outcome.differs_from_cache);
        compiled.uncacheable =
            passing.map(|problem| Uncacheable::Failure(problem.message.clone())).or(outcome.uncacheable);
        // The figures already include these spills.
        compiled.notes = Notes { callee_spills: None, ..notes };

        // Another machine's time is a poor predictor of this one's, and its memory use is not known.
        let cost =
            if outcome.origin == JobOrigin::Run { Cost::after(outdated.cost, usage) } else { outdated.cost };
        self.costs
            .extend(cost.filter(|_| outcome.origin == JobOrigin::Run).map(|cost| (outdated.group, cost)));
        if outcome.origin.is_run() {
            self.runs += 1
        } else {
            self.hits += 1
        }
        self.saved += outcome.cost.saturating_sub(usage.time());
        let work = WorkDone {
            reason: outdated.reason.to_string(),
            origin: Some(outcome.origin),
            jobs: usage.records(self.state.began),
        };
        let inputs: Arc<[_]> = [compile.plan.tools.clone()].into_iter().chain(outcome.inputs).collect();
        let compiled = Arc::new(compiled);
        self.save(outdated.group, inputs.clone(), compiled.clone(), cost, outputs);
        self.set_result(outdated.group, &compiled, &inputs, Some(work.into()));
    }

    fn files_of(&self, group: usize) -> Vec<Arc<str>> {
        let mut files: Vec<_> = self.state.groups[group]
            .units
            .iter()
            .map(|&unit| self.state.units[unit].planned.file.clone())
            .collect();
        files.dedup();
        files
    }

    fn save(
        &mut self,
        group: usize,
        inputs: Arc<[Inputs]>,
        compiled: Arc<CompileResult>,
        cost: Option<Cost>,
        outputs: Vec<(Arc<str>, Option<Stamp>)>,
    ) {
        let (key, compile) = (self.state.groups[group].key, &self.state.groups[group].compile);
        let (plan, sources, defines) =
            (compile.plan.digest, compile.sources.clone(), compile.defines.clone());
        self.state.last_build.header.plans.entry(plan).or_insert_with(|| compile.plan.outline());
        self.fresh.push(Entry {
            inputs,
            value: SavedCompile { key, plan, sources, defines, compiled, cost, outputs },
        });
    }

    fn set_result(
        &mut self,
        group: usize,
        compiled: &Arc<CompileResult>,
        inputs: &Arc<[Inputs]>,
        work: Option<Arc<WorkDone>>,
    ) {
        let blamed =
            self.state.failed_step(group, inputs).map(|problem| Arc::new(CompileResult::failed(problem)));
        let compiled = blamed.as_ref().unwrap_or(compiled);
        self.state.set_result(group, compiled, inputs, work.filter(|_| blamed.is_none()));
        for position in self.state.groups[group].units.clone() {
            // The compiler's command would not repeat a step's failure.
            self.state.units[position].compile.take_if(|_| blamed.is_some());
            if compiled.digest.is_none() {
                self.withdraw(position);
                self.out_dir.make_folder(path::parent(&self.state.units[position].planned.file));
            }
            self.announce(position);
        }
    }

    fn withdraw(&mut self, position: usize) {
        let file = &self.state.units[position].planned.file;
        if let Err(error) = self.out_dir.withdraw(file) {
            self.warnings
                .push(format!("cannot remove the outdated {}: {error}", self.state.folders.shown(file)));
        }
    }

    fn announce(&mut self, position: usize) {
        let unit = &self.state.units[position];
        self.has_failure |= unit.status.is_failure();
        (self.on_event)(Event::Finished(position, unit));
    }

    fn announce_start(&mut self, group: usize) {
        self.state.groups[group].units.iter().for_each(|&position| (self.on_event)(Event::Started(position)));
    }

    /// Also says whether the snapshot has to change.
    fn bundle(&mut self, build: &Build) -> (Vec<Bundle>, bool) {
        let BuildState { engine, folders, last_build, units, bundles, .. } = &mut self.state;
        if bundles.is_empty() {
            return (Vec::new(), false);
        }
        let freshness: FxHashMap<_, _> = units
            .iter()
            .map(|unit| ((&*unit.planned.file, unit.target().folder()), MemberState::of(unit)))
            .collect();
        let member_state = |member: &PlannedUnit| {
            *freshness.get(&(&*member.file, member.target.folder())).unwrap_or(&MemberState::Unknown)
        };
        let (before, made) = (last_build.header.bundles.clone(), &mut last_build.header.bundles);
        let bundles =
            Bundling { build, engine, folders, out_dir: &mut self.out_dir, made }.run(bundles, member_state);
        (bundles, last_build.header.bundles != before)
    }

    fn finish(mut self, build: &Build, is_interrupted: bool) -> Report {
        self.state.fail_empty_sweeps();
        let (bundles, has_new_bundles) = self.bundle(build);
        budgets::check_linked_code(&mut self.state.units, &bundles);
        let engine = self.state.engine.clone();
        let fault = engine.finish_remote(!is_interrupted);
        let error = fault.filter(|_| build.remote_only).map(Into::into);
        self.warnings.extend(
            fault
                .filter(|_| !build.remote_only)
                .map(|fault| format!("{fault}; the build went on without it")),
        );
        if let Some((cache, (_, limit))) = engine.cache().zip(build.cache_location().ok()) {
            self.costs
                .iter()
                .for_each(|(group, cost)| cost.record(&self.state.groups[*group].compile, &engine));
            cache.index().count(self.hits, self.runs as u64);
            cache.index().close();
            if !self.saved.is_zero() {
                let _ = cache.count(vec![(Counter::SavedMilliseconds.name(), self.saved.as_millis() as u64)]);
            }
            cache.enforce_size_limit(limit);
            self.warnings.extend(cache.fault().map(Into::into));
        }
        self.warnings.extend(self.out_dir.left_in_place.iter().map(|file| {
            let file = self.state.folders.shown(file);
            format!(
                "{file} is out of date, but is not removed, because it was changed after kernelfan wrote it"
            )
        }));
        self.warnings.extend(self.out_dir.copy_warnings(&self.state.folders));
        let unchecked = budgets::unchecked(&self.state.units, is_whole_manifest(build));
        self.warnings.extend(unchecked.warnings);
        let common_inputs = self.state.common_inputs(build);
        let report = self.state.report();
        let Self {
            state:
                BuildState { mut last_build, groups, is_filtered, began, watched_inputs, has_new_steps, .. },
            mut out_dir,
            fresh,
            mut warnings,
            ..
        } = self;
        let files = || {
            report
                .units
                .iter()
                .map(|unit| &*unit.planned.file)
                .chain(bundles.iter().map(|bundle| &*bundle.planned.file))
        };
        let wanted = std::cell::LazyCell::new(|| {
            files().chain(report.units.iter().map(|unit| unit.target().folder())).collect::<FxHashSet<_>>()
        });
        let list = Key::new("outputs").part(out_dir.owner()).list(files()).finish();
        let needs_sweep = !is_filtered && last_build.header.swept != Some((list, out_dir.ledger_stamp()));
        let mut written = Ok(());
        if needs_sweep {
            written = out_dir.sweep(|file| wanted.contains(file));
            last_build.header.swept = written.is_ok().then(|| (list, out_dir.ledger_stamp()));
        }
        if needs_sweep || has_new_bundles || has_new_steps || !fresh.is_empty() || engine.has_learned() {
            let snapshot =
                last_build.encode(&engine, is_filtered, &fresh, |file| is_filtered || wanted.contains(file));
            written = written.and(out_dir.write_snapshot(&snapshot));
        } else {
            // Freeing these here would take a tenth of the time of a build with nothing to do.
            let _ = std::thread::Builder::new().spawn(move || drop((last_build, groups)));
        }
        if let Err(error) = written {
            warnings.extend(
                warnings.is_empty().then(|| Error::io("tidy up", &report.out_dir(), &error).to_string()),
            );
        }
        drop(wanted);
        if !is_interrupted {
            let outputs =
                report.units.iter().filter_map(Unit::output).chain(bundles.iter().filter_map(Bundle::output));
            watched_inputs.note_outputs(outputs, out_dir.ledger_path());
        }
        Report {
            settings: build.settings_digests(&report.folders.root),
            common_inputs,
            bundles,
            warnings,
            error: error.or(report.error).or(unchecked.error),
            compiles: self.runs,
            elapsed: began.elapsed(),
            is_interrupted,
            ..report
        }
    }
}
