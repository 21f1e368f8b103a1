//! The vendors' own headers are cacheable, so a source that includes them is compiled once.

use crate::support::cases;
use crate::toolchains::vendors::{BACKENDS, on_backend, storing};

fn assert_compiled_once(backend: (&str, &str, &str), headers: &str) {
    let includes: String = headers.split(' ').map(|name| format!("#include <{name}>\n")).collect();
    let mut project = on_backend(backend, &(includes + &storing(&backend.0.replace(".cpp", ".c"), "1")), "")
        .with_real_headers();
    project.built().compiles(1);
    project.set_variable("KERNELFAN_LOG", "1");
    // No question to a compiler is asked again either.
    project.built().compiles(0).says_times("job `", 0);
}

#[test]
fn hip_s_runtime() {
    assert_compiled_once(BACKENDS[4], "hip/hip_runtime.h hip/hip_fp16.h");
}

#[test]
fn cuda_with_thrust_and_cub() {
    assert_compiled_once(BACKENDS[6], "cuda_fp16.h thrust/functional.h cub/block/block_reduce.cuh");
}

#[test]
fn the_c_plus_plus_library() {
    for (_, target, settings) in cases(&[1], [BACKENDS[7], BACKENDS[8]]) {
        assert_compiled_once(("k.cpp", target, settings), "algorithm cmath complex iostream vector omp.h");
    }
}
