//! Occupancy counts NVIDIA's barriers and AMD's granule of LDS, and a GPU that has none has a reason.

use crate::support::project::{PLAIN, Project};
use crate::support::tools::installed;

/// Prints the resident warps for blocks of 128 threads with few registers, by NVIDIA's own calculator.
/// Its arguments are the major version, the most threads on an SM, and the barriers of a block.
const CALCULATOR: &str = "#include <stdio.h>
#include <stdlib.h>
#include <cuda_occupancy.h>
int main(int, char **words) {
    cudaOccDeviceProp gpu; cudaOccFuncAttributes function; cudaOccDeviceState state; cudaOccResult result;
    gpu.computeMajor = atoi(words[1]), gpu.maxThreadsPerMultiprocessor = atoi(words[2]);
    gpu.maxThreadsPerBlock = function.maxThreadsPerBlock = 1024, gpu.warpSize = 32, gpu.numSms = 1;
    gpu.regsPerBlock = gpu.regsPerMultiprocessor = 65536;
    gpu.sharedMemPerBlock = gpu.sharedMemPerBlockOptin = 48 << 10, gpu.sharedMemPerMultiprocessor = 100 << 10;
    function.numRegs = 16, function.numBlockBarriers = atoi(words[3]);
    if (cudaOccMaxActiveBlocksPerMultiprocessor(&result, &gpu, &function, &state, 128, 0)) return 1;
    printf(\"%d\", result.activeBlocksPerMultiprocessor * 4);
}";

#[test]
fn barriers_limit_warps_as_in_nvidias_calculator() {
    let kernel = |count: u32| {
        let last = count - 1;
        format!(
            "extern \"C\" __global__ void __launch_bounds__(128) k{count}() {{ asm volatile(\"bar.sync {last};\"); }}\n"
        )
    };
    let project = Project::new(&[("k.cu", &[1, 3, 16].map(kernel).concat()), ("calculator.cc", CALCULATOR)]);
    project.shell(&format!(
        "g++ -I {} calculator.cc -o calculator",
        installed("cuda/targets/x86_64-linux/include").display()
    ));
    let run = project.run(&["analyze", "k.cu", "-t", "sm_80,sm_90,sm_120", "--format=json"]).exits(0);
    let functions = run.json()["functions"].as_array().unwrap().clone();
    assert_eq!(functions.len(), 9);
    for function in &functions {
        let (arch, name) = (function["arch"].as_str().unwrap(), function["name"].as_str().unwrap());
        let (major, threads) = (&arch[3..arch.len() - 1], if arch == "sm_120" { 1536 } else { 2048 });
        let theirs = project.shell(&format!("./calculator {major} {threads} {}", &name[1..]));
        assert_eq!(function["occupancy"].to_string(), theirs, "{name} on {arch}");
    }
    assert!(functions[0]["occupancy"] == 4 && functions[0]["limited-by"] == "barriers", "{}", functions[0]);
}

#[test]
fn lds_is_allocated_in_granules() {
    // Without rounding, one more workgroup would fit on each.
    for (arch, bytes, waves) in [("gfx950", 32768, 4), ("gfx900", 13100, 4), ("gfx1100", 26000, 8)] {
        let size = "__attribute__((reqd_work_group_size(256, 1, 1)))";
        let source =
            format!("{size} kernel void k(global int *p) {{ volatile local char s[{bytes}]; s[*p] = 1; }}");
        let project = Project::new(&[("k.cl", &source)]);
        let flags = "-target amdgcn-amd-amdhsa -nogpulib -cl-no-stdinc -O1 -c";
        project
            .shell(&format!("clang-22 {flags} -mcpu={arch} k.cl -o k.o; ld.lld-22 -shared k.o -o k.hsaco"));
        let run = project.run(&["analyze", "k.hsaco", "--format=json"]).exits(0);
        assert_eq!(run.json()["functions"][0]["occupancy"], waves, "{arch}");
    }
}

#[test]
fn a_gpu_without_occupancy_has_a_reason() {
    let project = Project::with_kernel(PLAIN, "targets = ['gfx900', 'tgllp']");
    project.run(&["analyze"]).exits(0).says_times("there is no occupancy", 1).says("for tgllp: Intel's");
}
