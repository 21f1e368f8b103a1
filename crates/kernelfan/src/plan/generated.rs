//! Knows which files `[[generate]]` writes, and where they really are.

use std::collections::BTreeSet;
use std::path::{Component, Path};

use kernelfan_engine::path;

/// The outputs of all steps. Each has a *name*, which is its path in the manifest, and a *place*, where it is written.
/// The two differ only in build.rs, which may not write among its crate's sources.
#[derive(Clone, Debug, Default)]
pub(crate) struct Generated {
    pub(crate) names: BTreeSet<String>,
    /// The folder that generated files go to instead of the manifest's, if there is one.
    pub(crate) folder: Option<String>,
}

impl Generated {
    /// Where the file with this path from the manifest's folder is. It need not be generated.
    pub(crate) fn place(&self, name: &str) -> String {
        match &self.folder {
            Some(folder) if self.names.contains(name) => path::join(folder, name),
            _ => name.into(),
        }
    }

    /// The header folders, to go before the user's, in which these sources find the files that would lie beside them.
    pub(super) fn folders_beside(&self, sources: &[String]) -> Vec<String> {
        let Some(folder) = self.stand_in() else { return Vec::new() };
        let beside = |source: &String| match source.strip_prefix(&path::join(folder, "")) {
            Some(name) => Some(path::parent(name).into()),
            None => is_inside(source).then(|| twin(folder, path::parent(source))),
        };
        sources.iter().filter_map(beside).collect()
    }

    /// The `include` folders, with those that make generated files seem to lie where their names say.
    pub(super) fn search_path(&self, beside: &[String], include: Vec<String>) -> Vec<String> {
        let Some(folder) = self.stand_in() else { return include };
        let mut all = beside.to_vec();
        for own in include {
            all.extend(is_inside(&own).then(|| twin(folder, &own)));
            all.push(own);
        }
        // A generated header and a checked-in one may be neighbours, and include each other by their bare names.
        for parent in self.names.iter().map(|name| path::parent(name)).chain(["."]) {
            all.extend([twin(folder, parent), parent.into()]);
        }
        let mut seen = BTreeSet::new();
        all.retain(|folder| seen.insert(folder.clone()));
        all
    }

    fn stand_in(&self) -> Option<&str> {
        self.folder.as_deref().filter(|_| !self.names.is_empty())
    }
}

fn twin(stand_in: &str, folder: &str) -> String {
    path::join(stand_in, folder)
}

/// Whether `path` cannot lead out of the folder at which it starts.
pub(super) fn is_inside(path: &str) -> bool {
    Path::new(path).components().all(|step| matches!(step, Component::Normal(_) | Component::CurDir))
}
