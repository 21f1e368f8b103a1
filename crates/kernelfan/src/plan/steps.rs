//! Works out what each `[[generate]]` step reads and writes, and which steps it must wait for.

use std::collections::BTreeSet;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use kernelfan_engine::{os, path};
use kernelfan_model::{Located, from_root, is_glob};
use rustc_hash::FxHashMap;

use super::generated::{Generated, is_inside};
use super::sources::Sources;
use crate::{Error, Generate, Manifest, Result};

/// One run of a program that writes sources. Its paths start at the manifest's folder.
#[derive(Debug)]
pub(crate) struct PlannedStep {
    pub(crate) command: Vec<String>,
    /// Those declared, and the files that the command names.
    pub(crate) inputs: BTreeSet<String>,
    pub(crate) outputs: Vec<String>,
    pub(crate) env: Vec<String>,
    pub(crate) timeout: Duration,
    /// The positions of the steps that write its inputs.
    pub(crate) waits_for: BTreeSet<usize>,
}

impl PlannedStep {
    /// Its command, as the manifest has it.
    pub(crate) fn shown(&self) -> String {
        match os::shell_line(&self.command) {
            Some(line) => line.trim().into(),
            None => self.command.join(" "),
        }
    }
}

/// The arguments of `command`, and the words of the line that it gives a shell, other than the files after `>`.
pub(crate) fn words(command: &[String]) -> impl Iterator<Item = &str> {
    let is_break = |char: char| char.is_whitespace() || "\"'`;|&()<>".contains(char);
    let pieces = os::shell_line(command).into_iter().flat_map(|line| line.split('>').enumerate());
    let in_line = pieces.flat_map(move |(position, piece)| {
        piece.split(is_break).filter(|word| !word.is_empty()).skip(position.min(1))
    });
    command.iter().map(String::as_str).chain(in_line).filter(|word| !word.is_empty())
}

/// Checks the outputs of all steps, which are to be written below `folder`, or else below `root`.
pub(super) fn declared(manifest: &Manifest, root: &Path, folder: Option<&Path>) -> Result<Generated> {
    let (mut names, mut folded) = (BTreeSet::new(), BTreeSet::new());
    for step in &manifest.steps {
        for (key, is_empty) in [("command", step.command.is_empty()), ("outputs", step.outputs.is_empty())] {
            if is_empty {
                return Err(Error::new(format!("this [[generate]] has no `{key}`")).at(step.place.as_ref()));
            }
        }
        for output in &step.outputs {
            let name = name_of(output, root);
            let (flaw, hint) = if !is_inside(&name) {
                ("is not below the manifest's folder", "write it as in \"gen/table.h\"")
            } else if is_glob(&name) {
                ("is a glob", "list each file that the step writes")
            } else if name == "." || output.value.ends_with(std::path::is_separator) {
                ("is a folder", "list each file that the step writes")
            } else if name.contains(char::is_control) || path::steps(&name).any(|step| step == ".kernelfan") {
                ("cannot be the name of a source", "choose another")
            } else if !folded.insert(name.to_lowercase()) {
                ("is listed twice", "only one step may write a file")
            } else {
                names.insert(name);
                continue;
            };
            return Err(output
                .error(format!("the output `{}` {flaw}", output.value.escape_debug()))
                .with_hint(hint));
        }
    }
    Ok(Generated { names, folder: folder.map(|folder| from_root(root, folder)) })
}

pub(super) fn plan(manifest: &Manifest, root: &Path, sources: &mut Sources) -> Result<Vec<Arc<PlannedStep>>> {
    let mut writers = FxHashMap::default();
    for (position, step) in manifest.steps.iter().enumerate() {
        writers.extend(step.outputs.iter().map(|output| (name_of(output, root), position)));
    }
    let mut steps = Vec::new();
    for (position, step) in manifest.steps.iter().enumerate() {
        let is_own_output = |file: &String| writers.get(file) == Some(&position);
        let mut inputs = BTreeSet::new();
        for pattern in &step.inputs {
            // A glob may cover the step's own outputs, but to name one is a cycle.
            let found = sources.find_names(pattern)?.into_iter();
            inputs.extend(found.filter(|file| !(is_glob(&pattern.value) && is_own_output(file))));
        }
        let named = words(&step.command).flat_map(|word| [word, word.rsplit('=').next().unwrap_or(word)]);
        let named = named
            .map(|word| if path::is_absolute(word) { word.into() } else { from_root(root, word.as_ref()) });
        inputs.extend(named.filter(|file| {
            !is_own_output(file) && (writers.contains_key(file) || root.join(file).is_file())
        }));
        steps.push(Arc::new(PlannedStep {
            command: step.command.clone(),
            waits_for: inputs.iter().filter_map(|file| writers.get(file).copied()).collect(),
            inputs,
            outputs: step.outputs.iter().map(|output| name_of(output, root)).collect(),
            env: step.env.clone(),
            timeout: step.timeout.unwrap_or(manifest.settings.timeout()),
        }));
    }
    check_acyclic(&steps, &manifest.steps)?;
    Ok(steps)
}

fn name_of(output: &Located<String>, root: &Path) -> String {
    from_root(root, output.value.as_ref())
}

fn check_acyclic(steps: &[Arc<PlannedStep>], entries: &[Generate]) -> Result<()> {
    let mut stuck: BTreeSet<_> = (0..steps.len()).collect();
    loop {
        let before = stuck.clone();
        stuck.retain(|&step| !steps[step].waits_for.is_disjoint(&before));
        if stuck.len() == before.len() {
            break;
        }
    }
    let Some(mut step) = stuck.first().copied() else { return Ok(()) };
    // Each of these waits for another of them, so following the waits leads into a cycle.
    let mut trail = Vec::new();
    while !trail.contains(&step) {
        trail.push(step);
        step = *steps[step].waits_for.intersection(&stuck).next().unwrap_or(&step);
    }
    let cycle = trail.iter().skip_while(|&&other| other != step).chain([&step]);
    let names: Vec<_> = cycle.map(|&step| steps[step].outputs[0].as_str()).collect();
    let error = Error::new(format!("[[generate]] has a cycle: {}", names.join(" needs ")));
    Err(error.with_hint("take one of these files out of `inputs`").at(entries[step].place.as_ref()))
}
