//! A baseline follows a function whose name changes, and fails if it has none of the build's functions.

use crate::support::project::{PLAIN, Project};

/// The namespace is named as CUB's is. `LIVE` sets the registers, and `MORE` adds parameters.
const SOURCE: &str = "#define JOIN(a, b, ...) CUB_300001_SM_##a##_##b
#define NAME(...) JOIN(__VA_ARGS__, 0, 0)
__device__ __forceinline__ void reverse(volatile float *x) {
    float live[LIVE];
    _Pragma(\"unroll\") for (int i = 0; i < LIVE; i++) live[i] = x[i];
    _Pragma(\"unroll\") for (int i = 0; i < LIVE; i++) x[i] = live[LIVE - 1 - i];
}
namespace cub { inline namespace NAME(__CUDA_ARCH_LIST__) {
template <int N> __global__ void instance(float *x MORE) { reverse(x); }
template __global__ void instance<1>(float * MORE);
} }
static __global__ void local(float *x MORE) { reverse(x); }
void *used = (void *)local;
";

#[test]
fn a_function_is_followed_through_a_new_parameter_another_checkout_and_another_arch_list() {
    let project = Project::new(&[
        ("a/k.cu", &format!("#define LIVE 4\n#define MORE\n{SOURCE}")),
        ("b/k.cu", &format!("#define LIVE 64\n#define MORE , int\n{SOURCE}")),
    ]);
    project.shell(
        "cd a; nvcc -std=c++14 -dc -arch=sm_80 k.cu; $KERNELFAN analyze k.o --save-baseline ../base.tsv",
    );
    let saved = project.read("base.tsv");
    assert!(saved.contains("\tlocal(float*)") && saved.contains("CUB_300001_SM_800_0"), "{saved}");
    project.shell(
        "cd b; nvcc -std=c++14 -dc -gencode arch=compute_80,code=sm_80 -gencode arch=compute_75,code=compute_75 k.cu",
    );
    let compare = |more: &[&str]| {
        project.run(&[&["analyze", "b/k.o", "-t", "sm_80", "--baseline=base.tsv"], more].concat())
    };
    compare(&[]).exits(1).says("(2 compared, 0 new)").says_times(" registers ", 2);
    compare(&["--tolerance=9999"]).exits(0);
}

#[test]
fn a_comparison_of_nothing_fails() {
    let project = Project::with_kernel(PLAIN, "targets = ['gfx900', 'spirv64']");
    project.run(&["analyze", "--save-baseline=base.tsv"]).exits(0);
    project.run(&["analyze", "--baseline=base.tsv"]).exits(0);
    for target in ["gfx906", "spirv64"] {
        project.run(&["analyze", "--baseline=base.tsv", "-t", target]).exits(1).says("nothing was compared");
    }
}
