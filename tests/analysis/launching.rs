//! A function that compiles, but asks for more than its GPU can launch, gets a warning.

use crate::support::project::Project;

fn requiring(name: &str, size: &str) -> String {
    format!("kernel __attribute__((reqd_work_group_size({size}))) void {name}(global int *o) {{ *o = 1; }}\n")
}

#[test]
fn a_work_group_that_is_too_large_is_named_also_on_a_cache_hit() {
    let source = [("huge", "64, 32, 1"), ("large", "32, 32, 1"), ("small", "16, 16, 1")];
    let source = source.map(|(name, size)| requiring(name, size)).concat();
    let project = Project::with_kernel(&source, "targets = [\"gfx1030\", \"tgllp\", \"spirv64\"]");
    for _ in 0..2 {
        let run = project.built().says_times("`small`", 0).says_times("`large`", 1);
        run.says("`huge` cannot launch on gfx1030: it requires work-groups of 2048 threads")
            .says("`huge` cannot launch on spirv64")
            .says("`large` cannot launch on tgllp: it requires work-groups of 1024 threads (32 x 32 x 1), and at most 512");
    }
}

#[test]
fn nvidias_limits_hold_for_cubins_and_ptx() {
    let source = "extern \"C\" __global__ void __block_size__((64, 32, 1)) huge() {}\n\
        extern \"C\" __global__ void __block_size__((1, 1, 128)) deep() {}\n\
        extern \"C\" __global__ void __block_size__((32, 32, 1)) fine() {}\n";
    let manifest = "targets = [\"9.0+PTX\"]\n[[kernel]]\nsource = \"k.cu\"";
    let project = Project::new(&[("targets.toml", manifest), ("k.cu", source)]);
    project.built().says_times("2048 threads", 2).says_times("z is at most 64", 2).says_times("`fine`", 0);
}

#[test]
fn static_shared_memory_beyond_the_gpus_is_an_error_or_a_warning() {
    let opencl =
        "kernel void k(global int *o) { local int a[40000]; a[o[0]] = o[1]; barrier(1); o[2] = a[o[3]]; }";
    let project = Project::with_kernel(opencl, "");
    project.build(&["-t", "tgllp"]).exits(0).says("160000 bytes of static shared memory, and at most 65536");
    project.build(&["-t", "gfx900"]).exits(1).says("local memory");
    project.build(&["-t", "sm_80"]).exits(1).says("too much shared data");

    let cuda = "__global__ void k(int *o) { __shared__ int a[40000]; a[o[0]] = o[1]; __syncthreads(); o[2] = a[o[3]]; }";
    let project = Project::new(&[("targets.toml", "[[kernel]]\nsource = \"k.cu\""), ("k.cu", cuda)]);
    project
        .build(&["-t", "compute_80"])
        .exits(0)
        .says("160000 bytes of static shared memory, and at most 49152");
}
