//! How outcomes are stored, here and in a shared cache. A look-up has two steps: a key selects the lists of paths
//! that were read under it before, and what is at those paths now selects the result. No record names an output's path.

use std::time::Duration;

use kernelfan_cache::{Digest, Key, add_checksum, verify_checksum};
use serde::{Deserialize, Serialize};

use crate::{Blob, Ending, FilePath, Files, Input, Inputs, JobOrigin, Outcome, Roots};

/// A part of every key. Raise it when a release learns of inputs that earlier ones overlooked: their records may be
/// wrong, and then no longer hit. The cache's format stays as it is.
pub const KEY_VERSION: &str = "3";

/// How many different header sets one source is remembered with.
const MOST_CANDIDATES: usize = 32;

#[derive(Serialize, Deserialize)]
pub(crate) enum Record {
    Result(StoredResult),
    /// Newest first. Each candidate names the objects that hold its lists of paths.
    Candidates(Vec<Vec<Digest>>),
    /// Takes the place of a result that a recheck found to be wrong, since a shared cache cannot delete.
    Withdrawn,
}

#[derive(Serialize, Deserialize)]
pub(crate) struct StoredResult {
    is_compile_error: bool,
    log: String,
    pub(crate) outputs: Vec<Digest>,
    #[serde(default, with = "serde_bytes")]
    metadata: Vec<u8>,
    #[serde(default)]
    stdout: String,
    #[serde(default)]
    status: u8,
    #[serde(default)]
    milliseconds: u64,
}

/// A set of inputs without their states: each path, and whether its content matters.
type PathList = Vec<(FilePath, bool)>;

impl Record {
    pub(crate) fn of(outcome: &Outcome) -> Self {
        Self::Result(StoredResult {
            is_compile_error: !outcome.succeeded(),
            log: outcome.log.clone(),
            outputs: outcome.outputs.iter().map(Blob::digest).collect(),
            metadata: outcome.metadata.clone(),
            stdout: outcome.stdout.clone(),
            status: outcome.status,
            milliseconds: outcome.cost.as_millis() as u64,
        })
    }

    /// The list of `earlier`, with `path_lists` first. Two builds may lose each other's candidate here, which costs a compile.
    pub(crate) fn listing(path_lists: &[Blob], earlier: Option<Self>) -> Self {
        let newest: Vec<_> = path_lists.iter().map(Blob::digest).collect();
        let mut candidates =
            if let Some(Self::Candidates(candidates)) = earlier { candidates } else { Vec::new() };
        candidates.retain(|candidate| *candidate != newest);
        candidates.insert(0, newest);
        candidates.truncate(MOST_CANDIDATES);
        Self::Candidates(candidates)
    }

    pub(crate) fn read(key: Digest, with_checksum: &[u8]) -> Option<Self> {
        rmp_serde::from_slice(verify_checksum(key, with_checksum)?).ok()
    }

    pub(crate) fn with_checksum(&self, key: Digest) -> Vec<u8> {
        add_checksum(key, &encode(self))
    }
}

impl StoredResult {
    pub(crate) fn outcome(self, outputs: Vec<Blob>, inputs: Vec<Inputs>, origin: JobOrigin) -> Outcome {
        let ending = if self.is_compile_error { Ending::CompileError } else { Ending::Succeeded };
        let Self { log, metadata, stdout, status, milliseconds, .. } = self;
        let cost = Duration::from_millis(milliseconds);
        Outcome { log, stdout, status, cost, metadata, outputs, inputs, origin, ..Outcome::bare(ending) }
    }
}

/// A set of inputs with this machine's paths, and the digest of its portable form.
#[derive(Clone)]
pub(crate) struct ResolvedInputs {
    pub(crate) inputs: Inputs,
    portable: Digest,
}

/// The key of the result that depends on `inputs`, and the lists of their paths.
pub(crate) fn describe(key: Digest, inputs: &[Inputs], roots: &Roots) -> (Digest, Vec<Blob>) {
    let portable: Vec<_> = inputs.iter().map(|set| roots.portable_inputs(set)).collect();
    let path_list = |inputs: &Inputs| -> PathList {
        inputs.iter().map(|input| (input.path.clone(), input.is_by_content())).collect()
    };
    let lists = portable.iter().map(|inputs| Blob::new(encode(&path_list(inputs))));
    (key_with(key, portable.iter().map(Inputs::digest)), lists.collect())
}

/// The current state of a list's paths, with the toolchains at `roots`.
pub(crate) fn fill(path_list: &[u8], files: &Files, roots: &Roots) -> Option<ResolvedInputs> {
    let (mut local, mut portable) = (Vec::new(), Vec::new());
    for (path, by_content) in rmp_serde::from_slice::<PathList>(path_list).ok()? {
        let here = roots.local(&path)?;
        let fact = if by_content { files.content(&here) } else { files.presence(&here) };
        portable.push(Input { path, state: fact.state });
        local.push(fact);
    }
    Some(ResolvedInputs { inputs: Inputs::new(local), portable: Inputs::new(portable).digest() })
}

/// The key under which the result of [`fill`] is cached, since one list means different files in different toolchains.
pub(crate) fn resolved_inputs_key(path_list: Digest, roots: &Roots) -> Digest {
    Key::new("filled").part(path_list).part(roots.digest()).finish()
}

/// The key of the result for these inputs, and the inputs themselves.
pub(crate) fn result_key(key: Digest, filled: Vec<ResolvedInputs>) -> (Digest, Vec<Inputs>) {
    (key_with(key, filled.iter().map(|set| set.portable)), filled.into_iter().map(|set| set.inputs).collect())
}

/// A result without inputs is stored under the key itself.
fn key_with(key: Digest, sets: impl ExactSizeIterator<Item = Digest>) -> Digest {
    if sets.len() == 0 { key } else { Key::new("result").part(key).list(sets).finish() }
}

pub(crate) fn encode(value: &impl Serialize) -> Vec<u8> {
    rmp_serde::to_vec(value).expect("plain data can be encoded")
}
