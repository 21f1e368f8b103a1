//! Follows a source's includes along the search path, as its compiler did, and notes every place where it looks.

use std::sync::Arc;

use rustc_hash::{FxHashMap, FxHashSet};

use super::directives::{Directives, Name, Operand};
use super::macros::{Macros, Site};
use super::{Dependencies, Headers, Scans, pasting};
use crate::Uncacheable;
use crate::files::{AbsentNames, Files, Observation};
use crate::input::{FileEquivalence, Inputs, PathState};
use crate::os::{FileIdentity, Stamp};
use crate::path::{RealPath, is_absolute, join, parent};

/// A computed `#include` may have named any file that was read, so each of those is looked for beside each file that
/// has one. Past this many pairs, compiling again is cheaper than checking them.
const MOST_GUESSES: usize = 200_000;
/// The command line and the source come first among the scanned files. Only what they name can be precompiled.
const OUTERMOST: usize = 2;

type Identity = Option<FileIdentity>;

/// The files that a compiler says it read.
#[derive(Clone, Copy)]
pub(crate) struct Listed<'a> {
    pub(crate) paths: &'a [String],
    /// Some of the paths may be among these, such as a profile that a flag names. No `#include` leads to them.
    pub(crate) tools: &'a Inputs,
}

pub(crate) struct Walk<'a> {
    files: &'a Files,
    scans: &'a Scans,
    headers: &'a Headers,
    /// The files that the compiler read, if it said.
    read: Option<FxHashSet<Identity>>,
    /// For each file, the folders that it was reached in. Through a link, the same file has other neighbours.
    entered: FxHashMap<Identity, Vec<Identity>>,
    /// Each file's folder and directives. Those from `followed` on have yet to be followed.
    scanned: Vec<(Arc<str>, Arc<Directives>)>,
    followed: usize,
    searched: FxHashSet<(Arc<str>, Name, bool)>,
    folders: FxHashMap<String, Arc<Observation>>,
    absent_names: Option<AbsentNames>,
    found: Dependencies,
}

impl<'a> Walk<'a> {
    /// With the files that the compiler `listed`, only those are followed; without it, all that are named.
    pub(crate) fn run(
        files: &'a Files,
        scans: &'a Scans,
        headers: &'a Headers,
        listed: Option<Listed>,
    ) -> Dependencies {
        let read: Option<Vec<_>> = listed.map(|Listed { paths, .. }| {
            let paths: FxHashSet<_> = paths.iter().map(|path| join("", path)).collect();
            paths.iter().map(|path| files.look_again(path)).collect()
        });
        let preamble =
            Directives::scan(format!("{}\n{}", headers.search.preamble, headers.defines).as_bytes());
        let mut walk = Self {
            files,
            scans,
            headers,
            read: read.as_ref().map(|read| read.iter().map(|seen| identity(seen)).collect()),
            entered: FxHashMap::default(),
            scanned: vec![("".into(), Arc::new(preamble))],
            followed: 0,
            searched: FxHashSet::default(),
            folders: FxHashMap::default(),
            absent_names: (files.lists_search_folders && read.is_some()).then(|| {
                AbsentNames::new(files.root(), [&headers.search.quoted[..], &headers.search.angled].concat())
            }),
            found: Dependencies::default(),
        };
        if let Some(source) = headers.source.as_ref().map(|source| join("", source)) {
            walk.enter(files.look_again(&source));
            if headers.search.is_gcc {
                walk.look_for_precompiled(&format!("{source}.gch"));
            }
        }
        walk.scanned
            .extend(headers.generated.iter().map(|blob| ("".into(), Directives::scan(blob.bytes()).into())));
        walk.follow_all(read.as_deref());
        let tools = listed.iter().flat_map(|listed| listed.tools.iter()).filter(|tool| tool.is_file());
        let tools: FxHashSet<_> = tools.filter_map(|tool| identity(&files.look(&tool.path))).collect();
        let is_foreseen = |file: Identity| {
            walk.entered.contains_key(&file) || file.is_some_and(|file| tools.contains(&file))
        };
        for seen in read.into_iter().flatten().filter(|seen| !is_foreseen(identity(seen))) {
            // If the scan missed this file, it may also have missed a place where one was looked for and not found.
            walk.found.uncacheable = Some(Uncacheable::UnexpectedRead(seen.path.to_string()));
            walk.found.add_read(seen);
        }
        walk.finish()
    }

    /// A name that a macro gives may lead to a file that defines more macros, so this goes on until nothing is new.
    fn follow_all(&mut self, read: Option<&[Arc<Observation>]>) {
        let (mut macros, mut guessed) = (Macros::default(), FxHashSet::default());
        while self.followed < self.scanned.len() {
            self.follow_plain_includes();
            for (name, site) in macros.new_names(&self.scanned) {
                self.search_derived(&site.folder, &name, site.is_exhaustive);
            }
            if self.followed < self.scanned.len() {
                continue;
            }
            let folders: FxHashSet<_> = self.scanned.iter().map(|(folder, _)| folder.clone()).collect();
            if self.headers.search.searches_all_includers {
                let names: Vec<_> = self.searched.iter().map(|(_, name, _)| name.clone()).collect();
                names
                    .iter()
                    .for_each(|name| folders.iter().for_each(|folder| self.search(folder, name, true)));
            }
            for name in macros.tested_anywhere() {
                folders.iter().for_each(|folder| self.search_derived(folder, name, true));
            }
            for Site { folder, is_test, is_exhaustive, .. } in macros.unknown_sites() {
                let why = match read {
                    _ if is_test => Uncacheable::ComputedHasInclude,
                    Some(read) if guessed.len() * read.len() <= MOST_GUESSES => {
                        if guessed.insert((folder.clone(), is_exhaustive)) {
                            self.search_as_if_included(&folder, read, is_exhaustive);
                        }
                        continue;
                    }
                    _ => Uncacheable::ComputedInclude,
                };
                self.found.uncacheable = Some(why);
            }
        }
    }

    fn enter(&mut self, seen: Arc<Observation>) {
        let folder = identity(&self.folder(parent(&seen.path)));
        let folders = self.entered.entry(identity(&seen)).or_default();
        if !folders.contains(&folder) {
            folders.push(folder);
            match self.scans.of(self.files, &seen) {
                Some(scan) => self.scanned.push((join(parent(&seen.path), "").into(), scan)),
                None => self.found.uncacheable = Some(Uncacheable::Unreadable(seen.path.to_string())),
            }
        }
        self.found.add_read(seen);
    }

    fn follow_plain_includes(&mut self) {
        while let Some((folder, scan)) = self.scanned.get(self.followed).cloned() {
            let is_outermost = self.followed < OUTERMOST;
            self.followed += 1;
            for (operand, is_next) in &scan.includes {
                let Operand::Name(name) = operand else { continue };
                self.search(&folder, name, *is_next);
                if is_outermost {
                    self.search_precompiled(&folder, name);
                }
            }
        }
    }

    /// For a name that a macro or a test gives. Only the folder of its file is known, which may be the source's.
    fn search_derived(&mut self, includer: &Arc<str>, name: &Name, is_exhaustive: bool) {
        self.search(includer, name, is_exhaustive);
        if self.scanned.iter().take(OUTERMOST).any(|(folder, _)| folder == includer) {
            self.search_precompiled(includer, name);
        }
    }

    fn search_precompiled(&mut self, includer: &str, name: &Name) {
        if self.headers.search.is_gcc {
            let name = Name { text: format!("{}.gch", name.text), ..*name };
            for place in self.places(includer, &name, false) {
                if let Some(path) = self.path_to_check(place, &name) {
                    self.look_for_precompiled(&path);
                }
            }
        }
    }

    fn look_for_precompiled(&mut self, path: &str) {
        if self.look_at(path) != PathState::Absent {
            self.found.uncacheable = Some(Uncacheable::PrecompiledHeader(path.to_string()));
        }
    }

    /// Notes each place where `name` is looked for, up to the first that has it, or all if `is_exhaustive`.
    fn search(&mut self, includer: &Arc<str>, name: &Name, is_exhaustive: bool) {
        let includer = if name.is_quoted { includer.clone() } else { "".into() };
        if self.searched.insert((includer.clone(), name.clone(), is_exhaustive)) {
            self.found.has_absolute_name |= is_absolute(&name.text);
            let is_exhaustive = is_exhaustive || self.headers.search.is_unordered;
            for place in self.places(&includer, name, is_exhaustive) {
                let Some(path) = self.path_to_check(place, name) else { continue };
                if self.look_at(&path) == PathState::Exists && !is_exhaustive {
                    return;
                }
            }
        }
    }

    /// The folders in which `name` is looked for, each with its position in the search path unless it is the includer's.
    fn places<'p>(
        &self,
        includer: &'p str,
        name: &Name,
        is_exhaustive: bool,
    ) -> impl Iterator<Item = (Option<usize>, &'p str)> + use<'p, 'a>
    where
        'a: 'p,
    {
        let search = &self.headers.search;
        let has_quoted = name.is_quoted || is_exhaustive || is_absolute(&name.text);
        let folders = search.quoted.iter().chain(&search.angled).enumerate();
        let folders = folders.map(|(position, folder)| (Some(position), folder.as_str()));
        [(None, includer)].into_iter().chain(folders).skip(if has_quoted {
            0
        } else {
            1 + search.quoted.len()
        })
    }

    /// `None` if the folder's list of names shows that `name` is not there.
    fn path_to_check(&mut self, (position, folder): (Option<usize>, &str), name: &Name) -> Option<String> {
        let listed = self.absent_names.as_mut().zip(position);
        let is_absent = listed.is_some_and(|(names, position)| names.rules_out(position, &name.text));
        (!is_absent).then(|| join(folder, &name.text))
    }

    fn look_at(&mut self, path: &str) -> PathState {
        if let Some((seen, _)) = self.found.paths.get(path) {
            return seen.presence;
        }
        // Outside the project, one missing folder covers all paths below it, which avoids most of the inputs.
        let mut missing = None;
        let mut step = parent(path);
        while is_absolute(step) && self.folder(step).presence == PathState::Absent {
            missing = Some(self.folder(step));
            // On Windows, even the drive may be missing.
            if parent(step) == step {
                break;
            }
            step = parent(step);
        }
        let seen = missing.unwrap_or_else(|| self.files.look_again(path));
        let presence = seen.presence;
        if presence == PathState::Unreadable {
            self.found.uncacheable = Some(Uncacheable::Unexaminable(path.to_string()));
        }
        if presence == PathState::Exists
            && self.read.as_ref().is_none_or(|read| read.contains(&identity(&seen)))
        {
            self.enter(seen);
        } else {
            self.found.paths.insert(seen.path.clone(), (seen, false));
        }
        presence
    }

    fn folder(&mut self, path: &str) -> Arc<Observation> {
        if let Some(seen) = self.folders.get(path) {
            return seen.clone();
        }
        let seen = self.files.look_again(path);
        self.folders.insert(path.into(), seen.clone());
        seen
    }

    /// Searches for every name by which a file in `includer` could have reached one of the files that were `read`.
    fn search_as_if_included(&mut self, includer: &Arc<str>, read: &[Arc<Observation>], is_exhaustive: bool) {
        let search = &self.headers.search;
        for folder in search.quoted.iter().chain(&search.angled).map(String::as_str).chain([&**includer]) {
            // GCC lists a system header under its real path.
            let real = self.files.root().join(folder).real_path().unwrap_or_default();
            let real = real.to_str().filter(|_| is_absolute(folder) && real.has_root());
            for prefix in [folder].into_iter().chain(real).map(|folder| join(folder, "")) {
                for text in read.iter().filter_map(|seen| seen.path.strip_prefix(&prefix)) {
                    for is_quoted in [true, false] {
                        self.search_derived(includer, &Name { text: text.into(), is_quoted }, is_exhaustive);
                    }
                }
            }
        }
    }

    fn finish(mut self) -> Dependencies {
        let is_clock_fixed = self.headers.obeys_epoch && self.files.epoch().is_some();
        for (_, scan) in &self.scanned {
            self.found.reads_epoch |= scan.reads_clock;
            self.found.reads_clock |= scan.reads_clock && !is_clock_fixed;
            if let Some(construct) = scan.untracked {
                self.found.uncacheable = Some(Uncacheable::Construct(construct.into()));
            }
        }
        if let Some(word) = pasting::possible_word(self.scanned.iter().map(|(_, scan)| &scan.pieces)) {
            self.found.uncacheable = Some(Uncacheable::PastedName(word.into()));
        }
        let imports = self.scanned.iter().any(|(_, scan)| scan.imports);
        let is_once =
            |seen: &Observation| imports || self.scans.of(self.files, seen).is_some_and(|scan| scan.is_once);
        let read: FxHashSet<_> = self
            .found
            .paths
            .values()
            .filter(|(seen, is_read)| *is_read && is_once(seen))
            .map(|(seen, _)| seen.stamp.map(Stamp::size))
            .collect();
        // A copy that GCC skipped is not in its depfile, so every file of the same size is looked into.
        let mut paths = Vec::new();
        for (seen, is_read) in
            self.found.paths.values_mut().filter(|(seen, _)| seen.presence == PathState::Exists)
        {
            if (*is_read || self.headers.search.is_gcc)
                && read.contains(&seen.stamp.map(Stamp::size))
                && is_once(seen)
            {
                *is_read = true;
                paths.push(seen.path.clone());
            }
        }
        let sameness = if self.headers.search.is_gcc {
            FileEquivalence::IdentityOrTime
        } else {
            FileEquivalence::Identity
        };
        let absent_names = self.absent_names.map(AbsentNames::into_input);
        Dependencies { read_once: (paths, sameness), absent_names, ..self.found }
    }
}

fn identity(seen: &Observation) -> Identity {
    seen.stamp.map(Stamp::identity)
}

#[cfg(test)]
mod tests;
