//! What an out-dir remembers of its last builds: for each compile its inputs, its result and its outputs' stamps.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::thread::{Builder, JoinHandle};

use kernelfan_engine::{Digest, Engine, Entry, Inputs, KnownInputs, Snapshot, Stamp};
use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};

use super::bundling::SavedBundle;
use super::history::Cost;
use super::out_dir::OutDir;
use super::step_job::SavedStep;
use crate::report::CompileResult;

#[derive(Clone, Serialize, Deserialize)]
pub(super) struct SavedCompile {
    pub(super) key: Digest,
    pub(super) plan: Digest,
    pub(super) sources: Arc<[String]>,
    pub(super) defines: Arc<[String]>,
    pub(super) compiled: Arc<CompileResult>,
    pub(super) cost: Option<Cost>,
    /// Each unit's file, and its stamp if it has one.
    pub(super) outputs: Vec<(Arc<str>, Option<Stamp>)>,
}

#[derive(Default, Serialize, Deserialize)]
pub(super) struct SnapshotHeader {
    /// The outline of each compile plan, to say how a command has changed.
    pub(super) plans: FxHashMap<Digest, Vec<String>>,
    /// The list of outputs, and the ledger, when unwanted outputs were last removed.
    pub(super) swept: Option<(Digest, Option<Stamp>)>,
    pub(super) bundles: FxHashMap<Arc<str>, SavedBundle>,
    /// By their first outputs.
    pub(super) steps: FxHashMap<String, SavedStep>,
}

/// The earlier builds' compiles, by the files of their units.
pub(super) struct LastBuild {
    pub(super) header: SnapshotHeader,
    pub(super) sets: Vec<Inputs>,
    pub(super) entries: Vec<Entry<SavedCompile>>,
    by_file: FxHashMap<Arc<str>, (usize, Option<Stamp>)>,
}

/// A snapshot that is being decoded while the build is planned.
pub(super) struct EarlyRead {
    path: PathBuf,
    stamp: Option<Stamp>,
    thread: Option<JoinHandle<(LastBuild, KnownInputs)>>,
}

impl EarlyRead {
    pub(super) fn start(out_dir: PathBuf) -> Self {
        let path = OutDir::snapshot_path(&out_dir);
        let (stamp, own_path) = (Stamp::of(&path), path.clone());
        Self { path, stamp, thread: Builder::new().spawn(move || LastBuild::read(&own_path)).ok() }
    }

    /// Reads it again if another build has replaced it while this one waited for the out-dir.
    pub(super) fn finish(self) -> (LastBuild, KnownInputs) {
        let early = self.thread.and_then(|thread| thread.join().ok());
        early.filter(|_| Stamp::of(&self.path) == self.stamp).unwrap_or_else(|| LastBuild::read(&self.path))
    }
}

impl LastBuild {
    pub(super) fn read(path: &Path) -> (Self, KnownInputs) {
        let Snapshot { knowledge, sets, header, entries } = Snapshot::<SnapshotHeader, SavedCompile>::decode(
            crate::CODE_DIGEST,
            &std::fs::read(path).unwrap_or_default(),
        );
        let mut by_file = FxHashMap::with_capacity_and_hasher(entries.len(), Default::default());
        for (position, entry) in entries.iter().enumerate() {
            by_file
                .extend(entry.value.outputs.iter().map(|(file, stamp)| (file.clone(), (position, *stamp))));
        }
        (Self { header, sets, entries, by_file }, knowledge)
    }

    /// The position of the entry that wrote `file`, and the stamp that it left.
    pub(super) fn of(&self, file: &str) -> Option<(usize, Option<Stamp>)> {
        self.by_file.get(file).copied()
    }

    /// A new snapshot, of `fresh` and of the earlier outputs that are not among those and that `is_kept`.
    pub(super) fn encode(
        mut self,
        engine: &Engine,
        is_partial: bool,
        fresh: &[Entry<SavedCompile>],
        is_kept: impl Fn(&str) -> bool,
    ) -> Vec<u8> {
        for (file, _) in fresh.iter().flat_map(|entry| &entry.value.outputs) {
            self.by_file.remove(file);
        }
        self.entries.retain_mut(|entry| {
            entry.value.outputs.retain(|(file, _)| self.by_file.contains_key(file) && is_kept(file));
            !entry.value.outputs.is_empty()
        });
        let mut all: Vec<_> = self.entries.iter().chain(fresh).collect();
        // The next build reads them kernel by kernel, and is quicker if they lie that way.
        all.sort_by_key(|entry| &entry.value.sources);
        let mut plans = FxHashMap::default();
        plans.extend(all.iter().filter_map(|entry| self.header.plans.remove_entry(&entry.value.plan)));
        self.header.bundles.retain(|file, _| is_kept(file));
        let header = SnapshotHeader { plans, ..self.header };
        Snapshot::encode(
            crate::CODE_DIGEST,
            engine,
            is_partial,
            &header,
            all.iter().map(|entry| (&entry.inputs[..], &entry.value)),
        )
    }
}
