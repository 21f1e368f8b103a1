//! The steps into which a compiler's driver takes one command apart. The driver is asked for them with each compile, so
//! that they are its own, and what is not fully understood is left to the plain command.

use std::sync::Arc;

use kernelfan_engine::{Inputs, SCRATCH};

use super::Route;

/// How to learn one driver's steps.
#[derive(Clone)]
pub(crate) struct DriverSplit {
    /// Turns the plain command into one that prints the steps and runs none.
    pub(crate) question: fn(Vec<String>) -> Vec<String>,
    /// Reads what that printed for a source.
    pub(crate) read: fn(answer: &str, source: &str, &Route) -> Option<DriverSteps>,
}

pub(crate) struct DriverSteps {
    /// Each comes after those whose files it needs. The last writes the command's output, under its own name.
    pub(crate) steps: Vec<DriverStep>,
    /// The driver's own warnings.
    pub(crate) messages: String,
}

/// What a step reads besides the files of earlier steps and the route's tools.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum StepInput {
    Nothing,
    /// The kernel's source, and its headers.
    Source,
    /// The headers that the files of earlier steps include.
    Headers,
}

#[derive(Clone)]
pub(crate) struct DriverStep {
    pub(crate) name: &'static str,
    pub(crate) command: Vec<String>,
    pub(crate) environment: Vec<(String, String)>,
    pub(crate) input: StepInput,
    /// The route's tools, where a step needs fewer.
    pub(crate) tools: Option<Inputs>,
    /// The files that it is given and that it writes.
    pub(crate) needs: Vec<StepFile>,
    pub(crate) outputs: Vec<StepFile>,
    /// The archs whose device code it works on. None for a step of the host's.
    pub(crate) archs: Vec<Arc<str>>,
    pub(crate) is_stored: bool,
    /// It reads preprocessed text, whose line numbers reach only its messages.
    pub(crate) ignores_lines: bool,
}

/// A file that passes between steps.
#[derive(Clone)]
pub(crate) struct StepFile {
    /// As the driver named it. That name depends on which other archs are built, or on chance.
    pub(crate) shared: String,
    /// In this step's command and scratch folder. This name is in the step's key, so it must depend on neither.
    pub(crate) own: String,
}

impl DriverStep {
    /// A stored step. Each file in the scratch folder that `command` names is needed if one of the `earlier` steps writes
    /// it, and is an output otherwise.
    pub(super) fn new(
        name: &'static str,
        mut command: Vec<String>,
        earlier: &[Self],
        rename: impl Fn(&str) -> String,
    ) -> Self {
        let (mut needs, mut outputs) = (Vec::new(), Vec::new());
        for word in &mut command {
            let Some((start, shared)) = word.split_once(&format!("{SCRATCH}/")) else { continue };
            let file = StepFile { shared: shared.into(), own: rename(shared) };
            *word = format!("{start}{SCRATCH}/{}", file.own);
            if earlier.iter().any(|step| step.writes(&file.shared)) {
                needs.push(file)
            } else {
                outputs.push(file)
            }
        }
        let (environment, archs) = (Vec::new(), Vec::new());
        Self {
            name,
            command,
            environment,
            input: StepInput::Nothing,
            tools: None,
            needs,
            outputs,
            archs,
            is_stored: true,
            ignores_lines: false,
        }
    }

    pub(crate) fn writes(&self, shared: &str) -> bool {
        self.outputs.iter().any(|file| file.shared == shared)
    }

    /// The word after `option`.
    pub(super) fn value(&self, option: &str) -> Option<&str> {
        self.command.windows(2).find(|pair| pair[0] == option).map(|pair| pair[1].as_str())
    }
}
