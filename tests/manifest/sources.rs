//! Sources as projects have them: one for two vendors, PTX for some, variables in paths, and flags from the call.

use crate::support::project::{KERNEL, Project};

const PORTABLE: &str = r#"#ifdef __HIP__
#include <hip/hip_runtime.h>
#endif
extern "C" __global__ void twice(float *v) { v[threadIdx.x] *= 2; }
extern "C" int launch(float *v) { if (v) twice<<<1, 32>>>(v); return VENDOR; }
"#;
const TWO_LANGUAGES: &str = r#"targets = ["sm_80", "gfx900"]
[[override]]
languages = "hip"
defines = { VENDOR = 2 }
[[kernel]]
source = "k.cu"
language = ["cuda", "hip"]
defines = { VENDOR = 1 }
"#;

#[test]
fn one_source_gives_ptx_for_nvidia_and_a_code_object_for_amd_beside_a_cubin() {
    let manifest = format!("{TWO_LANGUAGES}emit = \"ptx\"\n[[kernel]]\nsource = \"near.cu\"\n");
    let near = "__global__ void near() {}";
    let project = Project::new(&[("targets.toml", &manifest), ("k.cu", PORTABLE), ("near.cu", near)]);
    let run = project.built().says("2 devices, 2 kernels");
    assert_eq!(run.column("language")[..2], ["cuda", "hip"]);
    assert_eq!(run.column("arch")[..3], ["compute_80", "gfx900", "sm_80"]);
    assert_eq!(
        Vec::from_iter(project.outputs().keys()),
        ["gfx900/k.hsaco", "sm_80/k.ptx", "sm_80/near.cubin"]
    );
    assert!(project.read("target/kernels/sm_80/k.ptx").contains(".target sm_80"));
    project.run(&["package", "-o", "../package"]).exits(0);
    assert!(project.beside("package/sm_80/k.ptx").is_file());

    project.edit("targets.toml", "\"cuda\", \"hip\"", "\"opencl\", \"hip\"");
    project.build(&[]).exits(2).says("opencl and hip, which build for the same GPUs");
    project.edit("targets.toml", "\"opencl\", \"hip\"", "\"hip\"");
    project.build(&[]).exits(2).says("only OpenCL C and CUDA can have it");
}

#[test]
fn each_vendor_s_launchers_are_in_a_library_of_their_own() {
    let manifest =
        format!("{TWO_LANGUAGES}emit = \"object\"\n[[bundle]]\nformat = \"archive\"\nname = \"k\"\n");
    let main = "int launch(float *); int main() { return launch(0); }";
    let project = Project::new(&[("targets.toml", &manifest), ("k.cu", PORTABLE), ("main.c", main)]);
    let run = project.built();
    assert_eq!(
        Vec::from_iter(project.outputs().keys()),
        ["k.cuda.o", "k.hip.o", "libk_cuda.a", "libk_hip.a"]
    );
    super::generating::embed(&project).exits(1).says("both define `launch`").says_times("rustc-link-lib", 0);
    for (bundle, vendor) in run.report["bundles"].as_array().unwrap().iter().zip(["1", "2"]) {
        let flags = |key: &str, option: &str| -> String {
            crate::support::project::strings(&bundle[key])
                .iter()
                .map(|value| format!(" {option}{value}"))
                .collect()
        };
        let (archive, flags) =
            (&bundle["output"], flags("link-search", "-L") + &flags("link-libraries", "-l"));
        assert_eq!(project.shell(&format!("gcc main.c {archive}{flags}; ./a.out || echo $?")).trim(), vendor);
    }
}

#[test]
fn a_path_follows_its_variable_and_an_unset_one_is_an_error() {
    let mut project = Project::with_kernel(&format!("#include <v.h>\n{KERNEL}"), "include = \"${SDK}/inc\"");
    project.write("../one/inc/v.h", "#define VALUE 1");
    project.write("../two/inc/v.h", "#define VALUE 2");
    project.build(&[]).exits(2).says("the variable SDK, which is not set").says("targets.toml:2");
    project.set_variable("SDK", project.beside("one"));
    project.built();
    super::generating::embed(&project).exits(0).says("rerun-if-env-changed=SDK");
    let before = project.outputs();
    project.set_variable("SDK", project.beside("two"));
    project.built().compiles(1);
    assert!(project.outputs() != before);
}

#[test]
fn a_flag_from_the_call_comes_after_the_manifest_s() {
    let project = Project::with_kernel(KERNEL, "flags = [\"-DVALUE=nonsense\"]");
    project.build(&[]).exits(1);
    project.build(&["-F", "-UVALUE -DVALUE=1"]).exits(0).compiles(1);
    let before = project.outputs();
    project.build(&["-F-UVALUE", "--flag=-DVALUE=2"]).exits(0).compiles(1);
    assert!(project.outputs() != before);
}
