//! A host finds the same code for a GPU in Rust, in C and with the manual's Python.

use std::sync::OnceLock;

use serde_json::{Value, json};

use crate::support::project::Project;
use crate::support::tools::newer_libraries;

const TARGETS: [&str; 13] = [
    "Fiji",
    "gfx803",
    "gfx90a",
    "gfx90a:xnack-",
    "gfx1031",
    "gfx10-3-generic",
    "sm_80",
    "sm_86",
    "sm_90a",
    "sm_100f",
    "compute_80",
    "compute_90",
    "tgllp",
];
/// A device as its driver names it, and the target whose code it gets.
const CASES: [(&str, &str); 22] = [
    ("Fiji", "Fiji"),
    ("FIJI ", "Fiji"),
    ("gfx803", "gfx803"),
    ("gfx90a", "gfx90a"),
    ("gfx90a:sramecc+:xnack+", "gfx90a"),
    ("amdgcn-amd-amdhsa--gfx90a:sramecc+:xnack-", "gfx90a:xnack-"),
    ("gfx1031", "gfx1031"),
    ("gfx1036", "gfx10-3-generic"),
    ("gfx103", "none"),
    ("gfx1100", "none"),
    ("sm_75", "none"),
    ("8.0", "sm_80"),
    ("sm_89", "sm_86"),
    ("8.7", "compute_80"),
    ("9.0", "sm_90a"),
    ("10.3", "sm_100f"),
    ("sm_110", "compute_90"),
    ("12.0", "compute_90"),
    ("tgllp", "tgllp"),
    ("sm_", "none"),
    ("sm_99999999999999999999", "none"),
    ("", "none"),
];
const SOURCE: &str = "__attribute__((reqd_work_group_size(8, 4, 1)))
kernel void k(global float *out, local float *tile, short count) { *out = *tile + count; }\n";
const PROGRAM: &str = r#"#include <stdio.h>
#include "dist/kernels.h"
int main(int count, char **devices) {
    while (--count) {
        const struct kernels_code *code = kernels_find("k", *++devices);
        puts(code ? code->target : "none");
    }
    return kernels_find("other", "Fiji") != NULL;
}
"#;

/// The text that `embed` writes, with the table of a package.
#[allow(unreachable_pub, reason = "the file is made to be a part of a public module")]
mod embedded {
    use std::sync::LazyLock;

    include!("../../crates/kernelfan/src/embed/interface.rs");
    include!("../../crates/kernelfan-model/src/lookup.rs");

    static BUNDLES: [Bundle; 0] = [];
    static ALL: LazyLock<Vec<Code>> = LazyLock::new(|| {
        let code = |target| {
            let unit = super::INDEX.wait()["units"]
                .as_array()
                .unwrap()
                .iter()
                .find(|unit| unit["target"] == target)
                .unwrap();
            let (arch, covered) =
                (unit["arch"].as_str().unwrap(), crate::support::project::strings(&unit["covers"]).leak());
            Code { kernel: "k", target, arch, bytes: &[], ptx: None, with_nul: "", covered }
        };
        super::TARGETS.map(code).into()
    });
}

static INDEX: OnceLock<Value> = OnceLock::new();

#[test]
fn three_languages_choose_alike_and_the_index_says_how_to_launch() {
    let mut project = Project::with_kernel(SOURCE, &format!("targets = {TARGETS:?}"));
    project.set_variable("HIP_DEVICE_LIB_PATH", newer_libraries());
    project.run(&["package", "-o", "dist", "--header"]).exits(0);
    let index = INDEX.get_or_init(|| serde_json::from_str(&project.read("dist/index.json")).unwrap());
    let (devices, expected) = (CASES.map(|case| case.0), CASES.map(|case| case.1));
    assert_eq!(
        devices.map(|device| embedded::find("k", device).map_or("none", |code| code.target)),
        expected
    );

    project.write("find.c", PROGRAM);
    project.shell("gcc -std=c99 -Wall -Wextra -Werror -fsanitize=address find.c -o find; g++ -Wall -Werror -fsyntax-only -xc++ find.c");
    let printing = "import sys\nfor device in sys.argv[1:]: print((find(json.load(open('dist/index.json')), 'k', device) or {'target': 'none'})['target'])";
    project.write("find.py", crate::manual::recipes::block("releases.md", "python") + printing);
    for command in [&["./find"][..], &["python3", "find.py"]] {
        let found = crate::support::tools::output_of(project.program("env").args(command).args(devices));
        assert_eq!(Vec::from_iter(found.lines()), expected, "{command:?}");
    }

    let function = |target: &str| {
        &index["units"].as_array().unwrap().iter().find(|unit| unit["target"] == target).unwrap()["functions"]
            [0]
    };
    let column = |target: &str, key: &str| {
        Value::from_iter(
            function(target)["arguments"].as_array().unwrap().iter().map(|argument| argument[key].clone()),
        )
    };
    assert_eq!([&function("gfx90a")["workgroup"], &function("tgllp")["workgroup"]], [&json!([8, 4, 1]); 2]);
    assert_eq!(column("gfx90a", "name"), json!(["out", "tile", "count"]));
    for target in ["gfx90a", "tgllp"] {
        assert_eq!(column(target, "kind"), json!(["pointer", "shared", "value"]), "{target}");
    }
    for target in ["sm_80", "compute_80"] {
        assert_eq!(column(target, "size"), json!([8, 8, 2]), "{target}");
    }
}
