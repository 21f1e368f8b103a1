//! Checks that every path that clang or GCC looks at for a source is among the inputs that the header walk found,
//! unless the walk is uncacheable.

use std::collections::BTreeSet;
use std::fs;
use std::process::Command;

use super::sources;
use crate::headers::{Headers, Scans, SearchPath, Walk};
use crate::path::join;
use crate::testing::Folder;

const SOURCES_IN_A_ROUND: usize = 50;
const DIALECTS: [&str; 11] = [
    "clang-19 -xc -std=c89",
    "clang-19 -xc -std=gnu17",
    "clang-19 -xc++ -std=c++14",
    "clang-19 -xcl -cl-std=CL2.0",
    "clang-22 -xc -std=c23",
    "clang-22 -xc++ -std=gnu++23",
    "gcc -xc -std=c89",
    "gcc -xc -std=gnu17",
    "gcc -xc -std=c2x",
    "gcc -xc++ -std=c++11",
    "gcc -xc++ -std=gnu++20",
];

/// The paths in the folder that a compiler looks at for each of `sources`, as strace sees them.
fn looked_at(folder: &Folder, dialect: &str, sources: &[String]) -> Vec<BTreeSet<String>> {
    // With -MG a missing header is not an error. Clang's driver would start a process for each source, and
    // its front end does not.
    let (compiler, language) = dialect.split_once(' ').unwrap();
    let options = match compiler {
        "gcc" => format!("{language} -nostdinc -M"),
        _ => format!("-cc1 {language} -Eonly -MT out -dependency-file -"),
    };
    let command = format!(
        "-f --seccomp-bpf -qq -xx -s4096 -e trace=%file -o trace {compiler} {options} -MG -Ifirst -Ilast"
    );
    Command::new("strace")
        .args(command.split(' '))
        .args(sources)
        .current_dir(folder.path(""))
        .output()
        .unwrap();
    let (mut found, mut current) = (vec![BTreeSet::new(); sources.len()], None);
    for line in fs::read_to_string(folder.path("trace")).unwrap().lines() {
        let bytes = line.split('"').nth(1).unwrap_or_default().split("\\x").skip(1);
        let bytes: Vec<_> = bytes.map(|digits| u8::from_str_radix(digits, 16).unwrap()).collect();
        let path = String::from_utf8_lossy(&bytes);
        let path = join("", path.strip_prefix(folder.path("").to_str().unwrap()).unwrap_or(&path));
        match sources.iter().position(|source| *source == path) {
            Some(position) if line.contains("open") => current = Some(position),
            // GCC looks for a precompiled header beside the first one, which has a test of its own.
            _ if crate::path::is_absolute(&path) || path.ends_with(".gch") || folder.path(&path).exists() => {
            }
            _ => drop(current.map(|current| found[current].insert(path))),
        }
    }
    assert_eq!(current, Some(sources.len() - 1), "{dialect} did not get to the last source");
    found
}

#[test]
fn fuzz_scanner_against_compilers() {
    let (mut uncacheable, mut paths) = (0, 0);
    let rounds = kernelfan_fuzz::repeat(|random| {
        let folder = Folder::new(&[("src/other", ""), ("first/other", ""), ("last/other", "")]);
        let names: Vec<_> = (0..SOURCES_IN_A_ROUND).map(|number| format!("src/k{number}")).collect();
        let texts: Vec<_> = names.iter().map(|_| sources::source(random)).collect();
        names.iter().zip(&texts).for_each(|(name, text)| fs::write(folder.path(name), text).unwrap());
        let search = SearchPath { angled: vec!["first".into(), "last".into()], ..SearchPath::default() };
        let walk = |name: &String| {
            let headers = Headers {
                source: Some(name.clone()),
                search: search.clone().into(),
                defines: String::new(),
                generated: Vec::new(),
                depfiles: Vec::new(),
                obeys_epoch: false,
            };
            Walk::run(&folder.files(), &Scans::default(), &headers, None)
        };
        let walks: Vec<_> = names.iter().map(walk).collect();
        uncacheable += walks.iter().filter(|walk| walk.uncacheable.is_some()).count();
        let mut missed = Vec::new();
        for dialect in DIALECTS {
            for ((looked, walk), text) in looked_at(&folder, dialect, &names).iter().zip(&walks).zip(&texts) {
                // Clang asks for a header's folder first, and stops if that is missing.
                let is_foreseen = |path: &&String| {
                    walk.paths.keys().any(|fact| **fact == ***path || fact.starts_with(&join(path, "")))
                };
                let looked = looked.iter().filter(|_| walk.uncacheable.is_none()).inspect(|_| paths += 1);
                let first = looked.filter(|path| !is_foreseen(path)).min();
                missed.extend(
                    first.map(|path| format!("{dialect} looks at {path:?} for {}", text.escape_ascii())),
                );
            }
        }
        // The shortest is the easiest to understand.
        missed.sort_by_key(String::len);
        assert!(missed.is_empty(), "{}", missed[0]);
        false
    });
    let sources = rounds as usize * SOURCES_IN_A_ROUND;
    println!(
        "fuzzed: {sources} sources in {} dialects, {paths} paths, {uncacheable} uncacheable",
        DIALECTS.len()
    );
    assert!(uncacheable * 5 <= sources, "{uncacheable} of {sources} sources are uncacheable");
    assert!(paths > sources * DIALECTS.len(), "the compilers looked at only {paths} paths");
}
