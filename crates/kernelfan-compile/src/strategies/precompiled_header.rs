//! Most of a small HIP compile is the parsing of the runtime's headers, so those are precompiled once for all sources.

use std::sync::Arc;

use kernelfan_engine::path::join;
use kernelfan_engine::{Blob, Digest, Ending, Input, Inputs, Key, Outcome, Role, Task};
use kernelfan_inspect::{Diagnostic, without_colour};
use memchr::memmem;

use super::Obstacle;
use super::leading_includes::LeadingIncludes;
use crate::backends::hip::RUNTIME_HEADER;
use crate::compile::Compile;
use crate::graph::{Reads, Step, Stored};
use crate::{BitcodeSplit, PRECOMPILED};

/// The outcome of the step that `reading` makes for a precompiled header. `None` if this compile can have no such header.
pub(super) async fn run(
    compile: &Compile,
    split: &BitcodeSplit,
    reading: &(dyn Fn(Blob) -> Step + Sync),
    task: &Task,
) -> Result<Option<Outcome>, Obstacle> {
    if !compile.may_precompile || !split.can_precompile() {
        return Ok(None);
    }
    let read_leading = || {
        let source = compile.sources[0].clone();
        task.compute(move |files| Arc::new(LeadingIncludes::of(files.root(), &source)))
    };
    let leading = read_leading().await;
    let Some(header) = precompile(compile, split, &leading, task).await else { return Ok(None) };
    let front = compile.runner(task).run(&reading(header.outputs[0].clone())).await;
    // A message about a precompiled file would not say how the source came to include it.
    let is_precompiled = |line: &str| {
        let mut read = header.inputs.iter().flat_map(|set| set.iter());
        read.any(|input| !input.path.is_in_project() && line.contains(&*input.path))
    };
    // Clang has errors that only a precompiled header causes, so only the plain command may refuse a source.
    let is_own = front.ending != Ending::CompileError
        && Diagnostic::parse(&without_colour(&front.log))
            .iter()
            .all(|message| !message.to_string().lines().any(is_precompiled));
    // The source may have been edited between the look at its first lines and the compile.
    if is_own && read_leading().await == leading {
        Ok(Some(front.after(&header.without_root())))
    } else {
        Err(Obstacle::PrecompiledHeaderDiffers)
    }
}

/// The precompiled header, if it is sure to mean what the source's own includes would.
async fn precompile(
    compile: &Compile,
    split: &BitcodeSplit,
    leading: &LeadingIncludes,
    task: &Task,
) -> Option<Outcome> {
    let step = compile.step(
        Role::Precompile,
        &[split.precompile(&leading.names, task.files().epoch())],
        PRECOMPILED,
    );
    let step = Step { reads: Reads::Headers(leading.names.clone()), stored: Stored::ForAll, ..step };
    let outcome = compile.runner(task).run(&step).await;
    if !outcome.succeeded() || !outcome.is_reusable() || !outcome.is_silent() {
        return None;
    }
    let read = outcome.inputs.iter().flat_map(|set| set.iter()).filter(|input| input.file_digest().is_some());
    let read: Vec<_> = read.cloned().collect();
    // A header of the project's may be meant to be read twice, and `-include` finds it sooner than `<…>` does.
    let is_hips = |folder: &String| read.iter().any(|input| *input.path == *join(folder, RUNTIME_HEADER));
    let own: Vec<_> =
        split.include_folders().filter(|folder| !is_hips(folder)).map(|folder| join(folder, "")).collect();
    if read
        .iter()
        .any(|input| input.path.is_in_project() || own.iter().any(|own| input.path.starts_with(own)))
    {
        return None;
    }
    let key = Key::new("guards").list(outcome.inputs.iter().map(Inputs::digest)).list(&leading.guards);
    let guards = leading.guards.clone();
    let search = task.compute(move |_| match lacks_guards(&read, &guards) {
        Some(is_sound) => Outcome::bare(Ending::Succeeded).with_metadata(&is_sound),
        None => Outcome::bare(Ending::Failed),
    });
    let is_sound = leading.guards.is_empty() || task.cached(key.finish(), search).await.metadata();
    is_sound.then_some(outcome)
}

/// Whether none of the `headers` names one of the `guards`, which a precompiled header does not see. `None` if a header
/// has changed since.
fn lacks_guards(headers: &[Input], guards: &[String]) -> Option<bool> {
    for header in headers {
        let text = std::fs::read(&*header.path)
            .ok()
            .filter(|text| Some(Digest::of(text)) == header.file_digest())?;
        if guards.iter().any(|guard| memmem::find(&text, guard.as_bytes()).is_some()) {
            return Some(false);
        }
    }
    Some(true)
}
