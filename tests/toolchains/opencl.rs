//! OpenCL C has the macros and built-ins that each vendor's driver gives it, or says which it lacks.

use crate::support::cases;
use crate::support::project::{PLAIN, Project};
use crate::support::tools::newer_libraries;

fn with_clang(version: u32, is_newer: bool) -> String {
    let libraries =
        if is_newer { format!(", device-libs = \"{}\"", newer_libraries()) } else { String::new() };
    format!("toolchains.clang = {{ path = \"clang-{version}\"{libraries} }}")
}

fn notes_and_symbols(project: &Project) -> String {
    project.shell("llvm-readelf-22 -n -s target/kernels/*/k.hsaco")
}

#[test]
fn amd_has_the_drivers_macros_and_records_the_names_of_arguments() {
    let source = "#if __OPENCL_VERSION__ != VERSION || defined(__IMAGE_SUPPORT__) != IMAGES\n#error\n#endif\n\
        #if defined(CL_DEVICE_MAX_GLOBAL_VARIABLE_SIZE) != (__OPENCL_C_VERSION__ >= 200)\n#error\n#endif\n\
        kernel void k(global int *named) {}";
    for (target, version, images, std) in [
        ("gfx803", 120, 1, "CL1.2"),
        ("gfx90a", 200, 1, "CL2.0"),
        ("gfx942", 200, 0, "CL1.2"),
        ("gfx1030", 200, 1, "CL3.0"),
    ] {
        let settings = format!(
            "targets = [\"{target}\"]\nstd = \"{std}\"\ndefines = {{ VERSION = {version}, IMAGES = {images} }}\n{}",
            with_clang(19, true)
        );
        let project = Project::with_kernel(source, &settings);
        project.built();
        assert!(notes_and_symbols(&project).contains("named"));
    }
}

#[test]
fn amd_binds_printf_and_inlines_the_libraries() {
    let source = "kernel void k(global float *v) { printf(\"at %f\\n\", sin(v[get_global_id(0)])); }";
    for (clang, is_newer, more) in cases(
        &[0, 3],
        [
            (19, false, "targets = [\"gfx90a:xnack+\"]"),
            (19, true, "flags = [\"-cl-fast-relaxed-math\", \"-w\"]"),
            (19, false, "opt-level = 0"),
            (22, false, "debug = true"),
            (22, true, "targets = [\"gfx90a:xnack+\"]\nstd = \"CL2.0\""),
        ],
    ) {
        let project = Project::with_kernel(source, &format!("{more}\n{}", with_clang(clang, is_newer)));
        project.built().says_times("warning", 0);
        let read = notes_and_symbols(&project);
        assert!(read.contains(":at %f") && read.contains("hidden_printf_buffer"), "{clang} {more}: {read}");
        assert_eq!(read.contains("get_global_id"), more == "opt-level = 0", "{clang} {more}: {read}");
        project.shell("rm -r target");
        let run = project.built().compiles(0);
        assert!(run.units()[0]["command"].is_array());
        run.assert_commands_reproduce(&project);
    }
}

#[test]
fn amd_numbers_the_formats_of_linked_sources_apart() {
    for (clang, is_newer) in [(19, false), (22, true)] {
        let project = Project::new(&[
            (
                "targets.toml",
                &format!(
                    "targets = [\"gfx1030\"]\n{}\n[[kernel]]\nsource = \"k.cl\"\nlink = [\"f.cl\"]",
                    with_clang(clang, is_newer)
                ),
            ),
            ("k.cl", "void f(int);\nkernel void k(int n) { printf(\"one %d\", n); f(n); }"),
            ("f.cl", "void f(int n) { printf(\"two %d\", amd_bfm((uint)n, 2u)); }"),
        ]);
        let run = project.built();
        let read = notes_and_symbols(&project);
        assert!(
            ["'1:1:4:", "'2:1:4:", ":one %d", ":two %d"].iter().all(|text| read.contains(text)),
            "{read}"
        );
        run.assert_commands_reproduce(&project);
    }
}

#[test]
fn amd_has_the_media_built_ins_and_still_reports_a_sources_errors_once() {
    let source = "#include \"v.h\"\n#pragma OPENCL EXTENSION cl_amd_media_ops2 : enable\n\
        kernel void k(global uint4 *p) { p[0] = amd_median3(p[1], p[2], amd_bitalign(p[3], p[4], (uint4)VALUE)); }";
    for clang in [19, 22] {
        let project = Project::with_kernel(source, &with_clang(clang, false));
        project.write("v.h", "#define VALUE 7\n");
        let run = project.assert_rebuilds("v.h", || project.write("v.h", "#define VALUE 9\n"));
        assert!(project.shell("llvm-objdump-22 -d target/kernels/gfx900/k.hsaco").contains("v_med3_u32"));
        run.assert_commands_reproduce(&project);
        project.edit("k.cl", "amd_median3", "amd_median4");
        project.build(&[]).exits(1).says_times("error: use of undeclared identifier", 1).says("amd_median4");
    }
}

#[test]
fn amd_with_printf_sees_a_change_in_what_a_linker_script_names() {
    let source = "int helper(void);\nkernel void k() { printf(\"%d\", helper()); }";
    let project = Project::with_kernel(source, "flags = [\"-L.\", \"-lhelper\"]");
    project.write("libhelper.a", "INPUT(helper.o)");
    let compile_helper = |value: u32| {
        project.write("helper.txt", format!("int helper(void) {{ return {value}; }}"));
        project.shell("clang-19 -x cl --target=amdgcn-amd-amdhsa -mcpu=gfx900 -nogpulib -O3 -c helper.txt");
    };
    compile_helper(1);
    project.assert_rebuilds("helper.o", || compile_helper(2));
}

#[test]
fn a_source_may_have_its_own_printf_or_media_function() {
    for start in ["#define printf(...)", "uint amd_bfm(uint a, uint b) { return a; }", "#undef printf"] {
        let project = Project::with_kernel(&format!("{start}\n{PLAIN}"), "flags = [\"-Werror\"]");
        project.built().says_times("warning", 0).assert_commands_reproduce(&project);
    }
}

#[test]
fn nvidia_has_all_native_and_half_math_and_all_work_item_functions() {
    let source = include_str!("../fixtures/built_ins.cl");
    for more in [
        "flags = [\"-Wall\", \"-Werror\"]",
        "std = \"CL3.0\"",
        "flags = [\"-cl-fast-relaxed-math\"]",
        "opt-level = 0",
    ] {
        let project = Project::with_kernel(source, &format!("targets = [\"compute_80\"]\n{more}"));
        let run = project.built();
        let ptx = project.read("target/kernels/compute_80/k.ptx");
        assert!(["ex2.approx", "lg2.approx", "%envreg3"].iter().all(|word| ptx.contains(word)), "{more}");
        run.assert_commands_reproduce(&project);
    }
}

#[test]
fn nvidia_names_the_built_in_that_it_lacks() {
    for (statement, status, words) in [
        ("printf(\"%d\", *out)", "unsupported", "needs `printf`"),
        ("*out = read_imagef(in, nearest, (int2)0).x", "unsupported", "needs images"),
        ("*out = get_image_width(in)", "unsupported", "needs images (`get_image_width`)"),
        ("*out = sub_group_reduce_add(1)", "unsupported", "needs `sub_group_reduce_add`"),
        ("*out = __builtin_expf(out[1])", "unsupported", "needs `__builtin_exp`"),
        ("void absent(void); absent()", "failed", "absent"),
    ] {
        let source = format!(
            "constant sampler_t nearest = CLK_FILTER_NEAREST;\nkernel void k(global int *out, read_only image2d_t in) {{ {statement}; }}"
        );
        let project = Project::with_kernel(&source, "targets = [\"sm_80\"]");
        for _ in 0..2 {
            assert_eq!(project.build(&[]).exits(1).says(words).column("status"), [status]);
        }
    }
}

#[test]
fn an_optional_unit_that_nvidia_lacks_a_built_in_for_is_left_out_of_its_bundle() {
    let source = format!("#ifdef LOUD\nkernel void loud() {{ printf(\"%d\", 1); }}\n#endif\n{PLAIN}");
    let settings = "targets = [\"sm_80\", \"sm_90\"]\noptional = true\n[[bundle]]\nformat = \"fatbin\"\n\
        [[override]]\ntargets = [\"sm_80\"]\ndefines = { LOUD = 1 }";
    let project = Project::with_kernel(&source, settings);
    assert_eq!(project.built().column("status"), ["skipped", "built"]);
    assert!(project.outputs().contains_key("k.fatbin"));
    project.run(&["package", "--output", "dist"]).exits(0);
}
