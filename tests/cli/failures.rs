//! Each kind of failure is distinguished, reported once, and stops nothing else.

use crate::support::project::{PLAIN, Project, Run, strings};

fn cause(run: &Run) -> &str {
    run.units()[0]["problem"]["cause"].as_str().unwrap()
}

#[test]
fn a_typo_prints_once_and_replays_from_the_cache() {
    let project = Project::with_kernel(
        "__kernel void k(__global int *out) { *out = tpyo; }\n",
        "targets = [\"Fiji\", \"Baffin\", \"gfx900\"]",
    );
    project.write("good.cl", PLAIN);
    let first = project
        .build(&[])
        .exits(1)
        .says_times("undeclared identifier 'tpyo'", 1)
        .says("affects: k on Fiji, Baffin, gfx900");
    let first =
        first.says(&format!("repeat: {} ", crate::support::tools::clang())).says("3 succeeded, 3 failed");
    let words = strings(&first.units()[3]["command"]);
    Run::from(project.program(words[0]).args(&words[1..]).output().unwrap())
        .exits(1)
        .says("undeclared identifier 'tpyo'");

    project.shell("rm -r target");
    let replayed = project.build(&[]).exits(1).compiles(0);
    assert_eq!(replayed.column("diagnostics"), first.column("diagnostics"));
}

#[test]
fn a_warning_in_a_shared_header_prints_once_also_on_a_hit() {
    let source = format!("#include \"shared.h\"\n{PLAIN}");
    let project = Project::with_kernel(&source, "");
    project.write("other.cl", format!("\n{source}"));
    project.write("shared.h", "#warning careful\n");
    for compiles in [2, 0] {
        project
            .built()
            .compiles(compiles)
            .says_times("warning: careful", 1)
            .says("affects: k, other on gfx900");
    }
}

#[test]
fn a_real_crash_is_called_one_and_never_cached() {
    let project = Project::with_kernel(
        "#ifdef __gfx900__\n#pragma clang __debug crash\n#endif\n",
        "targets = [\"gfx900\", \"Fiji\"]",
    );
    let run = project
        .build(&[])
        .exits(1)
        .says("error: the compiler crashed")
        .says("repeat: ")
        .says("1 succeeded, 1 failed");
    assert_eq!(cause(&run), "crash");
    project.build(&[]).exits(1).compiles(1);
}

#[test]
fn a_missing_compiler_or_library_says_what_to_do() {
    let project = Project::with_kernel(PLAIN, "[toolchains.clang]\npath = \"clang-999\"");
    let run = project
        .build(&[])
        .exits(1)
        .says("no toolchain")
        .says("clang-999 was not found")
        .says("hint: [toolchains.clang] names it");
    assert_eq!(cause(&run), "missing-toolchain");
    project.edit("targets.toml", "path = \"clang-999\"", "device-libs = \"nowhere\"");
    project.build(&[]).exits(1).says("there are no ROCm device libraries in nowhere");
}

#[test]
fn a_refused_flag_is_named() {
    Project::with_kernel(PLAIN, "flags = [\"--no-such-flag\"]")
        .build(&[])
        .exits(1)
        .says("unknown argument: '--no-such-flag'");
}

#[test]
fn exit_status_zero_without_the_right_code_object_is_a_failure() {
    for (script, flaw) in [
        ("exit 0", "was not written"),
        (": > $OUT; exit 0", "is empty"),
        ("echo text > $OUT; exit 0", "is not an AMD code object"),
        ("real \"$@\" -mcpu=gfx906; exit 0", "not gfx900"),
        ("real \"$@\" -c; exit 0", "is not linked"),
        ("real \"$@\"; truncate -s -100 $OUT; exit 0", "is cut short"),
    ] {
        let mut project = Project::with_kernel(PLAIN, "");
        project.script_compiler(script);
        assert_eq!(cause(&project.build(&[]).exits(1).says(flaw)), "bad-output");
        assert!(project.outputs().is_empty());
        project.build(&[]).exits(1).compiles(1);
    }
}

#[test]
fn fail_fast_leaves_the_rest_and_says_so() {
    let project = Project::with_kernel("nonsense", "targets = [\"gcn2\"]");
    let run =
        project.build(&["--fail-fast", "-j1"]).exits(1).says("0 succeeded, 1 failed. (0 cached, 5 skipped");
    assert!(run.column("reason").iter().any(|reason| reason.starts_with("the build ended before it")));
}

#[test]
fn an_error_that_contains_the_word_warning_is_still_an_error() {
    let mut project = Project::with_kernel("__kernel void k(__global int *out) { *out = warning; }\n", "");
    project.set_variable("GITHUB_ACTIONS", "true");
    project.run(&["build"]).exits(1).says("::error file=k.cl,line=1,col=45::").says_times("::warning", 0);
}
