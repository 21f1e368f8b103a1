//! The depfile of a call. It is stored with a stand-in for its target, so that a result serves any output's name.

use rustc_hash::FxHashSet;

use crate::call::{CompilerCall, DepfileRequest, Driver};

const STAND_IN: &str = "x";

/// The call's target, if a stand-in can take its place.
fn plain_target<'a>(request: &'a DepfileRequest, call: &'a CompilerCall) -> Option<&'a str> {
    let target = match &request.targets[..] {
        [] => &call.output,
        [option] => option.value.as_ref()?,
        _ => return None,
    };
    // GCC leaves out a leading `./`, and both it and clang escape other characters.
    let is_plain = !target.starts_with("./")
        && target.chars().all(|char| char.is_ascii_alphanumeric() || "_-+=,./@".contains(char));
    (is_plain || has_any_target(call)).then_some(target)
}

/// Whether the compiler writes a target as it is. GCC and clang also break their lines by its length.
fn has_any_target(call: &CompilerCall) -> bool {
    matches!(call.driver, Driver::Nvcc | Driver::Glslc)
}

fn stand_in(target: &str, call: &CompilerCall) -> String {
    STAND_IN.repeat(if has_any_target(call) { 1 } else { target.len() })
}

/// Each target of the stored text, after `-MT` or `-MQ`, and then `-MP` if the call has that.
pub(super) fn options(request: &DepfileRequest, call: &CompilerCall) -> Vec<String> {
    let targets = match plain_target(request, call) {
        Some(target) => vec!["-MT".into(), stand_in(target, call)],
        None if request.targets.is_empty() => vec!["-MQ".into(), call.output.clone()],
        None => request
            .targets
            .iter()
            .flat_map(|option| [option.name.clone(), option.value.clone().unwrap_or_default()])
            .collect(),
    };
    targets.into_iter().chain(request.has_phony_rules.then(|| "-MP".into())).collect()
}

/// The same in the words of clang's compiler proper.
pub(super) fn cc1_options(request: &DepfileRequest, call: &CompilerCall) -> Vec<String> {
    let mut words = options(request, call);
    for pair in words.chunks_exact_mut(2).filter(|pair| pair[0] == "-MQ") {
        (pair[0], pair[1]) =
            ("-MT".into(), pair[1].replace('$', "$$").replace(' ', "\\ ").replace('#', "\\#"));
    }
    words.into_iter().chain(request.has_system_headers.then(|| "-sys-header-deps".into())).collect()
}

/// The depfile that the call asked for, from the `stored` text.
pub(crate) fn with_target(stored: &[u8], request: &DepfileRequest, call: &CompilerCall) -> Vec<u8> {
    let restored = |target: &str| {
        Some([target.as_bytes(), stored.strip_prefix(stand_in(target, call).as_bytes())?].concat())
    };
    plain_target(request, call).and_then(restored).unwrap_or_else(|| stored.into())
}

/// nvcc lists the files that have a line marker for line 1 in its preprocessed `texts`, in that order. `None` if a path
/// has an escape, which nvcc might spell in another way.
pub(super) fn of_nvcc(source: &str, texts: &[&[u8]], request: &DepfileRequest) -> Option<String> {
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
    Some(format!("{STAND_IN} : {}{list}\n{}", source.replace(' ', "\\ "), rules.collect::<String>()))
}
