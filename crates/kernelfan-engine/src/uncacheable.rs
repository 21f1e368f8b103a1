//! Why a result is not stored.

use std::fmt;

use serde::{Deserialize, Serialize};

/// Why equal inputs might not give a result again. Each text is a path, an option or a word of the source.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[expect(missing_docs, reason = "the messages below say what each means")]
pub enum Uncacheable {
    Untraced(TraceGap),
    EditedDuringCompile,
    ChangedDuringRun(String),
    ToolchainChanged,
    Unreadable(String),
    Unexaminable(String),
    Vanished(String),
    UnexpectedRead(String),
    ComputedInclude,
    ComputedHasInclude,
    Clock,
    Construct(String),
    PastedName(String),
    PrecompiledHeader(String),
    UnlistedLibraries,
    UnlistedByFlag(String),
    NativeFlag(String),
    ResponseFiles,
    ThinArchive(String),
    HeaderMap(String),
    /// The compile failed in a way that may not happen again, with this message.
    Failure(String),
}

/// Why a trace does not show all that a job read.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[expect(missing_docs, reason = "the messages below say what each means")]
pub enum TraceGap {
    NotPermitted,
    Server,
    Container,
    Privileged,
    Opaque,
}

impl fmt::Display for Uncacheable {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Untraced(gap) => f.write_str(match gap {
                TraceGap::NotPermitted => {
                    "it runs a program that may read any file, and that cannot be traced here"
                }
                TraceGap::Server => "it connects to a server",
                TraceGap::Container => "it runs a program in a container",
                TraceGap::Privileged => "it runs a program with another user's rights",
                TraceGap::Opaque => "it runs a program whose reads cannot be traced",
            }),
            Self::EditedDuringCompile => f.write_str("a file changed while it was being compiled"),
            Self::ChangedDuringRun(path) => write!(f, "{path} changed while it ran"),
            Self::ToolchainChanged => f.write_str("the toolchain changed during the build"),
            Self::Unreadable(path) => write!(f, "{path} cannot be read"),
            Self::Unexaminable(path) => write!(f, "{path} cannot be examined"),
            Self::Vanished(path) => write!(f, "{path} was read, but is not there"),
            Self::UnexpectedRead(path) => write!(f, "the compiler read {path}, which no scan foresaw"),
            Self::ComputedInclude => f.write_str("a macro computes the name of an #include"),
            Self::ComputedHasInclude => f.write_str("a macro computes the name in a __has_include"),
            Self::Clock => f.write_str("the source uses __DATE__ or __TIME__"),
            Self::Construct(construct) => write!(f, "the source uses {construct}"),
            Self::PastedName(word) => write!(f, "macros may paste {word} together"),
            Self::PrecompiledHeader(path) => write!(f, "GCC may read the precompiled header {path}"),
            Self::UnlistedLibraries => f.write_str("the linker did not list what it read"),
            Self::UnlistedByFlag(flag) => {
                write!(f, "the flag {flag} makes the compiler read files that it does not list")
            }
            Self::NativeFlag(flag) => write!(f, "the flag {flag} makes the output depend on this machine"),
            Self::ResponseFiles => f.write_str("its response files cannot all be followed"),
            Self::ThinArchive(path) => write!(f, "{path} is a thin archive, whose members lie elsewhere"),
            Self::HeaderMap(path) => write!(f, "{path} is a header map"),
            Self::Failure(message) => f.write_str(message),
        }
    }
}
