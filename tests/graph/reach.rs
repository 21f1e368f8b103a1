//! An edit compiles only what it reaches, and the result is still the plain compiler's.

use fastrand::Rng;
use kernelfan_cache::Digest;

use super::objects::build_counting;
use crate::cache::reproducing::swap_in_records;
use crate::launcher::calls::{hip, jobs_of, logged, run_line};
use crate::support::cpp_edits::{LIGHT_HEADERS, Library, commands};
use crate::support::project::Project;
use crate::support::{cases, rounds};

const HEADER: &str = "struct context { int id; };
static __device__ __noinline__ int rare(int x) { return x * 3; }
template <class T> __device__ T common(T x) { return x + 1; }
";
/// It has no external definition, so nvcc would give its static function a random name.
const CALLER: &str = "#include \"a.h\"
template <class T> __global__ void k(T *p) { *p = common(*p) + rare(1); }
template <class T> void run(context &c, T *p) { k<<<c.id, 1>>>(p); }
template void run(context &, int *);
";
const OTHER: &str = "#include \"a.h\"\n__global__ void other(int *p) { *p = 1; }\n";

#[test]
fn the_launcher_runs_only_the_steps_that_an_edit_reaches() {
    let project = logged(&[("a.h", HEADER), ("k.cu", CALLER), ("other.cu", OTHER)]);
    let nvcc = "nvcc -gencode arch=compute_75,code=sm_75 -gencode arch=compute_80,code=compute_80 -c";
    let after = |old: &str, new: &str, sources: &str| {
        project.edit("a.h", old, new);
        let line = format!("for source in {sources}; do $KERNELFAN {nvcc} $source.cu || exit; done");
        jobs_of(&project, &line, ["preprocess", "check", "front-end", "device-compile", "host-compile"])
    };
    assert_eq!(after("struct", "// Old.\nstruct", "k other"), [6, 0, 0, 4, 2]);
    assert_eq!(after("Old", "New", "k other"), [0; 5]);
    // Both sources share the host's check and each arch's.
    assert_eq!(after("struct", "void unused(int);\nstruct", "k other"), [6, 3, 0, 0, 0]);
    assert_eq!(after("int id;", "int added, id;", "k"), [3, 0, 1, 0, 1]);
    assert_eq!(after("x + 1", "x + 2", "k"), [3, 0, 0, 2, 0]);
    assert_eq!(after("x + 2", "x + 3", "other")[2..], [0; 3]);

    project.edit("a.h", "void unused(int);", "#if __CUDA_ARCH__ == 750\nvoid unused(tpyo);\n#endif");
    assert!(run_line(&project, &format!("$KERNELFAN {nvcc} other.cu")).says("a.h(3): error").code != 0);
}

#[test]
fn a_manifest_compiles_no_unused_declaration_but_shows_its_warning() {
    let manifest = "targets = ['sm_75', 'sm_80']\n[[kernel]]\nsource = '*.cu'";
    let project =
        logged(&[("targets.toml", manifest), ("a.h", HEADER), ("k.cu", CALLER), ("other.cu", OTHER)]);
    project.built();
    project.edit("a.h", "struct", "inline int unused() { return 1; }\nstruct");
    let (run, counts) = build_counting(&project, &[], ["check", "device-compile", "assemble"]);
    assert_eq!(counts, [2, 0, 0]);
    run.exits(0).assert_commands_reproduce(&project);
    project.edit("a.h", "return 1;", "int idle; return 1;");
    let (run, counts) = build_counting(&project, &[], ["front-end", "assemble"]);
    assert_eq!(counts, [4, 0]);
    run.exits(0).says("a.h(1): warning");
}

#[test]
fn edits_that_are_meant_to_fool_the_keys_give_the_plain_compilers_results() {
    for (seed, (name, command)) in cases(&[0, 3], commands()).into_iter().enumerate() {
        let (mut project, mut library, mut random) =
            (Project::new(&[]), Library::new(), Rng::with_seed(seed as u64));
        project.set_variable("LIGHT", format!("{}/../../{LIGHT_HEADERS}", env!("CARGO_MANIFEST_DIR")));
        let mut last = String::new();
        for _ in 0..rounds(5, 100) {
            library.write(&project.root).unwrap();
            let run = run_line(&project, &format!("KERNELFAN_RECHECK=1 $KERNELFAN {command}"));
            let is_sound =
                if last.is_empty() { run.text.is_empty() } else { !run.text.contains("kernelfan:") };
            assert!(is_sound, "{name}, {last}: {}", run.text);
            last = library.edit(library.random_edit(&mut random), &mut random);
        }
    }
}

#[test]
fn a_recheck_fails_on_a_wrong_result_and_replaces_it() {
    let project = logged(&[("k.cu", "__global__ void k(int *p) { *p = VALUE; }\n")]);
    let call = |value: u8| format!("$KERNELFAN nvcc -c k.cu -DVALUE={value}");
    let digest = |value| {
        project.shell(&call(value));
        Digest::of(&std::fs::read(project.path("k.o")).unwrap())
    };
    let (wrong, right) = (digest(2), digest(1));
    swap_in_records(&project, right, wrong);
    assert_eq!(digest(1), wrong);
    let recheck = || run_line(&project, &format!("KERNELFAN_RECHECK=1 {}", call(1)));
    recheck().exits(1).says("k.cu is not the plain compiler's: they differ in the section .nv_fatbin");
    assert!(!project.path("k.o").exists());
    assert_eq!(digest(1), right);
    recheck().exits(0);
}

#[test]
fn hip_objects_share_precompiled_headers_and_a_host_edit_stops_after_the_front_end() {
    // The library's headers instantiate these templates too, and the host's strings must still come in clang's order.
    let source = "#include <string>\n#include <hip/hip_runtime.h>\n__global__ void k(float *x) { *x = sinf(*x); }
        int run(float *x) { k<<<1, 1>>>(x); return std::string(\"a\").substr(*x).size() + std::stoi(std::to_string(*x)); }";
    let project = logged(&[("k.hip", source)]).with_real_headers();
    let call = format!("$KERNELFAN {} --offload-arch=gfx900 -MD -c k.hip", hip());
    let roles = ["precompile", "front-end", "back-end", "host-compile"];
    assert_eq!(jobs_of(&project, &call, roles), [2, 1, 1, 1]);
    project.edit("k.hip", "<<<1, 1>>>", "<<<2, 1>>>");
    assert_eq!(jobs_of(&project, &format!("KERNELFAN_RECHECK=1 {call}"), roles), [0, 1, 0, 1]);
}
