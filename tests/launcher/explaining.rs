//! `explain`, `profile` and `cache stats` for the launcher's calls.

use super::calls::{logged, run_line};
use crate::support::project::{PLAIN, Project};

const HEADER: &str = "struct context { int size; };\n__device__ inline int twice(int n) { return 2 * n; }\n";
const SOURCE: &str = "#include \"v.h\"\n__global__ void k(int *v) { *v = twice(*v); }\nint size() { return sizeof(context); }\n";
const ARCHS: &str = "-gencode arch=compute_80,code=sm_80 -gencode arch=compute_90,code=sm_90";

#[test]
fn explain_names_the_declaration_for_each_step_and_profile_the_cost_of_each_arch() {
    let project = logged(&[("k.cu", SOURCE), ("v.h", HEADER), ("host.c", "int a;")]);
    project.write(
        "Makefile",
        format!("all:\n\t$(KERNELFAN) gcc -c host.c\n\t$(KERNELFAN) nvcc {ARCHS} -c k.cu\n"),
    );
    project.shell("make");
    project.run(&["explain", "k.o"]).exits(0).says("It was a miss").says("this is the first compile");
    let profile =
        project.run(&["profile", "--html", "p.html", "--trace", "p.json", "--format=json"]).exits(0).json();
    let column = |table: &str, key: &str| {
        Vec::from_iter(profile[table].as_array().unwrap().iter().map(|row| row[key].as_str().unwrap()))
    };
    assert_eq!(column("sources", "name"), ["k.cu", "host.c"]);
    assert_eq!(column("critical-path", "role").last(), Some(&"host-assemble"));
    for arch in profile["archs"].as_array().unwrap() {
        // Its preprocessor, cicc and ptxas.
        assert!(
            arch["jobs"] == 3 && arch["seconds-saved-without"] == arch["seconds"] && arch["peak-memory"] != 0,
            "{arch}"
        );
    }
    let trace: serde_json::Value = serde_json::from_str(&project.read("p.json")).unwrap();
    assert_eq!(trace["traceEvents"].as_array().unwrap().len(), column("jobs", "role").len());
    assert!(project.read("p.html").contains("k.cu device-compile sm_90"));

    project.edit("v.h", "int size;", "int size, added;");
    project.shell("make");
    let steps = |words: &str| {
        let text = project.run(&["explain", "k.cu"]).exits(0).says("It was a partial hit").says(words).text;
        text.split_whitespace().collect::<Vec<_>>().join(" ")
    };
    assert!(steps("v.h changed in context").contains("assemble sm_90 cached"));
    project
        .run(&["profile", "--trace", "p.json"])
        .exits(0)
        .says("2 compiles in")
        .says("1 from the cache, 1 partly");
    project.edit("v.h", "2 * n", "3 * n");
    project.shell("make");
    let text = steps("v.h changed in twice");
    assert!(
        text.contains("host-compile cached") && text.contains("it got another file from device-compile"),
        "{text}"
    );
    project.run(&["explain", "host.o"]).says("It was a whole hit");
    project
        .run(&["cache", "stats", "--format=markdown"])
        .says("| partial hits | 2 (33%) |")
        .says("| time saved | ");
    assert!(project.run(&["cache", "stats", "--format=json"]).json()["seconds-saved"].as_f64() > Some(0.1));
}

#[test]
fn explain_names_the_flag_the_variable_the_tool_or_the_header_that_is_new() {
    let project = logged(&[("k.c", "#include <v.h>\n"), ("inc/v.h", ""), ("first/.keep", "")]);
    project.link("cc", "/usr/bin/gcc");
    let explained = |before: &str, flags: &str| {
        project.shell(&format!("{before} $KERNELFAN ./cc {flags} -Ifirst -Iinc -c k.c"));
        project.run(&["explain", "k.o"]).exits(0)
    };
    explained("", "-O1");
    explained("", "-O2")
        .says("the command now has -O2")
        .says("no longer has -O1")
        .says("its command changed");
    explained("touch first/v.h;", "-O2").says("it now reads first/v.h").says("it no longer reads inc/v.h");
    let variable = explained("CPATH=secret", "-O2").says("CPATH changed");
    assert!(!variable.text.contains("secret"));
    explained(&format!("ln -sf {} cc;", crate::support::tools::clang()), "-O2")
        .says("the tool cc changed")
        .says("a tool changed");
    project.run(&["explain", "other.o"]).exits(2).says("the launcher has no compile of other.o on record");
}

#[test]
fn profile_shows_a_manifests_last_build_and_replaces_no_other_file() {
    let project = Project::with_kernel(PLAIN, "targets = ['gfx900', 'gfx906']");
    project.run(&["profile"]).exits(2).says("no build is on record");
    project.built();
    project
        .run(&["profile"])
        .exits(0)
        .says("2 compiles in")
        .says("k.cl")
        .says("gfx906")
        .says("Critical path");
    run_line(&project, "$KERNELFAN profile --trace k.cl").exits(2).says("--trace would replace k.cl");
    assert_eq!(project.read("k.cl"), PLAIN);
}
