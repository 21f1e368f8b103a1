//! `kernelfan COMPILER ARGS…` gives the compiler's own object, depfile, messages and status.

use std::collections::BTreeMap;
use std::fs;

use crate::graph::objects::LAUNCHER;
use crate::support::project::{Project, Run};
use crate::support::tools::{LIGHT_HIP, LIGHT_HIP_FOLDER, installed};
use crate::support::{cases, rounds};

/// Starts a command that compiles HIP.
pub(crate) fn hip() -> String {
    format!("clang-19 -O2 --rocm-device-lib-path={}", crate::support::tools::device_libraries())
}

pub(crate) const SMALL: &str = "#include \"v.h\"\nextern \"C\" __global__ void k(int *v) { *v = VALUE; }\n";

pub(crate) fn logged(files: &[(&str, &str)]) -> Project {
    let mut project = Project::new(files);
    project.set_variable("KERNELFAN_LOG", project.beside("log"));
    project
}

pub(crate) fn small() -> Project {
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
pub(crate) fn assert_same(project: &Project, command: &str, files: &[&str]) -> Run {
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

/// The whole hits, the partial hits and the misses since the last call of this. No call may have been passed through.
#[track_caller]
pub(crate) fn take_counts(project: &Project) -> [u64; 3] {
    let counts = project.run(&["cache", "stats", "--zero", "--format=json"]).json()["launcher"].take();
    assert_eq!(counts["plain"], serde_json::json!({}), "{}", why_plain(project));
    ["hits", "partial-hits", "misses"].map(|name| counts[name].as_u64().unwrap())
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
    let [hits, partial_hits, misses] = take_counts(&project);
    assert_eq!([hits, partial_hits + misses], [rounds(3, 4) as u64; 2]);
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
    assert_eq!(take_counts(&project), [rounds(2, 3) as u64, 0, rounds(2, 3) as u64]);
}

#[test]
fn pytorchs_quotes_threads_in_a_variable_and_each_kind_of_output_are_cached() {
    let project = small();
    project.shell("mkdir out");
    let archs = "-gencode arch=compute_80,code=sm_80 -gencode arch=compute_90,code=sm_90";
    for (command, file) in [
        (
            format!("NVCC_APPEND_FLAGS='--threads 4' ^nvcc {archs} --compiler-options \"'-fPIC'\" -c k.cu"),
            "k.o",
        ),
        (format!("^nvcc {archs} -fatbin k.cu -o k.fatbin"), "k.fatbin"),
        ("^nvcc --optix-ir k.cu".into(), "k.optixir"),
        ("^nvcc --ptx --output-directory out k.cu".into(), "out/k.ptx"),
    ] {
        assert_same(&project, &command, &[file]).exits(0);
        let [hits, ..] = take_counts(&project);
        assert!(hits == 1 && !project.read("../log").contains("job `compile`"), "{command}");
    }
}

#[test]
fn a_call_whose_steps_are_not_understood_is_cached_whole() {
    let project = small();
    // nvcc leaves it to a shell to expand the `*`.
    for switch in cases(&[1], ["-MD", "-MMD"]) {
        let command = format!("^nvcc -Xcompiler '-DA=a*' {switch} -c k.cu");
        assert_same(&project, &command, &["k.o", "k.d"]).exits(0);
        assert_eq!(take_counts(&project), [1, 0, 1]);
        project.edit("v.h", "VALUE ", "VALUE 1 + ");
        assert_eq!(jobs_of(&project, &command.replace('^', "$KERNELFAN "), ["compile"]), [1]);
        take_counts(&project);
    }
}

#[test]
fn the_newest_clangs_and_their_new_offload_driver_give_their_own_bytes() {
    let project = logged(&[("k.hip", LAUNCHER)]);
    let newest = installed("clang-23/bin/clang++-23");
    let hip = format!("{LIGHT_HIP} -nogpulib -O2 --offload-arch=gfx90a,gfx900 -MD -c k.hip");
    for command in [
        format!("^clang++-22 {hip}"),
        format!("^clang++-22 --offload-new-driver {hip}"),
        // conda-forge has none of clang 23's other programs, and only this one reads no bitcode.
        format!("PATH=$PATH:$TEST_LLVM22/bin ^{} -fgpu-rdc {hip}", newest.display()),
    ] {
        assert_same(&project, &command, &["k.o", "k.d"]).exits(0);
        assert_eq!(take_counts(&project)[0], 1, "{command}");
    }
    assert!(!project.read("../log").contains("job `compile`"));
}

#[test]
fn clang_as_the_cuda_compiler_gives_its_own_bytes_and_assembles_only_new_ptx() {
    let project = logged(&[("k.cu", "__attribute__((device)) int twice(int n) { return 2 * n; }\n")]);
    let command =
        "^clang++-22 -nocudainc -nocudalib --cuda-feature=+ptx87 -O2 --offload-arch=sm_80,sm_90 -c k.cu";
    assert_same(&project, command, &["k.o"]).exits(0);
    project.edit("k.cu", "\n", "\nint host() { return 1; }\n");
    assert_eq!(
        jobs_of(&project, &command.replace('^', "$KERNELFAN "), ["device-compile", "assemble"]),
        [2, 0]
    );
}

#[test]
fn no_step_runs_twice_for_an_error_or_for_the_date_and_a_warning() {
    let project = small();
    project.write("bad.cu", "__global__ void k() { tpyo; }");
    project.write("unlinked.cu", "__device__ int f(); __global__ void k(int *v) { *v = f(); }");
    project.write("k.cu", format!("{SMALL}const char *f(int unused) {{ return __DATE__; }}"));
    for (source, status, words) in [
        ("bad.cu", 2, "\"tpyo\" is undefined"),
        ("unlinked.cu", 255, "Unresolved extern"),
        ("k.cu", 0, "unused parameter"),
    ] {
        let command = format!("nvcc -Xcompiler -march=native,-Wall,-Wextra -c {source} -o k.o");
        let plain = run_line(&project, &command).exits(status).says(words);
        project.write("k.o", "of an earlier build");
        let traced =
            run_line(&project, &format!("strace -f -o ../trace -e trace=execve $KERNELFAN {command}"));
        assert_eq!(
            (traced.code, &traced.text, project.path("k.o").exists()),
            (status, &plain.text, status == 0)
        );
        for program in ["/cudafe++\", [", "/cicc\", [", "/ptxas\", ["] {
            let runs = project.notes("trace").into_iter().filter(|line| line.contains(program));
            assert!(runs.count() <= 1, "{program} for {source}");
        }
    }
    assert_eq!(
        jobs_of(
            &project,
            "$KERNELFAN nvcc -Xcompiler -march=native,-Wall,-Wextra -c k.cu",
            ["device-compile", "host-compile"]
        ),
        [0, 1]
    );
    project.run(&["cache", "stats"]).says("failed          2").says("2 because the source uses __DATE__");
}

#[test]
fn what_is_not_cached_is_the_plain_compilers_and_is_counted_by_its_reason() {
    let project = small();
    assert_same(&project, "^nvcc --version", &[]).exits(0).says("Cuda compilation tools");
    assert_same(&project, "^nvcc --no-such-option -c k.cu", &["k.o"]).exits(1);
    assert_same(&project, "^nvcc -cubin k.cu -o absent/k.cubin", &[]).says("absent/k.cubin");
    assert_same(&project, "^nvcc -ptx -keep k.cu -o k.ptx", &["k.ptx", "k.cpp1.ii"]).exits(0);
    project
        .run(&["explain", "k.ptx"])
        .exits(0)
        .says("The plain compiler ran, because only the plain compiler obeys -keep");
    assert_same(&project, "KERNELFAN_JOBS=many ^nvcc -ptx k.cu -o k.ptx", &["k.ptx"]).exits(0);
    let stats = project.run(&["cache", "stats"]).says("passed through  10");
    for reason in [
        "it links",
        "its compiler is missing, or refuses",
        "its output",
        "only the plain compiler obeys -keep",
        "KERNELFAN_JOBS",
    ] {
        assert!(stats.text.contains(&format!("2 because {reason}")), "{}", stats.text);
    }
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
    let project = small().with_real_headers();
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
    let source = "__device__ char name[] = __FILE__;\nint f() { return 1; }";
    let project = logged(&[("one/k.cu", source), ("two/k.cu", source)]);
    project.shell("cp cuda_runtime.h one && cp cuda_runtime.h two; cd one; $KERNELFAN nvcc -c $PWD/k.cu; cd ../two; $KERNELFAN nvcc -c $PWD/k.cu; nvcc -c $PWD/k.cu -o plain.o");
    assert_eq!(contents(&project, "two/k.o"), contents(&project, "two/plain.o"));
    let counts = project.run(&["cache", "stats", "--format=json"]).json();
    assert_eq!(counts["launcher"]["jobs"]["device-compile"], 2);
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

    // CMake names a HIP source by its absolute path, which no worker has. So the back ends go there.
    project.write("k.hip", LAUNCHER);
    let clang =
        format!("{} -nogpuinc -I{LIGHT_HIP_FOLDER} --offload-arch=gfx900,gfx906,gfx90a -c $PWD/k.hip", hip());
    jobs_of(&project, &format!("{clang} && mv k.o plain.o && $KERNELFAN {clang} && cmp k.o plain.o"), []);
    assert!(project.read("../log").contains("job `back-end` starts remotely"), "{}", project.read("../log"));
}
