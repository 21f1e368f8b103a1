//! Runs a build system's call as its driver's steps. Only a compile that succeeds has a result here: the plain compiler
//! says why one does not, in its own words and with its own status.

use std::path::Path;
use std::sync::OnceLock;

use kernelfan_compile::graph::{DEPFILE, Reads, Runner, Step, StepFile, combine, in_scratch};
use kernelfan_compile::strategies::{Stop, driver_steps};
use kernelfan_compile::{Compile, Split, Word};
use kernelfan_engine::path::{RealPath, is_absolute};
use kernelfan_engine::{Blob, Ending, JobOrigin, KEY_VERSION, Key, LEFT_OUT, Outcome, Role, SCRATCH, Task};
use kernelfan_model::PassThrough;

use crate::call::{CallOption, CompilerCall, Declined, DepfileRequest, Driver, is_relocatable};
use crate::comments::unless_reworded;
use crate::nvcc_depfile;

/// They choose the language and the quotes of messages.
const LOCALE: [&str; 5] = ["LANG", "LANGUAGE", "LC_ALL", "LC_CTYPE", "LC_MESSAGES"];

/// What a call gives its caller.
pub(crate) struct CallResult {
    /// Its outputs are the object, and what [`CallResult::depfile`] is made of.
    pub outcome: Outcome,
    pub(crate) depfile: Option<Vec<u8>>,
}

impl CallResult {
    pub(crate) fn messages(&self) -> String {
        self.outcome.log.replace(SCRATCH, &std::env::temp_dir().to_string_lossy())
    }
}

/// The stored result or else a new one. It counts as run only if device code was compiled for it.
pub(crate) async fn call_result(
    compile: &Compile,
    call: &CompilerCall,
    task: &Task,
) -> Result<CallResult, Declined> {
    let root = task.files().root();
    let mut key = Key::new("call 2")
        .part(KEY_VERSION)
        // Unlike the cache key of a compile, this has the toolchain's location, which the depfile names.
        .part(compile.key())
        .list(module_salt(call, root))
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
        key = key.list(call.cuid_listing_command(""));
    }
    let declined = OnceLock::new();
    let produce = async {
        run_call(compile, call, task).await.unwrap_or_else(|why| {
            declined.get_or_init(|| why);
            Outcome::bare(Ending::Failed)
        })
    };
    let key = key.finish();
    let with_source = Key::new("call with source").part(key).part(compile.cache_key(task.files())).finish();
    let outcome = match call.settings().any(CallOption::is_native) {
        true => Box::pin(produce).await,
        false => task.cached(with_source, Box::pin(unless_reworded(compile, key, task, produce))).await,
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

async fn run_call(compile: &Compile, call: &CompilerCall, task: &Task) -> Result<Outcome, Declined> {
    let unclear = |detail: &str| Declined::new(PassThrough::Steps, detail);
    let runner = Runner { fails_fast: true, ..compile.runner(task) };
    let with_cuid = with_cuid(compile, call, &runner).await?;
    let Some(Split::Driver(split)) = &compile.plan.split else { return Err(unclear("it has none")) };
    let mut listed = driver_steps::list(&with_cuid, split, &runner).await.map_err(|stop| match stop {
        Stop::TryNext(obstacle) => unclear(&obstacle.to_string()),
        Stop::Failed(outcome) => failure(&outcome),
    })?;
    let (steps, splits_passes) = (&mut listed.steps, listed.splits_passes);
    // Under `-ptx`, ptxas may check the output after it has been written.
    let name = compile.output_name();
    let writer = |(position, step): (usize, &Step)| Some((position, step.output_position(&name)?));
    let (last, object) =
        steps.iter().enumerate().rev().find_map(writer).ok_or_else(|| unclear("none writes the output"))?;
    let depfile_step = match &call.depfile {
        Some(request) if call.driver == Driver::Clang => {
            let step = add_depfile(steps, request, call, splits_passes);
            Some(step.ok_or_else(|| unclear("none reads the source"))?)
        }
        Some(request) if request.targets.len() > 1 => {
            return Err(Declined::new(PassThrough::Option, "a second -MT"));
        }
        _ => None,
    };

    steps.iter_mut().for_each(|step| adapt(step, call, task.files().root()));
    let outcomes: Vec<_> =
        driver_steps::run_steps(&with_cuid, runner, &listed).await.into_iter().flatten().collect();
    if let Some(failed) = outcomes.iter().find(|outcome| !outcome.succeeded()) {
        return Err(failure(failed));
    }
    let with_steps = || listed.steps.iter().zip(&outcomes);
    let depfile = match (&call.depfile, depfile_step) {
        (_, Some(step)) => outcomes[step].outputs.last().cloned(),
        (Some(request), None) => {
            let texts = with_steps().filter(|(step, _)| step.reads_source());
            let texts: Vec<_> = texts.map(|(_, outcome)| outcome.outputs[0].bytes()).collect();
            let odd = || Declined::new(PassThrough::Steps, "a header's path has an escape");
            Some(Blob::new(nvcc_depfile::after_target(&call.source, &texts, request).ok_or_else(odd)?.into()))
        }
        (None, None) => None,
    };
    let outputs = [outcomes[last].outputs[object].clone()].into_iter().chain(depfile).collect();
    let device_steps = with_steps().filter(|(step, _)| step.role.makes_device_code());
    let origin = device_steps.map(|(_, outcome)| outcome.origin).max().unwrap_or(JobOrigin::Run);
    let outcome = combine(outcomes.into_iter().map(Some).collect());
    if outcome.log.contains(LEFT_OUT) || outcome.log.contains(char::REPLACEMENT_CHARACTER) {
        return Err(Declined::new(PassThrough::OwnFault, "the messages are too long, or not UTF-8"));
    }
    Ok(Outcome { log: listed.messages + &outcome.log, outputs, origin, ..outcome })
}

/// This compile, with the cuid that clang would give the call as it was written.
async fn with_cuid(compile: &Compile, call: &CompilerCall, runner: &Runner<'_>) -> Result<Compile, Declined> {
    let mut plan = (*compile.plan).clone();
    if call.driver == Driver::Clang && call.hashes_path() {
        let question =
            Step::new(Role::Probe, vec![call.cuid_listing_command(&plan.toolchain.path.to_string_lossy())]);
        let answer = runner.run(&Step { is_local: true, ..question.unstored() }).await;
        let option =
            answer.succeeded().then(|| call.cuid_option(&answer.log, runner.task.files().root())).flatten();
        let option = option.ok_or_else(|| {
            Declined::new(PassThrough::Steps, format!("its cuid is unknown:\n{}", answer.log))
        })?;
        plan.stages[0].commands[0].splice(1..1, option.iter().map(Word::from));
    }
    Ok(compile.with_plan(plan))
}

fn failure(outcome: &Outcome) -> Declined {
    let reason = if outcome.ending.is_final() { PassThrough::OwnFault } else { PassThrough::Failed };
    Declined::new(reason, format!("{:?}\n{}", outcome.ending, outcome.log))
}

/// Sets what a step needs only in a build system's call.
fn adapt(step: &mut Step, call: &CompilerCall, root: &Path) {
    if call.driver == Driver::Nvcc && step.reads != Reads::Nothing {
        step.environment.extend(locale());
    }
    // A worker is sent only the files below the working folder, and small steps are not worth the journey.
    let reads_far_files = step.reads != Reads::Nothing && is_absolute(&call.source);
    step.is_local = reads_far_files || !step.role.makes_device_code();
    if step.has("--gen_module_id_file") {
        step.key_salt = module_salt(call, root);
    }
}

/// nvcc gives relocatable code without an external definition a random module id, so that two objects of one source
/// link. Such a result may serve only the object that it was made for.
fn module_salt(call: &CompilerCall, root: &Path) -> Option<String> {
    let is_random = call.driver == Driver::Nvcc && is_relocatable(&call.options);
    is_random.then(|| root.join(&call.output).to_string_lossy().into())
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
fn add_depfile(
    steps: &mut Vec<Step>,
    request: &DepfileRequest,
    call: &CompilerCall,
    splits_passes: bool,
) -> Option<usize> {
    let mut position = steps.iter().rposition(Step::reads_source)?;
    if !request.has_system_headers || splits_passes {
        // kernelfan needs to know of the system's headers, and a precompiled header changes their order. So this list
        // takes a run of the preprocessor of its own.
        let compile = steps[position].clone().unstored();
        let mut step = Step { role: Role::Preprocess, reads: Reads::Nothing, outputs: Vec::new(), ..compile };
        step.commands[0].extend(["-Eonly", "-w"].map(String::from));
        position = steps.len();
        steps.push(step);
    }
    let step = &mut steps[position];
    let start = step.commands[0].iter().position(|word| *word == in_scratch(DEPFILE))? + 1;
    step.commands[0]
        .splice(start..start + ["-MT", "out", "-sys-header-deps"].len(), depfile_options(request, call));
    step.outputs.push(StepFile::named(DEPFILE));
    Some(position)
}
