//! The generated files that no kernel may depend on, and which compiles have asked for one. A manifest does
//! not say which kernels need a step, so that is inferred from the files that their compiles read, or
//! looked for and did not find.

use std::collections::BTreeMap;
use std::path::{Component, Path, PathBuf};

use kernelfan_engine::{Digest, Inputs, path};
use rustc_hash::FxHashMap;

use super::freshness::BuildState;
use crate::{Cause, Problem};

#[derive(Clone)]
pub(super) enum Unusable {
    /// The step that writes the file with this name has yet to run.
    Pending(String),
    Failed(Problem),
}

#[derive(Default)]
pub(super) struct UnusableFiles {
    root: PathBuf,
    /// Keyed by file name, which rules out most inputs cheaply.
    files: FxHashMap<String, Vec<(PathBuf, Unusable)>>,
}

impl UnusableFiles {
    /// `written` has the digests of the outputs that are up to date.
    pub(super) fn new(state: &BuildState, written: &BTreeMap<String, Digest>) -> Self {
        let mut all = Self { root: state.folders.root.clone(), files: FxHashMap::default() };
        for step in &state.steps {
            for name in step.outputs() {
                let place = state.generated.place(name);
                let Some(digest) = written.get(name) else {
                    let why = step
                        .problem
                        .clone()
                        .map_or_else(|| Unusable::Pending(name.clone()), Unusable::Failed);
                    all.add(name, why.clone());
                    all.add(&place, why);
                    continue;
                };
                // A compiler looks beside the source first, and may find there what an ordinary build once wrote.
                let is_other = |now: Digest| now != *digest;
                if place != *name && state.engine.files().content(name).file_digest().is_some_and(is_other) {
                    let message =
                        format!("{name} is out of date, and hides the one that build.rs has generated");
                    let problem =
                        Problem::new(Cause::Other, message).with_hint("delete it, or run `kernelfan clean`");
                    all.add(name, Unusable::Failed(problem));
                }
            }
        }
        all
    }

    /// Why a compile of these sources, with these inputs, has no result.
    pub(super) fn among(&self, sources: &[String], inputs: &[Inputs]) -> Option<&Unusable> {
        if self.files.is_empty() {
            return None;
        }
        let inputs = inputs.iter().flat_map(|set| set.iter()).map(|input| &*input.path);
        sources.iter().map(String::as_str).chain(inputs).find_map(|file| {
            let namesakes = self.files.get(path::file_name(file))?;
            let file = without_dots(&self.root.join(file));
            namesakes.iter().find(|(path, _)| *path == file).map(|(_, why)| why)
        })
    }

    fn add(&mut self, file: &str, why: Unusable) {
        self.files.entry(path::file_name(file).into()).or_default().push((self.root.join(file), why));
    }
}

fn without_dots(path: &Path) -> PathBuf {
    let mut plain = PathBuf::new();
    for step in path.components() {
        match step {
            Component::ParentDir => drop(plain.pop()),
            step => plain.push(step),
        }
    }
    plain
}
