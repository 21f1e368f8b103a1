//! GLSL and HLSL for Vulkan, and RADV's figures.

use serde_json::json;

use crate::support::project::{Project, manifest};
use crate::support::tools::repository;

/// `COUNT` values stay alive through a loop.
const HEAVY: &str = "#version 450
#extension GL_EXT_control_flow_attributes : require
layout(local_size_x = 64) in;
layout(constant_id = 2) const int COUNT = 4;
const bool IS_FEW = !(COUNT > 8);
shared float tile[IS_FEW ? 1 : COUNT / 2];
layout(binding = 0) buffer V { float p[]; };
layout(push_constant) uniform P { int n; };
void main() {
    float a[COUNT], s = 0;
    [[unroll]] for (int i = 0; i < COUNT; i++) a[i] = p[gl_GlobalInvocationID.x + i * n];
    for (int r = 0; r < n; r++) [[unroll]] for (int i = 0; i < COUNT; i++) s = s * a[i] + 1;
    p[gl_GlobalInvocationID.x] = s;
}
";

fn with_kernels(settings: &str, files: &[(&str, &str)]) -> Project {
    let sources = Vec::from_iter(files.iter().map(|(name, _)| name).filter(|name| !name.ends_with(".glsl")));
    let project = Project::new(files);
    project.write("targets.toml", format!("{settings}\n[[kernel]]\nsource = {sources:?}\n"));
    project
}

#[test]
fn each_compiler_gives_its_own_bytes_which_run_on_the_cpus_device() {
    let scale = std::fs::read_to_string(repository().join("kernels/vendors/scale.comp")).unwrap();
    let hlsl = "RWStructuredBuffer<float> v : register(u0);\n[numthreads(64, 1, 1)]\nvoid main(uint3 id : SV_DispatchThreadID) { v[id.x] *= 1.5; }\n";
    let fragment = "#version 450\nlayout(location = 0) out vec4 colour;\nvoid main() { colour = vec4(1); }\n";
    let files = [("a.comp", &*scale), ("b.comp", &scale), ("c.hlsl", hlsl), ("d.frag", fragment)];
    let project = with_kernels(
        "targets = 'vulkan1.1 vulkan1.3'\n[[override]]\nkernels = 'b'\ntoolchain = 'glslang'",
        &files,
    );
    project.built().compiles(8).assert_commands_reproduce(&project);
    for kernel in ["a", "b", "c"] {
        let mut values: Vec<_> = (0..128u8).map(f32::from).collect();
        kernelfan_gpu::run_shader(&project.outputs()[&format!("vulkan1.3/{kernel}.spv")], 2, &mut values)
            .unwrap();
        assert_eq!([values[1], values[127]], [1.5, 190.5], "{kernel}");
    }
    project.run(&["package", "-o", "dist", "--header"]).exits(0);
    let verified = project.run(&["verify", "dist", "--load", "--format", "json"]).exits(0).json();
    assert_eq!(
        ["loaded", "untried"].map(|key| verified[key].as_array().unwrap().len()),
        [6, 2],
        "{verified}"
    );
}

#[test]
fn a_shadowing_header_is_seen_and_an_error_is_shown_once_for_all_variants() {
    for toolchain in ["glslc", "glslang"] {
        let source = "#version 450\n#extension GL_GOOGLE_include_directive : require\n#include \"v.glsl\"\n\
            layout(binding = 0) buffer V { int p; };\nvoid main() { p = VALUE + N; }\n";
        let settings = format!("targets = 'vulkan1.2'\ninclude = 'inc'\ntoolchain = '{toolchain}'");
        let project = with_kernels(&settings, &[("k.comp", source), ("inc/v.glsl", "#define VALUE 1\n")]);
        project.write("targets.toml", project.read("targets.toml") + "variants = { N = [1, 2] }");
        project.built();
        project.assert_rebuilds("v.glsl", || project.write("v.glsl", "#define VALUE 2\n"));
        project.write("v.glsl", "#define VALUE tpyo\n");
        project.build(&[]).exits(1).says_times("'tpyo' : undeclared identifier", 1).says("k-N_1, k-N_2");
    }
}

#[test]
fn one_module_gets_figures_for_each_gpu_and_constant_and_gates_hold() {
    let project = with_kernels(
        "targets = 'vulkan1.2 gfx900 gfx1030'\nspecialize = { COUNT = [4, 300] }",
        &[("k.comp", HEAVY)],
    );
    let run = project.built();
    let outputs = project.outputs();
    assert!(outputs.len() == 3 && outputs.values().all(|module| *module == outputs["vulkan1.2/k.spv"]));
    // The second compile keeps the names of the constants.
    assert_eq!([run.jobs("compile"), run.jobs("back-end")], [2, 4]);
    assert!(project.beside("cache/kernelfan-v1/radv/navi21/radv_builtin_shaders64").is_file());
    let spilling =
        project.run(&["analyze", "--where", "spills > 0 && COUNT > 4", "--format", "json"]).exits(0).json();
    let row = |at: usize, key: &str| spilling["functions"][at][key].clone();
    assert_eq!(
        [row(0, "name"), row(0, "registers"), row(2, "name")],
        [json!("main<COUNT=300>"), json!(256), json!(null)]
    );
    assert!(
        row(1, "figures-from").as_str().unwrap().starts_with("RADV of Mesa")
            && row(1, "mix")["memory"].as_u64() > Some(300)
    );
    project
        .run(&["disasm", "k", "-t", "gfx900", "--function", "main<COUNT=4>", "--live"])
        .exits(0)
        .says("s_endpgm")
        .says("10 waves of 10");

    project.run(&["analyze", "--save-baseline", "figures.tsv"]).exits(0);
    let ready_made = [
        "analyze",
        "target/kernels/gfx900/k.spv",
        "-t",
        "gfx900",
        "--format",
        "json",
        "--specialize",
        "2=300",
    ];
    let of_gfx900 =
        spilling["functions"].as_array().unwrap().iter().find(|row| row["arch"] == "gfx900").unwrap();
    assert_eq!(project.run(&ready_made).exits(0).json()["functions"][0]["spills"], of_gfx900["spills"]);
    project.edit("k.comp", "void main", "// A comment.\nvoid main");
    assert_eq!(["compile", "back-end"].map(|role| project.built().jobs(role)), [0, 0]);
    project.edit("k.comp", "* a[i] + 1", "* a[i] + sin(a[i] * r)");
    project.run(&["analyze", "--baseline", "figures.tsv"]).exits(1).says("code-size");
    project.edit("targets.toml", "specialize", "budget = { spills = 0 }\nspecialize");
    project
        .build(&[])
        .exits(1)
        .says("`main<COUNT=300>` on gfx900, gfx1030: spills is")
        .says("1 succeeded, 2 failed");
}

#[test]
fn a_byte_order_mark_in_a_source_or_header_changes_no_byte() {
    let glsl = "#version 450\n#extension GL_GOOGLE_include_directive : require\n#include \"../../v.glsl\"\n\
        layout(binding = 0) buffer V { int p; };\nvoid main() {\n#ifdef ON\np = 1;\n#endif\n}\n";
    let hlsl = "[numthreads(1, 1, 1)] void main() {}\n";
    let files = [("s/a.comp", glsl), ("s/b.comp", glsl), ("c.hlsl", hlsl), ("../v.glsl", "#define ON\n")];
    let project =
        with_kernels("targets = 'vulkan1.2'\n[[override]]\nkernels = 'b'\ntoolchain = 'glslang'", &files);
    let unmarked = project.clean_outputs();
    for (name, text) in files.iter().rev() {
        project.write(name, format!("\u{feff}{}", text.replace('\n', "\r\n")));
        project.built();
        assert!(project.outputs() == unmarked, "{name}");
    }
    project.built().compiles(0);
    project.assert_rebuilds("a.comp", || project.edit("s/a.comp", "p = 1", "p = 2"));
    project.edit("s/a.comp", "p = 2", "p = tpyo");
    project.build(&[]).exits(1).says("s/a.comp:7: error: 'tpyo'").says_times("unexpected token", 0);
}

#[test]
fn hlsl_without_its_entry_point_fails_and_another_can_be_named() {
    let source = "RWStructuredBuffer<float> v;\n[numthreads(1, 1, 1)] void CSMain() { v[0] = 1; }\n";
    let build = |flags| {
        with_kernels(&format!("targets = 'gfx900'\nflags = {flags}"), &[("k.hlsl", source)]).build(&[])
    };
    for flags in ["[]", "['-w']"] {
        build(flags).exits(1).says("k.hlsl: error: ").says("-fentry-point=CSMain");
    }
    assert_eq!(build("['-fentry-point=CSMain']").exits(0).units()[0]["functions"][0]["name"], "CSMain");
}

#[test]
fn each_mistake_names_its_cause_and_a_crash_fails_one_unit() {
    let mut project = Project::new(&[("k.comp", HEAVY), ("old.comp", "#version 120\nvoid main() {}\n")]);
    for (arguments, words) in [
        ("old.comp -t vulkan1.2", "start it with `#version 450`"),
        ("k.comp -t gfx950", "does not know gfx950"),
        (
            "k.comp -t gfx900 --specialize CUONT=1",
            "no specialisation constant `CUONT`; the module has COUNT (id 2)",
        ),
        ("k.comp -t gfx900 --specialize 2=1.5", "cannot be 1.5"),
    ] {
        project.build(&Vec::from_iter(arguments.split(' '))).exits(1).says(words);
    }
    project.write("none.comp", "void main() {}\n");
    let run = project.build(&["none.comp", "-t", "vulkan1.2"]).exits(1).says("start it with `#version 450`");
    run.says("none.comp: error: #version: ").says_times("vec2", 0);
    project.build(&["k.comp", "-t", "vulkan1.2"]).exits(0);
    let mut module = project.outputs().remove("vulkan1.2/k.spv").unwrap();
    project.write("good.spv", &module);
    project.write("short.spv", &module[..module.len() / 8 * 4]);
    project.run(&["analyze", "short.spv", "-t", "gfx900"]).exits(2).says("short.spv: it is cut short");
    // The header then allows fewer ids than the module has.
    module[12..16].copy_from_slice(&2u32.to_le_bytes());
    project.write("bad.spv", module);
    project
        .run(&["analyze", "bad.spv", "good.spv", "-t", "gfx900"])
        .exits(1)
        .says("RADV")
        .says("1 succeeded, 1 failed");
    project.write("targets.toml", "timeout = '1ms'");
    project.run(&["analyze", "good.spv", "-t", "gfx906"]).exits(1).says("timed out").says("`specialize`");

    project.write("targets.toml", manifest("").replace("*.cl", "k.comp"));
    project.set_variable("KERNELFAN_RADV", "gone.so");
    project.build(&[]).exits(1).says("gone.so was not found");
    project.set_variable("KERNELFAN_GLSLC", "gone");
    project.build(&["-t", "vulkan1.2"]).exits(1).says("gone was not found");
}
