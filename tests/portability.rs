//! What differs between systems stays in one place.

use std::fs;
use std::path::Path;

use walkdir::WalkDir;

use crate::support::tools::repository;

#[test]
fn only_the_os_and_path_modules_know_unix_and_the_syntax_of_paths() {
    const UNIX: [&str; 7] = ["os::unix", "libc::", "/dev/null", "/proc/", "\"sed\"", "\"env\"", "\"ldd\""];
    const CUTS: [&str; 5] =
        ["starts_with('/')", "split('/')", "split_once('/')", "find('/')", "contains('/')"];
    let mut found = Vec::new();
    for ending in
        ["", "-analysis", "-cache", "-cli", "-compile", "-engine", "-inspect", "-launcher", "-model"]
    {
        let name = format!("kernelfan{ending}");
        let folder = repository().join("crates").join(&name).join("src");
        for path in WalkDir::new(&folder).into_iter().map(|entry| entry.unwrap().into_path()) {
            let inside = path.strip_prefix(&folder).unwrap();
            // The slash in args.rs is that of `--shard 1/4`.
            let is_exempt = ["os", "path.rs", "args.rs"].iter().any(|exempt| inside.starts_with(exempt));
            if path.extension().is_some_and(|extension| extension == "rs") && !is_exempt {
                let code = code_of(&path);
                let words = UNIX.iter().chain(&CUTS).filter(|word| code.contains(**word));
                // There `env` is a key, and not the program.
                let words = words.filter(|word| !(**word == "\"env\"" && inside.starts_with("manifest")));
                found.extend(words.map(|word| format!("{name}: {} has {word}", inside.display())));
            }
        }
    }
    assert_eq!(found, [""; 0]);
}

#[test]
fn each_test_that_is_listed_as_needing_debian_exists() {
    let files =
        ["tests", "crates"].map(|folder| WalkDir::new(repository().join(folder))).into_iter().flatten();
    let sources =
        files.map(|entry| entry.unwrap().into_path()).filter(|path| path.extension() == Some("rs".as_ref()));
    let code: String = sources.map(|path| code_of(&path)).collect();
    for line in include_str!("needs-debian.txt").lines() {
        let name = line.split(' ').next().unwrap().rsplit("::").next().unwrap();
        assert!(code.contains(&format!("fn {name}(")), "{line}");
    }
}

/// A file without its comment lines, whose links may point anywhere.
fn code_of(path: &Path) -> String {
    let text = fs::read_to_string(path).unwrap();
    text.lines().filter(|line| !line.trim_start().starts_with("//")).collect::<Vec<_>>().join("\n")
}
