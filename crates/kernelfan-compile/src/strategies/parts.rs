//! Splits a module of LLVM's assembly for AMD into parts that compile alone and link together.
//!
//! A kernel's name decides its part. The part holds all that its kernels reach, in the order in which they reach it
//! and numbered afresh, so its text changes only when that does. Other functions are copied into each part that calls
//! them, where clang makes them private. Variables are defined once, in a part of their own.
//!
//! Only the outline of the language is read: where an item starts and ends, and which names it mentions.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

use kernelfan_engine::Digest;
use rustc_hash::FxHashMap;

/// Each part costs a start of clang, so it has at least this many kernels on average.
const KERNELS_PER_PART: usize = 3;
/// With fewer, there would be only one part.
pub(super) const FEWEST_KERNELS: usize = 2 * KERNELS_PER_PART;
const USED_LISTS: [&str; 2] = ["@llvm.used", "@llvm.compiler.used"];
/// The formats of these go into a table in the metadata, and a code object can have only one.
const PRINTF: [&str; 3] = ["@printf", "@__unbound_printf", "!llvm.printf.fmts"];
const LINKAGES: [&str; 7] = ["private", "internal", "weak", "weak_odr", "linkonce", "linkonce_odr", "common"];

pub(super) struct Parts {
    pub(super) kernels: Vec<String>,
    pub(super) variables: Option<String>,
}

/// Types come first, since LLVM needs their sizes while it reads the rest.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Kind {
    Type,
    /// A variable with one address for all kernels.
    Variable,
    /// A variable that each part may have for itself, or a declaration.
    Copied,
    Kernel,
    Function,
    /// Attributes, metadata, or a constant without a name that matters. Each part numbers these for itself.
    Numbered,
    /// Every part has it.
    Setting,
    /// An alias, or a list that the linker would have to join.
    Unsplittable,
}

struct Item<'a> {
    name: &'a str,
    kind: Kind,
    text: &'a str,
    /// Where in `text` it names an item, and which.
    mentions: Vec<(Range<usize>, usize)>,
}

/// `None` if the module is too small to gain, or if its parts might not behave as the whole does.
pub(super) fn split(module: &str) -> Option<Parts> {
    let (heading, items) = parse(module)?;
    let of_kind = |kind| (0..items.len()).filter(|&item| items[item].kind == kind).collect::<Vec<_>>();
    let (mut kernels, mut settings) = (of_kind(Kind::Kernel), of_kind(Kind::Setting));
    // A mention of a type that has a number cannot be told from one of a value, so every part has these.
    settings.extend(of_kind(Kind::Type).into_iter().filter(|&item| is_number(items[item].name)));
    // A power of two, so that kernels move to other parts only when their number has doubled.
    let count = 1 << (kernels.len() / KERNELS_PER_PART).checked_ilog2().filter(|&bits| bits > 0)?;
    kernels.sort_by_key(|&kernel| items[kernel].name);
    let mut groups = BTreeMap::<u64, Vec<usize>>::new();
    for kernel in kernels {
        let hash =
            u64::from_str_radix(&Digest::of(items[kernel].name.as_bytes()).to_string()[..8], 16).ok()?;
        groups.entry(hash % count).or_default().push(kernel);
    }

    let mut variables = BTreeSet::new();
    for (position, item) in items.iter().enumerate() {
        if USED_LISTS.contains(&item.name) {
            let members = item.mentions.iter().map(|&(_, member)| member);
            let members = members.filter(|&member| member != position && items[member].kind != Kind::Kernel);
            variables.extend(members.map(|member| (items[member].name, member)));
        } else if item.name.starts_with("@llvm.") && item.kind == Kind::Unsplittable {
            return None;
        }
    }
    let mut kernels = Vec::new();
    for group in groups.values() {
        let reached = reach(&items, &[&group[..], &settings].concat())?;
        let shared = reached.iter().filter(|&&item| items[item].kind == Kind::Variable);
        variables.extend(shared.map(|&item| (items[item].name, item)));
        kernels.push(write(&heading, &items, &reached, false));
    }
    if variables.is_empty() {
        return Some(Parts { kernels, variables: None });
    }
    let variables: Vec<_> = variables.into_iter().map(|(_, item)| item).collect();
    if variables.iter().any(|&item| items[item].kind != Kind::Variable) {
        return None;
    }
    let reached = reach(&items, &[&variables[..], &settings].concat())?;
    // Nothing in this part uses them, so they would be dropped.
    let kept: Vec<_> = variables.iter().map(|&item| as_generic_pointer(&items[item])).collect();
    let list = format!(
        "@llvm.compiler.used = appending addrspace(1) global [{} x ptr] [{}], section \"llvm.metadata\"\n",
        kept.len(),
        kept.join(", ")
    );
    Some(Parts { kernels, variables: Some(write(&heading, &items, &reached, true) + &list) })
}

/// `roots`, and then all that they lead to. `None` if that cannot be a part.
fn reach(items: &[Item], roots: &[usize]) -> Option<Vec<usize>> {
    let (mut reached, mut seen) = (roots.to_vec(), roots.iter().copied().collect::<BTreeSet<_>>());
    let mut next = 0;
    while let Some(&position) = reached.get(next) {
        let item = &items[position];
        if item.kind == Kind::Unsplittable || PRINTF.contains(&item.name) {
            return None;
        }
        for (place, other) in &item.mentions {
            match items[*other].kind {
                // A function whose address is taken must be one function, and its callers must know its registers.
                Kind::Function if !item.text[place.end..].starts_with('(') => return None,
                Kind::Kernel if *other != position => return None,
                _ if seen.insert(*other) => reached.push(*other),
                _ => {}
            }
        }
        next += 1;
    }
    Some(reached)
}

fn write(heading: &str, items: &[Item], reached: &[usize], defines_variables: bool) -> String {
    let numbered = reached.iter().filter(|&&item| items[item].kind == Kind::Numbered);
    let numbers: FxHashMap<_, _> = numbered.zip(0..).collect();
    let mut ordered = reached.to_vec();
    ordered.sort_by_key(|&item| items[item].kind);
    let mut part = heading.to_owned();
    for item in ordered.into_iter().map(|item| &items[item]) {
        let (mut text, mut written) = (String::with_capacity(item.text.len()), 0);
        for (place, other) in &item.mentions {
            let Some(number): Option<&usize> = numbers.get(other) else { continue };
            let sigil = &item.text[place.start..=place.start];
            text.extend([&item.text[written..place.start], sigil, if sigil == "@" { ".part." } else { "" }]);
            text += &number.to_string();
            written = place.end;
        }
        text += &item.text[written..];
        if item.text.starts_with(['@', 'd']) {
            remove_comdat(&mut text);
        } else if item.text.starts_with('!') {
            remove_checksum(&mut text);
        }
        part += &if item.kind == Kind::Variable { shared(item.name, &text, defines_variables) } else { text };
        part.push('\n');
    }
    part
}

/// The definition of a variable, or a copy that gives the optimizer its value and the object no data.
fn shared(name: &str, text: &str, is_definition: bool) -> String {
    let rest = &text[name.len() + " = ".len()..];
    let (linkage, rest) =
        rest.split_once(' ').filter(|(first, _)| LINKAGES.contains(first)).unwrap_or(("", rest));
    let (linkage, visibility) = match linkage {
        "private" | "internal" => ("", "hidden "),
        other => (other, ""),
    };
    // A weak variable may get another value in the link, but this link has no other.
    let linkage = if is_definition { linkage } else { "available_externally" };
    format!("{name} = {linkage} {visibility}{rest}")
}

/// Nothing is defined twice under a public name, so the linker has nothing to choose from.
fn remove_comdat(text: &mut String) {
    let line = &text[..text.find('\n').unwrap_or(text.len())];
    let is_keyword = |&at: &usize| line[..at].matches('"').count().is_multiple_of(2);
    let Some(start) = line.match_indices(" comdat").map(|(at, _)| at).find(is_keyword) else { return };
    let mut end = start + " comdat".len();
    if line[end..].starts_with('(') {
        end = name_end(line, end + 1) + 1;
    }
    let start = line[..start].strip_suffix(',').map_or(start, str::len);
    text.replace_range(start..end, "");
}

/// Debug information has the digest of each source file, with which any edit would change every part.
fn remove_checksum(text: &mut String) {
    if text.contains(" = !DIFile(")
        && let Some(start) = text.rfind(", checksumkind: ")
    {
        text.replace_range(start.., ")");
    }
}

fn as_generic_pointer(variable: &Item) -> String {
    match qualifiers(variable.name, variable.text).into_iter().find(|word| word.starts_with("addrspace(")) {
        Some(space) => format!("ptr addrspacecast (ptr {space} {} to ptr)", variable.name),
        None => format!("ptr {}", variable.name),
    }
}

/// The words between a variable's name and its type.
fn qualifiers<'a>(name: &str, line: &'a str) -> Vec<&'a str> {
    let mut words = Vec::new();
    for word in line[name.len()..].split(' ') {
        words.push(word);
        if ["global", "constant", "alias", "ifunc"].contains(&word) {
            break;
        }
    }
    words
}

fn kind_of_variable(name: &str, line: &str) -> Kind {
    let words = qualifiers(name, line);
    let has = |word| words.contains(&word);
    let is_local = has("private") || has("internal");
    let is_only_a_value = has("constant") && (has("unnamed_addr") || has("local_unnamed_addr"));
    match () {
        () if has("appending") || has("alias") || has("ifunc") => Kind::Unsplittable,
        // The device libraries read it, and they are linked only later.
        () if name.starts_with("@__oclc_") && has("weak_odr") => Kind::Setting,
        () if is_local && is_only_a_value && !has("externally_initialized") => Kind::Numbered,
        () if is_number(name) => Kind::Unsplittable,
        // Address space 3 is the memory of one workgroup.
        () if has("external") || has("extern_weak") || has("addrspace(3)") => Kind::Copied,
        () => Kind::Variable,
    }
}

/// The lines that start every part, and the items.
fn parse(module: &str) -> Option<(String, Vec<Item<'_>>)> {
    let (mut heading, mut items, mut rest) = (String::new(), Vec::new(), module);
    while !rest.is_empty() {
        let line = rest.split('\n').next()?;
        let name_at = |start: usize| &line[start..name_end(line, start)];
        let mut text = line;
        let item = match line.split(' ').next()? {
            "source_filename" | "target" => {
                heading.extend([line, "\n"]);
                None
            }
            "define" => {
                text = &rest[..memchr::memmem::find(rest.as_bytes(), b"\n}\n")? + "\n}".len()];
                let start = line.find('@')?;
                let kind =
                    if line[..start].contains(" amdgpu_kernel ") { Kind::Kernel } else { Kind::Function };
                Some((name_at(start), kind))
            }
            "declare" => Some((name_at(line.find('@')?), Kind::Copied)),
            "attributes" => Some((name_at(line.find('#')?), Kind::Numbered)),
            first => match first.bytes().next() {
                None | Some(b';' | b'$') => None,
                Some(b'@') => Some((name_at(0), kind_of_variable(name_at(0), line))),
                Some(b'!') => {
                    Some((name_at(0), if is_number(first) { Kind::Numbered } else { Kind::Setting }))
                }
                Some(b'%') => Some((name_at(0), Kind::Type)),
                // Such as assembly outside any function.
                Some(_) => return None,
            },
        };
        items.extend(item.map(|(name, kind)| Item { name, kind, text, mentions: Vec::new() }));
        rest = rest.get(text.len() + 1..).unwrap_or_default();
    }
    let positions: FxHashMap<_, _> = items.iter().map(|item| item.name).zip(0..).collect();
    for item in &mut items {
        item.mentions = mentions(item.text, &positions);
    }
    Some((heading, items))
}

fn mentions(text: &str, positions: &FxHashMap<&str, usize>) -> Vec<(Range<usize>, usize)> {
    let (bytes, mut found, mut at) = (text.as_bytes(), Vec::new(), 0);
    while at < bytes.len() {
        at = match bytes[at] {
            b'"' => string_end(text, at),
            b'%' if bytes.get(at + 1).is_some_and(u8::is_ascii_digit) => at + 2,
            b'@' | b'%' | b'#' | b'!' => {
                let end = name_end(text, at);
                found.extend(positions.get(&text[at..end]).map(|&item| (at..end, item)));
                end
            }
            _ => at + 1,
        };
    }
    found
}

/// Where the name ends whose sigil is at `start`.
fn name_end(text: &str, start: usize) -> usize {
    let rest = &text.as_bytes()[start + 1..];
    match rest.first() {
        Some(b'"') => string_end(text, start + 1),
        _ => {
            start
                + 1
                + rest
                    .iter()
                    .take_while(|byte| byte.is_ascii_alphanumeric() || b"-$._".contains(byte))
                    .count()
        }
    }
}

/// LLVM writes a quote inside a string as `\22`.
fn string_end(text: &str, start: usize) -> usize {
    text[start + 1..].find('"').map_or(text.len(), |length| start + length + 2)
}

fn is_number(name: &str) -> bool {
    name[1..].starts_with(|char: char| char.is_ascii_digit())
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Twelve kernels with attributes of their own, numbered from `first`. `k0` has `body`.
    fn module(first: usize, body: &str, more: &str) -> String {
        let kernel = |number: usize| {
            let (body, group) = (if number == 0 { body } else { "" }, first + number);
            format!(
                "define amdgpu_kernel void @k{number}() #{group} {{\n  call void @helper()\n{body}  ret void\n}}\n\
                 attributes #{group} = {{ \"own\"=\"{number}\" }}\n"
            )
        };
        let kernels: String = (0..12).map(kernel).collect();
        format!(
            "target triple = \"amdgcn\"\n{more}\n{kernels}define void @helper() comdat {{\n  ret void\n}}\n"
        )
    }

    #[test]
    fn an_edit_changes_one_part_however_it_shifts_the_numbers() {
        let text = "@.str = private unnamed_addr constant [14 x i8] c\"@k1 #3 comdat\\00\"";
        let before = split(&module(0, "", "")).unwrap().kernels;
        let after = split(&module(7, "  store ptr @.str, ptr null\n", text)).unwrap().kernels;
        let changed: Vec<_> = after.iter().filter(|part| !before.contains(part)).collect();
        assert_eq!((after.len(), changed.len()), (4, 1));
        assert!(changed[0].contains("c\"@k1 #3 comdat\\00\"") && changed[0].contains("void @helper() {"));
    }

    #[test]
    fn a_variable_is_defined_in_one_part() {
        let variable = "@count = internal addrspace(1) global i32 0, comdat($other), align 4";
        let parts = split(&module(0, "  store i32 1, ptr addrspace(1) @count\n", variable)).unwrap();
        assert!(parts.variables.unwrap().contains("@count =  hidden addrspace(1) global i32 0, align 4"));
        assert_eq!(parts.kernels.concat().matches("@count = available_externally hidden").count(), 1);
    }

    #[test]
    fn what_needs_the_whole_module_is_not_split() {
        for (body, more) in [
            ("  store ptr @helper, ptr null\n", ""),
            ("  call amdgpu_kernel void @k1()\n", ""),
            ("  call void @printf()\n", "declare void @printf()"),
            ("  call void @other()\n", "@other = alias void (), ptr @helper"),
            ("", "@llvm.global_ctors = appending global [0 x ptr] []"),
            ("", "@llvm.used = appending global [1 x ptr] [ptr @helper]"),
            ("", "module asm \"s_nop 0\""),
        ] {
            assert!(split(&module(0, body, more)).is_none(), "{body}{more}");
        }
    }
}
