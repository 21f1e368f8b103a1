//! However an input of a launched compile changes, the next call gives the plain compiler's bytes.

use std::fs;

use super::calls::{hip, jobs_of, logged, run_line};
use crate::support::cases;
use crate::support::project::Project;

const ONE: &str = "#define VALUE 1\n";
const TWO: &str = "#define VALUE 2\n";

/// Both compilers, to device code. HIP goes without its headers, which are most of its time.
fn compilers() -> [String; 2] {
    let clang = hip();
    let hip_text = format!(
        "{clang} --offload-arch=gfx900 --offload-device-only --no-gpu-bundle-output -nogpuinc -c -x hip"
    );
    ["nvcc -std=c++14 -ptx".into(), hip_text]
}

fn including(directives: &str) -> Project {
    logged(&[("k.cu", &format!("{directives}\n__attribute__((global)) void k(int *v) {{ *v = VALUE; }}\n"))])
}

/// The call is cached, and after the shell has run `change`, it gives other bytes: those of the plain compiler.
#[track_caller]
fn assert_follows(project: &Project, call: &str, change: &str) {
    let launched = format!("$KERNELFAN {call} k.cu -o out");
    jobs_of(project, &launched, []);
    assert_eq!(jobs_of(project, &launched, ["list-steps"]), [0], "{call} was not cached");
    let before = fs::read(project.path("out")).unwrap();
    jobs_of(project, &format!("{change}; {launched} && mv out launched && {call} k.cu -o out"), []);
    let [ours, plain] = ["launched", "out"].map(|name| fs::read(project.path(name)).unwrap());
    assert!(plain != before, "`{change}` made no difference to {call}");
    assert!(ours == plain, "{call} is stale after `{change}`");
}

#[test]
fn a_header_edit_is_seen_however_the_header_is_reached() {
    for compiler in compilers() {
        for (directives, flags, header) in cases(
            &[0, 1],
            [
                ("#include <v.h>", "-isystem sys", "sys/v.h"),
                ("#include NAME", "'-DNAME=\"v.h\"'", "v.h"),
                ("", "-include v.h", "v.h"),
                ("#include \"../outside/v.h\"", "", "../outside/v.h"),
            ],
        ) {
            let project = including(directives);
            project.write(header, ONE);
            // The length and the time stay as they were.
            let edit =
                format!("cp -p {header} ../old; echo '#define VALUE 2' > {header}; touch -r ../old {header}");
            assert_follows(&project, &format!("{compiler} {flags}"), &edit);
        }
    }
}

#[test]
fn a_new_header_a_moved_link_and_a_has_include_are_seen() {
    for compiler in cases(&[1], compilers()) {
        let project = including(
            "#include <v.h>\n#if __has_include(\"extra.h\")\n#undef VALUE\n#define VALUE 9\n#endif",
        );
        project.write("one/v.h", ONE);
        project.write("two/v.h", TWO);
        project.link("inc", "one");
        let call = format!("{compiler} -I$PWD/missing -Iinc");
        for change in ["ln -sfn two inc", "mkdir missing; cp one/v.h missing", "touch extra.h", "rm extra.h"]
        {
            assert_follows(&project, &call, change);
        }
    }
}

#[test]
fn a_response_file_and_the_variables_that_steer_a_compiler_are_seen() {
    for (compiler, option) in compilers().into_iter().zip(["-optf ", "@"]) {
        let mut project =
            including("#include <v.h>\n#ifdef OTHER\n#undef VALUE\n#define VALUE OTHER\n#endif");
        project.write("one/v.h", ONE);
        project.write("two/v.h", TWO);
        project.write("a.rsp", "");
        project.set_variable("CPATH", "one");
        let call = format!("{compiler} {option}a.rsp");
        for change in cases(
            &[0, 2],
            [
                "export CPATH=two",
                "echo -DOTHER=3 > a.rsp",
                "echo '\"-DOTHER=4\"' > a.rsp",
                "sed -i s/4/5/ a.rsp",
            ],
        ) {
            assert_follows(&project, &call, change);
        }
    }
    assert_follows(&including(""), "nvcc -std=c++14 -ptx -DVALUE=1", "export NVCC_APPEND_FLAGS=-arch=sm_90");
}

#[test]
fn another_host_compiler_is_seen() {
    let project = including("#ifdef __clang__\n#define VALUE 2\n#else\n#define VALUE 1\n#endif");
    project.shell("mkdir bin");
    assert_follows(&project, "nvcc -ptx", "export NVCC_CCBIN=clang++-19");
    project.link("bin/host++", "/usr/bin/g++");
    assert_follows(
        &project,
        "nvcc -std=c++14 -ptx -ccbin $PWD/bin/host++",
        "ln -sfn $TEST_LLVM19/bin/clang++ bin/host++",
    );
}

#[test]
fn what_cannot_be_tracked_is_compiled_every_time_and_an_error_heals() {
    for compiler in compilers() {
        let (project, line) = (including("#include \"v.h\""), format!("$KERNELFAN {compiler} k.cu -o out"));
        assert_ne!(run_line(&project, &line).code, 0);
        project.write("v.h", "#define VALUE __TIME__[0]\n");
        assert_eq!([(); 2].map(|()| jobs_of(&project, &line, ["list-steps"])), [[1]; 2]);
    }
}
