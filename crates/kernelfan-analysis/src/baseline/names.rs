//! Parses a function's name, and drops the parts that change while the function stays the same.

/// Prefixes of identifiers that continue with a hash of the source's path.
const PRIVATE_NAMESPACES: [&str; 2] = ["_INTERNAL_", "_GLOBAL__N_"];
/// Prefixes of namespaces that continue with a library's version and the list of archs.
const VERSIONED_NAMESPACES: [&str; 5] = ["CUB_", "THRUST_", "_V_", "HIPCUB_", "ROCPRIM_"];
/// What clang appends to a private symbol in relocatable code, before a hash.
const PRIVATE_SUFFIXES: [&str; 5] = [" [clone ", ".intern.", ".static.", "__intern__", "__static__"];

pub(crate) struct Signature {
    /// The name includes its namespaces.
    pub name: String,
    pub(crate) template_arguments: Vec<String>,
    /// For an OpenMP region, its line.
    pub(crate) parameters: String,
}

impl Signature {
    pub(crate) fn of(function: &str) -> Self {
        if let Some((name, line)) = openmp_region(function) {
            return Self { name: name.into(), template_arguments: Vec::new(), parameters: line.into() };
        }
        let function = function.rsplit_once(" #").map_or(function, |(name, _number)| name);
        let function = without_static_prefix(function).unwrap_or(function);
        let function =
            PRIVATE_SUFFIXES.iter().fold(function, |name, suffix| name.split(suffix).next().unwrap_or(name));
        let function = match kernelfan_inspect::demangle(function) {
            Some(demangled) => without_namespaces(&demangled),
            None if function.starts_with("_Z") => without_mangled_namespaces(function),
            None => without_namespaces(function),
        };
        let (name, parameters) = split_last_list(&function, '(', ')');
        let (name, template_arguments) = split_last_list(name, '<', '>');
        Self {
            name: name.into(),
            template_arguments: template_arguments.into_iter().map(Into::into).collect(),
            parameters: parameters.join(", "),
        }
    }
}

/// Leaves out each hash of a path, which nvcc writes as eight hexadecimal digits between underscores.
pub(crate) fn without_hashes(function: &str) -> String {
    let is_hash = |word: &&str| word.len() == 8 && word.bytes().all(|byte| byte.is_ascii_hexdigit());
    function.split('_').filter(|word| !is_hash(word)).collect()
}

/// Clang names a region `__omp_offloading_DEVICE_INODE_FUNCTION_lLINE`.
fn openmp_region(symbol: &str) -> Option<(&str, &str)> {
    symbol.strip_prefix("__omp_offloading_")?.splitn(3, '_').nth(2)?.rsplit_once("_l")
}

/// In relocatable code, nvcc names a private function `__nv_static_LENGTH_MODULE_SYMBOL`.
fn without_static_prefix(symbol: &str) -> Option<&str> {
    let (length, rest) = symbol.strip_prefix("__nv_static_")?.split_once('_')?;
    rest.get(length.parse().ok()?..)?.strip_prefix('_')
}

fn is_changing_namespace(identifier: &str) -> bool {
    let has_version = |start: &&str| {
        identifier
            .strip_prefix(start)
            .is_some_and(|rest| rest.starts_with(|letter: char| letter.is_ascii_digit()))
    };
    PRIVATE_NAMESPACES.iter().any(|start| identifier.starts_with(start))
        || VERSIONED_NAMESPACES.iter().any(has_version)
}

fn without_namespaces(name: &str) -> String {
    let is_separator = |letter: char| !letter.is_alphanumeric() && letter != '_';
    let piece = |piece| {
        let Some(before) = str::strip_suffix(piece, "::") else { return piece };
        let last = before.rsplit(is_separator).next().unwrap_or(before);
        if is_changing_namespace(last) { &before[..before.len() - last.len()] } else { piece }
    };
    name.split_inclusive("::").map(piece).collect()
}

/// The same for a symbol that cannot be demangled, in which each identifier follows its length.
fn without_mangled_namespaces(mut symbol: &str) -> String {
    let mut kept = String::new();
    while let Some(first) = symbol.chars().next() {
        let (digits, rest) =
            symbol.split_at(symbol.find(|letter: char| !letter.is_ascii_digit()).unwrap_or(0));
        match digits.parse().ok().and_then(|length| rest.split_at_checked(length)) {
            Some((identifier, after)) if is_changing_namespace(identifier) => symbol = after,
            _ => {
                kept.push(first);
                symbol = &symbol[first.len_utf8()..];
            }
        }
    }
    kept
}

/// Splits off the bracketed list that `text` ends with, if there is one, and gives its items.
fn split_last_list(text: &str, open: char, close: char) -> (&str, Vec<&str>) {
    let Some(inside) = text.strip_suffix(close) else { return (text, Vec::new()) };
    let (mut depth, mut end, mut items) = (0, inside.len(), Vec::new());
    for (at, letter) in inside.char_indices().rev() {
        match letter {
            _ if depth == 0 && (letter == open || letter == ',') => {
                items.insert(0, inside[at + 1..end].trim());
                end = at;
                if letter == open {
                    return (&inside[..at], items);
                }
            }
            ')' | '>' => depth += 1,
            '(' | '<' => depth -= 1,
            _ => {}
        }
    }
    (text, Vec::new())
}
