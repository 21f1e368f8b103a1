//! Gives a call its result: from the cache, from its driver's steps, or from its whole command as one step.

mod build_folder;
mod comments;
pub(crate) mod depfile;
mod steps;
mod whole;

use std::sync::OnceLock;

use kernelfan_compile::graph::{Runner, Step, Stored, combine};
use kernelfan_compile::strategies::driver_steps;
use kernelfan_compile::{Compile, DriverSteps, Word, vulkan};
use kernelfan_engine::{Blob, Ending, KEY_VERSION, Key, LEFT_OUT, Outcome, Role, Task};
use kernelfan_model::PassThrough;

use self::build_folder::BuildFolder;
use self::comments::unless_reworded;
use crate::call::{CallOption, Declined, Driver, Invocation};
use crate::history::{RanStep, StepTrace};
use crate::plan::CallPlan;

/// Prints what the command in its arguments does, up to a call of clang's compiler proper, and does not wait for the rest.
const UNTIL_FIRST_PASS: &str = r#"{ "$@" 2>&1 & } | while read -r line; do printf '%s\n' "$line" >&2; case $line in *'"-cc1"'*) break; esac; done"#;

/// What a call gives its caller.
pub(crate) struct CallResult {
    /// If it succeeded, its outputs are the object and the stored form of the depfile, and its metadata are [`StepTrace`]s.
    pub outcome: Outcome,
    /// Empty if the whole result was in the cache.
    pub steps: Vec<RanStep>,
}

/// The steps of a call, of which one writes its output.
struct CallSteps {
    listed: DriverSteps,
    /// The step whose last output is the depfile. Without one, that is made from nvcc's preprocessed texts.
    depfile_step: Option<usize>,
}

/// The stored result or else a new one. An error in the source is a result too.
pub(crate) async fn call_result(
    plan: &CallPlan,
    call: &Invocation,
    task: &Task,
) -> Result<CallResult, Declined> {
    let compile = &Compile {
        plan: plan.compile.clone(),
        sources: [call.source.clone()].into(),
        defines: [].into(),
        seed: None,
        may_precompile: true,
    };
    let folder = BuildFolder::of(call);
    let masked = folder.masked(compile);
    // Unlike the cache key of a compile, this has the toolchain's location, which the depfile names.
    let key = Key::new("call 3").part(KEY_VERSION).part(masked.key()).list(&plan.processor);
    let key = key.list(&plan.compile.search.real_folders);
    let depfile = call.depfile.iter().flat_map(|request| depfile::cc1_options(request, call));
    let key = call.with_circumstances(key.list(depfile)).finish();
    let ran = OnceLock::new();
    let produce = async {
        let (outcome, steps) = match run(compile, plan, call, task).await {
            Ok(CallResult { outcome, steps }) => (folder.with_inputs(outcome, task.files()), Ok(steps)),
            Err(declined) => (Outcome::bare(Ending::Failed), Err(declined)),
        };
        ran.get_or_init(|| steps);
        outcome
    };
    let with_source = Key::new("call with source").part(key).part(masked.cache_key(task.files())).finish();
    let outcome = match call.settings().any(CallOption::is_native) {
        true => Box::pin(produce).await,
        false => {
            let produce = Box::pin(async {
                match call.driver {
                    Driver::Glslc => vulkan::unless_unreached(compile, key, task, produce).await,
                    _ => unless_reworded(compile, key, task, produce).await,
                }
            });
            task.cached_if(with_source, &Default::default(), produce, Outcome::succeeded).await
        }
    };
    Ok(CallResult { outcome, steps: ran.into_inner().transpose()?.unwrap_or_default() })
}

async fn run(
    compile: &Compile,
    plan: &CallPlan,
    call: &Invocation,
    task: &Task,
) -> Result<CallResult, Declined> {
    let compile = &with_cuid(compile, call, task).await?;
    let mut runner = Runner { fails_fast: true, ..compile.runner(task) };
    let split = steps::list(compile, plan, call, &runner).await?;
    let is_whole = split.is_none();
    let CallSteps { listed, depfile_step } =
        split.unwrap_or_else(|| whole::steps(compile, call, &mut runner));
    let outcomes: Vec<_> = driver_steps::run_steps(compile, runner, &listed)
        .await
        .into_iter()
        .map_while(|outcome| outcome)
        .collect();
    let (steps, traces) = (RanStep::all(&listed.steps, &outcomes), StepTrace::all(&listed.steps, &outcomes));
    let with_steps = || listed.steps.iter().zip(&outcomes);

    let mut outputs = Vec::new();
    match with_steps().find(|(_, outcome)| !outcome.succeeded()) {
        // Clang's driver adds a line of its own if one of its other programs fails.
        Some((step, outcome))
            if outcome.ending == Ending::CompileError
                && (call.driver == Driver::Nvcc || is_whole || step.has("-cc1")) => {}
        Some((_, outcome)) => {
            let reason =
                if outcome.ending.is_final() { PassThrough::OwnFault } else { PassThrough::StepFailed };
            return Err(Declined::new(reason, format!("{:?}\n{}", outcome.ending, outcome.log)));
        }
        None => {
            // Under `-ptx`, ptxas may check the output after it has been written.
            let output = |(step, outcome): (&Step, &Outcome)| {
                Some(outcome.outputs[step.output_position(&compile.output_name())?].clone())
            };
            outputs.extend(with_steps().rev().find_map(output));
            if let Some(step) = depfile_step {
                outputs.extend(outcomes[step].outputs.last().cloned());
            } else if let Some(request) = &call.depfile {
                let texts = with_steps()
                    .filter(|(step, _)| step.reads_source())
                    .map(|(_, outcome)| outcome.outputs[0].bytes());
                let odd = || Declined::new(PassThrough::OwnFault, "a header's path has a backslash");
                outputs.push(Blob::new(
                    depfile::of_nvcc(&call.source, &Vec::from_iter(texts), request).ok_or_else(odd)?.into(),
                ));
            }
        }
    }
    let mut outcome = combine(outcomes.into_iter().map(Some).collect());
    if call.driver == Driver::Gcc && outcome.uncacheable.is_none() {
        outcome.uncacheable = whole::unlisted_input(call, &outcome);
    }
    if [&outcome.log, &outcome.stdout]
        .iter()
        .any(|text| text.contains(LEFT_OUT) || text.contains(char::REPLACEMENT_CHARACTER))
    {
        return Err(PassThrough::Messages.into());
    }
    Ok(CallResult {
        outcome: Outcome { log: listed.messages + &outcome.log, outputs, ..outcome }.with_metadata(&traces),
        steps,
    })
}

/// Clang names symbols after a hash of the source's path and of every option, its "cuid". So the option that lists the
/// steps would change it. The driver is therefore given the call as it was written, with a variable that has it print
/// each command, and is ended after the first. From clang 16 on, a wrong epoch also keeps that one from opening a file.
async fn with_cuid(compile: &Compile, call: &Invocation, task: &Task) -> Result<Compile, Declined> {
    let mut plan = (*compile.plan).clone();
    if call.driver == Driver::Clang && call.hashes_path() {
        let start = ["/bin/sh", "-c", UNTIL_FIRST_PASS, "sh", &plan.toolchain.path.to_string_lossy()]
            .map(String::from);
        let command = [&start, &call.command()[1..]].concat();
        let environment = [("CC_PRINT_OPTIONS", "1"), ("SOURCE_DATE_EPOCH", "none")]
            .map(|(name, value)| (name.into(), value.into()))
            .into();
        let question = Step {
            environment,
            is_local: true,
            stored: Stored::Never,
            ..Step::new(Role::Probe, vec![command])
        };
        let answer = compile.runner(task).run(&question).await.log;
        let first = answer.lines().find(|line| line.contains(" \"-cc1\" ")).and_then(shlex::split);
        let words = first.ok_or_else(|| Declined::new(PassThrough::Toolchain, &answer))?;
        plan.stages[0].commands[0]
            .splice(1..1, words.iter().filter(|word| word.starts_with("-cuid=")).map(Word::from));
    }
    Ok(compile.with_plan(plan))
}
