//! Runs the steps that a compiler's driver lists for the plain command. Every arch's device code is then compiled in
//! parallel and cached alone.

use kernelfan_engine::{Ending, JobOrigin, Key, Outcome, Role, Task};

use super::{Obstacle, Stop, split_pass};
use crate::compile::{Compile, Compiled, Notes};
use crate::graph::{Known, Reads, Runner, Step, StepFile, Stored, combine, in_scratch, writer_of};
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
/// step's messages would show those. So if it has any, the steps that it quotes read the whole text, and it runs again
/// if that changes its inputs. The source's next compile then starts that way.
pub async fn run_steps(compile: &Compile, runner: Runner<'_>, listed: &DriverSteps) -> Vec<Option<Outcome>> {
    let runner = Runner { shortcut: listed.splits_passes.then(|| split_pass::shortcut(compile)), ..runner };
    let (steps, task) = (&listed.steps, runner.task);
    let Some(quoting) = steps.iter().position(|step| step.reads == Reads::IncludesOfInputs) else {
        return runner.run_graph(steps, &Known::default()).await;
    };
    let mut exact = steps.clone();
    let quoted = steps[quoting].inputs.iter().map(|file| writer_of(file, steps).0);
    let loose: Vec<_> = quoted
        .filter(|at| exact[*at].views.as_mut().is_some_and(|views| views.check.take().is_some()))
        .collect();
    let key = Key::new("host has messages").part(compile.key()).finish();
    let had_messages = task.look_up(key).await.is_some_and(|stored| stored.metadata());
    let first = runner.run_graph(if had_messages { &exact } else { steps }, &Known::default()).await;
    let has_messages = first[quoting].as_ref().map_or(had_messages, |outcome| !outcome.is_silent());
    if has_messages != had_messages {
        task.store(key, &Outcome::only(&has_messages)).await;
    }
    if had_messages || !has_messages {
        return first;
    }
    let is_served = |at: &usize| first[*at].as_ref().is_some_and(|outcome| !outcome.origin.is_run());
    runner
        .run_graph(
            &exact,
            &Known { outcomes: &first, outdated: &Vec::from_iter(loose.into_iter().filter(is_served)) },
        )
        .await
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
