//! Every path that a build has looked at, for callers that must know when to build again.

use std::collections::BTreeSet;
use std::path::PathBuf;
use std::sync::{Arc, OnceLock};

use kernelfan_engine::{Engine, Stamp};

use crate::Manifest;
use crate::plan::Sources;

/// The paths that a build's results depend on. The set grows while the build runs, and any thread may query it.
#[derive(Clone)]
pub struct WatchedInputs {
    pub(super) engine: Arc<Engine>,
    pub(crate) sources: Arc<Sources>,
    /// Its path, and the text that was loaded.
    manifest: Option<(PathBuf, Arc<str>)>,
    /// The project's folder, and which folder had that path when the build began.
    folder: (PathBuf, Option<Stamp>),
    /// It is set when the build has come to its end.
    outputs: Arc<OnceLock<Outputs>>,
}

/// Files in the out-dir, each with the stamp that it had when the build ended.
struct Outputs {
    files: Vec<(PathBuf, Option<Stamp>)>,
    ledger: (PathBuf, Option<Stamp>),
}

impl WatchedInputs {
    pub(super) fn new(engine: Arc<Engine>, sources: Sources, manifest: &Manifest) -> Self {
        let folder = std::path::absolute(&manifest.folder).unwrap_or_else(|_| engine.files().root().into());
        Self {
            engine,
            sources: sources.into(),
            manifest: manifest.path.clone().map(|path| (path, manifest.text.clone())),
            folder: stamped(folder),
            outputs: Arc::default(),
        }
    }

    /// Does nothing unless someone has kept a clone of these watched inputs, since it has to stat every output.
    pub(super) fn note_outputs(&self, files: impl Iterator<Item = PathBuf>, ledger: PathBuf) {
        if Arc::strong_count(&self.outputs) > 1 {
            self.outputs
                .get_or_init(|| Outputs { files: files.map(stamped).collect(), ledger: stamped(ledger) });
        }
    }

    pub(super) fn manifest_path(&self) -> Option<PathBuf> {
        self.manifest.as_ref().map(|(path, _)| path.clone())
    }

    /// Whether an output or bundle that the build left is gone, or was changed by anything but another build.
    /// Two watches of one out-dir would otherwise undo each other's work for ever.
    pub fn has_lost_output(&self) -> bool {
        let Some(Outputs { files, ledger }) = self.outputs.get() else { return false };
        files.iter().any(|(path, then)| match Stamp::of(path) {
            None => true,
            now => now != *then && Stamp::of(&ledger.0) == ledger.1,
        })
    }

    /// The manifest, sources, headers and tools, and each place where one was looked for and not found.
    pub fn paths(&self) -> BTreeSet<PathBuf> {
        let files = self.engine.files();
        let seen = files.paths().into_iter().map(|(path, _)| files.root().join(&*path));
        seen.chain(self.sources.files()).chain(self.manifest_path()).collect()
    }

    /// The folders in which any new name could matter, such as those that a glob would search now.
    pub fn folders(&self) -> BTreeSet<PathBuf> {
        self.listed_folders().chain(self.sources.again().searched).collect()
    }

    /// The folders whose names were read, such as those on `PATH`.
    pub(crate) fn listed_folders(&self) -> impl Iterator<Item = PathBuf> {
        let files = self.engine.files();
        let listed = files.paths().into_iter().filter(|(_, is_listed)| *is_listed);
        listed.map(|(path, _)| files.root().join(&*path))
    }

    /// Whether anything here is no longer as the build saw it. A file that was saved unchanged counts.
    pub fn has_changed(&self) -> bool {
        let is_edited =
            |(path, text): &(PathBuf, Arc<str>)| std::fs::read(path).ok().as_deref() != Some(text.as_bytes());
        let folders = Stamp::of(&self.folder.0).zip(self.folder.1);
        !folders.is_some_and(|(now, then)| now.is_same_file(then))
            || self.manifest.as_ref().is_some_and(is_edited)
            || self.engine.files().has_changed()
            || !self.sources.again().files().eq(self.sources.files())
    }
}

fn stamped(path: PathBuf) -> (PathBuf, Option<Stamp>) {
    let stamp = Stamp::of(&path);
    (path, stamp)
}

impl std::fmt::Debug for WatchedInputs {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("WatchedInputs").finish_non_exhaustive()
    }
}
