//! One step of a compile, as plain data. Steps that name each other's files form a graph.

use std::sync::Arc;

use kernelfan_engine::{Blob, Digest, Ending, Exit, Inputs, Key, Role, SCRATCH};

use super::{Views, classify};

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
    /// Makes the files that its commands get of those above. `None` fails the step.
    pub prepare: Option<Prepare>,
    pub outputs: Vec<StepFile>,
    pub stored: Stored,
    /// Set if it reads preprocessed text, and may be looked up by less than all of that.
    pub views: Option<Views>,
    /// Goes into each key, for a step whose output must differ between callers with equal inputs.
    pub key_salt: Option<String>,
    /// It is about this machine, or too small to send to a worker.
    pub is_local: bool,
    /// False if its outputs have no debug information, whatever those of the whole compile have.
    pub may_embed_root: bool,
    /// It links libraries that are known only afterwards, from its [`LINK_DEPFILE`].
    pub lists_libraries: bool,
    /// Tells from a failed command's exit and output what kind of failure it was.
    pub classify: fn(Exit, &str) -> Ending,
}

type Prepare = fn(&[(String, Blob)]) -> Option<Vec<(String, Blob)>>;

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

/// When a step's result is stored.
#[derive(Clone, Copy, PartialEq)]
pub enum Stored {
    Never,
    Always,
    /// Always, and since many sources need it at the same moment, launchers wait for the first that runs it.
    ForAll,
    /// Only if it printed nothing, since its messages quote files that are not among its inputs.
    IfSilent,
    /// The same, but its inputs are host code that nvcc's programs wrote, and only what makes code of them counts.
    ByHostCode,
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
            prepare: None,
            outputs: Vec::new(),
            stored: Stored::Always,
            views: None,
            key_salt: None,
            is_local: false,
            may_embed_root: true,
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
            // llvm-offload-binary takes a list that starts with a file.
            let (id, rest) = id.split_at(id.find(",triple=").unwrap_or(id.len()));
            let file = StepFile { id: id.into(), name: rename(id) };
            *word = format!("{start}{}{rest}", in_scratch(&file.name));
            let is_input = earlier.iter().any(|step| step.writes(&file.id));
            if is_input { inputs.push(file) } else { outputs.push(file) }
        }
        Self { inputs, outputs, ..Self::new(role, vec![command]) }
    }

    /// This step without a stored result, for one that costs less to run than to store.
    pub fn unstored(self) -> Self {
        Self { stored: Stored::Never, ..self }
    }

    pub(super) fn salted(&self, key: Digest) -> Digest {
        self.key_salt.as_ref().map_or(key, |salt| Key::new("salted").part(key).part(salt).finish())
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
