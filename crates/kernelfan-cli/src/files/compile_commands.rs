//! The compilation database that `--compile-commands` writes, and how to tell it from another tool's.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use kernelfan::{Report, Unit};
use kernelfan_engine::path::RealPath;
use serde::{Deserialize, Serialize};

use super::json_file;

/// clangd refuses a database with any other key, so only its commands can show who wrote it. Each of ours
/// has one of these argument sequences: the first if clang compiles the source, and another if clang only
/// stands in for the compiler.
const OWN_WORDS: [&[&str]; 4] = [
    &["-ffile-compilation-dir=.", "-fno-crash-diagnostics"],
    &["clang", "-x", "cl", "--target=spir64"],
    &["clang", "-x", "cuda", "--cuda-host-only", "-nocudalib", "-Wno-unknown-cuda-version"],
    &["clang", "-fopenmp"],
];

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Entry {
    directory: String,
    file: String,
    arguments: Vec<String>,
}

/// An editor takes only one command for a file, so each source gets the command of its first unit.
pub(crate) fn entries(report: &Report) -> Vec<Entry> {
    let mut seen = HashSet::new();
    let units = report.units().chunk_by(|a, b| a.source() == b.source());
    let first = units.filter_map(|units| units.iter().find(|unit| unit.toolchain().is_some()));
    let commands = first.flat_map(Unit::editor_commands).filter(|(file, _)| seen.insert(file.clone()));
    let directory = report.folder().to_string_lossy();
    let entry = |(file, arguments): (PathBuf, _)| Entry {
        directory: directory.to_string(),
        file: file.to_string_lossy().into(),
        arguments,
    };
    commands.map(entry).collect()
}

/// Whether the file is a database in which kernelfan wrote every entry.
pub(crate) fn is_ours(path: &Path) -> bool {
    let has_own_words = |Entry { arguments, .. }: &Entry| {
        let has = |words: &&[&str]| arguments.windows(words.len()).any(|run| run == *words);
        // A build's real commands name an object, and the editor's commands write no lasting file.
        let names_object = arguments.windows(2).any(|run| run[0] == "-o" && is_object(&run[1]));
        OWN_WORDS.iter().any(has) && !names_object
    };
    json_file::read::<Vec<Entry>>(path).is_some_and(|entries| entries.iter().all(has_own_words))
}

fn is_object(output: &str) -> bool {
    Path::new(output).extension().is_some_and(|ending| ending == "o" || ending == "obj")
}

/// The folder of another project whose commands the file has. A database in the project's own folder came along with
/// a copy of that folder, and one whose folder is gone has moved.
pub(crate) fn other_project(path: &Path, project: &Path) -> Option<PathBuf> {
    let entries = json_file::read::<Vec<Entry>>(path)?;
    let is_inside = path.real_path().is_ok_and(|path| path.starts_with(project));
    let mut folders = entries.into_iter().filter_map(|entry| Path::new(&entry.directory).real_path().ok());
    folders.find(|folder| folder != project && (!is_inside || folder.starts_with(project)))
}
