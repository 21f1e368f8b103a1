//! Runs the steps that a compiler's driver lists for the plain command. Every arch's device code is then compiled in
//! parallel and cached alone.

use kernelfan_engine::{Ending, JobOrigin, Outcome, Role, Task};

use super::{Obstacle, Stop, split_pass};
use crate::compile::{Compile, Compiled, Notes};
use crate::graph::{Reads, Runner, Step, StepFile, Stored, combine, in_scratch};
use crate::{DriverSplit, DriverSteps};

pub(super) async fn run(compile: &Compile, split: &DriverSplit, task: &Task) -> Result<Compiled, Stop> {
    let runner = compile.runner(task);
    let mut listed = list(compile, split, &runner).await?;
    let steps = &mut listed.steps;
    let (written, further) = (written_file(compile), &compile.plan.stages[0].commands[1..]);
    let unclear = || Obstacle::StepsNotUnderstood(format!("the last does not write {written}"));
    let mut position = steps.last().and_then(|last| last.output_position(&written)).ok_or_else(unclear)?;
    if !further.is_empty() {
        let finish = compile.step(Role::FinishPtx, further, &compile.output_name());
        steps.push(Step { inputs: vec![StepFile::named(&written)], ..finish });
        position = 0;
    }
    let outcomes = run_steps(compile, runner, &listed).await;
    let DriverSteps { steps, messages, .. } = listed;

    let ran = || steps.iter().zip(&outcomes).filter_map(|(step, outcome)| Some((step, outcome.as_ref()?)));
    let failed = || ran().filter(|(_, outcome)| !outcome.succeeded()).map(|(step, _)| step);
    let is_device_failure = failed().all(|step| !step.archs.is_empty());
    let failed_archs = failed().filter(|_| is_device_failure).flat_map(|step| &step.archs);
    let notes =
        Notes { failed_archs: failed_archs.map(|arch| arch.to_string()).collect(), ..Notes::default() };
    // Preprocessing always runs, and does not make a unit count as built.
    let counted = ran().filter(|(step, outcome)| step.stored != Stored::Never || !outcome.succeeded());
    let counted = counted.map(|(_, outcome)| outcome).chain(outcomes.last().into_iter().flatten());
    let origin = counted.map(|outcome| outcome.origin).max().unwrap_or(JobOrigin::Run);
    let outcome = combine(outcomes);
    if matches!(outcome.ending, Ending::Failed | Ending::BadOutput(_)) {
        return Err(Obstacle::StepFailed.into());
    }
    let outputs = outcome.outputs.get(position).cloned().into_iter().collect();
    Ok(Compiled { outcome: Outcome { log: messages + &outcome.log, outputs, origin, ..outcome }, notes })
}

/// Asks the driver for the steps of the compile's first command.
pub async fn list(compile: &Compile, split: &DriverSplit, runner: &Runner<'_>) -> Result<DriverSteps, Stop> {
    let plan = &compile.plan;
    if plan.ignores_depfile || plan.stages[0].lists_libraries {
        return Err(Obstacle::StepsNotUnderstood("they would not list all that they read".into()).into());
    }
    let question = Step::new(Role::ListSteps, vec![(split.question)(first_command(compile))]);
    let answer = runner.run(&Step { is_local: true, ..question.unstored() }).await;
    if answer.ending.is_final() || matches!(answer.ending, Ending::Killed(_)) {
        return Err(Stop::Failed(answer.into()));
    }
    let steps = answer.succeeded().then(|| (split.read)(&answer.log, &compile.sources[0], plan)).flatten();
    Ok(steps.ok_or(Obstacle::StepsNotUnderstood(answer.log))?)
}

/// Runs a driver's steps. A result under a loose key has the line numbers and paths of an earlier text, and a later
/// step's messages would show those. So if it has any, the graph runs again, and the steps that it quotes read
/// the whole text.
pub async fn run_steps(compile: &Compile, runner: Runner<'_>, listed: &DriverSteps) -> Vec<Option<Outcome>> {
    let runner = Runner { shortcut: listed.splits_passes.then(|| split_pass::shortcut(compile)), ..runner };
    let steps = &listed.steps;
    let first = runner.run_graph(steps).await;
    let quotes_inputs = |(step, outcome): (&Step, &Option<Outcome>)| {
        step.reads == Reads::IncludesOfInputs
            && outcome.as_ref().is_some_and(|outcome| !outcome.log.is_empty())
    };
    let has_failed = runner.fails_fast && first.iter().flatten().any(|outcome| !outcome.succeeded());
    if has_failed || !steps.iter().zip(&first).any(quotes_inputs) {
        return first;
    }
    let quoting = steps.iter().filter(|step| step.reads == Reads::IncludesOfInputs);
    let (quoted, mut exact): (Vec<_>, _) = (quoting.flat_map(|step| &step.inputs).collect(), steps.to_vec());
    let is_quoted = |step: &&mut Step| quoted.iter().any(|file| step.writes(&file.id));
    for views in exact.iter_mut().filter(is_quoted).filter_map(|step| step.views.as_mut()) {
        views.check = None;
    }
    let mut second = runner.run_graph(&exact).await;
    for (earlier, later) in first.iter().zip(&mut second) {
        if let (Some(earlier), Some(later)) = (earlier, later) {
            later.origin = later.origin.max(earlier.origin);
        }
    }
    second
}

/// The plain command, which writes into the scratch folder.
fn first_command(compile: &Compile) -> Vec<String> {
    let output = in_scratch(&compile.output_name());
    compile.bindings(&compile.sources[0], &output).fill(&compile.plan.stages[0].commands[0])
}

/// The file that this command writes, which is not the compile's output if further commands follow.
fn written_file(compile: &Compile) -> String {
    let last = first_command(compile).pop().unwrap_or_default();
    last.trim_start_matches(&in_scratch("")).into()
}
