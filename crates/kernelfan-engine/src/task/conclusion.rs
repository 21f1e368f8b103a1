//! Determines how a finished job ended, and which files it read.

use crate::accesses::Accesses;
use crate::headers::{Dependencies, Listed, Walk, depfile};
use crate::input::ROOT;
use crate::os::{FileTime, NULL_DEVICE};
use crate::{
    Blob, Ending, Engine, Exit, Files, Inputs, Job, Outcome, PathState, RunOutput, SCRATCH, STDOUT,
    Uncacheable, path,
};

/// What one run of a job gave.
pub(super) struct Attempt {
    pub(super) outcome: Outcome,
    /// Set if a file may have changed while the job ran. A run that starts at this time or later can be trusted.
    pub(super) retry_from: Option<FileTime>,
}

impl Attempt {
    pub(super) fn not_run(why: String) -> Self {
        Self { outcome: Outcome::bare(Ending::NotRun(why)), retry_from: None }
    }
}

pub(super) fn of(
    engine: &Engine,
    job: &Job,
    mut output: RunOutput,
    accesses: Option<Accesses>,
    start: FileTime,
) -> Attempt {
    let files = &engine.files;
    let root = path::spell(files.root());
    let replace = |text: &str, path: &str, new: &str| {
        path::spellings(path).iter().fold(text.to_owned(), |text, spelled| text.replace(spelled, new))
    };
    if let Some(folder) = &job.working_folder {
        output.log = replace(&output.log, &format!("{}/{folder}", output.scratch), "");
    }
    let log = match replace(&output.log, &path::join(&output.scratch, ""), "") {
        _ if job.keeps_paths => replace(&output.log, &output.scratch, SCRATCH),
        log if files.root().parent().is_some() => replace(&log, &path::join(&root, ""), ""),
        log => log,
    };
    let stdout =
        output.results.pop_if(|_| job.stdout.as_deref() == Some(STDOUT)).flatten().unwrap_or_default();
    let stdout = replace(&String::from_utf8_lossy(&stdout), &output.scratch, SCRATCH);
    let status = if let Exit::Code(code) = output.exit { code as u8 } else { 0 };
    let lists = output.results.split_off(job.outputs.len());
    let missing = job.outputs.iter().zip(&output.results).find(|(_, bytes)| bytes.is_none());
    let missing = missing.and_then(|(name, _)| name.strip_prefix(job.working_folder.as_ref()?));
    let outputs: Option<Vec<_>> = output.results.into_iter().map(|bytes| bytes.map(Blob::new)).collect();
    let (ending, outputs) = match (output.exit, outputs) {
        (Exit::Code(0), Some(outputs)) => (Ending::Succeeded, outputs),
        (Exit::Code(0), None) => (Ending::BadOutput(missing.unwrap_or("was not written").into()), Vec::new()),
        (Exit::TimedOut, _) => (Ending::TimedOut, Vec::new()),
        (exit, _) => ((job.classify)(exit, &log), Vec::new()),
    };

    let (read, has_vanished) = read_by(engine, job, &lists, &output.scratch, start);
    let mut inputs = read.inputs(files, &job.roots);
    let traced = accesses.map(|accesses| accesses.dependencies(files, start)).unwrap_or_default();
    inputs.extend(traced.inputs(files, &job.roots));
    let has_root =
        |bytes: &[u8]| path::spellings(&root).iter().any(|root| job.roots.finds_project(root, bytes));
    if job.embeds_root
        || job.keeps_paths && (has_root(log.as_bytes()) || has_root(stdout.as_bytes()))
        || outputs.iter().any(|blob| has_root(blob.bytes()))
    {
        inputs.push(Inputs::new(vec![files.content(ROOT)]));
    }
    let retry_from = files.changed_since(start, read.seen()).or(has_vanished.then(FileTime::after_all_edits));
    let unreadable = inputs
        .iter()
        .chain([&job.tools])
        .flat_map(|set| set.iter())
        .find(|input| input.state == PathState::Unreadable);
    let uncacheable = (job.uncacheable.clone().or(read.uncacheable).or(traced.uncacheable))
        .or_else(|| unreadable.map(|input| Uncacheable::Unreadable(input.path.to_string())))
        .or_else(|| changed_tool(files, job, start))
        .or(read.reads_clock.then_some(Uncacheable::Clock));
    let outcome = Outcome { log, stdout, status, outputs, inputs, uncacheable, ..Outcome::bare(ending) };
    Attempt { outcome, retry_from }
}

/// Also says whether a file that the job read may have been deleted since.
fn read_by(
    engine: &Engine,
    job: &Job,
    lists: &[Option<Vec<u8>>],
    scratch: &str,
    start: FileTime,
) -> (Dependencies, bool) {
    let Engine { files, machine, .. } = engine;
    let paths = |list: &Option<Vec<u8>>| {
        let listed = depfile::prerequisites(&String::from_utf8_lossy(list.as_ref()?));
        let mut paths: Vec<_> = listed.iter().map(path::spell).collect();
        paths.retain(|path| !path.starts_with(scratch) && path != NULL_DEVICE);
        Some(paths)
    };
    let (depfiles, listing) = lists.split_at(lists.len() - job.listing.iter().len());
    let (mut found, mut has_vanished) = (Dependencies::default(), false);
    if let Some(headers) = &job.headers {
        let read = depfiles.iter().map(paths).collect::<Option<Vec<_>>>().filter(|lists| !lists.is_empty());
        let read = read.map(|lists| lists.concat());
        found = Walk::run(
            files,
            &machine.scans,
            headers,
            read.as_deref().map(|paths| Listed { paths, tools: &job.tools }),
        );
        has_vanished = read.is_none() && found.seen().any(|seen| files.may_have_vanished(start, seen));
    }
    for list in listing {
        match paths(list) {
            Some(paths) => paths.iter().for_each(|path| found.add_read(files.look_again(path))),
            None => found.uncacheable = Some(Uncacheable::UnlistedLibraries),
        }
    }
    (found, has_vanished)
}

fn changed_tool(files: &Files, job: &Job, start: FileTime) -> Option<Uncacheable> {
    let now: Vec<_> =
        job.tools.iter().filter(|tool| tool.is_file()).map(|tool| files.look_again(&tool.path)).collect();
    let is_changed = job.tools.iter().any(|tool| files.now(tool) != *tool)
        || files.changed_since(start, now.iter().map(|seen| &**seen)).is_some();
    is_changed.then_some(Uncacheable::ToolchainChanged)
}
