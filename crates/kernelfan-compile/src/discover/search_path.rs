//! Reads where clang or GCC looks for headers, from what it prints under `-v`.

use std::path::Path;

use kernelfan_engine::path::{RealPath, is_absolute, spell};
use kernelfan_engine::{Probe, SearchPath};

/// The search path that clang or gcc printed under `-v`, if it got that far.
pub fn search_path(probe: &mut Probe, log: &str, preamble: String) -> Option<SearchPath> {
    let mut path = SearchPath { preamble, ..SearchPath::default() };
    let (mut list, mut passes, mut duplicates) = (None, 0, Vec::new());
    let mut missing = Vec::new();
    for line in log.lines() {
        let quoted = |start: &str| Some(spell(line.strip_prefix(start)?.strip_suffix('"')?));
        missing.extend(quoted("ignoring nonexistent directory \""));
        duplicates.extend(quoted("ignoring duplicate directory \""));
        match line {
            "#include \"...\" search starts here:" => list = Some(&mut path.quoted),
            "#include <...> search starts here:" => list = Some(&mut path.angled),
            "End of search list." => (list, passes) = (None, passes + 1),
            _ => list.iter_mut().for_each(|list| list.extend(line.strip_prefix(' ').map(spell))),
        }
    }
    // A folder that is left out as another name for a listed one may become a folder of its own.
    let has_alias =
        duplicates.iter().any(|folder| !path.angled.contains(folder) && !path.quoted.contains(folder));
    // The output does not say where a missing folder belongs in the order, and putting it first is the safe guess.
    path.angled = [missing, path.angled, duplicates].concat();
    path.is_unordered = passes > 1 || has_alias;
    for list in [&mut path.quoted, &mut path.angled] {
        let mut seen = rustc_hash::FxHashSet::default();
        list.retain(|folder| seen.insert(folder.clone()));
        for folder in list {
            probe.is_folder(folder);
        }
    }
    let folders = || path.quoted.iter().chain(&path.angled).map(String::as_str);
    let real = |folder: &str| Some(spell(Path::new(folder).real_path().ok()?)).filter(|real| real != folder);
    let real_folders: Vec<_> = folders().filter(|folder| is_absolute(folder)).filter_map(real).collect();
    probe.depend_on_identities(folders().chain(real_folders.iter().map(String::as_str)).collect());
    (passes > 0).then_some(SearchPath { real_folders, ..path })
}
