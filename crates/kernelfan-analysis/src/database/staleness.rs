//! Tells whether an object of another build is older than a file that its compile read.

use std::fs;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use kernelfan_compile::header_paths;
use rustc_hash::{FxHashMap, FxHashSet};

use super::entries::ListedCompile;

/// For each output, what it was made from.
type DepsLog = FxHashMap<PathBuf, Vec<u32>>;

/// Caches the files that it has read, since most objects share their headers and their build folder.
#[derive(Default)]
pub struct Staleness {
    times: FxHashMap<PathBuf, Option<SystemTime>>,
    ninja_logs: FxHashMap<PathBuf, (Vec<PathBuf>, DepsLog)>,
    includes: FxHashMap<PathBuf, Vec<String>>,
}

impl Staleness {
    /// The first of the compile's inputs that was changed or removed after `built`.
    pub fn changed_input(&mut self, compile: &ListedCompile, built: SystemTime) -> Option<PathBuf> {
        if modified(&compile.source) > Some(built) {
            return Some(compile.source.clone());
        }
        // Where the sources are not available, as with objects from another machine, there is nothing to compare.
        modified(&compile.source)?;
        let listed = in_depfile(compile).or_else(|| self.in_ninja_log(compile));
        listed.unwrap_or_else(|| self.included(compile)).into_iter().find(|path| {
            self.times.entry(path.clone()).or_insert_with(|| modified(path)).is_none_or(|time| time > built)
        })
    }

    /// Ninja moves each depfile's content into a log of its own.
    fn in_ninja_log(&mut self, compile: &ListedCompile) -> Option<Vec<PathBuf>> {
        let read = || read_ninja_log(&compile.folder).unwrap_or_default();
        let (paths, log) = self.ninja_logs.entry(compile.folder.clone()).or_insert_with(read);
        log.get(&compile.output)?.iter().map(|id| paths.get(*id as usize).cloned()).collect()
    }

    /// For a build without dependency files: the headers that the `#include` lines resolve to in the command's own
    /// folders, ignoring any `#if`.
    fn included(&mut self, compile: &ListedCompile) -> Vec<PathBuf> {
        let words: Vec<_> = compile.options.iter().flat_map(|option| option.words.clone()).collect();
        let named: Vec<_> = header_paths(&words).iter().map(|path| compile.folder.join(path)).collect();
        let (folders, mut found): (Vec<_>, Vec<_>) = named.into_iter().partition(|path| path.is_dir());
        found.retain(|path| path.is_file());
        found.push(compile.source.clone());
        let (mut seen, mut done) = (FxHashSet::default(), 0);
        while let Some(file) = found.get(done).cloned() {
            done += 1;
            for name in self.includes.entry(file.clone()).or_insert_with(|| include_names(&file)).iter() {
                let places = file.parent().into_iter().chain(folders.iter().map(PathBuf::as_path));
                let header = places.map(|folder| folder.join(name)).find(|path| path.is_file());
                let real = header.and_then(|path| kernelfan_engine::path::RealPath::real_path(&*path).ok());
                found.extend(real.filter(|path| seen.insert(path.clone())));
            }
        }
        found
    }
}

pub fn modified(path: &Path) -> Option<SystemTime> {
    path.metadata().and_then(|meta| meta.modified()).ok()
}

/// CMake leaves the options for a depfile out of its database, so the usual places are tried too.
fn in_depfile(compile: &ListedCompile) -> Option<Vec<PathBuf>> {
    let mut appended = compile.output.clone().into_os_string();
    appended.push(".d");
    let named = compile.value_of("-MF").map(|path| compile.folder.join(path));
    named.into_iter().chain([appended.into(), compile.output.with_extension("d")]).find_map(|depfile| {
        let listed = kernelfan_engine::prerequisites(&fs::read_to_string(depfile).ok()?);
        let paths: Vec<_> = listed.iter().map(|path| compile.folder.join(path)).collect();
        paths.iter().any(|path| path.file_name() == compile.source.file_name()).then_some(paths)
    })
}

/// Each record of `.ninja_deps` is a path, which gets the next number, or an output's number, its time and its inputs'.
fn read_ninja_log(folder: &Path) -> Option<(Vec<PathBuf>, DepsLog)> {
    const IS_DEPENDENCIES: u32 = 1 << 31;
    let bytes = fs::read(folder.join(".ninja_deps")).ok()?;
    let mut rest = bytes.strip_prefix(b"# ninjadeps\n\x04\0\0\0")?;
    let (mut paths, mut log) = (Vec::<PathBuf>::new(), DepsLog::default());
    while let Some((head, after)) = rest.split_first_chunk() {
        let (head, record) = (u32::from_le_bytes(*head), after);
        let Some((record, after)) = record.split_at_checked((head & !IS_DEPENDENCIES) as usize) else {
            break;
        };
        rest = after;
        if head & IS_DEPENDENCIES == 0 {
            let padded = String::from_utf8_lossy(record.split_last_chunk::<4>()?.0);
            paths.push(folder.join(padded.trim_end_matches('\0')));
        } else {
            let mut numbers =
                record.chunks_exact(4).filter_map(|word| word.try_into().ok()).map(u32::from_le_bytes);
            log.insert(paths.get(numbers.next()? as usize)?.clone(), numbers.skip(2).collect());
        }
    }
    Some((paths, log))
}

fn include_names(file: &Path) -> Vec<String> {
    let name = |line: &str| {
        let rest = line.trim_start().strip_prefix('#')?.trim_start().strip_prefix("include")?;
        Some(rest.trim_start().strip_prefix(['"', '<'])?.split_once(['"', '>'])?.0.to_owned())
    };
    String::from_utf8_lossy(&fs::read(file).unwrap_or_default()).lines().filter_map(name).collect()
}
