//! Writes the same depfile as nvcc: the files that have a line marker for line 1 in its preprocessed
//! output, in that order.

use rustc_hash::FxHashSet;

use crate::call::DepfileRequest;

/// All that follows the rule's target. `None` if a path has an escape, which nvcc might spell in another way.
pub(crate) fn after_target(source: &str, texts: &[&[u8]], request: &DepfileRequest) -> Option<String> {
    let (mut seen, mut headers) = (FxHashSet::from_iter([source]), Vec::new());
    let lines =
        texts.iter().flat_map(|text| memchr::memmem::find_iter(text, b"\n# ").map(|at| &text[at + 1..]));
    for line in lines.map(|rest| &rest[..memchr::memchr(b'\n', rest).unwrap_or(rest.len())]) {
        let Some((path, flags)) =
            str::from_utf8(line).ok()?.split_once(" \"").and_then(|(_, rest)| rest.rsplit_once('"'))
        else {
            continue;
        };
        // nvcc takes any marker for line 1, also that of a `#line`. The flag 3 marks a file as the system's.
        let is_wanted = line.starts_with(b"# 1 ") && (request.has_system_headers || !flags.contains('3'));
        // Other markers name `<built-in>`, and under `-g` the working folder.
        if is_wanted && !path.starts_with('<') && !path.ends_with("//") && seen.insert(path) {
            headers.push((!path.contains('\\')).then(|| path.replace(' ', "\\ "))?);
        }
    }
    let list: String = headers.iter().map(|header| format!(" \\\n    {header}")).collect();
    let rules = headers.iter().filter(|_| request.has_phony_rules).map(|header| format!("\n{header}:\n"));
    Some(format!(" : {}{list}\n{}", source.replace(' ', "\\ "), rules.collect::<String>()))
}
