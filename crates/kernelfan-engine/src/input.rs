//! The inputs of a result: the state of each path that it depends on.

use std::fmt;
use std::ops::Deref;
use std::sync::Arc;

use kernelfan_cache::{Digest, Key};
use serde::{Deserialize, Serialize};

use crate::FilePath;

/// A pseudo-path for the project's folder, in the inputs of a result that has that path in it.
pub const ROOT: &str = "<the project's path>";
/// A pseudo-path for `SOURCE_DATE_EPOCH`, in the inputs of a result that may have the date in it.
pub(crate) const EPOCH: &str = "<SOURCE_DATE_EPOCH>";

/// A pseudo-path among a job's tools, for everything that a wrapper or a generator finds by itself. Such a
/// job is traced. Its content is that of the variables which decide where the job looks, since a trace
/// shows only where it did look.
pub const TRACED: &str = "<PATH or LD_LIBRARY_PATH>";

/// The prefix of a pseudo-path for a toolchain's folder, in the inputs of a result that depends on its location.
pub(crate) const FOLDER: &str = "<the folder>\0";

/// How a compiler tells that two paths lead to a file that it has read before.
#[derive(Clone, Copy, Default, PartialEq)]
pub(crate) enum FileEquivalence {
    #[default]
    Identity,
    /// Two files with equal content also count as one if they were written in the same second.
    IdentityOrTime,
}

impl FileEquivalence {
    const PREFIXES: [(Self, &str); 2] =
        [(Self::Identity, "<one file>\0"), (Self::IdentityOrTime, "<one time>\0")];

    /// The pseudo-path of the input that records which of `paths` count as the same file.
    pub(crate) fn subject(self, mut paths: Vec<&str>) -> String {
        paths.sort_unstable();
        Self::PREFIXES[self as usize].1.to_owned() + &paths.join("\0")
    }

    /// Reads what `subject` wrote.
    pub(crate) fn parse(subject: &str) -> Option<(Self, impl Iterator<Item = &str>)> {
        Self::PREFIXES
            .iter()
            .find_map(|(kind, prefix)| Some((*kind, subject.strip_prefix(prefix)?.split('\0'))))
    }
}

/// What was found at a path.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum PathState {
    /// Nothing.
    Absent,
    /// A file, whose content does not matter.
    Exists,
    /// A folder, whose entries do not matter.
    Folder,
    /// A file with these bytes, or a folder with these names in it.
    Content(Digest),
    /// The check failed for a reason other than a missing file.
    Unreadable,
}

/// One input: a path and its state.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Input {
    /// The path.
    pub path: FilePath,
    /// What was found there.
    pub state: PathState,
}

impl Input {
    /// The digest of the content, if this input records a file's content.
    pub fn file_digest(&self) -> Option<Digest> {
        match self.state {
            PathState::Content(digest) if self.is_file() => Some(digest),
            _ => None,
        }
    }

    /// False for pseudo-paths: the project's or a toolchain's location, variables, and which paths are the same file.
    pub fn is_file(&self) -> bool {
        !matches!(&*self.path, ROOT | EPOCH | TRACED) && !self.path.contains('\0')
    }

    pub(crate) fn is_by_content(&self) -> bool {
        matches!(self.state, PathState::Content(_))
    }
}

/// A set of inputs that many results share, so that it is checked and stored once.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Inputs {
    digest: Digest,
    list: Arc<[Input]>,
}

impl Inputs {
    /// The set of these inputs.
    pub fn new(mut list: Vec<Input>) -> Self {
        list.sort_by(|a, b| (&a.path, b.is_by_content()).cmp(&(&b.path, a.is_by_content())));
        list.dedup_by(|a, b| a.path == b.path);
        let key = list.iter().fold(Key::new("inputs"), |key, input| match input.state {
            PathState::Absent => key.part(&*input.path).part("absent"),
            PathState::Exists => key.part(&*input.path).part("exists"),
            PathState::Folder => key.part(&*input.path).part("folder"),
            PathState::Unreadable => key.part(&*input.path).part("unreadable"),
            PathState::Content(digest) => key.part(&*input.path).part(digest),
        });
        Self { digest: key.finish(), list: list.into() }
    }

    /// Covers every path and state.
    pub fn digest(&self) -> Digest {
        self.digest
    }

    /// Whether these tools may read files that only a trace shows.
    pub fn needs_tracing(&self) -> bool {
        self.list.binary_search_by(|input| (*input.path).cmp(TRACED)).is_ok()
    }
}

impl PartialEq for Inputs {
    fn eq(&self, other: &Self) -> bool {
        self.digest == other.digest
    }
}

impl Default for Inputs {
    fn default() -> Self {
        Self::new(Vec::new())
    }
}

impl Deref for Inputs {
    type Target = [Input];

    fn deref(&self) -> &[Input] {
        &self.list
    }
}

/// An input that has changed.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Change {
    /// The file has other content.
    Edited(FilePath),
    /// There is a file where there was none.
    Appeared(FilePath),
    /// The file is gone.
    Removed(FilePath),
}

impl Change {
    /// `None` if the input is still as it was `before`.
    pub fn between(before: &Input, now: PathState) -> Option<Self> {
        let change = match (before.state, now) {
            (before, now) if before == now => return None,
            (PathState::Absent, _) => Self::Appeared,
            (_, PathState::Absent) => Self::Removed,
            _ => Self::Edited,
        };
        Some(change(before.path.clone()))
    }
}

impl fmt::Display for Change {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (path, what) = match self {
            Self::Edited(path) => (path, "changed"),
            Self::Appeared(path) => (path, "appeared"),
            Self::Removed(path) => (path, "was removed"),
        };
        if path.starts_with(crate::files::ABSENT_NAMES) {
            return f.write_str("a header appeared or was removed in a folder of the search path");
        }
        if let Some((_, paths)) = FileEquivalence::parse(path) {
            return write!(f, "which of {} are one file {what}", paths.collect::<Vec<_>>().join(", "));
        }
        let name =
            if matches!(&**path, ROOT | EPOCH | TRACED) { path.trim_matches(['<', '>']) } else { path };
        write!(f, "{name} {what}")
    }
}
