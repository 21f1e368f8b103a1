//! A toolchain is found where package managers put it, and is known by its content wherever it lies.

use super::vendors::{BACKENDS, on_backend, storing};
use crate::cache::toolchain_changes::with_own_clang;
use crate::support::cases;
use crate::support::project::{PLAIN, Project};
use crate::support::tools::{installed, newer_libraries, system_path};

fn chosen(project: &Project) -> String {
    project.built().says_times("warning", 0).units()[0]["toolchain"]["path"].as_str().unwrap().into()
}

#[test]
fn each_layout_gives_its_libraries_and_the_clang_beside_them() {
    let wheel = ".venv/lib/python3.12/site-packages/_rocm_sdk_core";
    for (prefix, bin, bitcode, variable) in cases(
        &[0, 3, 5],
        [
            (".pixi/envs/default", "bin", "lib/amdgcn/bitcode", None),
            ("../conda", "bin", "lib/amdgcn/bitcode", Some("CONDA_PREFIX")),
            ("../conda", "bin", "lib/amdgcn/bitcode", Some("ROCM_PATH")),
            ("../rocm-6", "llvm/bin", "amdgcn/bitcode", Some("ROCM_PATH")),
            ("../rocm-7", "lib/llvm/bin", "lib/llvm/lib/clang/20/lib/amdgcn/bitcode", Some("ROCM_PATH")),
            (wheel, "lib/llvm/bin", "lib/llvm/amdgcn/bitcode", None),
        ],
    ) {
        // Without the layout, this is Debian's clang 19 and its libraries.
        let mut project = Project::with_kernel(PLAIN, "");
        project.shell(&format!(
            "mkdir -p {prefix}/{bin} $(dirname {prefix}/{bitcode}); cd {prefix}
             ln -s $TEST_LLVM22/bin/clang {bin}; cp -r {} {bitcode}",
            newer_libraries()
        ));
        let prefix = project.path(prefix).canonicalize().unwrap();
        variable.into_iter().for_each(|name| project.set_variable(name, &prefix));
        assert_eq!(chosen(&project), format!("{}/{bin}/clang", prefix.display()));
        project.build(&["-t", "gfx1201,gfx942"]).exits(0).says("2 succeeded");
    }
}

#[test]
fn nvcc_is_found_in_the_projects_environments() {
    for prefix in [".pixi/envs/default", ".venv/lib/python3.12/site-packages/nvidia/cu13"] {
        let mut project = on_backend(BACKENDS[5], &storing("k.cu", "1"), "");
        project.set_variable("PATH", system_path());
        project
            .shell(&format!("mkdir -p $(dirname {prefix}); ln -s {} {prefix}", installed("cuda").display()));
        assert!(chosen(&project).ends_with(&format!("{prefix}/bin/nvcc")));
    }
}

#[test]
fn the_headers_of_hip_path_or_rocm_path_come_before_the_systems() {
    let source = format!("#include <hip/hip_runtime.h>\n{}", storing("k.hip", "VALUE"));
    for flags in cases(&[1], ["flags = ['--hip-path=../hip']", ""]) {
        let mut project = on_backend(("k.hip", "gfx906", ""), &source, flags);
        if flags.is_empty() {
            project.set_variable("ROCM_PATH", project.beside("hip"));
        }
        project.shell(
            "mkdir -p ../hip/include ../hip/share; cp -r /usr/include/hip ../hip/include; cp -r /usr/share/hip ../hip/share
             echo '#define VALUE 4711' >> ../hip/include/hip/hip_runtime.h",
        );
        project.assert_rebuilds("hip_runtime.h changed", || {
            project.edit("../hip/include/hip/hip_runtime.h", "4711", "2")
        });
    }
}

#[test]
fn a_moved_clang_hits_unless_it_differs_or_the_output_holds_its_path() {
    let project = with_own_clang(PLAIN);
    project.write("../llvm/include/here.h", "__constant char here[] = __FILE__;\n");
    project
        .write("path.cl", "#include <here.h>\n__kernel void k(__global char *out) { *out = here[*out]; }\n");
    let include = format!("include = ['{}']\n[toolchains", project.beside("llvm/include").display());
    project.edit("targets.toml", "[toolchains", &include);
    project.edit("targets.toml", "../", &project.beside("").display().to_string());
    project.built().compiles(2);

    let move_to = |old: &str, new: &str| {
        project.shell(&format!("mv ../{old} ../{new}"));
        project.edit("targets.toml", &format!("/{old}"), &format!("/{new}"));
    };
    move_to("bitcode", "libraries");
    project.built().compiles(0);
    move_to("llvm", "elsewhere");
    assert_eq!(project.built().compiles(1).column("status"), ["cached", "built"]);
    assert!(project.outputs() == project.clean_outputs());

    move_to("elsewhere", "patched");
    project.shell("head -c4 /dev/zero >> ../patched/bin/ld.lld");
    project.built().compiles(2);
}

#[test]
fn a_copy_of_cuda_hits_unless_line_tables_name_it() {
    let source = "extern \"C\" __global__ void k(int *out) { atomicAdd(out, 1); }";
    let more = "std = 'c++14'\n[[kernel]]\nname = 'lines'\nstd = 'c++14'\nsource = 'src/k.cu'\ndebug = true";
    let mut project = on_backend(BACKENDS[5], source, more).with_real_headers();
    project.built().compiles(2);
    project.shell(&format!("cp -a {} ../cuda", installed("cuda").display()));
    project.set_variable("CUDA_PATH", project.beside("cuda"));
    assert_eq!(project.built().column("status"), ["cached", "built"]);
    assert!(project.outputs() == project.clean_outputs());
    project.assert_rebuilds("cuda_runtime.h changed", || {
        project.shell(
            "echo '#define atomicAdd atomicOr' >> ../cuda/targets/x86_64-linux/include/cuda_runtime.h",
        );
    });
}

#[test]
fn init_pins_what_the_manifest_needs_and_overwrites_nothing() {
    let manifest = "[[kernel]]\nsource = 'k.cl'\ntargets = ['gfx1201', 'tgllp']\n[[kernel]]\nsource = 'n.cu'\ntargets = ['sm_70']";
    let project = Project::new(&[("targets.toml", manifest), ("k.cl", PLAIN), ("n.cu", "")]);
    project.run(&["init", "--pixi"]).exits(0).says("does not pin ocloc");
    let pins = project.read("pixi.toml");
    for line in ["rocm-device-libs = ", "lld = ", "cuda-nvcc = ", "cuda-version = \"12.9.*\""] {
        assert!(pins.contains(line), "{pins}");
    }
    project.run(&["init", "--pixi"]).exits(2).says("pixi.toml exists already");
    assert_eq!(project.read("targets.toml"), manifest);
}
