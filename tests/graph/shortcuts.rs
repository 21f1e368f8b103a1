//! HIP's precompiled header and CUDA's early cut-offs save work, and change no byte, message or status.

use super::objects::build_counting;
use crate::support::cases;
use crate::support::project::{Project, strings};

fn logged(manifest: &str, files: &[(&str, &str)]) -> Project {
    let mut project = Project::new(files);
    project.write("targets.toml", manifest);
    project.set_variable("KERNELFAN_LOG", project.beside("log"));
    project
}

const SHARED: &str =
    "#ifndef SHARED_H\n#define SHARED_H\n#include <hip/hip_runtime.h>\n#define VALUE 1\n#endif\n";
const TEMPLATES: &str = r#"#include "shared.h"
#include <hip/hip_fp16.h>
__constant__ float table[4] = {1, 2, 3};
static __device__ int count;
template <class T> __global__ void k(T *v) {
    __shared__ T near[64];
    near[threadIdx.x] = pow(v[1], v[2]) / sqrt(v[3]) + __shfl_down(v[4], 1);
    __syncthreads();
    auto at = [=](int i) { return near[i] * table[i & 3] + VALUE; };
    assert(atomicAdd(&count, 1));
    *v = at(v[5]) + __half2float(__float2half(v[6]));
}
// The runtime's headers instantiate these vectors' templates too.
__global__ void vectors(float4 *x, int2 *y) { x[0] = x[1] * make_float4(1, 2, 3, 4); y[0] = make_int2(y[1].y, 2); }
template __global__ void k<float>(float *);
template __global__ void k<double>(double *);
"#;
const SMALL: &str =
    "// One line.\n#include \"shared.h\"\n__global__ void small(float *v) { *v = sinf(v[VALUE]); }\n";
const HIP_JOBS: [&str; 4] = ["precompile", "front-end", "back-end", "compile"];

#[test]
fn hip_sources_share_a_precompiled_header_and_a_comment_stops_after_the_front_end() {
    let project = logged(
        "targets = ['gfx906']\n[[kernel]]\nsource = '*.hip'",
        &[("shared.h", SHARED), ("a.hip", TEMPLATES), ("b.hip", SMALL)],
    )
    .with_real_headers();
    let (run, counts) = build_counting(&project, &[], HIP_JOBS);
    // `assert` leaves a call in a.hip, whose spills only a whole compile describes.
    assert_eq!(counts, [1, 2, 2, 1]);
    run.exits(0).assert_commands_reproduce(&project);
    project.edit("shared.h", "#endif", "// A comment.\n#warning fresh\n#endif");
    project.remove("../log");
    let (run, counts) = build_counting(&project, &[], HIP_JOBS);
    run.exits(0).compiles(0).says("shared.h:6:2: warning: fresh");
    assert_eq!(counts, [0, 2, 0, 0]);
    assert!(!project.read("../log").contains("job `probe`"), "a probe was not remembered");
    // Another checkout has the results, and needs no header.
    project.shell("cp -r . ../other; rm -r ../other/target; cd ../other; $KERNELFAN build | grep '2 cached'");
}

#[test]
fn hip_with_other_settings_has_its_plain_commands_bytes() {
    let settings = "debug = true\nopt-level = 's'\nflags = '-ffast-math -munsafe-fp-atomics -fgpu-flush-denormals-to-zero -mcumode -DNDEBUG'";
    for (std, precompiles) in cases(&[0], [("c++17", 1), ("c++20", 0)]) {
        let project = logged(
            &format!("targets = ['gfx1030']\nstd = '{std}'\n{settings}\n[[kernel]]\nsource = 'a.hip'"),
            &[("shared.h", SHARED), ("a.hip", TEMPLATES)],
        )
        .with_real_headers();
        let (run, counts) = build_counting(&project, &[], HIP_JOBS);
        assert_eq!(counts, [precompiles, 1, 1, 0], "{std}");
        run.exits(0).assert_commands_reproduce(&project);
    }
}

#[test]
fn a_precompiled_header_hides_no_macro_no_shadowing_header_and_no_include_chain() {
    let project = logged(
        "targets = ['gfx906']\ninclude = 'inc'\n[[kernel]]\nsource = 'b.hip'",
        &[("shared.h", SHARED), ("b.hip", SMALL)],
    )
    .with_real_headers();
    project.built();
    project.write("inc/hip/hip_runtime.h", "#include_next <hip/hip_runtime.h>\n#define sinf cosf");
    project.built().compiles(1).assert_commands_reproduce(&project);
    project.shell("rm -r inc");
    project.write("b.hip", "#define HIP_INCLUDE_HIP_HIP_RUNTIME_H\n#include <hip/hip_runtime.h>\ndim3 size;");
    project.build(&[]).exits(1).says("unknown type name 'dim3'");
    project.write("b.hip", "#include <hip/hip_runtime.h>\n__global__ void k() { __syncthreads(1); }");
    let run = project.build(&[]).exits(1);
    let command = strings(&run.units()[0]["command"]);
    let plain = project.program(command[0]).args(&command[1..]).output().unwrap();
    assert_eq!(run.units()[0]["diagnostics"], *String::from_utf8_lossy(&plain.stderr));
}

#[test]
fn a_cuda_comment_compiles_nothing_unless_line_numbers_reach_the_output_or_a_message() {
    for (body, settings, expected) in cases(
        &[1, 2, 3, 4],
        [
            ("*v = 1;", "", [0, 0]),
            ("*v = 1;", "emit = 'object'", [0, 0]),
            ("*v = __LINE__;", "", [1, 1]),
            ("*v = __builtin_LINE();", "", [1, 1]),
            ("int unused;", "", [0, 0]),
            ("*v = 1;", "debug = true", [1, 0]),
        ],
    ) {
        let manifest = format!("targets = ['sm_80']\nstd = 'c++14'\n{settings}\n[[kernel]]\nsource = 'k.cu'");
        let project = logged(
            &manifest,
            &[("k.cu", "#include \"k.h\""), ("k.h", &format!("__global__ void k(int *v) {{ {body} }}"))],
        );
        project.built();
        project.write("k.h", "// A comment.\n".repeat(12) + &project.read("k.h"));
        let (run, counts) = build_counting(&project, &[], ["device-compile", "assemble"]);
        assert_eq!(counts, expected, "{body} {settings}");
        assert_eq!(run.text.contains("k.h(13): warning"), body.contains("unused"));
        run.exits(0).assert_commands_reproduce(&project);
    }
}

#[test]
fn share_ptx_runs_cicc_once_for_equal_text_whatever_else_is_built() {
    let source = "__global__ void k(int *v) {\n#if __CUDA_ARCH__ >= 1200\n*v = 1;\n#endif\n}";
    let project = logged(
        "targets = ['sm_100', 'sm_103', 'sm_103a', 'sm_120']\nstd = 'c++14'\nshare-ptx = true\n[[kernel]]\nsource = 'k.cu'",
        &[("k.cu", source)],
    );
    // The toolkit's own headers decide which archs see equal text.
    let project = project.with_real_headers();
    let (run, counts) = build_counting(&project, &[], ["preprocess", "device-compile", "assemble"]);
    // Besides each target's own text, that of sm_90 is compared.
    assert_eq!(counts, [5, 3, 4]);
    for run in [run.exits(0), project.built().compiles(0)] {
        let shares = run.units().iter().map(|unit| strings(&unit["command"]).contains(&"-arch=compute_100"));
        assert_eq!(shares.collect::<Vec<_>>(), [false, true, false, false]);
    }
    project.built().assert_commands_reproduce(&project);
    project.build(&["-t", "sm_103", "--no-cache", "--out-dir", "alone"]).exits(0);
    project.shell("cmp alone/sm_103/k.cubin target/kernels/sm_103/k.cubin");
}
