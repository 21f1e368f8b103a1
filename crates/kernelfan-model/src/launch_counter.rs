//! What the compiler launcher counts in the cache, for `kernelfan cache stats`.

use std::fmt;

use kernelfan_engine::Role;
use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum LaunchCounter {
    /// A call that compiled no device code.
    Hit,
    Miss,
    PassThrough(PassThrough),
    Job(Role),
}

/// Why a call is left to the plain compiler.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum PassThrough {
    OtherCompiler,
    NoCompile,
    Option,
    ResponseFile,
    Toolchain,
    Wrapper,
    Steps,
    Failed,
    OwnFault,
    Setting,
}

impl fmt::Display for PassThrough {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::OtherCompiler => "it is no compile of CUDA by nvcc, or of HIP by clang or hipcc",
            Self::NoCompile => "it does not compile one source to one file",
            Self::Option => "it has an option that only the plain compiler obeys",
            Self::ResponseFile => "its response file is not understood",
            Self::Toolchain => "its toolchain could not be examined",
            Self::Wrapper => "its compiler is a wrapper or another launcher",
            Self::Steps => "its steps are not understood",
            Self::Failed => "the compile failed",
            Self::OwnFault => "kernelfan could not do its part",
            Self::Setting => "KERNELFAN_JOBS or KERNELFAN_MEMORY has a wrong value",
        })
    }
}
