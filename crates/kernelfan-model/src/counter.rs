//! What is counted in the cache, for `kernelfan cache stats`.

use std::fmt;

use kernelfan_engine::Role;
use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Counter {
    /// The launcher's calls that ended this way.
    Call(Verdict),
    /// Those whose result could not be stored, for this reason.
    NotStored(String),
    /// The launcher's jobs.
    Job(Role),
    SavedMilliseconds,
}

impl Counter {
    pub fn name(&self) -> String {
        serde_json::to_string(self).expect("plain data can be encoded")
    }

    /// `None` for a counter of another release.
    pub fn named(name: &str) -> Option<Self> {
        serde_json::from_str(name).ok()
    }
}

/// What the cache did for a compile.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Verdict {
    /// No job ran.
    Hit,
    /// Some steps ran, and others came from the cache.
    PartialHit,
    Miss,
    /// The source has an error.
    Failed,
    PassThrough(PassThrough),
}

/// Why a call is left to the plain compiler.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum PassThrough {
    OtherCompiler(String),
    OtherLanguage(String),
    NoCompile,
    SeveralSources,
    NoSource,
    Output,
    Option(String),
    Variable(String),
    ResponseFile,
    Toolchain,
    Wrapper(String),
    UnknownInputs(String),
    StepFailed,
    Messages,
    Setting(String),
    System,
    OwnFault,
}

impl fmt::Display for Verdict {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Hit => f.write_str("a whole hit"),
            Self::PartialHit => f.write_str("a partial hit"),
            Self::Miss => f.write_str("a miss"),
            Self::Failed => f.write_str("the compile failed"),
            Self::PassThrough(reason) => write!(f, "passed through, because {reason}"),
        }
    }
}

impl fmt::Display for PassThrough {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::OtherCompiler(name) => write!(f, "{name} is not nvcc, hipcc, clang, GCC or glslc"),
            Self::OtherLanguage(name) => write!(f, "kernelfan caches no `{name}` source for this compiler"),
            Self::NoCompile => f.write_str("it links, preprocesses or asks a question, and is no compile"),
            Self::SeveralSources => f.write_str("it compiles several sources at once"),
            Self::NoSource => f.write_str("its source is not a file"),
            Self::Output => f.write_str("its output is a stream or a link, or has no folder"),
            Self::Option(name) => write!(f, "only the plain compiler obeys {name}"),
            Self::Variable(name) => write!(f, "the variable {name} is set"),
            Self::ResponseFile => {
                f.write_str("its response file is missing, or names the source or an output in quotes")
            }
            Self::Toolchain => f.write_str("its compiler is missing, or refuses its options"),
            Self::Wrapper(name) => {
                write!(f, "{name} is a wrapper or another launcher, which may read anything")
            }
            Self::UnknownInputs(why) => f.write_str(why),
            Self::StepFailed => f.write_str("a step crashed, or failed with no error in the source"),
            Self::Messages => f.write_str("its messages are longer than 64 MB, or not UTF-8"),
            Self::Setting(name) => write!(f, "{name} has a wrong value"),
            Self::System => f.write_str("calls are cached only on Linux"),
            Self::OwnFault => f.write_str("kernelfan could not do its part"),
        }
    }
}
