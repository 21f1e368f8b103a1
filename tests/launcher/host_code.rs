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

#[test]
fn a_depfile_without_system_headers_is_the_compiles_own() {
    let source = "#pragma GCC  target(\"avx2\")\n#ifdef __AVX2__\n#include \"v.h\"\n#else\n#error\n#endif\n";
    let project = logged(&[("k.c", source), ("v.h", "int v;\n"), ("p.c", "int p;\n")]);
    assert_same(&project, "^gcc -MMD -c k.c", &["k.o", "k.d"]).exits(0);
    project.shell("gcc -x c-header v.h");
    assert_same(&project, "^gcc -include v.h -MMD -c p.c", &["p.o", "p.d"]).exits(0);
}

#[test]
fn a_link_on_the_search_path_may_come_to_lead_elsewhere() {
    let header = "const char *f = __FILE__;\n";
    let project = logged(&[("k.c", "#include <h.h>\n"), ("a/h.h", header), ("c/h.h", header)]);
    for (change, options) in [
        ("ln -s a linked", "-isystem $PWD/linked"),
        ("ln -sfn c linked", "-isystem $PWD/linked"),
        ("ln -s a b", "-Ia -isystem b"),
        ("rm b; mkdir b; mv a/h.h b", "-Ia -isystem b"),
        ("echo 'int other;' > a/h.h", "-Ia -isystem b"),
    ] {
        project.shell(change);
        assert_same(&project, &format!("^gcc {options} -MD -c k.c"), &["k.o", "k.d"]).exits(0);
    }
}

#[test]
fn odd_calls_give_what_the_plain_compiler_gives() {
    let project =
        logged(&[("k.c", "#line 1 \"k.y\"\nint f(int unused) { return 1; }\n"), ("bad.c", "bad\n")]);
    for command in [
        "^gcc -x c -c /dev/stdin -o k.o < k.c",
        "^clang-19 -g -grecord-gcc-switches -c k.c",
        "^clang-19 --target=x86_64-apple-darwin -c k.c",
        "MACOSX_DEPLOYMENT_TARGET=11.0 ^clang-19 --target=x86_64-apple-darwin -c k.c",
        "^clang-19 -c k.c --output=other && test ! -e k.o && mv other k.o",
        "^gcc -aux-info=other -c k.c && mv other k.o",
        "^gcc --preprocess -c k.c > k.o",
        "echo one > k.y; ^gcc -Wunused-parameter -c k.c",
        "echo two > k.y; ^gcc -Wunused-parameter -c k.c",
        "echo old > k.o; ^gcc -c bad.c -o k.o",
        "echo old > k.o; ^clang-19 -c bad.c -o k.o",
    ] {
        assert_same(&project, command, &["k.o"]);
    }
}

#[test]
fn a_link_is_not_started_again_by_a_wrapper_that_also_looks_on_path() {
    let project = project();
    project.write(
        "wrapper/gcc",
        "#!/bin/sh\necho wrapped\nexec \"$(which -a gcc | grep -v wrapper/ | head -1)\" \"$@\"\n",
    );
    let line = "chmod +x wrapper/gcc; mkdir links; ln -s $KERNELFAN links/gcc
        PATH=$PWD/links:$PWD/wrapper:$PATH timeout 60 gcc -Iinc -c k.c; test -s k.o";
    assert_eq!(project.shell(line).trim(), "wrapped");
}

#[test]
fn a_header_folder_in_the_build_folder_counts_only_for_the_sources_that_read_it() {
    let project = project();
    project.write("g.c", "#include <generated.h>\n");
    let jobs = |folder: &str, source: &str, change: &str| {
        let call = format!("gcc -I$PWD -I../inc -MD -c ../{source}.c");
        let line = format!(
            "mkdir -p {folder}; cd {folder}; echo 'const char *f = __FILE__;' > generated.h; {change}
            {call} && cat {source}.[od] > plain && $KERNELFAN {call} && cat {source}.[od] | cmp - plain"
        );
        jobs_of(&project, &line, ["compile"])[0]
    };
    assert_eq!(
        [jobs("one", "k", ""), jobs("two", "k", ""), jobs("one", "g", ""), jobs("two", "g", "")],
        [1, 0, 1, 1]
    );
    assert_eq!(jobs("three", "k", "echo '#define VALUE 2' > v.h"), 1);
}

#[test]
fn megabytes_of_messages_are_stored_and_passed_on_whole() {
    let project = logged(&[("k.c", &format!("#warning {}\n", "long ".repeat(100)).repeat(2000))]);
    assert!(assert_same(&project, "^gcc -c k.c", &["k.o"]).text.len() > 1 << 20);
    assert_eq!(take_counts(&project), [1, 0, 1]);
}
