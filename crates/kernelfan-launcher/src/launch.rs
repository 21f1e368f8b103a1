//! One call from its command line to its files, with a record of what it did.

use std::ffi::OsString;
use std::num::NonZero;
use std::path::Path;
use std::sync::Arc;
use std::time::{Duration, Instant};

use kernelfan_engine::path::RealPath;
use kernelfan_engine::{Cache, Digest, Engine, Inputs, Machine, Need, Outcome, Stop, Task, os};
use kernelfan_model::{Emit, PassThrough, Verdict};

use crate::call::{CallOption, Declined, Driver, Invocation, is_on, setting};
use crate::history::{self, Cause, Circumstances, CompileRecord, Journal, RanStep};
use crate::notes::{CallInputs, Notes};
use crate::plan::{self, CallPlan};
use crate::recheck::{self, Observed};
use crate::run::{self, CallResult, depfile};
use crate::servers::Servers;
use crate::{Launched, Settings, messages};

/// The plain compiler has no limit, so this only ends a step that hangs.
const TIMEOUT: Duration = Duration::from_secs(12 * 60 * 60);
/// What a compile of C or C++ reserves until it is seen to need more.
const HOST_MEMORY: u64 = 256 << 20;
const RECACHE: &str = "KERNELFAN_RECACHE";
const RECHECK: &str = "KERNELFAN_RECHECK";

pub(crate) struct Launch<'a> {
    settings: &'a Settings,
    cache: &'a Arc<Cache>,
    began: Instant,
    record: CompileRecord,
    /// The time of the jobs that the cache made unnecessary.
    saved: Duration,
    warnings: Vec<String>,
}

impl<'a> Launch<'a> {
    pub(crate) fn new(settings: &'a Settings, cache: &'a Arc<Cache>) -> Self {
        let record = CompileRecord::new(history::build_id());
        Self { settings, cache, began: Instant::now(), record, saved: Duration::ZERO, warnings: Vec::new() }
    }

    /// The record, and the time that was saved.
    pub(crate) fn finish(self) -> (CompileRecord, Duration) {
        let elapsed = self.began.elapsed();
        let own_time = if self.record.verdict == Verdict::Hit { elapsed } else { Duration::ZERO };
        (CompileRecord { seconds: elapsed.as_secs_f64(), ..self.record }, self.saved.saturating_sub(own_time))
    }

    pub(crate) fn run(&mut self, command: &[OsString]) -> Result<Launched, Declined> {
        if os::SYSTEM != os::System::Linux {
            return Err(PassThrough::System.into());
        }
        let memory = setting::<bytesize::ByteSize>("KERNELFAN_MEMORY")?.map(|size| size.as_u64());
        // This looks for a jobserver, which has to come before any file is left open.
        let machine = Machine::new(
            setting::<NonZero<usize>>("KERNELFAN_JOBS")?,
            memory,
            Stop::default(),
            self.settings.code_digest,
        );
        machine.check_file_limit().map_err(own_fault)?;
        let machine = machine.shared_through(&self.cache.slot_locks_folder());
        let (root, record) = (Path::new(".").real_path().map_err(own_fault)?, &mut self.record);
        record.folder = root.to_string_lossy().into();
        let call = Invocation::read(command, root, |call| {
            (record.source, record.output) = (call.source.clone(), call.output.clone())
        })?;
        let (notes, knowledge) = Notes::recall(self.cache, &call, self.settings.code_digest);
        record.notes = Some(notes.of_call.to_string());
        let engine = Engine::new(machine.into(), call.root.clone(), Some(self.cache.clone()), knowledge)
            .listing_search_folders();

        let call = Arc::new(call);
        let outcome = match (!is_on(RECACHE) && !is_on(RECHECK)).then(|| notes.result(&engine)).flatten() {
            Some(outcome) => {
                (self.record.verdict, self.saved) = (Verdict::Hit, outcome.cost);
                outcome
            }
            None => self.compile(&call, engine, notes)?,
        };
        write_files(&call, &outcome)?;
        let warnings = self.warnings.iter().map(|warning| format!("kernelfan: warning: {warning}\n"));
        Ok(Launched::Ended {
            stdout: messages::printed(&outcome.stdout, &call, false),
            stderr: messages::printed(&outcome.log, &call, messages::wants_colour())
                + &String::from_iter(warnings),
            status: if outcome.succeeded() { 0 } else { outcome.status.max(1) },
        })
    }

    /// The result of a call whose notes have none.
    fn compile(
        &mut self,
        call: &Arc<Invocation>,
        engine: Engine,
        mut notes: Notes,
    ) -> Result<Outcome, Declined> {
        let build = self.record.build.clone();
        let (mut servers, remote) = Servers::connect(self.settings, self.cache, build.as_deref());
        let engine = Arc::new(engine.with_remote(remote));
        let plan = Arc::new(plan::plan(&engine, call)?);
        let tools = &plan.compile.tools;
        notes.after_probes(&engine, tools);

        let guess = if call.dialect.is_for_gpu() {
            call.dialect.language().row().first_run.1 << 20
        } else {
            HOST_MEMORY
        };
        let need = Need { priority: 0, memory: notes.peak_memory().unwrap_or(guess) };
        let run = |replaces_stored| {
            let task = Task::new(engine.clone(), need, TIMEOUT, || ()).rechecking(replaces_stored);
            let (plan, call) = (plan.clone(), call.clone());
            engine.machine().wait(async move { (run::call_result(&plan, &call, &task).await, task.usage()) })
        };
        let (result, usage) = run(is_on(RECACHE));
        self.record.jobs = usage.records(self.began);
        let rechecked = result.as_ref().ok().filter(|result| is_on(RECHECK) && result.outcome.succeeded());
        let difference =
            rechecked.and_then(|result| recheck::difference(call, &observed(call, &result.outcome)));
        // Each step runs again and replaces its stored result, so that no later call gets the wrong one.
        difference.iter().for_each(|_| drop(run(true)));
        servers.finish(&engine, result.is_ok());
        let CallResult { mut outcome, steps } = result?;

        let circumstances = Circumstances::of(call, plan.processor.as_deref(), outcome.metadata());
        self.saved = outcome.cost.saturating_sub(usage.time());
        self.record.verdict = match () {
            _ if !outcome.succeeded() => Verdict::Failed,
            _ if usage.is_empty() => Verdict::Hit,
            _ if steps.is_empty() || steps.iter().any(RanStep::is_hit) => Verdict::PartialHit,
            _ => Verdict::Miss,
        };
        if !usage.is_empty() {
            self.explain(&engine, &notes, &plan, &circumstances, &outcome, &steps);
        }
        if outcome.succeeded() {
            let may_serve =
                difference.is_none() && !servers.has_fault && !call.settings().any(CallOption::is_native);
            notes.save(&engine, tools, &outcome, circumstances, usage.peak_memory(), may_serve);
        }
        self.warnings = servers.warnings;
        if let Some(difference) = difference {
            let log = format!(
                "kernelfan: error: the result for {} is not the plain compiler's: {difference}\n",
                call.source
            );
            outcome = Outcome { log, ..Outcome::bare(kernelfan_engine::Ending::Failed) };
        }
        Ok(outcome)
    }

    /// Records why the steps ran. It compares with the last compile of the same object, or else of the same source.
    fn explain(
        &mut self,
        engine: &Engine,
        notes: &Notes,
        plan: &CallPlan,
        now: &Circumstances,
        outcome: &Outcome,
        steps: &[RanStep],
    ) {
        let inputs = CallInputs {
            tools: vec![plan.compile.tools.clone()],
            files: outcome.inputs.clone(),
            of_probes: Vec::new(),
        };
        let (record, files) = (&mut self.record, engine.files());
        let read = outcome.inputs.iter().flat_map(|set| set.iter());
        history::keep_users_files(
            read.filter(|input| !plan.compile.roots.holds(&input.path)),
            files,
            self.cache,
        );

        let mut earlier = Journal(self.cache).of_namesakes(&record.source);
        earlier.sort_by_key(|other| {
            (other.output_path() != record.output_path(), other.source_path() != record.source_path())
        });
        let source = files.content(&record.source).state;
        let baseline = earlier.iter().take(4).find_map(|other| {
            let (circumstances, inputs) = notes.of_other_call(Digest::parse(other.notes.as_ref()?)?)?;
            // In another checkout, only its text shows that it is the same source.
            let has_text = |set: &Inputs| set.iter().any(|input| input.state == source);
            let is_same = other.output_path() == record.output_path()
                || other.source_path() == record.source_path()
                || inputs.files.iter().any(has_text);
            is_same.then_some((other, circumstances, inputs))
        });
        if let Some((other, before, before_inputs)) = &baseline {
            record.compared_with = Some(other.output_path().to_string_lossy().into());
            record.differences = history::differences((before, before_inputs), (now, &inputs), self.cache);
        }
        let general = is_on(RECACHE).then_some(Cause::Forced).or(baseline.is_none().then_some(Cause::First));
        let traces = baseline.map(|(_, before, _)| before.steps).unwrap_or_default();
        record.steps = history::step_records(
            steps,
            &traces,
            &record.differences,
            general,
            outcome.uncacheable.is_none(),
        );
        record.detail =
            outcome.uncacheable.iter().filter(|_| outcome.succeeded()).map(ToString::to_string).collect();
    }
}

fn depfile_text(call: &Invocation, outcome: &Outcome) -> Option<Vec<u8>> {
    call.depfile
        .as_ref()
        .zip(outcome.outputs.get(1))
        .map(|(request, stored)| depfile::with_target(stored.bytes(), request, call))
}

fn observed(call: &Invocation, outcome: &Outcome) -> Observed {
    let printed = [&outcome.stdout, &outcome.log].map(|text| messages::printed(text, call, false)).concat();
    Observed::new(
        call,
        outcome.outputs[0].bytes(),
        depfile_text(call, outcome).as_deref(),
        printed.as_bytes(),
    )
}

fn write_files(call: &Invocation, outcome: &Outcome) -> Result<(), Declined> {
    let output = Path::new(&call.output);
    let kind =
        output.symlink_metadata().map(|meta| meta.file_type()).ok().filter(|_| !os::is_open_stream(output));
    // An assembler removes the old object before it writes, so the file that a link leads to stays as it is. After a
    // failure, only GCC and glslc keep the old one.
    if kind.is_some_and(|kind| match outcome.succeeded() {
        true => kind.is_symlink() && call.emit == Emit::Object,
        false => kind.is_file() && !matches!(call.driver, Driver::Gcc | Driver::Glslc),
    }) {
        std::fs::remove_file(output).map_err(own_fault)?;
    }
    let text = depfile_text(call, outcome);
    let depfile = call.depfile.iter().zip(&text).map(|(request, text)| (&request.path, &text[..]));
    for (path, bytes) in depfile.chain(outcome.outputs.first().map(|object| (&call.output, object.bytes()))) {
        os::replace_file(path.as_ref(), bytes)
            .map_err(|error| own_fault(format!("cannot write {path}: {error}")))?;
    }
    Ok(())
}

fn own_fault(detail: impl ToString) -> Declined {
    Declined::new(PassThrough::OwnFault, detail)
}
