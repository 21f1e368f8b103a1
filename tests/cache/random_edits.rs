//! The central property: after any sequence of edits, an incremental build equals a clean one.

use std::fs;

use fastrand::Rng;

use crate::support::project::{Project, manifest};
use crate::support::rounds;

const FOLDERS: [&str; 4] = [".", "first", "second", "second/sub"];
const HEADERS: [&str; 3] = ["a.h", "b.h", "c.h"];

/// Adds to a sum, and may look for later headers in each way that there is.
fn header(random: &mut Rng, position: usize) -> String {
    let mut text = format!("sum = sum * 3 + {};\n", random.u8(..10));
    for name in &HEADERS[position..] {
        text += &match random.u8(..7) {
            0 => format!("#include \"{name}\"\n"),
            1 => format!("#include <{name}>\n"),
            2 => format!("#if __has_include(<sub/{name}>)\nsum += 100;\n#endif\n"),
            3 => {
                format!("#if __has_include(\"{name}\") && defined(__gfx900__)\n#include \"{name}\"\n#endif\n")
            }
            4 => format!("#include STRING({name})\n"),
            _ => String::new(),
        };
    }
    text
}

fn kernel(random: &mut Rng) -> String {
    format!(
        "#define STRING(x) #x\n__kernel void k(__global int *out) {{\nint sum = N;\n{}*out = sum;\n}}\n",
        header(random, 0)
    )
}

fn settings(random: &mut Rng) -> String {
    let include =
        if random.bool() { "\"first\", \"second\"" } else { "\"second/sub\", \"second\", \"first\"" };
    manifest(&format!(
        "targets = [\"gfx900\", \"Fiji\"]\ninclude = [{include}]\ndefines = {{ N = {} }}",
        random.u8(..2)
    ))
}

fn edit(project: &Project, random: &mut Rng) {
    let position = random.usize(..HEADERS.len());
    let path = format!("{}/{}", FOLDERS[random.usize(..FOLDERS.len())], HEADERS[position]);
    match random.u8(..12) {
        0 => drop(fs::remove_dir_all(project.path("first"))),
        1 => drop(fs::remove_dir_all(project.path("target"))),
        2 => project.write("targets.toml", settings(random)),
        3 => project.write("k.cl", kernel(random)),
        4 | 5 => drop(fs::remove_file(project.path(&path))),
        _ => project.write(&path, header(random, position + 1)),
    }
}

fn check(seed: u64) {
    let random = &mut Rng::with_seed(seed);
    let project = Project::new(&[("targets.toml", &settings(random)), ("k.cl", &kernel(random))]);
    for (position, name) in HEADERS.iter().enumerate() {
        project.write(&format!("second/{name}"), header(random, position + 1));
    }
    let mut seen = std::collections::HashSet::new();
    for step in 0..rounds(8, 14) {
        (0..3).for_each(|_| edit(&project, random));
        let run = project.build(&[]);
        assert!(project.outputs() == project.clean_outputs(), "seed {seed}, step {step}:\n{}", run.text);
        seen.insert(project.outputs());
    }
    assert!(seen.len() > 3, "the edits of seed {seed} hardly change the output");
}

#[test]
fn first_seed() {
    check(1);
}

#[test]
#[ignore = "needs `cargo xtask test --extended`"]
fn second_seed() {
    check(2);
}
