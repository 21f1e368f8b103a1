//! Editors on Windows start a file with a byte-order mark, which glslc and glslang take for a syntax error.

use std::path::Path;

use kernelfan_engine::{
    Blob, Ending, Files, Input, Inputs, Job, Outcome, PathState, Placement, Role, Task, path,
};

use crate::Compile;
use crate::graph::{Reads, Step, Tracking};

pub(super) const MARK: &str = "\u{feff}";

/// The outcome of the plain command. If a file with a mark fails that, the command runs again on copies without one.
pub(super) async fn run_plain(compile: &Compile, task: &Task) -> Outcome {
    let plain = compile.run_plain(task).await;
    if plain.ending != Ending::CompileError {
        return plain;
    }
    let read = plain.inputs.clone();
    let Some((copies, copied)) = task.compute(move |files| unmarked_copies(&read, files)).await else {
        return plain;
    };
    let step = Step {
        reads: Reads::Source(compile.sources[0].clone(), Tracking::Scan),
        ..compile.source_step(Role::Compile, &compile.plan.stages[0].commands, &compile.output_name())
    };
    let folder = path::folder_holding(copies.iter().map(|(name, _)| name));
    let given = copies.into_iter().map(|(name, copy)| (format!("{folder}{name}"), copy)).collect();
    let job = compile.runner(task).job(&step, given);
    let mut outcome =
        task.run(&Job { working_folder: Some(folder), placement: Placement::Here, ..job }).await;
    // If a file was edited meanwhile, these contradict the job's own inputs, and the result serves no later build.
    outcome.inputs.extend(plain.inputs.into_iter().chain([copied]));
    outcome
}

/// The project's files among those `read`, and the state that they were copied in. `None` if none has a mark.
fn unmarked_copies(read: &[Inputs], files: &Files) -> Option<(Vec<(String, Blob)>, Inputs)> {
    let (mut copies, mut copied, mut has_mark) = (Vec::new(), Vec::new(), false);
    let is_own =
        |input: &&Input| input.is_file() && input.file_digest().is_some() && input.path.is_in_project();
    for input in read.iter().flat_map(|set| set.iter()).filter(is_own) {
        // Among the copies there are no links, so `..` would lead elsewhere.
        let is_link = |folder: &Path| files.root().join(folder).is_symlink();
        if path::steps(&input.path).any(|step| step == "..")
            && Path::new(&*input.path).ancestors().any(is_link)
        {
            return None;
        }
        let original = Blob::new(std::fs::read(files.root().join(&*input.path)).ok()?);
        let unmarked = original.bytes().strip_prefix(MARK.as_bytes());
        has_mark |= unmarked.is_some();
        copied.push(Input { state: PathState::Content(original.digest()), ..input.clone() });
        copies.push((input.path.to_string(), Blob::new(unmarked.unwrap_or(original.bytes()).into())));
    }
    has_mark.then(|| (copies, Inputs::new(copied)))
}
