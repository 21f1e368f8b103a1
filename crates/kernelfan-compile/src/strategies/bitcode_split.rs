//! Runs clang's front end and back end as two steps. The back end is keyed by the front end's bitcode, so an edit that
//! changes no code stops there.

use kernelfan_engine::{Blob, Digest, Ending, Files, Inputs, Outcome, Role, Task, Uncacheable};
use memchr::memmem;

use super::{Obstacle, Stop, extract_used_symbols, incremental, precompiled_header};
use crate::compile::{Compile, Compiled};
use crate::graph::Step;
use crate::{BITCODE, BitcodeSplit, CompilePlan, LIBRARY, PRECOMPILED};

/// Without `may_run_back_end`, only an incremental compile has a result.
pub(super) async fn run(
    compile: &Compile,
    split: &BitcodeSplit,
    may_run_back_end: bool,
    task: &Task,
) -> Result<Compiled, Stop> {
    let with_header = |header| front_end(compile, split, Some(header), task);
    let front = match precompiled_header::run(compile, split, &with_header, task).await {
        Ok(Some(front)) => front,
        // An incremental compile must go on, since the plain command would give other bytes than its parts do.
        Err(obstacle) if !compile.plan.is_incremental() => return Err(obstacle.into()),
        _ => compile.runner(task).run(&front_end(compile, split, None, task)).await,
    };
    if front.ending == Ending::CompileError || front.ending.is_final() {
        return Err(Stop::Failed(front.into()));
    }
    let bitcode = front.outputs.first().ok_or(Obstacle::StepFailed)?;
    if !front.is_reusable() {
        return Err(Obstacle::UncacheableSource.into());
    }
    let compile = &without_forced_headers(compile, split, task.files());
    let after_front = |later: Outcome| Outcome { origin: later.origin, ..later.after(&front) };
    if compile.plan.is_incremental()
        && let Some(Compiled { outcome, notes }) = incremental::run(compile, split, bitcode, task).await
    {
        return Ok(Compiled { outcome: after_front(outcome), notes });
    }
    if !may_run_back_end {
        return Err(Obstacle::Recheck.into());
    }
    let runner = compile.runner(task);
    let library = extract_used_symbols::run(split, bitcode, &runner).await.map(|blob| (LIBRARY.into(), blob));
    let back = if split.needs_source {
        back_end_from_source(compile, split, &front, library, task).await?
    } else {
        let step = compile.step(Role::BackEnd, &split.back_end(library.is_some()), &compile.output_name());
        let given = [(BITCODE.into(), bitcode.clone())].into_iter().chain(library).collect();
        runner.run(&Step { given, ..step }).await
    };
    let needs_fallback = back.ending == Ending::CompileError
        && compile.plan.fallback.as_ref().is_some_and(|fallback| fallback.is_called_for(&back.log));
    if back.succeeded() && back.log.is_empty() || needs_fallback || back.ending.is_final() {
        Ok(after_front(back).into())
    } else {
        Err(Obstacle::Messages.into())
    }
}

/// The step from the source to bitcode. It is not stored, since the whole compile is stored under the same inputs.
pub(super) fn front_end(compile: &Compile, split: &BitcodeSplit, header: Option<Blob>, task: &Task) -> Step {
    let command = split.front_end(header.is_some(), task.files().epoch());
    let given = header.map(|header| (PRECOMPILED.into(), header)).into_iter().collect();
    Step { given, ..compile.source_step(Role::FrontEnd, &[command], BITCODE).unstored() }
}

/// A file that a flag names counts among a plan's tools. The bitcode has all that matters of a forced header, so
/// later steps leave it out of their keys.
fn without_forced_headers(compile: &Compile, split: &BitcodeSplit, files: &Files) -> Compile {
    if split.forced_headers.is_empty() {
        return compile.clone();
    }
    let headers: Vec<_> = split.forced_headers.iter().map(|header| files.content(header).path).collect();
    let tools = compile.plan.tools.iter().filter(|tool| !headers.contains(&tool.path));
    compile.with_plan(
        CompilePlan { tools: Inputs::new(tools.cloned().collect()), ..(*compile.plan).clone() }.finish(),
    )
}

/// Reads the source a second time, and stores the result under the bitcode that `front` made of it.
/// Its log is empty if it only repeats the front end's.
async fn back_end_from_source(
    compile: &Compile,
    split: &BitcodeSplit,
    front: &Outcome,
    library: Option<(String, Blob)>,
    task: &Task,
) -> Result<Outcome, Obstacle> {
    let commands = split.back_end_from_source(library.is_some(), task.files().epoch());
    let step = compile.source_step(Role::BackEnd, &commands, &compile.output_name()).unstored();
    let (step, runner) = (Step { given: library.into_iter().collect(), ..step }, compile.runner(task));
    let run = async {
        let mut back = runner.run(&step).await;
        let inputs = std::mem::take(&mut back.inputs);
        if back.is_reusable()
            && !inputs.iter().map(Inputs::digest).eq(front.inputs.iter().map(Inputs::digest))
        {
            back.uncacheable = Some(Uncacheable::EditedDuringCompile);
        }
        if back.log == front.log {
            back.log.clear();
        }
        back
    };
    let (inputs, words) = (front.inputs.clone(), step.commands.concat().concat());
    let back = match task.compute(move |files| may_steer_warnings(&inputs, &words, files)).await {
        true => run.await,
        false => task.cached(runner.key(&step).part(front.outputs[0].digest()).finish(), run).await,
    };
    if back.uncacheable.is_none() { Ok(back) } else { Err(Obstacle::UncacheableSource) }
}

/// Whether a file that was read, or a define among `words`, may hold a pragma that turns warnings on or off.
/// Such a pragma leaves no trace in bitcode, so equal bitcode would not mean equal messages.
fn may_steer_warnings(inputs: &[Inputs], words: &str, files: &Files) -> bool {
    let has_pragma = |text: &[u8]| {
        let has = |word: &str| memmem::find(text, word.as_bytes()).is_some();
        (has("diagnostic") || has("system_header")) && (has("pragma") || has("Pragma"))
    };
    let mut read =
        inputs.iter().flat_map(|set| set.iter()).filter_map(|file| Some((file, file.file_digest()?)));
    has_pragma(words.as_bytes())
        || read.any(|(file, digest)| {
            let text = std::fs::read(files.root().join(&*file.path));
            text.map_or(true, |text| Digest::of(&text) != digest || has_pragma(&text))
        })
}
