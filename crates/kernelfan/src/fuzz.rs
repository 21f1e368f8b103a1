//! Feeds each parser of this crate damaged copies of what real compilers write. `cargo xtask fuzz`
//! runs these for longer.

use std::fs;
use std::path::Path;
use std::process::Command;

use kernelfan_engine::Exit;
use kernelfan_fuzz::mutations;
use kernelfan_inspect as inspect;
use kernelfan_inspect::{Expected, HostObject};

use crate::{Build, Diagnostic, Manifest, Report};

#[global_allocator]
static ALLOCATOR: kernelfan_fuzz::Allocator = kernelfan_fuzz::Allocator;

const OPENCL: &str = "\
__attribute__((noinline)) int pick(global int *in, int at) { int own[64]; for (int i = 0; i < 64; i++) own[i] = in[i]; return own[at]; }
kernel void first(global int *out) { *out = pick(out, out[1]); }
kernel __attribute__((reqd_work_group_size(64, 2, 1))) void second(global int *out) {
    local int tile[128]; tile[get_local_id(0)] = *out; barrier(CLK_LOCAL_MEM_FENCE); *out = tile[out[1]];
}";
const CUDA: &str = "\
__device__ __noinline__ int pick(int *in, int at) { int own[64]; for (int i = 0; i < 64; i++) own[i] = in[i]; return own[at]; }
namespace nn { template <int N> __global__ void first(int *out) { *out = pick(out, out[N]); } template __global__ void first<4>(int *); }
__global__ __launch_bounds__(128) void second(int *out) { __shared__ int tile[128]; tile[threadIdx.x] = *out; __syncthreads(); *out = tile[out[1]]; }";
const OPENMP: &str =
    "int main(void) { int out;\n#pragma omp target map(from: out)\nout = 1;\nreturn out; }\n";
const SYMBOL_WORDS: &[&str] = &["_Z", "_ZN", "S_", "T_", "IL", "PF", "DT", "E", "\0", ".kd", ".text.", "é"];
const PTXAS_LOG: &str = "ptxas info    : Function properties for _Z6secondPi\n    \
                         88 bytes stack frame, 84 bytes spill stores, 80 bytes spill loads\n";

fn nvcc() -> String {
    std::env::home_dir().unwrap().join(".cache/kernelfan-tools/cuda/bin/nvcc").display().to_string()
}

fn build(folder: &Path, (name, source): (&str, &str), targets: &[&str], settings: &str) -> Report {
    fs::write(folder.join(name), source).unwrap();
    let text = format!(
        "targets = {targets:?}\ntoolchains.nvcc.path = {:?}\n[[kernel]]\nsource = {name:?}\n{settings}",
        nvcc()
    );
    fs::write(folder.join("targets.toml"), text).unwrap();
    // The tests share what is known about the compilers.
    let cache = std::env::current_exe().unwrap().with_file_name("fuzz-cache");
    Build::new(Manifest::load(folder.join("targets.toml")).unwrap()).cache_dir(cache).run().unwrap()
}

fn outputs(source: (&str, &str), targets: &[&str], settings: &str) -> Vec<Vec<u8>> {
    let folder = tempfile::tempdir().unwrap();
    let report = build(folder.path(), source, targets, settings);
    assert!(report.is_success(), "{}", serde_json::to_string_pretty(&report).unwrap());
    let unit = |target: &&str| report.units().iter().find(|unit| unit.target().name() == *target).unwrap();
    targets.iter().map(|target| fs::read(unit(target).output().unwrap()).unwrap()).collect()
}

fn accepts(bytes: &[u8], expected: Expected) -> bool {
    inspect::functions(bytes, expected, inspect::Spills { ptxas_log: PTXAS_LOG, of_callees: None }).is_ok()
}

#[test]
fn fuzz_code_object() {
    const TARGETS: [&str; 3] = ["gfx803", "gfx90a:xnack+", "gfx1030"];
    mutations(outputs(("k.cl", OPENCL), &TARGETS, ""), SYMBOL_WORDS, |sample, bytes| {
        inspect::callees_may_spill(bytes);
        accepts(bytes, Expected::CodeObject { machine: None, target_id: TARGETS[sample] })
    });
}

#[test]
fn fuzz_executable() {
    let samples = outputs(("k.c", OPENMP), &["gfx900"], "language = 'openmp'\nflags = '-s'");
    mutations(samples, &["\x7fELF\x02\x01\x01\x40"], |_, bytes| {
        let _ = inspect::device_image(bytes);
        accepts(bytes, Expected::Executable { machine: None, target_id: "gfx900" })
    });
}

#[test]
fn fuzz_host_object() {
    let hip = format!("#include <hip/hip_runtime.h>\n{CUDA}");
    let samples = [(("k.cu", CUDA), "sm_80"), (("k.hip", &*hip), "gfx900")]
        .map(|(source, target)| outputs(source, &[target], "emit = 'object'").remove(0));
    mutations(samples.into(), SYMBOL_WORDS, |sample, bytes| {
        let expected =
            [Expected::Cubin("sm_80"), Expected::CodeObject { machine: None, target_id: "gfx900" }];
        HostObject::parse(bytes, None)
            .is_ok_and(|object| object.functions(expected[sample], inspect::Spills::default()).is_ok())
    });
}

#[test]
fn fuzz_intel_binary() {
    const TARGETS: [&str; 2] = ["tgllp", "dg2"];
    const WORDS: &[&str] = &["- ", ": ", "&a ", "*a ", "[", "{", "\n", "  ", "? ", "_Z", "\0"];
    mutations(outputs(("k.cl", OPENCL), &TARGETS, ""), WORDS, |sample, bytes| {
        accepts(bytes, Expected::Intel(TARGETS[sample]))
    });
}

#[test]
fn fuzz_cubin() {
    const TARGETS: [&str; 2] = ["sm_80", "sm_100a"];
    mutations(outputs(("k.cu", CUDA), &TARGETS, ""), SYMBOL_WORDS, |sample, bytes| {
        accepts(bytes, Expected::Cubin(TARGETS[sample]))
    });
}

#[test]
fn fuzz_ptx() {
    const WORDS: &[&str] = &[
        ".entry ", ".pragma", ".target", "{", "}", ";", "/*", "//", "\"", "é", "_Z", "S_", "T_", "IL", "PF",
    ];
    mutations(outputs(("k.cu", CUDA), &["compute_80"], ""), WORDS, |_, bytes| {
        accepts(bytes, Expected::Ptx("compute_80"))
    });
}

#[test]
fn fuzz_spirv() {
    mutations(outputs(("k.cl", OPENCL), &["spirv64"], ""), SYMBOL_WORDS, |_, bytes| {
        accepts(bytes, Expected::Spirv)
    });
}

#[test]
fn fuzz_bitcode() {
    let folder = tempfile::tempdir().unwrap();
    fs::write(folder.path().join("k.cl"), OPENCL).unwrap();
    let bitcode = |clang| {
        let arguments = "--target=amdgcn-amd-amdhsa -nogpulib -c -emit-llvm k.cl -o -".split(' ');
        Command::new(clang).args(arguments).current_dir(&folder).output().unwrap().stdout
    };
    mutations(["clang-19", "clang-22"].map(bitcode).into(), &[], |_, bytes| {
        inspect::bitcode::symbols(bytes).is_some()
    });
}

#[test]
fn fuzz_messages() {
    const WORDS: &[&str] = &[
        ": error: ",
        ": warning: ",
        "note: ",
        ":1:2",
        "(3)",
        " | ",
        "^",
        "\n",
        "\r",
        "é",
        "\x1b[",
        " [-W",
        "#177-D",
    ];
    let folder = tempfile::tempdir().unwrap();
    fs::write(
        folder.path().join("a.h"),
        "#warning old\n#define BAD(x) x + missing\nint f(void) { int u; return BAD(1); }",
    )
    .unwrap();
    let source = "#include \"a.h\"\n";
    let reports = [
        build(folder.path(), ("k.cl", source), &["gfx900", "tgllp"], ""),
        build(folder.path(), ("k.cu", source), &["sm_80"], ""),
        build(folder.path(), ("k.c", source), &["gfx900"], "language = 'openmp'"),
    ];
    let logs =
        reports.iter().flat_map(Report::units).map(|unit| [unit.diagnostics(), PTXAS_LOG].concat().into());
    mutations(logs.collect(), WORDS, |_, bytes| {
        let log = String::from_utf8_lossy(bytes);
        inspect::without_figures(&log);
        kernelfan_compile::graph::classify::compile(Exit::Code(1), &log);
        !Diagnostic::parse(&log).is_empty()
    });
}

#[cfg(feature = "baseline")]
#[test]
fn fuzz_baseline() {
    use crate::Baseline;
    let folder = tempfile::tempdir().unwrap();
    let report = build(folder.path(), ("k.cl", OPENCL), &["gfx900", "gfx1030"], "");
    let path = folder.path().join("baseline.tsv");
    Baseline::save(&path, &report).unwrap();
    mutations(
        vec![fs::read(&path).unwrap()],
        &["\t", "\n", "\r\n", "\"", "-", "\u{feff}"],
        move |_, bytes| {
            // A new file each time, since some file systems flush one that is overwritten.
            fs::remove_file(&path).unwrap();
            fs::write(&path, bytes).unwrap();
            Baseline::load(&path).map(|baseline| baseline.compare(&report, &[])).is_ok()
        },
    );
}
