//! Gives each of clang's passes over a HIP host object's source the shortcuts of a code object: a precompiled header,
//! and for a device's pass a back end that is keyed by its bitcode.

use kernelfan_engine::{Blob, Ending, Outcome, Role, Task};

use super::{bitcode_split, precompiled_header};
use crate::compile::Compile;
use crate::graph::{Shortcut, Step};
use crate::{BITCODE, BitcodeSplit, PRECOMPILED, Word};

pub(super) fn shortcut(compile: &Compile) -> Shortcut {
    let compile = compile.clone();
    std::sync::Arc::new(move |step, task| Box::pin(run(compile.clone(), step, task)))
}

/// What `step` would give with its `given` files, or `None` if only its own command is sure to.
async fn run(compile: Compile, step: Step, task: &Task) -> Option<Outcome> {
    let compile = &compile;
    let split = BitcodeSplit::of_pass(step.commands.first().filter(|_| step.reads_source())?)?;
    let (runner, output) = (compile.runner(task), &step.outputs.first()?.name);
    let like_step = |own: Step| Step { tools: step.tools.clone(), is_local: step.is_local, ..own.unstored() };
    if step.role == Role::HostCompile {
        let whole = |header: Blob| {
            let command = split.whole_with_header(task.files().epoch());
            let given = [&step.given[..], &[(PRECOMPILED.into(), header)]].concat();
            like_step(Step { given, ..compile.source_step(step.role, &[command], output) })
        };
        return precompiled_header::run(compile, &split, &whole, task).await.ok()?.filter(Outcome::succeeded);
    }
    let front_end = |header| like_step(bitcode_split::front_end(compile, &split, header, task));
    let front =
        match precompiled_header::run(compile, &split, &|header| front_end(Some(header)), task).await.ok()? {
            Some(front) => front,
            None => runner.run(&front_end(None)).await,
        };
    if front.ending == Ending::CompileError || front.ending.is_final() {
        return Some(front);
    }
    let given = vec![(BITCODE.into(), front.outputs.first().filter(|_| front.is_reusable())?.clone())];
    let back_end = compile.step(Role::BackEnd, &[split.compile_bitcode(false, Word::Output)], output);
    let back = runner.run(&Step { given, tools: step.tools.clone(), ..back_end }).await;
    (back.succeeded() && back.is_silent()).then(|| Outcome { origin: back.origin, ..back.after(&front) })
}
