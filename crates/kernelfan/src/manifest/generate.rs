//! The manifest's `[[generate]]` tables.

use std::path::Path;
use std::time::Duration;

use kernelfan_model::{Located, Place};

use super::entries::{unknown_in_table, variable_name};
use super::value::Value;
use crate::Result;

/// A `[[generate]]` entry made in code, for [`Manifest::generate`](crate::Manifest::generate).
///
/// ```
/// use kernelfan::{Generate, Manifest};
///
/// let step = Generate::new(["python3", "table.py"]).input("sizes.csv").output("gen/table.h");
/// let manifest = Manifest::new(".").generate(step).include("gen");
/// ```
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct Generate {
    pub(crate) command: Vec<String>,
    pub(crate) inputs: Vec<Located<String>>,
    pub(crate) outputs: Vec<Located<String>>,
    /// The names of the variables that are passed on to the program.
    pub(crate) env: Vec<String>,
    pub(crate) timeout: Option<Duration>,
    pub(crate) place: Option<Place>,
}

impl Generate {
    const KEYS: &[&str] = &["command", "inputs", "outputs", "env", "timeout"];

    /// A step that runs this program with these arguments.
    pub fn new(command: impl IntoIterator<Item = impl Into<String>>) -> Self {
        Self { command: command.into_iter().map(Into::into).collect(), ..Self::default() }
    }

    /// A step that has the shell run this line.
    pub fn shell(line: &str) -> Self {
        Self::new(kernelfan_engine::os::shell_words(line))
    }

    /// Adds a path or glob, from the manifest's folder, to the files that it reads.
    pub fn input(mut self, pattern: impl AsRef<Path>) -> Self {
        self.inputs.push(Located::unplaced(pattern.as_ref().to_string_lossy()));
        self
    }

    /// Adds a path, from the manifest's folder, to the files that it writes.
    pub fn output(mut self, path: impl AsRef<Path>) -> Self {
        self.outputs.push(Located::unplaced(path.as_ref().to_string_lossy()));
        self
    }

    /// Passes this variable on to it, and runs it again when the value changes.
    pub fn env(mut self, name: &str) -> Self {
        self.env.push(name.into());
        self
    }

    /// Ends it if it runs longer than this.
    pub fn timeout(mut self, limit: Duration) -> Self {
        self.timeout = Some(limit);
        self
    }

    pub(super) fn read(table: &Value) -> Result<Self> {
        let mut step = Self { place: Some(table.place.clone()), ..Self::default() };
        for value in table.entries()? {
            match value.key {
                "command" if value.raw.is_array() => {
                    step.command = value.items().iter().map(argument).collect::<Result<_>>()?
                }
                "command" => step.command = Self::shell(&value.string()?.replace("\r\n", "\n")).command,
                "inputs" => step.inputs = value.paths()?,
                "outputs" => step.outputs = value.paths()?,
                "env" => step.env = value.items().iter().map(variable_name).collect::<Result<_>>()?,
                "timeout" => step.timeout = Some(value.duration()?),
                _ => return Err(unknown_in_table(&value, "[[generate]]", &[Self::KEYS])),
            }
        }
        Ok(step)
    }
}

/// Only an argument that starts with a variable is taken for a path. Any other may be a script with its own `$`.
fn argument(value: &Value) -> Result<String> {
    let word = value.word()?;
    if word.starts_with("${") { Ok(value.path()?.value) } else { Ok(word) }
}
