//! `kernelfan COMPILER ARGS…` gives the compiler's own object, depfile, messages and status.

use std::collections::BTreeMap;
use std::fs;

use crate::graph::objects::LAUNCHER;
use crate::support::project::{Project, Run};
use crate::support::tools::LIGHT_HIP;
use crate::support::{cases, rounds};

/// Starts a command that compiles HIP.
pub(crate) fn hip() -> String {
    format!("clang-19 -O2 --rocm-device-lib-path={}", crate::support::tools::device_libraries())
}

const SMALL: &str = "#include \"v.h\"\nextern \"C\" __global__ void k(int *v) { *v = VALUE; }\n";

pub(crate) fn logged(files: &[(&str, &str)]) -> Project {
    let mut project = Project::new(files).with_light_cuda();
    project.set_variable("KERNELFAN_LOG", project.beside("log"));
    project
}

fn small() -> Project {
    logged(&[("k.cu", SMALL), ("v.h", "#define VALUE 1\n")])
}

pub(crate) fn run_line(project: &Project, line: &str) -> Run {
    project.program("sh").args(["-c", line]).output().unwrap().into()
}

/// Runs a line that has the launcher in it, and counts the jobs of these roles.
#[track_caller]
pub(crate) fn jobs_of<const N: usize>(project: &Project, line: &str, roles: [&str; N]) -> [u64; N] {
    let stats = || project.run(&["cache", "stats", "--format", "json"]).json()["launcher"].take();
    let _ = fs::remove_file(project.beside("log"));
    let before = stats();
    run_line(project, line).exits(0);
    let after = stats();
    assert_eq!(before["plain"], after["plain"], "{}", why_plain(project));
    roles.map(|role| {
        serde_json::from_value::<kernelfan::Role>(role.into()).unwrap();
        let count = |stats: &serde_json::Value| stats["jobs"][role].as_u64().unwrap_or(0);
        count(&after) - count(&before)
    })
}

fn why_plain(project: &Project) -> String {
    let log = project.notes("log").join("\n");
    log.split_once("the plain compiler runs").map(|(_, why)| why.into()).unwrap_or_default()
}

/// All that an object holds. nvcc names the file symbol after its own process, so that is left out.
pub(crate) fn contents(project: &Project, object: &str) -> String {
    let dump = project.shell(&format!("llvm-objdump-19 --full-contents --reloc --syms '{object}'"));
    let sections = dump
        .split("Contents of section ")
        .filter(|section| !section.starts_with(".strtab") && !section.starts_with(".symtab"));
    sections
        .flat_map(str::lines)
        .filter(|line| !line.contains("*ABS*") && !line.contains("file format"))
        .collect::<Vec<_>>()
        .join("\n")
}

/// `command` gives the same plain, through the launcher, and through it again from the cache.
#[track_caller]
fn assert_same(project: &Project, command: &str, files: &[&str]) -> Run {
    let observe = |launcher: &str| {
        let run = run_line(project, &command.replacen('^', launcher, 1));
        let read = |file: &&str| {
            let is_from_nvcc =
                file.ends_with(".o") && command.contains("nvcc") && project.path(file).exists();
            let text = if is_from_nvcc {
                contents(project, file).into()
            } else {
                fs::read(project.path(file)).unwrap_or_default()
            };
            let _ = fs::remove_file(project.path(file));
            (file.to_string(), text)
        };
        let files: BTreeMap<_, _> = files.iter().map(read).collect();
        (run, files)
    };
    let (plain, expected) = observe("");
    assert!(plain.code != 0 || expected.values().all(|bytes| !bytes.is_empty()), "{command}: {}", plain.text);
    for round in ["first", "second"] {
        let (launched, found) = observe("$KERNELFAN ");
        assert_eq!((launched.code, &launched.text), (plain.code, &plain.text), "{round} {command}");
        for (file, bytes) in &found {
            let [ours, theirs] = [bytes, &expected[file]].map(|bytes| String::from_utf8_lossy(bytes));
            let differing = ours.lines().zip(theirs.lines()).find(|(ours, theirs)| ours != theirs);
            assert!(*bytes == expected[file], "{round} {command}: {file} differs at {differing:?}");
        }
    }
    plain
}

#[track_caller]
fn assert_counts(project: &Project, hits: u64, misses: u64) {
    let mut counts = project.run(&["cache", "stats", "--format=json"]).json()["launcher"].take();
    counts.as_object_mut().unwrap().remove("jobs");
    assert_eq!(
        counts,
        serde_json::json!({ "hits": hits, "misses": misses, "plain": {} }),
        "{}",
        why_plain(project)
    );
}

#[test]
fn nvcc_gives_its_own_object_depfile_and_messages_in_every_spelling() {
    let source = format!(
        "#include <s.h>\n#if __CUDA_ARCH__ == 800\n#include \"a b.h\"\n#endif\n{LAUNCHER}\nint f() {{ int unused; return VALUE; }}"
    );
    let project = logged(&[
        ("src/k.cu", &source),
        ("src/a b.h", "#warning of 80\n"),
        ("sys/s.h", ""),
        ("out/.keep", ""),
    ]);
    project.write("plain.rsp", "-isystem sys\r\n-DVALUE=1 -o out/k.o\r\n");
    project.write("quoted.rsp", "-I\"sys\" -DVALUE=2");
    let commands = [
        "LANG=C.UTF-8 ^nvcc -gencode arch=compute_80,code=sm_80 '--generate-code=arch=compute_75,code=[compute_75,sm_75]' --threads 2 \
         -Xcompiler=-Wall -Xptxas -O2 --options-file plain.rsp -MD -MP -MT target -MF out/k.d -x cu -c src/k.cu",
        "NVCC_APPEND_FLAGS=-O2 ^nvcc -optf quoted.rsp -arch compute_80 -code sm_80,sm_86 -rdc=true -lineinfo -MMD -c $PWD/src/k.cu --output-file=out/k.o",
    ];
    for command in cases(&[0], commands) {
        assert_same(&project, command, &["out/k.o", "out/k.d"])
            .exits(0)
            .says("warning #177-D")
            .says("#warning of 80");
    }
    assert_same(&project, "^nvcc -Isys -DVALUE=3 -ptx -arch=sm_80 src/k.cu -o k.ptx", &["k.ptx"]).exits(0);
    assert_same(&project, "^nvcc -Isys -DVALUE=3 -w -cubin -arch=sm_80 src/k.cu -o k.cubin", &["k.cubin"])
        .exits(0);
    assert_counts(&project, rounds(3, 4) as u64, rounds(3, 4) as u64);
}

#[test]
fn clang_and_hipcc_give_their_own_bytes() {
    let clang = hip();
    let source =
        format!("#include <s.h>\n#include \"v.h\"\n{LAUNCHER}\nint f() {{ int unused; return VALUE; }}");
    let project = logged(&[
        ("k.hip", &source),
        ("v.h", "#define VALUE 1\n"),
        ("sys/s.h", ""),
        ("a.rsp", "-isystem sys -D 'A=a b'"),
    ]);
    project.write("own.cfg", "# As ROCm has one.\n-I<CFGDIR>/sys\n");
    for (command, files) in cases(
        &[0, 2],
        [
            (
                format!(
                    "^{clang} {LIGHT_HIP} --offload-arch=gfx906,gfx900 @a.rsp -Wall -MD -MT 'k$.o' -MF k.d -o k.o -x hip -c k.hip"
                ),
                &["k.o", "k.d"][..],
            ),
            (
                format!("^{clang} --offload-arch=gfx900 --config=./own.cfg -fgpu-rdc -g -MMD -MP -c k.hip"),
                &["k.o", "k.d"],
            ),
            ("HIP_PLATFORM=amd ^hipcc --offload-arch=gfx900 -Isys -c k.hip -o k.o".into(), &["k.o"]),
        ],
    ) {
        assert_same(&project, &command, files).exits(0);
    }
    assert_counts(&project, rounds(2, 3) as u64, rounds(2, 3) as u64);
}

#[test]
fn what_fails_or_is_not_understood_is_the_plain_compilers_and_is_counted() {
    let project = small();
    project.write("bad.cu", "__global__ void k() { tpyo; }");
    project.write("plain.c", "int f() { return 1; }");
    assert_same(&project, "^nvcc -c bad.cu", &["bad.o"]).exits(2).says("\"tpyo\" is undefined");
    assert_same(&project, "^nvcc --version", &[]).exits(0).says("Cuda compilation tools");
    assert_same(&project, "^nvcc --no-such-option -c k.cu", &["k.o"]).exits(1);
    assert_same(&project, "^nvcc -cubin k.cu -o absent/k.cubin", &[]).says("absent/k.cubin");
    assert_same(&project, "^nvcc -ptx -keep k.cu -o k.ptx", &["k.ptx", "k.cpp1.ii"]).exits(0);
    assert_same(&project, "^gcc -c plain.c", &["plain.o"]).exits(0);
    assert_same(&project, "KERNELFAN_JOBS=many ^nvcc -ptx k.cu -o k.ptx", &["k.ptx"]).exits(0);
    let stats =
        project.run(&["cache", "stats"]).says("plain   14 calls of the launcher ran the plain compiler");
    stats
        .says("2 because the compile failed")
        .says("2 because it has an option")
        .says("2 because KERNELFAN_JOBS");
    assert!(
        why_plain(&project).contains("because it has an option that only the plain compiler obeys: -keep")
    );
    run_line(&project, "$KERNELFAN ./nvcc -c k.cu").exits(127).says("cannot run ./nvcc");
    project.run(&["biuld"]).exits(2).says("build");
}

#[test]
fn a_cache_that_cannot_be_written_costs_only_time() {
    let mut project = small();
    project.set_variable("KERNELFAN_CACHE_DIR", project.path("v.h"));
    assert_same(&project, "^nvcc -ptx k.cu -o k.ptx", &["k.ptx"]).exits(0);
}

#[test]
fn another_folder_a_comment_and_one_more_arch_compile_only_what_is_new() {
    let project = small();
    project.shell("rm -f cuda_runtime.h");
    let call = |archs: &str| {
        format!(
            "mkdir -p a; cd a; $KERNELFAN nvcc -std=c++14 -arch=compute_80 -code={archs} -c $OLDPWD/k.cu -o k.o"
        )
    };
    let counts =
        |line: &str| jobs_of(&project, line, ["preprocess", "device-compile", "assemble", "host-compile"]);
    assert_eq!(counts(&call("sm_80")), [2, 1, 1, 1]);
    assert_eq!(counts(&call("sm_80").replace(" a;", " b;")), [0; 4]);
    assert_eq!(counts(&call("sm_80,sm_86")), [2, 0, 1, 0]);
    project.write("k.cu", format!("// A comment.\n{SMALL}"));
    assert_eq!(counts(&call("sm_80")), [2, 0, 0, 0]);
    assert_eq!(counts(&format!("cp -r . ../other; cd ../other; {}", call("sm_80"))), [2, 0, 0, 0]);
    project.shell("nvcc -std=c++14 -arch=compute_80 -code=sm_80 -c $PWD/../other/k.cu -o plain.o");
    assert_eq!(contents(&project, "../other/a/k.o"), contents(&project, "plain.o"));
}

#[test]
fn another_checkout_misses_where_the_output_holds_the_path() {
    // A name in an anonymous namespace has a hash of the path, and `__FILE__` has the path.
    for source in cases(&[0], [LAUNCHER, "__device__ char name[] = __FILE__;\nint f() { return 1; }"]) {
        let project = logged(&[("one/k.cu", source), ("two/k.cu", source)]);
        project.shell("cd one; $KERNELFAN nvcc -c $PWD/k.cu; cd ../two; $KERNELFAN nvcc -c $PWD/k.cu; nvcc -c $PWD/k.cu -o plain.o");
        assert_eq!(contents(&project, "two/k.o"), contents(&project, "two/plain.o"));
        assert_counts(&project, 0, 2);
    }
}

#[test]
fn steps_go_to_a_worker_and_results_to_a_shared_cache() {
    let (server, mut project) = (crate::support::servers::buildbox(&[]), small());
    project.set_variable("KERNELFAN_REMOTE_EXECUTOR", format!("grpc://127.0.0.1:{}", server.port));
    project.set_variable("KERNELFAN_REMOTE_INSTANCE", "main");
    project.set_variable("KERNELFAN_REMOTE_CACHE", format!("file://{}", project.beside("shared").display()));
    project.set_variable("KERNELFAN_REMOTE_UPLOAD", "true");
    // A free slot here is taken first, so there must be more archs than those.
    project.set_variable("KERNELFAN_JOBS", "1");
    let nvcc = "nvcc -std=c++14 -gencode arch=compute_75,code=sm_75 -gencode arch=compute_80,code=sm_80 -c $PWD/k.cu";
    let line = &format!("$KERNELFAN {nvcc} -o k.o");
    jobs_of(&project, line, []);
    assert!(project.read("../log").contains("starts remotely"), "{}", project.read("../log"));
    project.shell(&format!("{nvcc} -o plain.o; rm -r ../cache"));
    assert_eq!(contents(&project, "k.o"), contents(&project, "plain.o"));
    assert_eq!(jobs_of(&project, line, ["preprocess"]), [0]);
}
