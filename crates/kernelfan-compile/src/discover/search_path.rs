//! Reads where clang or GCC looks for headers, from what it prints under `-v`.

use kernelfan_engine::path::spell;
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
    // The output does not say where a missing folder belongs in the order, and putting it first is the safe guess.
    path.angled = [missing, path.angled, duplicates].concat();
    path.is_unordered = passes > 1;
    for list in [&mut path.quoted, &mut path.angled] {
        let mut seen = rustc_hash::FxHashSet::default();
        list.retain(|folder| seen.insert(folder.clone()));
        for folder in list {
            probe.is_folder(folder);
        }
    }
    (passes > 0).then_some(path)
}
