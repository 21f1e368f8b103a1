//! Every language reaches every vendor that it should, as the vendors' own tools read the outputs.

use std::path::Path;
use std::process::Command;

use crate::support::cases;
use crate::support::project::{Project, Run, files_in};
use crate::support::tools::{
    amd_processor, from_conda_forge, installed, newer_libraries, output_of, repository, symbols, system_path,
};

const OPENMP_ARCHS: [&str; 10] =
    ["gfx803", "gfx900", "gfx906", "gfx908", "gfx90a", "gfx90c", "gfx1030", "gfx1036", "gfx1100", "gfx1103"];

/// Each backend, as a source's name, a target and the kernel's settings.
pub(crate) const BACKENDS: [(&str, &str, &str); 9] = [
    ("k.cl", "gfx900", ""),
    ("k.cl", "sm_80", ""),
    ("k.cl", "spirv64", ""),
    ("k.cl", "tgllp", ""),
    ("k.hip", "gfx90a:xnack+", ""),
    ("k.cu", "sm_80", ""),
    ("k.cu", "compute_80", ""),
    ("k.c", "gfx900", "language = \"openmp\""),
    ("k.c", "gfx1030", "language = \"openmp\""),
];

/// The backends at these positions, or under `--extended` all. With conda-forge's tools, all that those can build.
pub(crate) fn backends(short: &[usize]) -> Vec<(&'static str, &'static str, &'static str)> {
    match from_conda_forge() {
        Some(_) => [0, 2, 5, 6].map(|position| BACKENDS[position]).into(),
        None => cases(short, BACKENDS),
    }
}

/// A kernel in the language of `file` that stores `value`.
pub(crate) fn storing(file: &str, value: &str) -> String {
    match file.rsplit_once('.').unwrap().1 {
        "cl" => format!("__kernel void k(__global int *out) {{ *out = {value}; }}\n"),
        "c" => format!(
            "int main(void) {{ int out;\n#pragma omp target map(from: out)\nout = {value};\nreturn out; }}\n"
        ),
        _ => format!("extern \"C\" __attribute__((global)) void k(int *out) {{ *out = {value}; }}\n"),
    }
}

pub(crate) fn on_backend((file, target, settings): (&str, &str, &str), source: &str, more: &str) -> Project {
    let manifest =
        format!("targets = [\"{target}\"]\n[[kernel]]\nsource = \"src/{file}\"\n{settings}\n{more}");
    Project::new(&[("targets.toml", &manifest), (&format!("src/{file}"), source)])
}

pub(crate) fn cuobjdump(arguments: &[&str], path: &Path) -> String {
    let tools = installed("cuda/bin");
    output_of(Command::new(tools.join("cuobjdump")).env("NVDISASM_PATH", &tools).args(arguments).arg(path))
}

fn examples() -> Project {
    let mut project = Project::new(&[]).with_real_headers();
    files_in(&repository().join("kernels/vendors")).iter().for_each(|(path, text)| project.write(path, text));
    project.set_variable("CONDA_PREFIX", installed("rocm"));
    project
}

fn build_examples(project: &Project, kernels: &str) -> Run {
    project.build(&["--out-dir", "target/kernels", "-k", kernels]).exits(0)
}

#[test]
fn the_examples_build_on_every_backend_and_their_commands_give_the_same_bytes() {
    let project = examples();
    let run =
        build_examples(&project, "saxpy-*").says("9 devices and PTX, 3 kernels: 15 succeeded, 0 failed");
    let output = |file: &str| project.path("target/kernels").join(file);
    for language in ["opencl", "hip"] {
        assert_eq!(amd_processor(&output(&format!("gfx1030/saxpy-{language}.hsaco"))), "gfx1030");
        let featured = output(&format!("gfx90a_xnack+/saxpy-{language}.hsaco"));
        assert!(
            output_of(Command::new("llvm-readelf-22").arg("-h").arg(&featured)).contains("gfx90a, xnack+")
        );
        assert!(symbols(&featured).contains("saxpy.kd"));
    }
    for language in ["opencl", "cuda"] {
        for arch in ["sm_86", "sm_90a"] {
            let code = cuobjdump(&["-sass"], &output(&format!("{arch}/saxpy-{language}.cubin")));
            assert!(code.contains(&format!("code for {arch}\n")) && code.contains("FFMA"), "{code}");
        }
        let ptx = project.read(&format!("target/kernels/compute_86/saxpy-{language}.ptx"));
        assert!(ptx.contains(".target sm_86") && ptx.contains(".entry saxpy"), "{ptx}");
    }
    output_of(Command::new("spirv-val").arg(output("spirv64/saxpy-opencl.spv")));
    for device in ["skl", "tgllp", "dg2", "pvc"] {
        let checked = output_of(
            project
                .program("ocloc")
                .args(["validate", "-file"])
                .arg(output(&format!("{device}/saxpy-opencl.bin"))),
        );
        assert!(checked.contains("Binary is VALID") && checked.contains("saxpy"), "{checked}");
    }
    run.assert_commands_reproduce(&project);
    project.shell("rm -r target");
    build_examples(&project, "saxpy-*").compiles(0);
}

/// The disassembly of the functions whose heading has `name`, and of those that they call.
fn with_callees(code: &str, name: &str) -> String {
    let headed = |name: &str| -> String {
        code.split("\n\n")
            .filter(|function| function.lines().next().unwrap_or_default().contains(name))
            .collect()
    };
    let callers = headed(name);
    let callee = |line: &str| {
        let (offset, address) = line.strip_prefix("\ts_add_u32")?.split_once("0x")?.1.split_once("// ")?;
        let [offset, address] =
            [offset.trim(), address.split(':').next()?].map(|hex| u32::from_str_radix(hex, 16));
        Some(headed(&format!("{:016x} <", address.ok()?.wrapping_add(offset.ok()?))))
    };
    callers.lines().filter_map(callee).chain([callers.clone()]).collect()
}

#[test]
fn openmp_takes_the_variant_of_each_of_ten_archs() {
    let project = examples();
    let archs = cases(&[0, 4, 8], OPENMP_ARCHS);
    let run = project
        .build(&["-k", "which", "-t", &archs.join(",")])
        .exits(0)
        .says(&format!("{} succeeded", archs.len()));
    for (arch, unit) in archs.iter().zip(run.units()) {
        let is_gccs = ["gfx803", "gfx900", "gfx906"].contains(arch);
        assert_eq!(unit["toolchain"]["name"], if is_gccs { "gcc" } else { "clang" }, "{arch}");
        project.run(&["disasm", "which", "-t", arch, "--save-code", "image"]).exits(0);
        assert_eq!(&amd_processor(&project.path("image")), arch);
        let code = project.shell("llvm-objdump-22 -d image");
        let region = with_callees(&code, if is_gccs { "<main._omp_fn" } else { "<__omp_offloading" });
        assert!(region.contains(&format!("0x5a{:0>4}", &arch[3..])), "{arch}:\n{region}");
        assert!(!region.contains("0x5a0000"), "{arch} took the base function");
    }
}

#[test]
fn every_backend_sees_an_edited_or_shadowing_header_and_replays_an_error() {
    for backend in backends(&[1, 3, 4]) {
        let source = format!("#include \"v.h\"\n{}", storing(backend.0, "VALUE"));
        let project = on_backend(backend, &source, "include = [\"first\", \"second\"]");
        project.write("second/v.h", "#define VALUE 0x71717171\n");
        let stores = |value: u32, reason: &str| {
            let run = project.built().compiles(1);
            assert!(run.column("reason")[0].contains(reason), "{backend:?}: {:?}", run.column("reason"));
            let output = project.outputs().into_values().next().unwrap();
            let has = |wanted: &[u8]| output.windows(wanted.len()).any(|bytes| bytes == wanted);
            assert!(has(&value.to_le_bytes()) || has(value.to_string().as_bytes()), "{backend:?} is stale");
        };
        stores(0x7171_7171, "not built");
        project.write("second/v.h", "#define VALUE 0x72727272\n");
        stores(0x7272_7272, "second/v.h changed");
        project.write("first/v.h", "#define VALUE 0x73737373\n");
        stores(0x7373_7373, "first/v.h appeared");
        project.write("src/v.h", "#define VALUE tpyo\n");
        let failed = project.build(&[]).exits(1).says("tpyo");
        assert_eq!(failed.units()[0]["problem"]["cause"], "source", "{backend:?}");
        assert!(project.outputs().is_empty());
        project.build(&[]).exits(1).compiles(0).says("tpyo");
    }
}

#[test]
fn a_define_reaches_each_compiler_as_it_was_written() {
    let build = |backend: (&str, &str, &str), condition: &str, defines: &str| {
        let check = format!("typedef char check[{condition} ? 1 : -1];\n");
        on_backend(backend, &(check + &storing(backend.0, "1")), &format!("defines = {{ {defines} }}"))
            .build(&[])
    };
    for backend in [BACKENDS[0], BACKENDS[3], BACKENDS[5]] {
        build(backend, "SUM(3, 4) == 7 && LINE == 10", r#""SUM(a,b)" = "(a + b)", LINE = "'\\n'""#).exits(0);
        let run = build(backend, "sizeof(TEXT) == 11", r#"TEXT = '"a, $b `c\\\""'"#);
        if backend.1 == "tgllp" {
            run.exits(1).says("ocloc would drop the double quotes")
        } else {
            run.exits(0)
        };
    }
}

#[test]
fn a_target_is_never_merged_or_replaced_and_a_missing_toolchain_stops_only_its_own() {
    let project = on_backend(BACKENDS[5], &storing("k.cu", "1"), "");
    let run = project.build(&["-t", "10.0,10.0a,10.0f,sm_70"]).exits(1).says("does not know sm_70");
    assert_eq!(run.column("status"), ["built", "built", "built", "unsupported"]);
    assert_eq!(run.compiles(3).column("arch"), ["sm_100", "sm_100a", "sm_100f", "sm_70"]);

    let mut project = on_backend(BACKENDS[0], &storing("k.cl", "1"), "");
    project.set_variable("PATH", system_path());
    let run =
        project.build(&["-t", "gfx900,sm_80"]).exits(1).says("nvcc is not installed").says("hint: install");
    assert_eq!(run.column("status"), ["built", "unsupported"]);
}

#[test]
fn spirv_that_does_not_validate_is_no_success() {
    let source = "kernel void k(global int *out, float2 a, float2 b) { *out = all(isless(a, b)); }";
    let project = on_backend(BACKENDS[2], source, "");
    project.build(&[]).exits(1).says("does not pass spirv-val");
    assert!(project.outputs().is_empty());
}

#[test]
fn hip_builds_for_a_generic_target() {
    let libraries = format!("[toolchains.clang]\ndevice-libs = \"{}\"", newer_libraries());
    let project = on_backend(("k.hip", "gfx10-3-generic", ""), &storing("k.hip", "1"), &libraries);
    project.built();
    assert_eq!(amd_processor(&project.path("target/kernels/gfx10-3-generic/k.hsaco")), "gfx10-3-generic");
}

#[test]
fn nvcc_gets_no_flags_from_the_environment() {
    let mut project =
        on_backend(BACKENDS[5], &format!("#ifdef LEAK\n#error\n#endif\n{}", storing("k.cu", "1")), "");
    project.set_variable("NVCC_APPEND_FLAGS", "-DLEAK");
    project.set_variable("NVCC_PREPEND_FLAGS", "-DLEAK");
    project.built();
}

#[test]
fn a_built_in_toolchain_is_chosen_by_its_name_alone() {
    let project = on_backend(BACKENDS[7], &storing("k.c", "1"), "toolchain = \"clang\"");
    assert_eq!(project.built().units()[0]["toolchain"]["name"], "clang");
    let project = on_backend(BACKENDS[0], &storing("k.cl", "1"), "toolchain = \"nvcc\"");
    project.build(&[]).exits(1).says("the toolchain `nvcc` is nvcc, which does not build");
}

#[test]
fn clang_builds_cuda_when_the_toolchain_setting_asks_for_it() {
    let manifest = "targets = ['sm_80', 'compute_90']\ntoolchain = 'clang'\ninclude = ['inc']\n[[kernel]]\nsource = 'k.cu'";
    let source = "extern \"C\" __global__ void k(float *v) { v[threadIdx.x] = sinf(*v); }\nvoid run(float *v) { k<<<1, 1>>>(v); }";
    let project = Project::new(&[("targets.toml", manifest), ("k.cu", source), ("inc/.keep", "")]);
    project.build(&["-t", "sm_80"]).exits(1).says("libcurand-dev");
    // Clang needs nothing from this header.
    project.write("inc/curand_mtgp32_kernel.h", "");
    let run = project.built();
    assert!(run.units().iter().all(|unit| unit["toolchain"]["name"] == "clang"));
    assert!(
        run.units()[0]["functions"][0]["spills"] == 0
            && project.read(run.column("output")[1]).contains(".target sm_90")
    );
    run.assert_first_command_reproduces(&project);
    project.write("targets.toml", format!("{manifest}\nemit = 'object'"));
    let run = project.build(&["-t", "sm_80"]).exits(0);
    assert!(run.jobs("assemble") == 1 && run.units()[0]["functions"][0]["registers"].as_u64() > Some(0));
    project.build(&["-F", "-rdc=true"]).exits(1).says("kernelfan cannot link device code");
}
