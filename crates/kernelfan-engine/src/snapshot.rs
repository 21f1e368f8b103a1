//! Everything that a no-op build needs, as one checksummed blob. All of it can be recomputed, so a snapshot that is
//! damaged or in another format reads as empty.

use std::sync::Arc;

use kernelfan_cache::{Digest, Key, add_checksum, verify_checksum};
use rustc_hash::FxHashMap;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_bytes::ByteBuf;

use crate::files::Hashed;
use crate::os::Stamp;
use crate::probe::Answer;
use crate::record::{KEY_VERSION, encode};
use crate::{Engine, FilePath, Inputs};

/// The digests and probe answers of an earlier build.
#[derive(Default)]
pub struct KnownInputs {
    pub(crate) files: Hashed,
    pub(crate) probes: FxHashMap<Digest, Answer>,
}

/// One of the caller's results, and the inputs that it depends on.
#[derive(Clone)]
pub struct Entry<T> {
    /// The inputs.
    pub inputs: Arc<[Inputs]>,
    /// The result.
    pub value: T,
}

/// The caller's header `H` and results `T`, and what the engine knew.
pub struct Snapshot<H, T> {
    /// For [`Engine::new`].
    pub knowledge: KnownInputs,
    /// Every distinct set of inputs.
    pub sets: Vec<Inputs>,
    /// The caller's own data.
    pub header: H,
    /// In the order in which they were saved.
    pub entries: Vec<Entry<T>>,
}

/// Sets are stored once, and named by their position.
#[derive(Serialize, Deserialize)]
struct Stored<H, T> {
    sets: Vec<Inputs>,
    files: Vec<(FilePath, (Stamp, Digest))>,
    probes: Vec<(Digest, Vec<u32>, ByteBuf)>,
    header: H,
    entries: Vec<(Vec<u32>, T)>,
}

impl<H: Serialize + DeserializeOwned + Default, T: Serialize + DeserializeOwned> Snapshot<H, T> {
    /// Reads what `encode` wrote under the same `format`.
    pub fn decode(format: &str, bytes: &[u8]) -> Self {
        let read = || {
            let stored: Stored<H, T> =
                rmp_serde::from_slice(verify_checksum(format_key(format), bytes)?).ok()?;
            let sets = stored.sets;
            let resolve = |ids: Vec<u32>| {
                ids.iter().map(|&id| sets.get(id as usize).cloned()).collect::<Option<Vec<_>>>()
            };
            let answer = |(key, ids, value): (_, _, ByteBuf)| {
                Some((key, Answer { inputs: resolve(ids)?, value: value.into_vec() }))
            };
            let probes = stored.probes.into_iter().map(answer).collect::<Option<_>>()?;
            let entry = |(ids, value)| Some(Entry { inputs: resolve(ids)?.into(), value });
            let entries = stored.entries.into_iter().map(entry).collect::<Option<_>>()?;
            let knowledge = KnownInputs { files: stored.files.into_iter().collect(), probes };
            Some(Self { knowledge, sets, header: stored.header, entries })
        };
        read().unwrap_or_else(|| Self {
            knowledge: KnownInputs::default(),
            sets: Vec::new(),
            header: H::default(),
            entries: Vec::new(),
        })
    }

    /// With `is_partial`, for a build of only some results, the probes that the build did not use are kept.
    pub fn encode<'a>(
        format: &str,
        engine: &Engine,
        is_partial: bool,
        header: &H,
        entries: impl Iterator<Item = (&'a [Inputs], &'a T)>,
    ) -> Vec<u8>
    where
        T: 'a,
    {
        let (mut sets, mut positions) = (Vec::new(), FxHashMap::default());
        let mut ids = |inputs: &[Inputs]| -> Vec<u32> {
            let position = |set: &Inputs| {
                *positions.entry(set.digest()).or_insert_with(|| {
                    sets.push(set.clone());
                    sets.len() as u32 - 1
                })
            };
            inputs.iter().map(position).collect()
        };
        let used = engine.probes.used.lock().unwrap();
        let unused = engine.probes.earlier.iter().filter(|(key, _)| is_partial && !used.contains_key(key));
        let answers = used.iter().chain(unused);
        let probes =
            answers.map(|(key, answer)| (*key, ids(&answer.inputs), answer.value.clone().into())).collect();
        let entries = entries.map(|(inputs, value)| (ids(inputs), value)).collect();
        let hashed = sets.iter().flat_map(|set| set.iter()).filter(|input| input.is_by_content());
        let files: Hashed = hashed
            .filter_map(|input| Some((input.path.clone(), engine.files.reliable_digest(&input.path)?)))
            .collect();
        add_checksum(
            format_key(format),
            &encode(&Stored { files: files.into_iter().collect(), sets, probes, header, entries }),
        )
    }
}

fn format_key(format: &str) -> Digest {
    Key::new("snapshot 1").part(format).part(KEY_VERSION).finish()
}
