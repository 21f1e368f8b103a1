//! One step of a compile, as plain data. Steps that name each other's files form a graph.

use std::sync::Arc;

use kernelfan_engine::{Blob, Ending, Exit, Inputs, Role, SCRATCH};

use super::classify;

/// The name in the scratch folder of a step's depfile.
pub const DEPFILE: &str = "read.d";
/// The same for the depfile of a linker.
pub const LINK_DEPFILE: &str = "linked.d";

/// The path of a file in a step's scratch folder, for its commands.
pub fn in_scratch(name: &str) -> String {
    format!("{SCRATCH}/{name}")
}

/// Commands that run as one job.
#[derive(Clone)]
pub struct Step {
    pub role: Role,
    /// The archs whose device code it works on, where a compile has several. None for a step of the host's.
    pub archs: Vec<Arc<str>>,
    pub commands: Vec<Vec<String>>,
    /// Variables beyond those of the whole compile.
    pub environment: Vec<(String, String)>,
    /// Set if it needs other tools than the whole compile's.
    pub tools: Option<Inputs>,
    pub reads: Reads,
    /// Files that earlier steps of its graph write.
    pub inputs: Vec<StepFile>,
    /// Files that an earlier graph wrote, by their names in its scratch folder.
    pub given: Vec<(String, Blob)>,
    pub outputs: Vec<StepFile>,
    /// The loosest first. A hit on any one serves, and without keys nothing is stored.
    pub keys: Vec<CacheKey>,
    /// Goes into each key, for a step whose output must differ between callers with equal inputs.
    pub key_salt: Option<String>,
    /// It is about this machine, or too small to send to a worker.
    pub is_local: bool,
    /// It links libraries that are known only afterwards, from its [`LINK_DEPFILE`].
    pub lists_libraries: bool,
    /// Tells from a failed command's exit and output what kind of failure it was.
    pub classify: fn(Exit, &str) -> Ending,
}

/// What a step reads besides its tools and the files of other steps.
#[derive(Clone, PartialEq)]
pub enum Reads {
    Nothing,
    /// This source, and its headers.
    Source(String, Tracking),
    /// The headers that the files of other steps include.
    IncludesOfInputs,
    /// These headers, and what they include.
    Headers(Vec<String>),
}

/// How a step that reads a source says which headers it read.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Tracking {
    /// In its [`DEPFILE`].
    Depfile,
    /// On standard output, since each of clang's passes would overwrite the depfile of the one before.
    Stdout,
    /// It does not say, so every `#include` counts. Such a compiler also searches the source's folder for each.
    Scan,
}

/// A file that passes between steps.
#[derive(Clone)]
pub struct StepFile {
    /// Unique in the graph. It may depend on which other archs are built, or on chance.
    pub id: String,
    /// In this step's commands and scratch folder. This name is in the step's keys, so it must depend on neither.
    pub name: String,
}

impl StepFile {
    pub fn named(name: &str) -> Self {
        Self { id: name.into(), name: name.into() }
    }
}

/// One way to look a step's result up.
#[derive(Clone, Copy, PartialEq)]
pub struct CacheKey {
    pub(super) view: View,
    pub(super) store_if: Condition,
}

/// How much of a step's inputs a key covers.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum View {
    Exact,
    /// Its preprocessed text counts without line numbers and blank lines.
    WithoutLines,
    /// It counts without the paths of files too. An output that holds the source's path is not stored.
    WithoutPaths,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Condition {
    Always,
    /// It printed nothing. Messages have line numbers and paths, and quote files that the key may lack.
    Silent,
}

impl CacheKey {
    pub(crate) const EXACT: Self = Self { view: View::Exact, store_if: Condition::Always };
    pub(crate) const EXACT_IF_SILENT: Self = Self { view: View::Exact, store_if: Condition::Silent };
    pub(crate) const WITHOUT_LINES: Self = Self { view: View::WithoutLines, store_if: Condition::Silent };
    pub(crate) const WITHOUT_PATHS: Self = Self { view: View::WithoutPaths, store_if: Condition::Silent };

    pub(crate) fn is_exact(&self) -> bool {
        self.view == View::Exact
    }
}

impl Step {
    /// A step that is stored under its exact inputs, and has no files yet.
    pub fn new(role: Role, commands: Vec<Vec<String>>) -> Self {
        Self {
            role,
            archs: Vec::new(),
            commands,
            environment: Vec::new(),
            tools: None,
            reads: Reads::Nothing,
            inputs: Vec::new(),
            given: Vec::new(),
            outputs: Vec::new(),
            keys: vec![CacheKey::EXACT],
            key_salt: None,
            is_local: false,
            lists_libraries: false,
            classify: classify::compile,
        }
    }

    /// A step of one command. Each file in the scratch folder that it names is an input if one of the `earlier` steps
    /// writes it, and an output otherwise. `rename` gives such a file its name in this step.
    pub(crate) fn connected(
        role: Role,
        mut command: Vec<String>,
        earlier: &[Self],
        rename: impl Fn(&str) -> String,
    ) -> Self {
        let (mut inputs, mut outputs) = (Vec::new(), Vec::new());
        for word in &mut command {
            let Some((start, id)) = word.split_once(&in_scratch("")) else { continue };
            let file = StepFile { id: id.into(), name: rename(id) };
            *word = format!("{start}{}", in_scratch(&file.name));
            let is_input = earlier.iter().any(|step| step.writes(&file.id));
            if is_input { inputs.push(file) } else { outputs.push(file) }
        }
        Self { inputs, outputs, ..Self::new(role, vec![command]) }
    }

    /// This step without keys, for one that costs less to run than to store.
    pub fn unstored(self) -> Self {
        Self { keys: Vec::new(), ..self }
    }

    /// The position of the file with this id among its outputs.
    pub fn output_position(&self, id: &str) -> Option<usize> {
        self.outputs.iter().position(|file| file.id == id)
    }

    pub(crate) fn writes(&self, id: &str) -> bool {
        self.output_position(id).is_some()
    }

    pub fn reads_source(&self) -> bool {
        matches!(self.reads, Reads::Source(..))
    }

    /// Whether its first command has this word.
    pub fn has(&self, option: &str) -> bool {
        self.commands[0].iter().any(|word| word == option)
    }

    /// The word after `option` in its first command.
    pub fn value(&self, option: &str) -> Option<&str> {
        self.commands[0].windows(2).find(|pair| pair[0] == option).map(|pair| pair[1].as_str())
    }
}
