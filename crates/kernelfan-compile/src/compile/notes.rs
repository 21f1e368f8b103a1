//! Metadata about a compile's result, besides its output and messages.

use std::collections::BTreeMap;

use kernelfan_engine::Outcome;
use kernelfan_inspect::{CalleeSpills, Function};
use serde::{Deserialize, Serialize};

/// It is stored with the result, so a cache hit has it too.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Notes {
    /// The result came from the commands of the plan's fallback.
    pub fell_back: bool,
    /// The version of the older arch whose PTX it was assembled from, under `share-ptx`.
    pub ptx_base: Option<String>,
    /// The output was linked from the parts of an incremental compile.
    pub is_in_parts: bool,
    /// The archs of a host object whose device code failed, if that is all that did.
    pub failed_archs: Vec<String>,
    /// The spills of called functions by arch, once they have been determined.
    pub callee_spills: Option<BTreeMap<String, CalleeSpills>>,
    /// A shader's entry points, once for each combination of constants, with the figures that a driver gave.
    #[serde(default)]
    pub driver_figures: Option<Vec<Function>>,
}

/// The result of a whole compile.
pub struct Compiled {
    pub outcome: Outcome,
    pub notes: Notes,
}

impl From<Outcome> for Compiled {
    fn from(outcome: Outcome) -> Self {
        Self { notes: outcome.metadata(), outcome }
    }
}

impl From<Compiled> for Outcome {
    fn from(compiled: Compiled) -> Self {
        compiled.outcome.with_metadata(&compiled.notes)
    }
}
