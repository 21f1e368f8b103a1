//! Serves a shader from an earlier result if an edit has changed only comments or branches that are not taken, or has added
//! functions and structs that nothing uses. Those additions get a trial compile, which all variants that begin alike share.

use futures_util::future::join_all;
use kernelfan_engine::path::{is_absolute, join, parent};
use kernelfan_engine::{Blob, Digest, Files, Input, Inputs, Key, Outcome, PathState, Role, Task};
use kernelfan_model::Language;
use kernelfan_reach::Shader;

use super::byte_order_mark::MARK;
use super::compilers::values;
use crate::Compile;
use crate::graph::{Step, StepFile, Stored, in_scratch};

/// With an option that starts like one of these, the output has the source's text, or depends on further files.
const EXACT: [&str; 5] = ["-g", "@", "-flimit-file", "-M", "-std"];

/// What `produce` would give. `key` covers all of the compile but the content of its files.
pub async fn unless_unreached(
    compile: &Compile,
    key: Digest,
    task: &Task,
    produce: impl Future<Output = Outcome>,
) -> Outcome {
    let (plan, source) = (&compile.plan, compile.sources[0].clone());
    let command = compile.bindings(&source, "").fill(&plan.stages[0].commands[0]);
    let is_exact = |word: &String| EXACT.iter().any(|start| word.starts_with(start));
    if plan.toolchain.name != "glslc"
        || plan.tools.needs_tracing()
        || plan.uncacheable.is_some()
        || command.iter().any(is_exact)
    {
        return produce.await;
    }
    let stage = values(&command, "-fshader-stage=")
        .pop()
        .unwrap_or_else(|| source.rsplit('.').next().unwrap_or_default().into());
    let (own, is_compute) =
        (command.clone(), plan.request.options.language == Language::Glsl && stage.starts_with("comp"));
    let key = task.key_of_this_version("shader").part(key).finish();
    let Some((shader, inputs, key)) =
        task.compute(move |files| read(&source, &own, is_compute, key, files)).await
    else {
        return produce.await;
    };
    let unreached: Vec<_> = shader.unreached().iter().map(|text| Digest::of(text.as_bytes())).collect();
    if let Some(stored) = task.look_up(key).await {
        // The removal of a declaration could undo an effect that no trial has looked for.
        let (known, metadata) = stored.metadata::<(Vec<Digest>, Vec<u8>)>();
        let mut known = known.iter().peekable();
        let added =
            Vec::from_iter((0..unreached.len()).filter(|at| known.next_if_eq(&&unreached[*at]).is_none()));
        if known.peek().is_none()
            && (added.is_empty() || leave_no_trace(compile, &command, &shader, &added, task).await)
        {
            return Outcome { inputs: vec![inputs], metadata, ..stored };
        }
    }
    let outcome = produce.await;
    // The compiler may have read a later version of a file.
    let was_read =
        |input: &Input| input.file_digest().is_none() || outcome.inputs.iter().any(|set| set.contains(input));
    if outcome.succeeded() && outcome.is_silent() && outcome.is_reusable() && inputs.iter().all(was_read) {
        let general = Outcome { inputs: Vec::new(), ..outcome.clone() };
        task.store(key, &general.with_metadata(&(unreached, &outcome.metadata))).await;
    }
    outcome
}

/// The shader, all that it depends on, and `key` with what is reached of it.
fn read(
    source: &str,
    command: &[String],
    is_compute: bool,
    key: Digest,
    files: &Files,
) -> Option<(Shader, Inputs, Digest)> {
    let (folders, mut inputs) = (values(command, "-I"), Vec::new());
    let mut text_of = |path: &str| {
        let (input, text) = (files.content(path), std::fs::read(files.root().join(path)).ok());
        let is_current = text.as_ref().map_or(PathState::Absent, |text| PathState::Content(Digest::of(text)))
            == input.state;
        inputs.push(input);
        // Whether a mark is an error depends on the caller.
        let has_mark = text.as_ref().is_some_and(|text| text.starts_with(MARK.as_bytes()));
        (is_current && !has_mark).then(|| text.map(|text| String::from_utf8_lossy(&text).into_owned()))
    };
    let text = text_of(&join("", source))??;
    let mut include = |includer: &str, name: &str, is_quoted: bool| {
        let places =
            is_quoted.then(|| parent(includer)).into_iter().chain(folders.iter().map(String::as_str));
        for path in places.filter(|_| !is_absolute(name)).map(|folder| join(folder, name)) {
            if let Some(text) = text_of(&path)? {
                return Some((path, text));
            }
        }
        None
    };
    let shader = Shader::read(source, &text, &values(command, "-D"), is_compute, &mut include)?;
    // A depfile lists the files that were read.
    let read = inputs.iter().filter(|input| input.file_digest().is_some()).map(|input| &*input.path);
    let key = Key::new("reached").part(key).list(read).list(shader.reached()).finish();
    Some((shader, Inputs::new(inputs), key))
}

/// Whether the `added` declarations compile without a message, and to the same module as without them.
async fn leave_no_trace(
    compile: &Compile,
    command: &[String],
    shader: &Shader,
    added: &[usize],
    task: &Task,
) -> bool {
    let extension = std::path::Path::new(&compile.sources[0]).extension().unwrap_or_default();
    let (name, (texts, defines)) = (format!("trial.{}", extension.display()), shader.trial(added));
    let (mut start, mut words) =
        (Vec::new(), command[..command.len() - ["SOURCE", "-o", "OUTPUT"].len()].iter());
    while let Some(word) = words.next() {
        match word.get(..2) {
            Some("-D" | "-I") if word.len() == 2 => _ = words.next(),
            Some("-D" | "-I" | "-O") => {}
            _ => start.push(word.clone()),
        }
    }
    start.extend(defines.iter().map(|define| format!("-D{define}")));
    start.extend([in_scratch(&name), "-o".into(), in_scratch("trial.spv")]);
    let steps = texts.map(|text| Step {
        given: vec![(name.clone(), Blob::new(text.into()))],
        outputs: vec![StepFile::named("trial.spv")],
        stored: Stored::ForAll,
        is_local: true,
        ..Step::new(Role::Check, vec![start.clone()])
    });
    let runner = compile.runner(task);
    let outcomes = join_all(steps.iter().map(|step| runner.run(step))).await;
    outcomes.iter().all(|outcome| outcome.succeeded() && outcome.is_silent())
        && outcomes[0].outputs[0].digest() == outcomes[1].outputs[0].digest()
}
