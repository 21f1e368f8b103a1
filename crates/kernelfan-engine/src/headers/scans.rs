//! Remembers the directives of each file, so that a header is scanned once for all sources that include it.

use std::sync::{Arc, Mutex};

use kernelfan_cache::Digest;
use rustc_hash::FxHashMap;

use super::directives::Directives;
use crate::files::{Files, Observation};
use crate::{FilePath, PathState};

/// The latest scan of each path. It outlives a build, for watch mode.
#[derive(Default)]
pub(crate) struct Scans(Mutex<FxHashMap<FilePath, Scan>>);

/// The directives, with the digest of the bytes that were scanned.
type Scan = (Digest, Arc<Directives>);

impl Scans {
    pub(super) fn of(&self, files: &Files, seen: &Observation) -> Option<Arc<Directives>> {
        let PathState::Content(digest) = files.content_of(seen).state else { return None };
        if let Some((_, scan)) = self.0.lock().unwrap().get(&seen.path).filter(|known| known.0 == digest) {
            return Some(scan.clone());
        }
        let bytes = std::fs::read(files.root().join(&*seen.path)).ok()?;
        let scan = Arc::new(Directives::scan(&bytes));
        self.0.lock().unwrap().insert(seen.path.clone(), (Digest::of(&bytes), scan.clone()));
        Some(scan)
    }
}
