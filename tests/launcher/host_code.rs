//! Plain C and C++ through the launcher.

use super::calls::{assert_same, jobs_of, logged, run_line, take_counts};
use crate::support::project::Project;

fn project() -> Project {
    let source = "#include <stddef.h>\n#include <v.h>\nint f(int unused) { return VALUE; }\n";
    logged(&[("k.c", source), ("inc/v.h", "#define VALUE 1\n"), ("out/.keep", ""), ("second/.keep", "")])
}

#[test]
fn gcc_and_clang_give_their_own_object_depfile_and_messages() {
    let project = project();
    project.link("cc", &crate::support::tools::clang());
    for (command, files) in [
        (
            "^cc -O2 -Wunused-parameter -Iinc -MD -MT out/k.o -MF out/k.d -o out/k.o -c k.c",
            ["out/k.o", "out/k.d"],
        ),
        (
            "LANG=C.UTF-8 ^g++ -g -Wunused-parameter -Iinc -MMD -MP -c $PWD/k.c -o ./out/k.o",
            ["out/k.o", "out/k.d"],
        ),
        ("^clang++-19 -Wunused-parameter -isystem inc -MMD -MT a -MQ 'b$' -c k.c", ["k.o", "k.d"]),
        (
            "^./cc -Wunused-parameter -fdiagnostics-color=always -march=native -Iinc -MD -c k.c",
            ["k.o", "k.d"],
        ),
    ] {
        assert_same(&project, command, &files).exits(0).says("unused parameter");
        assert_eq!(take_counts(&project), [1, 0, 1], "{command}");
    }
    // The stored depfile serves another target of the same length.
    assert_same(
        &project,
        "^cc -O2 -Wunused-parameter -Iinc -MD -MT out/j.o -MF out/j.d -o out/j.o -c k.c",
        &["out/j.o", "out/j.d"],
    );
    assert_eq!(take_counts(&project), [2, 0, 0]);
    assert_same(&project, "^gcc -c k.c", &["k.o"]).exits(1).says("v.h: No such file");
    assert_eq!(take_counts(&project), [0; 3]);
}

#[test]
fn a_hit_starts_no_thread_and_no_process_and_sees_each_change() {
    let project = project();
    let call = "gcc -Ifirst -Iinc -Isecond -B bin/ -c k.c";
    for change in [
        "true",
        "echo '#define VALUE 2' > ../v.h; touch -r inc/v.h ../v.h; cp -p ../v.h inc",
        "mkdir first; echo '#define VALUE 3' > first/v.h",
        "rm first/v.h; echo '#define VALUE 4' > inc/v.h",
        "mkdir bin; printf '#!/bin/sh\\nexec as --defsym new=1 \"$@\"' > bin/as; chmod +x bin/as",
    ] {
        assert_eq!(
            jobs_of(
                &project,
                &format!("{change}; $KERNELFAN {call} -o ours.o && {call} && cmp k.o ours.o"),
                ["compile"]
            ),
            [1],
            "{change}"
        );
        let trace = project.shell(&format!(
            "touch k.c second/v.h; strace -f -e trace=%process $KERNELFAN {call} -o ours.o 2>&1"
        ));
        assert_eq!(
            trace.lines().filter(|line| line.contains("clone") || line.contains("fork")).count(),
            0,
            "{trace}"
        );
    }
}

#[test]
fn a_comment_that_gcc_reads_is_not_taken_for_a_rewording() {
    let source = "int f(int n) { switch (n) { case 1: n++;\n// falls through\ncase 2: n++; } return n; }\n";
    let project = logged(&[("k.c", source)]);
    assert_eq!(run_line(&project, "$KERNELFAN gcc -Wextra -c k.c").exits(0).text, "");
    project.edit("k.c", "falls through", "goes on");
    run_line(&project, "$KERNELFAN gcc -Wextra -c k.c").says("may fall through");
}

#[test]
fn standard_output_stays_standard_output() {
    let project = project();
    project.edit("k.c", "int f", "__asm__(\".print \\\"from the assembler\\\"\");\nint f");
    let plain = assert_same(&project, "^gcc -Wunused-parameter -Iinc -c k.c 2> errors", &["k.o", "errors"]);
    assert_eq!(plain.stdout, "from the assembler\n");
    assert_eq!(take_counts(&project), [1, 0, 1]);
}

#[test]
fn a_terminal_gets_colour_from_the_same_result_that_a_log_gets_without() {
    let project = project();
    project.write("k.cu", "__global__ void k() { int unused; }");
    for (command, coloured) in [
        ("gcc -Wunused-parameter -Iinc -c k.c", "\x1b[01;35m\x1b[Kwarning"),
        ("clang-19 -Wunused-parameter -Iinc -c k.c", "\x1b[0;1;35mwarning"),
        ("nvcc -ptx k.cu", "\x1b[01;35mwarning"),
    ] {
        let logged = run_line(&project, &format!("$KERNELFAN {command}")).says("warning");
        assert!(!logged.text.contains('\x1b'), "{}", logged.text);
        run_line(&project, &format!("TERM=xterm script -qc '$KERNELFAN {command}' /dev/null")).says(coloured);
        assert_eq!(take_counts(&project), [1, 0, 1]);
    }
}

#[test]
fn the_variables_turn_the_cache_off_and_fill_it_again() {
    let (project, call) = (project(), "$KERNELFAN gcc -Iinc -c k.c");
    project.shell(&format!("KERNELFAN_DISABLE=1 {call}; test -s k.o"));
    assert_eq!(take_counts(&project), [0; 3]);
    project.shell(&format!("{call}; KERNELFAN_RECACHE=1 {call}"));
    project.run(&["explain", "k.o"]).says("KERNELFAN_RECACHE is set");
    project.shell(&format!("KERNELFAN_DISABLE=0 KERNELFAN_RECHECK=1 {call}"));
    assert_eq!(take_counts(&project), [1, 0, 2]);
}
