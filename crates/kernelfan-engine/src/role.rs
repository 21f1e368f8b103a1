//! What a job does for its compile.

use std::fmt;

use serde::{Deserialize, Serialize};

/// What a job does. Reports spell it in kebab-case.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum Role {
    /// Asks a tool about itself.
    Probe,
    /// Runs a `[[generate]]` command.
    Generate,
    /// Asks a compiler's driver which programs it would run.
    ListSteps,
    /// Runs a compiler's plain command.
    Compile,
    /// Runs the preprocessor alone.
    Preprocess,
    /// Makes a precompiled header.
    Precompile,
    /// Turns a source into bitcode, or runs cicc's front end alone.
    FrontEnd,
    /// Looks for errors and warnings in changed declarations that the source does not reach.
    Check,
    /// Extracts the functions that a source uses from a device library.
    ExtractSymbols,
    /// Turns bitcode into machine code.
    BackEnd,
    /// Turns bitcode into text, which an incremental compile splits into parts.
    PrintBitcode,
    /// Compiles one such part.
    CompilePart,
    /// Compiles the device code for one arch, as cicc does.
    DeviceCompile,
    /// Turns PTX into a cubin.
    Assemble,
    /// Takes the paths of this checkout out of PTX with line tables, and makes the output of that.
    FinishPtx,
    /// Separates the host code from the device code, as cudafe++ does.
    HostFrontEnd,
    /// Compiles the host code.
    HostCompile,
    /// Makes the object of the host's assembly and the fatbin.
    HostAssemble,
    /// Packs the code for several archs into one file.
    Bundle,
    /// Links objects or bitcode.
    Link,
}

impl Role {
    /// Whether the job makes device code, which is where most of a compile's time goes.
    pub fn makes_device_code(self) -> bool {
        matches!(self, Self::BackEnd | Self::CompilePart | Self::DeviceCompile | Self::Assemble)
    }
}

impl fmt::Display for Role {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}
