//! Static and shared libraries of host objects link into a program, with their device code linked where it has to be.

use serde_json::Value;

use super::vendors::cuobjdump;
use crate::graph::objects::{LAUNCHER, object};
use crate::support::cases;
use crate::support::project::{Project, strings};

const CALLER: &str = r#"
#ifdef __HIP__
#include <hip/hip_runtime.h>
#endif
__device__ int helper();
extern "C" __global__ void caller(int *v) { *v = helper(); }
extern "C" void launch(int *v) { caller<<<1, 1>>>(v); }
"#;
const HELPER: &str = "__attribute__((device)) int helper() { return 0x12345; }";
const LIBRARIES: &str =
    "[[bundle]]\nformat = 'archive'\nname = 'static'\n[[bundle]]\nformat = 'shared'\nname = 'dynamic'";

/// Links a program from a bundle and what the report says it needs, and runs it. It launches nothing.
fn link(project: &Project, bundle: &Value) {
    project.write(
        "main.c",
        "void launch(void *);\nint main(int count, char **words) { if (count > 1) launch(0); }",
    );
    let folders =
        strings(&bundle["link-search"]).into_iter().map(|folder| format!("-L{folder} -Wl,-rpath,{folder}"));
    let libraries = strings(&bundle["link-libraries"]).into_iter().map(|name| format!("-l{name}"));
    let rest = folders.chain(libraries).collect::<Vec<_>>().join(" ");
    project.shell(&format!(
        "gcc main.c {} {rest} -o program; LD_LIBRARY_PATH=target/kernels ./program",
        bundle["output"].as_str().unwrap()
    ));
}

fn two_sources(extension: &str, targets: &str, flags: &str) -> Project {
    let project =
        object(&format!("caller.{extension}"), CALLER, targets, &format!("flags = '{flags}'\n{LIBRARIES}"));
    project.write(&format!("helper.{extension}"), HELPER);
    project.edit("targets.toml", "'caller.", "'*.");
    project
}

#[test]
fn relocatable_cuda_is_linked_for_every_arch() {
    for flags in cases(&[0], ["-rdc=true", "-dlto"]) {
        let project = two_sources("cu", "8.0+PTX sm_90", flags);
        let bundles = project.built().report["bundles"].clone();
        assert_eq!(strings(&bundles[0]["link-libraries"])[..2], ["cudadevrt", "cudart_static"]);
        for bundle in bundles.as_array().unwrap() {
            link(&project, bundle);
        }
        let code = cuobjdump(&["-sass"], &project.path("target/kernels/libdynamic.so"));
        let has_callers = code.matches("Function : caller").count() >= 2;
        assert!(has_callers && code.contains("sm_80") && code.contains("sm_90"), "{flags}: {code}");
        assert_eq!(project.built().report["bundles"][1]["status"], "cached");
        if flags == "-dlto" {
            assert!(!code.contains("CALL"), "the helper was not inlined");
        } else {
            assert!(project.outputs() == project.clean_outputs());
            project.edit("helper.cu", "helper", "other");
            project.build(&[]).exits(1).says("its link failed").says("Undefined reference to '_Z6helperv'");
        }
    }
}

#[test]
fn relocatable_hip_is_linked_for_every_arch() {
    let project = two_sources("hip", "gfx900 gfx1030", "-fgpu-rdc");
    let run = project.built();
    for bundle in run.report["bundles"].as_array().unwrap() {
        link(&project, bundle);
    }
    for arch in ["gfx900", "gfx1030"] {
        let code = project.shell(&format!(
            "llvm-objcopy-19 --dump-section .hip_fatbin=fatbin target/kernels/libdynamic.so unused
             clang-offload-bundler-19 --type=o --unbundle --input=fatbin --targets=hipv4-amdgcn-amd-amdhsa--{arch} --output=code
             llvm-objdump-19 -d code"
        ));
        assert!(code.contains("<caller>") && code.contains("0x12345"), "{code}");
    }
    run.assert_first_command_reproduces(&project);
    project.write("options", "-fgpu-rdc");
    project.edit("targets.toml", "-fgpu-rdc", "@options");
    project.build(&["-k", "helper", "-t", "gfx900"]).exits(1).says("needs a device link");
}

#[test]
fn cudart_picks_the_runtime() {
    let project = object(
        "k.cu",
        LAUNCHER,
        "sm_80",
        &format!("cudart = 'shared'\nflags = '-lm'\n{LIBRARIES}\ncudart = 'static'"),
    );
    let bundles = project.built().report["bundles"].clone();
    assert_eq!(strings(&bundles[0]["link-libraries"]), ["m", "cudart", "stdc++"]);
    for (bundle, needs_cudart) in [(&bundles[0], true), (&bundles[1], false)] {
        link(&project, bundle);
        assert_eq!(
            project.shell("readelf -d program target/kernels/libdynamic.so").contains("libcudart.so"),
            needs_cudart
        );
    }
    project.edit("targets.toml", "'shared'\nflags", "'dynamic'\nflags");
    project.build(&[]).exits(2).says("`cudart` must be one of static, shared");
}

#[test]
fn a_kernel_that_launches_a_kernel_gives_a_linked_cubin() {
    let source = "__global__ void child(int *v) { *v = 1; }\nextern \"C\" __global__ void parent(int *v) { child<<<1, 1>>>(v); }";
    for flags in cases(&[0], ["-rdc=true", "-dlto"]) {
        let manifest = format!("targets = ['sm_90']\n[[kernel]]\nsource = 'k.cu'\nflags = '{flags}'");
        let project = Project::new(&[("targets.toml", &manifest), ("k.cu", source)]).with_real_headers();
        let run = project.built();
        let functions = run.units()[0]["functions"].as_array().unwrap();
        assert!(
            functions.iter().any(|function| function["name"] == "parent" && function["spills"] == 0),
            "{functions:?}"
        );
        assert!(project.shell("readelf -h target/kernels/sm_90/k.cubin").contains("EXEC"));
        run.assert_commands_reproduce(&project);
    }
}
