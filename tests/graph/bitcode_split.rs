//! OpenCL C for AMD is compiled in stages. They save work, and change no byte.

use crate::support::cases;
use crate::support::project::{KERNEL, Project};
use crate::support::tools::newer_libraries;

const BUILT_INS: &str = r#"
#pragma OPENCL EXTENSION cl_khr_fp64 : enable
kernel void maths(global double4 *d, global float4 *f, global int4 *i) {
    size_t at = get_global_id(0);
    d[at] = pow(sin(d[at]), sqrt(d[at + 1])) / d[at + 2];
    f[at] = select(fmod(f[at], f[at + 1]), normalize(exp(f[at]) / sqrt(f[at + 2])), i[at]);
    i[at] = bitselect(i[at], convert_int4_sat_rte(f[at]), mad24(i[1], i[2], i[3]));
}
#if __OPENCL_C_VERSION__ < 200
kernel void memory(read_only image2d_t in, sampler_t sampler, global float *out, local float *near) {
    event_t copied = async_work_group_copy(near, out, 64, 0);
    wait_group_events(1, &copied);
    barrier(CLK_LOCAL_MEM_FENCE);
    vstore4(read_imagef(in, sampler, (float2)(near[0], near[1])), atomic_inc((global int *)out), out);
}
#endif
"#;

fn jobs(unit: &serde_json::Value) -> usize {
    unit["jobs"].as_array().unwrap().len()
}

#[test]
fn every_output_equals_its_plain_commands_on_both_clangs() {
    let kernels: String = [
        "",
        "debug = true",
        "strip-unused = false\nopt-level = \"s\"",
        "std = \"CL2.0\"\nflags = [\"-cl-denorms-are-zero\", \"-cl-fp32-correctly-rounded-divide-sqrt\", \"-Wall\"]",
        "flags = [\"-mwavefrontsize64\", \"-mcumode\", \"-cl-single-precision-constant\", \"-w\"]\ntargets = [\"gfx1030\"]",
        "flags = [\"-cl-fast-relaxed-math\"]",
        "flags = [\"-cl-mad-enable\", \"-cl-no-signed-zeros\", \"-include\", \"first.h\"]\ndebug = true",
        "opt-level = 0",
    ]
    .iter()
    .enumerate()
    .map(|(number, settings)| format!("[[kernel]]\nsource = \"k.cl\"\nname = \"k{number}\"\n{settings}\n"))
    .collect();
    let newer = format!("device-libs = \"{}\"", newer_libraries());
    for (clang, libraries) in cases(&[0], [(19, ""), (22, ""), (22, &newer)]) {
        let manifest = format!(
            "targets = [\"gfx803\"]\n{kernels}[toolchains.clang]\npath = \"clang-{clang}\"\n{libraries}"
        );
        let project = Project::new(&[("targets.toml", &manifest), ("k.cl", BUILT_INS)]);
        project.write("first.h", "kernel void first(global float *f) { *f = f[1] * f[2] + log(f[3]); }");
        let run = project.built();
        let is_staged: Vec<_> = run.units().iter().map(|unit| jobs(unit) > 1).collect();
        assert_eq!(is_staged, [true, true, true, true, true, true, true, false], "clang {clang} {libraries}");
        run.assert_commands_reproduce(&project);
    }
}

#[test]
fn an_edit_that_changes_no_code_stops_after_the_front_end() {
    let project =
        Project::with_kernel(&format!("#include \"v.h\"\n{KERNEL}"), "targets = [\"gfx900\", \"gfx906\"]");
    project.write("v.h", "#ifdef __gfx906__\n#define VALUE 1\n#else\n#define VALUE 2\n#endif\n");
    // The front end, the library extract, and the back end, with no plain command after them.
    assert!(project.built().units().iter().all(|unit| (2..=3).contains(&jobs(unit))));
    project.edit("v.h", "#else", "#else // a comment\n#warning fresh");
    let run = project.built().compiles(0).says("v.h:4:2: warning: fresh");
    assert!(run.units().iter().all(|unit| jobs(unit) == 1));
    project.edit("v.h", "VALUE 1", "VALUE 3");
    assert_eq!(project.built().column("status"), ["cached", "built"]);
    assert!(project.outputs() == project.clean_outputs());
}

#[test]
fn what_the_back_end_says_points_at_the_source() {
    let unrolled = "kernel void k(global int *out) {\n#pragma clang loop vectorize(enable)\nwhile (*out) out += *out;\n}";
    Project::with_kernel(unrolled, "").built().says("k.cl:1:13: warning: loop not vectorized");
    let unlinked = "void absent(void);\nkernel void k() { absent(); }";
    Project::with_kernel(unlinked, "").build(&[]).exits(1).says("undefined").says("absent");
}

#[test]
fn a_pragma_rules_the_back_ends_messages_whatever_the_flags_say() {
    let unvectorized = "kernel void k(global int *out) {\n#pragma clang loop vectorize(enable)\nwhile (*out) out += *out;\n}";
    let flagged = "__attribute__((warning(\"slow\"), noinline)) void f(global int *o) { *o = 1; }\nkernel void k(global int *o) { f(o); }";
    for (level, group, flag, source, code, words) in [
        ("error", "pass-failed", "-Wno-pass-failed", unvectorized, 1, "error: loop not vectorized"),
        ("warning", "pass-failed", "-Wno-everything", unvectorized, 0, "warning: loop not vectorized"),
        ("ignored", "pass-failed", "-Werror", unvectorized, 0, "1 succeeded"),
        ("error", "attribute-warning", "-Wno-attribute-warning", flagged, 1, "slow"),
    ] {
        let source = format!("#pragma clang diagnostic {level} \"-W{group}\"\n{source}");
        Project::with_kernel(&source, &format!("flags = [\"{flag}\"]")).build(&[]).exits(code).says(words);
    }
}

#[test]
fn a_kernels_define_replaces_the_drivers_in_stages_too() {
    let source = format!("#define VALUE __OPENCL_VERSION__\n{KERNEL}");
    let project = Project::with_kernel(&source, "defines = { __OPENCL_VERSION__ = 110 }");
    let run = project.built();
    assert!(jobs(&run.units()[0]) > 1);
    run.assert_commands_reproduce(&project);
}

#[test]
fn with_fast_math_or_a_forced_header_a_comment_stops_after_the_front_end_too() {
    for flags in [r#""-include", "v.h""#, r#""-cl-fast-relaxed-math", "-include", "v.h""#] {
        let project = Project::with_kernel(KERNEL, &format!("flags = [{flags}]"));
        project.write("v.h", "#warning old\n#define VALUE 1\n");
        project.built().says_times("v.h:1:2: warning: old", 1);
        project.edit("v.h", "#warning old", "// a comment\n#warning fresh");
        let run = project.built().compiles(0).says("v.h:2:2: warning: fresh");
        assert!(jobs(&run.units()[0]) == 1 && !run.text.contains("warning: old"), "{}", run.text);
        project
            .assert_rebuilds("v.h", || project.edit("v.h", "VALUE 1", "VALUE 2"))
            .assert_commands_reproduce(&project);
    }
}

#[test]
fn with_fast_math_an_edit_of_a_pragma_still_rules_the_back_ends_messages() {
    let source = "kernel void k(global int *out) {\n#pragma clang loop vectorize(enable)\nwhile (*out) out += *out;\n}";
    let project = Project::with_kernel(source, r#"flags = ["-cl-fast-relaxed-math", "-include", "v.h"]"#);
    project.write("v.h", "#pragma clang diagnostic ignored \"-Wpass-failed\"\n");
    project.built().says_times("not vectorized", 0);
    project.edit("v.h", "#pragma clang diagnostic ignored", "//");
    project.built().says("k.cl:1:13: warning: loop not vectorized");
    project.edit("v.h", "//", "#pragma clang diagnostic error");
    project.build(&[]).exits(1).says("error: loop not vectorized");
}
