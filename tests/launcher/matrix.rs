//! A seeded matrix of flags, variables and edits gives the same through the launcher as through the plain compiler.

use super::calls::{contents, jobs_of, logged, run_line, take_counts};
use crate::support::cases;
use crate::support::project::Project;

/// It needs no vendor's headers, and shows its lines, its folder and a lambda's place in the output.
const SOURCE: &str = r#"#include <v.h>
#include "near.h"
#line 1 "k.in"
#ifndef WIDTH
#define WIDTH 1
#endif
template <class F> const char *name(F) { return __PRETTY_FUNCTION__; }
const char *lambda() { return name([] {}); }
int host(int *p) { return *p + VALUE; }
__attribute__((device)) int scale(int *p) { return *p * VALUE * WIDTH + near(); }
"#;
const NEAR: &str = "__attribute__((device)) inline int near() { return 1; }\n";

const EDITS: [&str; 10] = [
    "sed -i '4i // A comment.' k.cu",
    "sed -i '1i // A comment.' near.h",
    "sed -i 's/return 1/return __LINE__/; 1i\\\\' near.h",
    "echo \"#define VALUE $(wc -c < k.cu)\" > inc/v.h",
    "mkdir -p first; echo '#define VALUE 7' > first/v.h",
    "sed -i 's/int host(int \\*p) {/& int unused;/' k.cu",
    "echo '#warning mind this' >> near.h",
    "echo 'int broken = tpyo;' >> k.cu",
    "cp -r . ../other; cd ../other",
    "touch k.cu",
];

struct Compiler {
    command: &'static str,
    flags: &'static [&'static str],
    variables: &'static [&'static str],
}

const NVCC: Compiler = Compiler {
    command: "nvcc -std=c++14 -Ifirst -Iinc -c",
    flags: &[
        "-O3 --use_fast_math",
        "-ccbin clang++-19",
        "-arch=sm_80 -dlto",
        "-rdc=true",
        "-lineinfo",
        "-g",
        "-Xcompiler @debug.rsp",
        // Other checks would also name nvcc's temporary files, which differ in each run.
        "-Xcompiler -Wall,-fsanitize=signed-integer-overflow",
        "-Xcicc -generate-line-info",
        "-Werror all-warnings",
        "-MP",
    ],
    variables: &[
        "NV_NVVM_VERSION=nvvm-latest",
        "NVCC_APPEND_FLAGS=-DWIDTH=64",
        "PTXAS_FLAGS=-O1",
        "LANG=C.UTF-8",
        "TZ=Pacific/Kiritimati",
        "UNRELATED=1",
    ],
};

const CLANG: Compiler = Compiler {
    command: "clang-19 -nogpuinc -nogpulib --offload-arch=gfx900 -Iinc -x hip -c",
    flags: &["-O2", "-g", "@debug.rsp", "-fgpu-rdc", "-Wall -Werror", "--offload-arch=gfx906", "-MP"],
    variables: &[
        "CPATH=first",
        "LLVM_OVERRIDE_PRODUCER=other",
        "COMPRESSED_BUNDLE_FORMAT_VERSION=2",
        "UNRELATED=1",
    ],
};

const GCC: Compiler = Compiler {
    command: "g++ -Ifirst -Iinc -Wno-attributes -x c++ -c",
    flags: &[
        "-O2",
        "-g",
        "@debug.rsp",
        "-Wall -Werror",
        "-MP",
        "-march=native",
        "-include cstddef",
        "-MQ 'a$ b'",
    ],
    variables: &["CPLUS_INCLUDE_PATH=first", "LANG=C.UTF-8", "GCC_COLORS=", "UNRELATED=1"],
};

fn project() -> Project {
    logged(&[("k.cu", SOURCE), ("near.h", NEAR), ("inc/v.h", "#define VALUE 1\n"), ("debug.rsp", "-g")])
}

/// The status, the messages, the depfile and the object.
fn observe(project: &Project, line: &str) -> [String; 4] {
    let run = run_line(project, &format!("rm -f k.o k.d; {line} -MD -MF k.d k.cu -o k.o"));
    let object = match run.code {
        // nvcc's debug information names its temporary files, so of that only the rows of the line table are compared.
        0 if line.contains("nvcc") => {
            project.shell("llvm-dwarfdump-19 --debug-line k.o | grep ^0x | cut -c1-32; llvm-strip-19 -g k.o")
                + &contents(project, "k.o")
        }
        0 => contents(project, "k.o"),
        _ => String::new(),
    };
    let depfile = if run.code == 0 { project.read("k.d") } else { String::new() };
    [run.code.to_string(), run.text, depfile, object]
}

/// Builds through the launcher, and then compares with the plain compiler after each of the `edits`.
#[track_caller]
fn assert_same_after(variable: &str, command: &str, edits: &[&str]) {
    let mut project = project();
    observe(&project, &format!("{variable} $KERNELFAN {command}"));
    for edit in edits {
        project.root = project.shell(&format!("{edit}; pwd")).trim().into();
        let [ours, plain] =
            ["$KERNELFAN", ""].map(|launcher| observe(&project, &format!("{variable} {launcher} {command}")));
        for (ours, plain) in ours.iter().zip(&plain) {
            let differing = ours.lines().zip(plain.lines()).find(|(ours, plain)| ours != plain);
            assert!(
                ours == plain,
                "{variable} {command} after `{edit}` of {edits:?} differs at {differing:?}"
            );
        }
    }
    take_counts(&project);
}

fn run_matrix(compiler: &Compiler, seeds: std::ops::Range<u64>) {
    for seed in seeds {
        let mut random = fastrand::Rng::with_seed(seed);
        let flags = random.choose_multiple(compiler.flags.iter().copied(), 2).join(" ");
        // nvcc itself refuses to be asked twice for line tables.
        if flags.contains("-lineinfo") && flags.contains("-generate-line-info") {
            continue;
        }
        let variable = random.choice(compiler.variables).unwrap();
        let mut edits = EDITS;
        random.shuffle(&mut edits);
        assert_same_after(variable, &format!("{} {flags}", compiler.command), &edits[..3]);
    }
}

#[test]
fn random_calls_of_nvcc() {
    run_matrix(&NVCC, 0..1);
}

#[test]
fn random_calls_of_clang() {
    run_matrix(&CLANG, 0..2);
}

#[test]
fn random_calls_of_gcc() {
    run_matrix(&GCC, 0..3);
}

#[test]
#[ignore = "it takes minutes, so `cargo xtask test --extended` runs it"]
fn many_random_calls() {
    run_matrix(&NVCC, 1..30);
    run_matrix(&CLANG, 2..40);
    run_matrix(&GCC, 3..60);
}

#[test]
fn a_comment_moves_every_line_number_that_reaches_the_output() {
    for flags in cases(&[0], ["-ccbin clang++-19", "-arch=sm_80 -dlto", "-Xcompiler @debug.rsp"]) {
        assert_same_after("NV_NVVM_VERSION=nvvm-latest", &format!("{} {flags}", NVCC.command), &EDITS[..1]);
    }
}

#[test]
fn a_header_that_appears_in_a_folder_of_one_pass_is_seen() {
    for pass in ["host", "gfx906"] {
        let command =
            CLANG.command.replace("-Iinc", &format!("--offload-arch=gfx906 -Xarch_{pass} -Ifirst -Iinc"));
        assert_same_after("", &command, &EDITS[4..5]);
    }
}

#[test]
fn link_time_code_names_the_header_of_its_own_build_folder() {
    let project = logged(&[("k.cu", "#include \"near.h\"\n"), ("a/near.h", NEAR), ("b/near.h", NEAR)]);
    project.write("k.cu", "#include \"near.h\"\n__global__ void k(int *p) { *p = near(); }");
    let call = "nvcc -lineinfo -I. -dc -gencode arch=compute_80,code=lto_80 $PWD/../k.cu"
        .replace("$PWD/..", "$OLDPWD");
    project.shell(&format!("cp cuda_runtime.h a && cp cuda_runtime.h b; (cd a; $KERNELFAN {call}); cd b; $KERNELFAN {call}; {call} -o plain.o"));
    assert_eq!(contents(&project, "b/k.o"), contents(&project, "b/plain.o"));
}

#[test]
fn two_objects_of_a_source_without_external_definitions_link_and_each_is_cached() {
    let project = logged(&[("k.cu", "template <class V> __global__ void fill(V *p) { *p = 1; }\n")]);
    project.shell("$KERNELFAN nvcc -dc k.cu -o a.o; $KERNELFAN nvcc -dc k.cu -o b.o");
    assert_eq!(jobs_of(&project, "$KERNELFAN nvcc -dc k.cu -o a.o", ["preprocess"]), [0]);
    let [a, b] =
        ["a.o", "b.o"].map(|object| project.shell(&format!("nm {object} | grep -o '__fatbinwrap.*'")));
    assert_ne!(a, b);
}

#[test]
fn an_object_that_is_a_link_is_replaced() {
    let project = project();
    project.write("other.o", "of another build");
    project.link("k.o", "other.o");
    project.shell(&format!("$KERNELFAN {} k.cu -o k.o", CLANG.command));
    assert!(!project.path("k.o").is_symlink() && project.read("other.o") == "of another build");
}

#[test]
fn a_compiled_wrapper_gets_the_whole_environment() {
    let project = logged(&[
        ("k.cu", "__global__ void k(int *p) { *p = WIDTH; }"),
        ("wrap.c", crate::cache::wrappers::WRAPPER),
    ]);
    project.shell("gcc -DREAL='\"g++\"' wrap.c -o mpicxx; : > flags");
    project.shell("WRAPPER_FLAG=-DWIDTH=2222 $KERNELFAN nvcc -ccbin $PWD/mpicxx -ptx k.cu -o k.ptx");
    assert!(project.read("k.ptx").contains("2222"));
    project.run(&["cache", "stats"]).says("1 because mpicxx is a wrapper");
}
