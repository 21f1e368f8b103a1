//! Reads what the shader compilers print.

use kernelfan_engine::{Ending, Outcome};
use kernelfan_model::{Cause, Problem};

const NO_ENTRY_POINT: &str = "Entry point not found";

/// `outcome` without the two ways in which glslc misleads.
pub(super) fn corrected(mut outcome: Outcome) -> Outcome {
    // For a compute shader that lacks a `#version`, it first prints thousands of its own declarations.
    if outcome.log.contains("Unable to parse built-ins") {
        outcome.log = outcome.log.split_inclusive('\n').filter(|line| line.contains(": error: ")).collect();
    }
    // For HLSL that lacks its entry point, it only warns, and writes a shader that does nothing.
    if outcome.succeeded() && outcome.log.contains(NO_ENTRY_POINT) {
        outcome.log = outcome.log.replace(": warning: Linking ", ": error: Linking ");
        (outcome.ending, outcome.outputs) = (Ending::CompileError, Vec::new());
    }
    outcome
}

pub(super) fn diagnose(log: &str) -> Option<Problem> {
    let (message, hint) = match log {
        _ if log.contains(":1: error: '#' : preprocessor directive cannot be preceded") => (
            "something invisible comes before the shader's `#version`",
            "save the file as UTF-8 without a byte-order mark",
        ),
        _ if log.contains("#version: ") || log.contains("version not supported") => {
            ("the shader's `#version` is missing, or is none for Vulkan", "start it with `#version 450`")
        }
        _ if log.contains(NO_ENTRY_POINT) => (
            "the shader has no function with the entry point's name, which is `main` by default",
            "name yours, as in `flags = [\"-fentry-point=CSMain\"]`",
        ),
        _ => return None,
    };
    Some(Problem::new(Cause::Other, message).with_hint(hint))
}
