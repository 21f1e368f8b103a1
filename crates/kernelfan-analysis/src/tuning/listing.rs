//! A function's code, annotated for performance tuning.

use serde::{Deserialize, Serialize};

/// A function's instructions, with the registers that are live at each, and its control-flow graph.
/// It counts VGPRs on AMD, and general registers on NVIDIA.
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub struct FunctionListing {
    /// The demangled name, as in `Function::name`.
    pub name: String,
    /// The name as it appears in the binary.
    pub symbol: String,
    /// The most registers that are live at one instruction.
    pub peak_live: u32,
    /// The position among `instructions` of the first that has so many.
    pub peak: usize,
    /// Its place in the source, if the code has line tables.
    pub peak_source: Option<SourceLine>,
    /// The source lines that wrote the registers which are live there, those with the most first.
    pub holders: Vec<Holder>,
    /// How many instructions of each kind it has.
    pub mix: InstructionMix,
    /// In the order of their addresses, without the padding at the end.
    pub instructions: Vec<Instruction>,
    /// In the same order.
    pub blocks: Vec<Block>,
}

/// One instruction.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub struct Instruction {
    /// As the vendor's tool lists it.
    pub text: String,
    /// The label that branches to this instruction use.
    pub label: Option<String>,
    /// The registers that it needs to run: those that are live before it or after it, whichever are more.
    pub live: u32,
    /// The registers that are live before it.
    pub live_before: u32,
    /// For code that was inlined from outside the project, this is the line that calls it.
    pub source: Option<SourceLine>,
}

/// A line of a source file.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize)]
#[non_exhaustive]
pub struct SourceLine {
    /// The path, relative to the project's folder if the file is inside that.
    pub file: String,
    /// From 1.
    pub line: u32,
    /// Without its indentation. It is empty if the file cannot be read.
    pub text: String,
}

/// A source line whose values are still needed at a function's peak.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Holder {
    /// How many registers they take.
    pub registers: u32,
    /// The line.
    pub source: SourceLine,
}

/// A basic block: instructions that run in sequence, with no branch into or out of the middle.
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub struct Block {
    /// The position of its first instruction.
    pub start: usize,
    /// The position after its last.
    pub end: usize,
    /// The positions of the blocks that may run next.
    pub successors: Vec<usize>,
    /// The successors that are reached by a loop's back edge.
    pub loops_back_to: Vec<usize>,
    /// How many loops it lies in.
    pub loop_depth: u32,
    /// The most registers that are live in it.
    pub peak_live: u32,
}

/// How many instructions of each kind a function's text has, however often each runs.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct InstructionMix {
    /// Arithmetic and moves for each thread.
    pub vector: u32,
    /// Those that run once for a whole wave or warp, and waits and barriers.
    pub scalar: u32,
    /// Loads, stores and atomics, other than on shared memory.
    pub memory: u32,
    /// Those on shared memory (LDS).
    pub shared: u32,
    /// Branches, calls and ends.
    pub branch: u32,
}

impl InstructionMix {
    /// Each count with its name.
    pub fn counts(&self) -> Vec<(&'static str, u32)> {
        let Self { vector, scalar, memory, shared, branch } = *self;
        vec![
            ("vector", vector),
            ("scalar", scalar),
            ("memory", memory),
            ("shared", shared),
            ("branch", branch),
        ]
    }
}
