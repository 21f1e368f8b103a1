//! Runs a build system's call as its driver's steps. Only a compile that succeeds has a result here: the plain compiler
//! says why one does not, in its own words and with its own status.

use std::sync::OnceLock;

use kernelfan_engine::path::RealPath;
use kernelfan_engine::path::is_absolute;
use kernelfan_engine::{Blob, Ending, Job, JobOrigin, Key, LEFT_OUT, Outcome, Placement, Task};
use tokio::sync::SetOnce;

use super::chain::{self, ChainedJob, Storing};
use super::{Compile, nvcc_depfile};
use crate::toolchain::call::{CallOption, CompilerCall, Declined, DepfileRequest, Driver};
use crate::toolchain::{DEPFILE, DriverStep, Split, StepFile, StepInput, Word, in_scratch};

/// They choose the language and the quotes of messages.
const LOCALE: [&str; 5] = ["LANG", "LANGUAGE", "LC_ALL", "LC_CTYPE", "LC_MESSAGES"];
const DEVICE_COMPILERS: [&str; 3] = ["cicc", "ptxas", "device compile"];

/// What a call gives its caller.
pub(crate) struct CallResult {
    /// Its outputs are the object, and what [`CallResult::depfile`] is made of.
    pub(crate) outcome: Outcome,
    pub(crate) depfile: Option<Vec<u8>>,
}

impl Compile {
    /// The stored result or else a new one. It counts as run only if device code was compiled for it.
    pub(crate) async fn call_result(&self, call: &CompilerCall, task: &Task) -> Result<CallResult, Declined> {
        let root = task.files().root();
        let mut key = Key::new("call 1")
            .part(self.cache_key(task.files()))
            // Its depfile names the toolchain's headers.
            .part(self.route.digest)
            .list(locale().into_iter().flat_map(<[_; 2]>::from));
        if call.hashes_path() {
            let path = root.join(&call.source);
            key = key.list(
                [path.real_path().unwrap_or_default(), path]
                    .map(|path| path.into_os_string().into_encoded_bytes()),
            );
        }
        key = key.list(call.depfile.iter().flat_map(|request| depfile_options(request, call)));
        if call.driver == Driver::Clang && call.hashes_path() {
            key = key.list(call.cuid_question(""));
        }
        let declined = OnceLock::new();
        let produce = async {
            self.run_call(call, task).await.unwrap_or_else(|why| {
                declined.get_or_init(|| why);
                Outcome::bare(Ending::Failed)
            })
        };
        let outcome = match call.settings().any(CallOption::is_native) {
            true => Box::pin(produce).await,
            false => task.remembered(key.finish(), Box::pin(produce)).await,
        };
        if let Some(declined) = declined.into_inner() {
            return Err(declined);
        }
        let depfile = call.depfile.as_ref().zip(outcome.outputs.get(1)).map(|(request, text)| {
            let target =
                request.targets.last().and_then(|target| target.value.as_deref()).unwrap_or(&call.output);
            [if call.driver == Driver::Nvcc { target.as_bytes() } else { b"" }, text.bytes()].concat()
        });
        Ok(CallResult { outcome, depfile })
    }

    async fn run_call(&self, call: &CompilerCall, task: &Task) -> Result<Outcome, Declined> {
        let unclear = || Declined::new(Declined::STEPS, "the log has the driver's answer");
        let with_cuid = self.with_cuid(call, task).await?;
        let Some(Split::Driver(split)) = &self.route.split else { return Err(unclear()) };
        let listed = with_cuid.list_steps(split, task).await.map_err(|_| unclear())?;
        let mut steps = listed.steps;
        // Under `-ptx`, ptxas may check the output after it has been written.
        let name = self.output_name();
        let last = steps.iter().rposition(|step| step.writes(&name)).ok_or_else(unclear)?;
        let object = steps[last].outputs.iter().position(|file| file.shared == name).ok_or_else(unclear)?;
        let depfile_step = match &call.depfile {
            Some(request) if call.driver == Driver::Clang => {
                Some(add_depfile(&mut steps, request, call).ok_or_else(unclear)?)
            }
            Some(request) if request.targets.len() > 1 => {
                return Err(Declined::new(Declined::OPTION, "a second -MT"));
            }
            _ => None,
        };

        let mut outcomes = self.run_all(&steps, call, true, task).await?;
        // The text that the host compiler read may have the line numbers and paths of an earlier one.
        if steps
            .iter()
            .zip(&outcomes)
            .any(|(step, outcome)| step.input == StepInput::Headers && !outcome.log.is_empty())
        {
            let exact = self.run_all(&steps, call, false, task).await?;
            let origins = std::mem::replace(&mut outcomes, exact).into_iter().map(|outcome| outcome.origin);
            origins
                .zip(&mut outcomes)
                .for_each(|(origin, outcome)| outcome.origin = origin.max(outcome.origin));
        }
        let with_steps = || steps.iter().zip(&outcomes);
        let depfile = match (&call.depfile, depfile_step) {
            (_, Some(step)) => outcomes[step].outputs.last().cloned(),
            (Some(request), None) => {
                let texts = with_steps().filter(|(step, _)| step.input == StepInput::Source);
                let texts: Vec<_> = texts.map(|(_, outcome)| outcome.outputs[0].bytes()).collect();
                let odd = || Declined::new(Declined::STEPS, "a header's path has an escape");
                Some(Blob::new(
                    nvcc_depfile::after_target(&call.source, &texts, request).ok_or_else(odd)?.into(),
                ))
            }
            (None, None) => None,
        };
        let outputs = [outcomes[last].outputs[object].clone()].into_iter().chain(depfile).collect();
        let device_steps = with_steps().filter(|(step, _)| DEVICE_COMPILERS.contains(&step.name));
        let origin = device_steps.map(|(_, outcome)| outcome.origin).max().unwrap_or(JobOrigin::Run);
        let mut outcome = chain::combine(outcomes.into_iter().map(Some).collect());
        if outcome.log.contains(LEFT_OUT) || outcome.log.contains(char::REPLACEMENT_CHARACTER) {
            return Err(Declined::new(Declined::OWN_FAULT, "the messages are too long, or not UTF-8"));
        }
        let mut seen = rustc_hash::FxHashSet::default();
        outcome.inputs.retain(|set| seen.insert(set.digest()));
        Ok(Outcome { log: listed.messages + &outcome.log, outputs, origin, ..outcome })
    }

    /// This compile, with the cuid that clang would give the call as it was written.
    async fn with_cuid(&self, call: &CompilerCall, task: &Task) -> Result<Self, Declined> {
        let mut route = (*self.route).clone();
        if call.driver == Driver::Clang && call.hashes_path() {
            let commands = vec![call.cuid_question(&route.toolchain.path.to_string_lossy())];
            let answer = task
                .run(&Job {
                    name: "ask for the cuid",
                    commands,
                    placement: Placement::Here,
                    ..self.step_template()
                })
                .await;
            let option =
                answer.succeeded().then(|| call.cuid_option(&answer.log, task.files().root())).flatten();
            let option = option.ok_or_else(|| {
                Declined::new(Declined::STEPS, format!("its cuid is unknown:\n{}", answer.log))
            })?;
            route.stages[0].commands[0].splice(1..1, option.iter().map(Word::from));
        }
        Ok(self.on_route(route))
    }

    /// The outcome of each step. The first that fails ends the others.
    async fn run_all(
        &self,
        steps: &[DriverStep],
        call: &CompilerCall,
        may_ignore_lines: bool,
        task: &Task,
    ) -> Result<Vec<Outcome>, Declined> {
        let jobs = steps.iter().map(|step| self.call_job(step, call, may_ignore_lines)).collect();
        let failure = SetOnce::new();
        let tell = |outcome: &Outcome| {
            let reason = if outcome.ending.is_final() { Declined::OWN_FAULT } else { Declined::FAILED };
            if !outcome.succeeded() {
                let _ = failure.set(Declined::new(reason, format!("{:?}\n{}", outcome.ending, outcome.log)));
            }
        };
        let outcomes = tokio::select! {
            outcomes = chain::run_telling(task, jobs, &tell) => outcomes,
            _ = failure.wait() => Vec::new(),
        };
        failure.into_inner().map_or_else(|| Ok(outcomes.into_iter().flatten().collect()), Err)
    }

    fn call_job(&self, step: &DriverStep, call: &CompilerCall, may_ignore_lines: bool) -> ChainedJob {
        let mut chained = self.step_job(step, may_ignore_lines);
        let job = &mut chained.job;
        if step.input == StepInput::Headers {
            chained.storing = Storing::IfSilent;
        }
        if call.driver == Driver::Nvcc && step.input != StepInput::Nothing {
            job.environment.extend(locale());
        }
        // A worker is sent only the files below the working folder, and small steps are not worth the journey.
        let reads_far_files = step.input != StepInput::Nothing && is_absolute(&call.source);
        if reads_far_files || !DEVICE_COMPILERS.contains(&step.name) {
            job.placement = Placement::Here;
        }
        chained
    }
}

/// Every job gets `LC_ALL=C`, so an empty value has to take that back.
fn locale() -> [(String, String); 5] {
    LOCALE.map(|name| (name.into(), std::env::var(name).unwrap_or_default()))
}

/// What decides the text of a depfile, in the words of clang's compiler proper. nvcc's target is put in afterwards.
fn depfile_options(request: &DepfileRequest, call: &CompilerCall) -> Vec<String> {
    let quoted = |target: &str| target.replace('$', "$$").replace(' ', "\\ ").replace('#', "\\#");
    let named = request
        .targets
        .iter()
        .map(|option| (option.name == "-MQ", option.value.as_deref().unwrap_or_default()));
    let targets = named.chain(request.targets.is_empty().then_some((true, &*call.output)));
    let targets = targets.map(|(is_quoted, target)| if is_quoted { quoted(target) } else { target.into() });
    let targets = targets.filter(|_| call.driver == Driver::Clang).flat_map(|target| ["-MT".into(), target]);
    let switches = [(request.has_system_headers, "-sys-header-deps"), (request.has_phony_rules, "-MP")];
    targets.chain(switches.iter().filter(|(is_on, _)| *is_on).map(|(_, word)| word.to_string())).collect()
}

/// Has clang's last pass over the source write the call's depfile as its last output, and gives that step's position.
/// Each pass would overwrite the file of the one before.
fn add_depfile(steps: &mut Vec<DriverStep>, request: &DepfileRequest, call: &CompilerCall) -> Option<usize> {
    let mut position = steps.iter().rposition(|step| step.input == StepInput::Source)?;
    let own = StepFile { shared: DEPFILE.into(), own: DEPFILE.into() };
    if !request.has_system_headers {
        // kernelfan needs to know of the system's headers, so this list takes a run of the preprocessor of its own.
        let mut step = DriverStep {
            name: "list headers",
            is_stored: false,
            input: StepInput::Nothing,
            outputs: Vec::new(),
            ..steps[position].clone()
        };
        step.command.extend(["-Eonly", "-w"].map(String::from));
        position = steps.len();
        steps.push(step);
    }
    let step = &mut steps[position];
    let start = step.command.iter().position(|word| *word == in_scratch(DEPFILE))? + 1;
    step.command
        .splice(start..start + ["-MT", "out", "-sys-header-deps"].len(), depfile_options(request, call));
    step.outputs.push(own);
    Some(position)
}
