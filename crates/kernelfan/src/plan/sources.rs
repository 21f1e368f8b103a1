//! Finds the files that paths and globs name.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use kernelfan_engine::path;
use kernelfan_model::{Glob, Located, from_root, is_glob};
use walkdir::{DirEntry, WalkDir};

use super::generated::Generated;
use crate::Result;

pub(crate) struct Sources {
    root: PathBuf,
    /// No glob finds these files, or looks inside these folders.
    ignored: Vec<PathBuf>,
    /// These are found whether or not they have been written yet.
    pub(crate) generated: Generated,
    /// Where a new file could match.
    pub(crate) searched: BTreeSet<PathBuf>,
    /// Each pattern that was asked for, and its files.
    found: Vec<(Located<String>, Vec<String>)>,
}

impl Sources {
    pub(super) fn new(root: &Path, ignored: Vec<PathBuf>, generated: Generated) -> Self {
        Self { root: root.into(), ignored, generated, searched: BTreeSet::new(), found: Vec::new() }
    }

    /// What the same patterns find now.
    pub(crate) fn again(&self) -> Self {
        let mut again = Self::new(&self.root, self.ignored.clone(), self.generated.clone());
        self.found.iter().for_each(|(pattern, _)| drop(again.find(pattern)));
        again
    }

    pub(crate) fn files(&self) -> impl Iterator<Item = PathBuf> {
        self.found.iter().flat_map(|(_, files)| files).map(|file| self.root.join(self.generated.place(file)))
    }

    /// The files that `pattern` names, sorted. There is at least one.
    pub(super) fn find(&mut self, pattern: &Located<String>) -> Result<Vec<String>> {
        Ok(self.find_names(pattern)?.iter().map(|name| self.generated.place(name)).collect())
    }

    /// As `find`, but gives generated files by their names, and not by their places.
    pub(super) fn find_names(&mut self, pattern: &Located<String>) -> Result<Vec<String>> {
        let files = self.search(pattern)?;
        self.found.push((pattern.clone(), files.clone()));
        Ok(files)
    }

    fn search(&mut self, pattern: &Located<String>) -> Result<Vec<String>> {
        let text = from_root(&self.root, Path::new(&pattern.value));
        let path = self.root.join(&text);
        if self.generated.names.contains(&text) || path.is_file() {
            return Ok(vec![text]);
        }
        if !is_glob(&text) {
            return Err(self.missing(pattern, &text));
        }
        let glob = Glob::of_paths(&text).map_err(|error| pattern.error(error))?;
        let base: PathBuf =
            Path::new(&text).iter().take_while(|step| !is_glob(&step.to_string_lossy())).collect();
        let wild: Vec<_> = path::steps(&text[base.as_os_str().len()..]).collect();
        let depth = if wild.iter().any(|step| step.contains("**")) { usize::MAX } else { wild.len() };
        let wants_hidden = wild.iter().any(|step| step.starts_with('.'));
        let is_wanted = |entry: &DirEntry| {
            let is_hidden = entry.file_name().as_encoded_bytes().starts_with(b".") && !wants_hidden;
            let is_ignored = || self.ignored.iter().any(|path| path == entry.path());
            let is_cache = || entry.file_type().is_dir() && entry.path().join("CACHEDIR.TAG").exists();
            entry.depth() == 0 || !(is_hidden || is_ignored() || is_cache())
        };
        let mut files: Vec<_> =
            self.generated.names.iter().filter(|name| glob.is_match(name)).cloned().collect();
        for entry in WalkDir::new(self.root.join(&base))
            .follow_links(true)
            .max_depth(depth)
            .into_iter()
            .filter_entry(is_wanted)
        {
            let entry = match entry {
                Ok(entry) => entry,
                Err(error)
                    if error
                        .io_error()
                        .is_some_and(|error| error.kind() == std::io::ErrorKind::PermissionDenied) =>
                {
                    return Err(pattern.error(format!("cannot search for `{}`: {error}", pattern.value)));
                }
                // A link that loops or leads nowhere.
                Err(_) => continue,
            };
            let file = from_root(&self.root, entry.path());
            if entry.file_type().is_dir() {
                self.searched.extend((entry.depth() < depth).then(|| entry.into_path()));
            } else if entry.file_type().is_file()
                && (glob.is_match(&file) || glob.is_match(file.trim_start_matches("./")))
            {
                if entry.path().strip_prefix(&self.root).unwrap_or(entry.path()).to_str().is_none() {
                    return Err(pattern.error(format!("the name of {file} is not UTF-8")));
                }
                files.push(file);
            }
        }
        files.sort();
        files.dedup();
        if files.is_empty() {
            let hint = format!("paths start at {}; `*` stops at `/` and `**` does not", self.root.display());
            return Err(pattern.error(format!("`{}` matches no file", pattern.value)).with_hint(hint));
        }
        Ok(files)
    }

    fn missing(&self, pattern: &Located<String>, text: &str) -> crate::Error {
        let path = self.root.join(text);
        if path.is_dir() {
            return pattern
                .error(format!("`{}` is a folder", pattern.value))
                .with_hint(format!("a glob such as \"{text}/*.cl\" names its files"));
        }
        let neighbours =
            path.parent().and_then(|folder| folder.read_dir().ok()).into_iter().flatten().flatten();
        let neighbours: Vec<_> = neighbours.map(|entry| from_root(&self.root, &entry.path())).collect();
        let error = pattern.error(format!("the file `{}` does not exist", pattern.value));
        error
            .with_hint(format!("paths start at {}", self.root.display()))
            .suggesting(text, neighbours.iter().map(String::as_str))
    }
}
