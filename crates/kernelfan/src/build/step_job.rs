//! One `[[generate]]` step: all that its outputs depend on, whether that has changed, and the job that runs it.
//!
//! The program runs in a private folder that holds copies of its inputs and nothing else. So it cannot read a file of
//! the project that is not in its key, nor see a half-finished edit, nor overwrite anything. What it reads elsewhere,
//! such as an interpreter's packages, is traced.

use std::collections::BTreeMap;

use kernelfan_compile::Toolchains;
use kernelfan_engine::{
    Blob, Change, Digest, Ending, Exit, Inputs, Job, Key, Outcome, Role, SCRATCH, Stamp, TRACED, Uncacheable,
    path,
};
use serde::{Deserialize, Serialize};

use super::freshness::BuildState;
use crate::plan::PlannedStep;
use crate::{Cause, Problem};

/// How many lines of a failed program's output are shown. The last ones are the most useful.
const SHOWN_LINES: usize = 40;

/// All that a step's outputs depend on.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub(super) struct StepInputs {
    command: Vec<String>,
    outputs: Vec<String>,
    /// Values may be secret, so only their digests are kept.
    environment: BTreeMap<String, Digest>,
    pub(super) inputs: BTreeMap<String, Digest>,
    tools: Digest,
}

/// A step that succeeded, as the snapshot has it.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub(super) struct SavedStep {
    pub(super) facts: StepInputs,
    /// What its processes were seen to read outside their private folder.
    pub(super) traced: Vec<Inputs>,
    /// Why the trace may be incomplete, so that the step has to run in every build.
    pub(super) uncacheable: Option<Uncacheable>,
    pub(super) outputs: Vec<(Digest, Option<Stamp>)>,
}

impl StepInputs {
    /// How these differ from the `earlier` ones.
    pub(super) fn change_from(&self, earlier: &Self) -> Option<String> {
        let variable = || first_change(&earlier.environment, &self.environment);
        if (&self.command, &self.outputs) != (&earlier.command, &earlier.outputs) {
            Some("its command or its list of outputs changed".into())
        } else if let Some(change) = first_change(&earlier.inputs, &self.inputs) {
            Some(change.to_string())
        } else if let Some(change) = variable() {
            Some(format!("the variable {change}"))
        } else {
            (self.tools != earlier.tools).then(|| "PATH or LD_LIBRARY_PATH changed".into())
        }
    }
}

fn first_change(before: &BTreeMap<String, Digest>, now: &BTreeMap<String, Digest>) -> Option<Change> {
    before.keys().chain(now.keys()).find_map(|name| match (before.get(name), now.get(name)) {
        (None, _) => Some(Change::Appeared(name.as_str().into())),
        (_, None) => Some(Change::Removed(name.as_str().into())),
        (before, now) => (before != now).then(|| Change::Edited(name.as_str().into())),
    })
}

/// A step whose inputs are all there.
pub(super) struct ReadyStep {
    pub(super) facts: StepInputs,
    program: String,
    environment: Vec<(String, String)>,
    /// The inputs with absolute paths, which are read where they are. A trace shows the programs and what they read.
    tools: Inputs,
}

impl ReadyStep {
    /// `written` has the digests of other steps' outputs. The engine must not look at those yet, since it would keep
    /// what it saw for the compiles, and they may still change.
    pub(super) fn new(
        step: &PlannedStep,
        state: &BuildState,
        toolchains: &Toolchains,
        written: &BTreeMap<String, Digest>,
    ) -> Result<Self, Problem> {
        let failed = |problem: Problem| {
            let mut failure = problem_of(step, &format!("cannot run: {}", problem.message));
            failure.hint = problem.hint;
            failure
        };
        let plain: Vec<_> = step.inputs.iter().filter(|name| !written.contains_key(*name)).cloned().collect();
        // The snapshot keeps the digests that a probe depends on, which spares the next build the hashing.
        state.engine.probe(Key::new("step inputs").list(&plain), |probe| {
            plain.iter().for_each(|name| probe.depend_on(name))
        });
        let digest = |name: &String| {
            let digest =
                written.get(name).copied().or_else(|| state.engine.files().content(name).file_digest());
            Ok((name.clone(), digest.ok_or_else(|| problem_of(step, &format!("cannot read {name}")))?))
        };
        let inputs = step.inputs.iter().map(digest).collect::<Result<_, Problem>>()?;

        let program = toolchains.generator(&step.command[0]).map_err(failed)?;
        let outside = plain
            .iter()
            .filter(|name| path::is_absolute(name))
            .map(|name| state.engine.files().content(name));
        let tools = Inputs::new(outside.chain([state.engine.files().content(TRACED)]).collect());

        let names = step.env.iter().map(String::as_str).chain(["SOURCE_DATE_EPOCH"]);
        let environment: Vec<_> =
            names.filter_map(|name| Some((name.to_owned(), std::env::var(name).ok()?))).collect();
        let facts = StepInputs {
            command: step.command.clone(),
            outputs: step.outputs.clone(),
            environment: environment
                .iter()
                .map(|(name, value)| (name.clone(), Digest::of(value.as_bytes())))
                .collect(),
            inputs,
            tools: tools.digest(),
        };
        Ok(Self { facts, program, environment, tools })
    }

    /// Reads the inputs, and updates the step's facts to match what was read.
    pub(super) fn job(&mut self, step: &PlannedStep, state: &BuildState) -> Result<Job, Problem> {
        let folder = path::folder_holding(step.inputs.iter());
        let mut given = Vec::new();
        for (name, digest) in self.facts.inputs.iter_mut().filter(|(name, _)| !path::is_absolute(name)) {
            let bytes = std::fs::read(state.folders.root.join(state.generated.place(name)));
            let blob =
                Blob::new(bytes.map_err(|error| problem_of(step, &format!("cannot read {name}: {error}")))?);
            *digest = blob.digest();
            given.push((format!("{folder}{name}"), blob));
        }
        let mut command = step.command.clone();
        command[0] = match path::is_absolute(&self.program) {
            true => self.program.clone(),
            false => format!("{SCRATCH}/{folder}{}", self.program),
        };
        Ok(Job {
            given,
            outputs: step.outputs.iter().map(|name| format!("{folder}{name}")).collect(),
            environment: self.environment.clone(),
            working_folder: Some(folder),
            ..Job::new(Role::Generate, vec![command], self.tools.clone(), classify)
        })
    }
}

/// Nothing tells whether an unknown program would fail again, so no failure is cached.
fn classify(exit: Exit, _: &str) -> Ending {
    match exit {
        Exit::Signal(number) => Ending::Killed(number.to_string()),
        _ => Ending::Failed,
    }
}

/// Why the job's outputs cannot be used, if they cannot.
pub(super) fn failure(step: &PlannedStep, outcome: &Outcome) -> Option<Problem> {
    let lines: Vec<_> = outcome.log.trim_end().lines().collect();
    let said: String =
        lines[lines.len().saturating_sub(SHOWN_LINES)..].iter().map(|line| format!("\n  {line}")).collect();
    let told = |what: &str, hint: &str| problem_of(step, &format!("{what}{said}")).with_hint(hint);
    let caused = |cause, what: &str| Problem::new(cause, problem_of(step, what).message);
    Some(match &outcome.ending {
        Ending::Succeeded if outcome.differs_from_cache => {
            caused(Cause::Irreproducible, "wrote other bytes than the cached ones, from the same inputs")
        }
        Ending::Succeeded => return None,
        Ending::BadOutput(name) => told(&format!("did not write {name}"), "it must write each of `outputs`, from the folder in which it is started"),
        Ending::TimedOut => caused(Cause::Timeout, &format!("timed out{said}")).with_hint("raise `timeout` if it needs longer"),
        Ending::Killed(signal) => caused(Cause::Signal, &format!("was killed by signal {signal}{said}")),
        Ending::NotRun(fault) => problem_of(step, &format!("did not start: {}", fault.rsplit_once(": ").filter(|_| fault.contains(SCRATCH)).map_or(&**fault, |(_, why)| why)))
            .with_hint("a script needs a first line such as #!/bin/sh, which names an installed program and does not end in CR"),
        Ending::Cancelled => problem_of(step, "was stopped"),
        Ending::CompileError | Ending::Failed | Ending::Crashed => told(
            "failed",
            "a step sees only the project's files that `inputs` or its command name, and the variables in `env`",
        ),
    })
}

pub(super) fn problem_of(step: &PlannedStep, what: &str) -> Problem {
    Problem::new(Cause::Other, format!("the step `{}` {what}", step.shown()))
}
