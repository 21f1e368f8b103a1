//! A wrapper or a generator may read anything. What it reads is traced, and what cannot be traced is not reused.

use crate::support::project::{KERNEL, PLAIN, Project};
use crate::support::tools::{llvm, system_path};

/// Runs `REAL` with the option in the file `flags`, and that in the variable `WRAPPER_FLAG`.
pub(crate) const WRAPPER: &str = r#"#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>
int main(int count, char **given) {
    char **words = calloc(count + 3, sizeof *words), **next = words, flag[99];
    *next++ = REAL;
    if (fscanf(fopen("flags", "r"), "%98s", flag) == 1) *next++ = flag;
    if (getenv("WRAPPER_FLAG")) *next++ = getenv("WRAPPER_FLAG");
    while (*++given) *next++ = *given;
    return execvp(*words, words);
}
"#;

#[test]
fn what_a_compiled_wrapper_reads_and_finds_on_path_is_in_the_key() {
    let mut project = Project::with_kernel(KERNEL, "[toolchains.clang]\npath = \"./wrapper\"").cold();
    project.write("wrap.c", WRAPPER);
    project.shell(
        "gcc -DREAL='\"real\"' wrap.c -o wrapper; echo -DVALUE=1 > flags; mkdir ../first ../second ../third
         ln -s $TEST_LLVM19/bin/clang ../second/real; ln -s $TEST_LLVM19/bin/clang ../third/real",
    );
    let [first, second, third] =
        ["first", "second", "third"].map(|name| project.beside(name).display().to_string());
    project.set_variable("PATH", format!("{first}:{second}:{}", system_path()));
    project.assert_rebuilds("flags changed", || project.write("flags", "-DVALUE=2"));
    project
        .assert_rebuilds("first/real appeared", || project.link("../first/real", &(llvm(22) + "/bin/clang")));
    project.built().compiles(0);
    let before = project.outputs();
    project.set_variable("PATH", format!("{third}:{first}:{second}:{}", system_path()));
    project.built().compiles(1);
    assert!(project.outputs() != before);
}

fn generating(command: &str) -> Project {
    let step = format!("[[generate]]\ncommand = '{command} > v.h'\noutputs = ['v.h']\nenv = ['HOME']");
    Project::with_kernel(&format!("#include \"v.h\"\n{KERNEL}"), &step)
}

#[test]
fn a_generator_runs_again_after_a_python_package_or_a_called_program_changes() {
    let project = generating("PYTHONPATH=$HOME/site python3 table.py").cold();
    project.write(
        "table.py",
        "import os, tiles\nprint('#define VALUE', tiles.A, '+', os.popen('$HOME/tool').read())",
    );
    project.write("../site/tiles.py", "A = 1");
    project.shell("printf '#!/bin/sh\\necho 1' > ../tool; chmod +x ../tool");
    // Python writes its bytecode in the first run, and reads only that in the second.
    project.built();
    project.built();
    project.built().says_times("Generating", 0);
    project.write("../site/tiles.py", "A = 22");
    project.run(&["explain"]).says("tiles.py changed");
    project.run(&["clean"]).exits(0);
    project.built();
    project.built();
    project.shell("sed -i s/1/3/ ../tool");
    project.built();
    assert_eq!(project.read("v.h").trim(), "#define VALUE 22 + 3");
}

#[test]
fn a_generator_that_asks_a_server_runs_in_every_build_and_its_equal_output_compiles_nothing() {
    let server = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let project = generating("bash ask.sh");
    let port = server.local_addr().unwrap().port();
    project.write("ask.sh", format!("exec 3<>/dev/tcp/127.0.0.1/{port}; echo '#define VALUE 1'"));
    project.built().compiles(1);
    project.run(&["explain"]).says("it connects to a server");
    project.built().says("Generating v.h").compiles(0);
    crate::manifest::generating::embed(&project).exits(0).says("kernelfan-cannot-track");
}

#[test]
fn where_tracing_is_refused_a_generator_runs_in_every_build() {
    let project = generating("echo \"#define VALUE 1\"");
    // A process can have only one tracer.
    for _ in 0..2 {
        assert!(
            project
                .shell("strace -f -e trace=none -o /dev/null $KERNELFAN build 2>&1")
                .contains("Generating")
        );
    }
}

#[test]
fn a_pasted_has_include_is_never_stale() {
    let test = "#define CAT(a, b) a##b\n#if CAT(__has_, include)(\"x.h\")\n#define VALUE 2\n#else\n#define VALUE 1\n#endif\n";
    let project = Project::with_kernel(&format!("{test}{KERNEL}"), "").cold();
    project.assert_rebuilds("macros may paste __has_include", || project.write("x.h", ""));
}

#[test]
fn a_recheck_fails_on_a_result_that_it_cannot_store_and_withdraws_the_old_one() {
    let mut project = Project::with_kernel(PLAIN, "").cold();
    // A trace leaves out all below /proc, so this marker stands in for a change that no key has.
    let marker = format!("/proc/self/root{}", project.beside("marker").display());
    project.script_compiler(&format!("test ! -e {marker} || set -- -O0 \"$@\" -O0 -include ../late.h"));
    project.built();
    let stale = project.outputs();
    project.write("../marker", "");
    project.write("../late.h", "constant char date[] = __DATE__;");
    project.build(&["--recheck"]).exits(1).says("differs from the cached one");
    project.shell("rm -r target");
    project.built().compiles(1);
    assert!(project.outputs() != stale);
}
