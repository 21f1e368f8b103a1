//! Why each step of a call ran, from what that step was given in an earlier call.

use std::fmt;

use kernelfan_compile::graph::{Reads, Step, Stored, writer_of};
use kernelfan_engine::{Digest, Key, Outcome, Role};
use serde::{Deserialize, Serialize};

use super::Difference;

/// What a step was given.
#[derive(Serialize, Deserialize)]
pub(crate) struct StepTrace {
    role: Role,
    archs: Vec<String>,
    command: Digest,
    /// Each file from another step, with that step's role.
    inputs: Vec<(Role, Digest)>,
}

/// What became of a step.
pub(crate) struct RanStep {
    trace: StepTrace,
    /// `None` if it came from the cache.
    seconds: Option<f64>,
    reads_files: bool,
    is_stored: bool,
    has_messages: bool,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct StepRecord {
    pub role: Role,
    pub archs: Vec<String>,
    /// `None` if it came from the cache.
    pub seconds: Option<f64>,
    pub causes: Vec<Cause>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Cause {
    Forced,
    First,
    New,
    Tool,
    Variable,
    Command,
    Files,
    Code,
    Output(Role),
    NeverStored,
    Messages,
    Uncacheable,
    NotInCache,
}

impl StepTrace {
    /// One for each step that has an outcome.
    pub(crate) fn all(steps: &[Step], outcomes: &[Outcome]) -> Vec<Self> {
        let trace = |(position, step): (usize, &Step)| {
            let writers = step.inputs.iter().map(|file| writer_of(file, &steps[..position]));
            Self {
                role: step.role,
                archs: step.archs.iter().map(|arch| arch.to_string()).collect(),
                command: Key::new("command").list(step.commands.concat()).list(&step.key_salt).finish(),
                inputs: writers
                    .map(|(writer, output)| (steps[writer].role, outcomes[writer].outputs[output].digest()))
                    .collect(),
            }
        };
        steps[..outcomes.len()].iter().enumerate().map(trace).collect()
    }
}

impl RanStep {
    pub(crate) fn all(steps: &[Step], outcomes: &[Outcome]) -> Vec<Self> {
        let ran = |(trace, (step, outcome)): (StepTrace, (&Step, &Outcome))| Self {
            trace,
            seconds: outcome.origin.is_run().then_some(outcome.cost.as_secs_f64()),
            reads_files: matches!(step.reads, Reads::Source(..)),
            is_stored: step.stored != Stored::Never || step.role == Role::Compile,
            has_messages: step.reads == Reads::IncludesOfInputs && !outcome.is_silent(),
        };
        let all = StepTrace::all(steps, outcomes).into_iter().zip(steps.iter().zip(outcomes)).map(ran);
        all.filter(|step| step.trace.role != Role::Probe).collect()
    }

    pub(crate) fn is_hit(&self) -> bool {
        self.seconds.is_none()
    }

    /// What differs from the `earlier` call's steps, for this one.
    fn changes(&self, earlier: &[StepTrace], differences: &[Difference]) -> Vec<Cause> {
        let own = &self.trace;
        let alike: Vec<_> =
            earlier.iter().filter(|other| (other.role, &other.archs) == (own.role, &own.archs)).collect();
        let Some(before) = alike.iter().find(|other| other.command == own.command).or(alike.first()) else {
            return vec![Cause::New];
        };
        let has = |is_kind: fn(&Difference) -> bool| differences.iter().any(is_kind);
        let general = [
            (has(|difference| matches!(difference, Difference::Tool(_))), Cause::Tool),
            (has(|difference| matches!(difference, Difference::Variable(_))), Cause::Variable),
            (before.command != own.command, Cause::Command),
            (self.reads_files && has(Difference::is_of_files), Cause::Files),
        ];
        let mut causes: Vec<_> =
            general.into_iter().filter_map(|(applies, cause)| applies.then_some(cause)).collect();
        for (role, _) in own.inputs.iter().filter(|input| !before.inputs.contains(input)) {
            let cause = if *role == Role::Preprocess { Cause::Code } else { Cause::Output(*role) };
            causes.extend(Some(cause).filter(|cause| !causes.contains(cause)));
        }
        causes
    }
}

/// `general` is the cause for all that ran, if one applies.
pub(crate) fn step_records(
    steps: &[RanStep],
    earlier: &[StepTrace],
    differences: &[Difference],
    general: Option<Cause>,
    is_stored: bool,
) -> Vec<StepRecord> {
    let record = |step: &RanStep| {
        let mut causes = match general {
            _ if step.is_hit() => Vec::new(),
            Some(cause) => vec![cause],
            None => step.changes(earlier, differences),
        };
        if causes.is_empty() && !step.is_hit() {
            causes.push(match () {
                _ if !step.is_stored => Cause::NeverStored,
                _ if step.has_messages => Cause::Messages,
                _ if !is_stored => Cause::Uncacheable,
                _ => Cause::NotInCache,
            });
        }
        StepRecord { role: step.trace.role, archs: step.trace.archs.clone(), seconds: step.seconds, causes }
    };
    steps.iter().map(record).collect()
}

impl fmt::Display for Cause {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Forced => "KERNELFAN_RECACHE is set",
            Self::First => "this is the first compile",
            Self::New => "the compile before had no such step",
            Self::Tool => "a tool changed",
            Self::Variable => "a variable changed",
            Self::Command => "its command changed",
            Self::Files => "the source or a header changed",
            Self::Code => "the code that it compiles changed",
            Self::Output(role) => return write!(f, "it got another file from {role}"),
            Self::NeverStored => "it is quicker to run than to store",
            Self::Messages => "it has messages, which quote the source",
            Self::Uncacheable => "its result cannot be stored",
            Self::NotInCache => "its result was not in the cache",
        })
    }
}
