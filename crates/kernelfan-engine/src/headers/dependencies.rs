//! The paths that one job's result depends on, and their conversion into inputs.

use std::sync::Arc;

use kernelfan_cache::Digest;
use rustc_hash::FxHashMap;

use crate::Uncacheable;
use crate::files::{Files, Observation};
use crate::input::{EPOCH, FileEquivalence, Input, Inputs, PathState};
use crate::path::{FilePath, Roots};

#[derive(Default)]
pub(crate) struct Dependencies {
    /// The flag is true where the content matters.
    pub(crate) paths: FxHashMap<FilePath, (Arc<Observation>, bool)>,
    /// Stands for the paths where a header was not found that are not among those above.
    pub(super) absent_names: Option<Input>,
    pub(crate) reads_epoch: bool,
    /// The output may have the date or the time, and no variable fixes those.
    pub(crate) reads_clock: bool,
    /// An `#include` has an absolute path, which would not follow a toolchain that moves.
    pub(super) has_absolute_name: bool,
    /// The paths that the compiler skips if it has read the same file before, and how it tells that.
    pub(super) read_once: (Vec<FilePath>, FileEquivalence),
    /// Why this list of paths may be incomplete.
    pub(crate) uncacheable: Option<Uncacheable>,
}

impl Dependencies {
    pub(crate) fn seen(&self) -> impl Iterator<Item = &Observation> {
        self.paths.values().map(|(seen, _)| &**seen)
    }

    /// Adds a file that a tool says it read.
    pub(crate) fn add_read(&mut self, seen: Arc<Observation>) {
        if seen.presence != PathState::Exists {
            self.uncacheable = Some(Uncacheable::Vanished(seen.path.to_string()));
        }
        self.paths.insert(seen.path.clone(), (seen, true));
    }

    /// A set for each root. Those of the toolchain and the system are then shared by most sources.
    pub(crate) fn inputs(&self, files: &Files, roots: &Roots) -> Vec<Inputs> {
        let fact = |(seen, is_read): &(Arc<Observation>, bool)| match is_read {
            true => files.content_of(seen),
            false => Input { path: seen.path.clone(), state: seen.presence },
        };
        let facts = self.paths.values().map(fact).chain(self.reads_epoch.then(|| files.content(EPOCH)));
        let mut facts: Vec<_> = facts.chain(self.sameness(files)).chain(self.absent_names.clone()).collect();
        facts.sort_by(|a, b| roots.split(&a.path).root.cmp(&roots.split(&b.path).root));
        let sets = facts.chunk_by(|a, b| roots.split(&a.path).root == roots.split(&b.path).root);
        sets.map(|set| Inputs::new(set.into())).chain(roots.pins(files, |_| self.has_absolute_name)).collect()
    }

    /// Under `#pragma once`, replacing a link by a copy changes the result and no content. So where paths have equal
    /// content, an input records which of them are the same file.
    fn sameness(&self, files: &Files) -> impl Iterator<Item = Input> {
        let (paths, sameness) = &self.read_once;
        let mut by_content = FxHashMap::<Option<Digest>, Vec<&str>>::default();
        for path in paths {
            by_content.entry(files.content_of(&self.paths[path].0).file_digest()).or_default().push(path);
        }
        by_content
            .into_values()
            .filter(|equal| equal.len() > 1)
            .map(|equal| files.content(&sameness.subject(equal)))
    }
}
