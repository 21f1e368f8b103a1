//! Lists of targets as other tools write them, the installer's variables, and kernels with lists of their own.

use std::process::Command;

use crate::support::project::{PLAIN, Project};
use crate::support::tools::{installed, newer_libraries, output_of, system_path};

const CUDA: &str = "extern \"C\" __global__ void k(int *out) { *out = 1; }\n";

/// `a.cu` for the top-level list, and `b.cu` for its `own`.
fn two_kernels(top: &str, own: &str) -> Project {
    let manifest =
        format!("{top}\n[[kernel]]\nsource = \"a.cu\"\n[[kernel]]\nsource = \"b.cu\"\ntargets = {own}\n");
    Project::new(&[("a.cu", CUDA), ("b.cu", CUDA), ("targets.toml", &manifest)])
}

/// Each unit that would be built, as `kernel@arch`.
#[track_caller]
fn planned(project: &Project, arguments: &[&str]) -> String {
    let plan = project.run(&[&["explain", "--format", "json"], arguments].concat()).exits(0).json();
    let units = plan["units"].as_array().unwrap().iter();
    let names = units.map(|unit| format!("{}@{}", unit["kernel"], unit["arch"]).replace('"', ""));
    names.collect::<Vec<_>>().join(" ")
}

#[test]
fn a_list_may_be_one_string_or_numbers_in_the_manifest() {
    let project = two_kernels("targets = \"8.0 RTX 4090;90-virtual\"", "[86, \"90a\"]");
    assert_eq!(planned(&project, &[]), "a@sm_80 a@sm_89 a@compute_90 b@sm_86 b@sm_90a");
    project.edit("targets.toml", "90-virtual", "90-virtaul");
    project.run(&["build"]).exits(2).says("unknown target `90-virtaul`").says("did you mean `90-virtual`?");
}

#[test]
fn all_and_all_major_are_what_nvcc_means_by_them() {
    let project = Project::new(&[("a.cu", CUDA), ("targets.toml", "[[kernel]]\nsource = \"a.cu\"")]);
    for name in ["all", "all-major"] {
        let mut nvcc = Command::new(installed("cuda/bin/nvcc"));
        let steps = output_of(nvcc.args(["--dryrun", "-arch", name, "-fatbin", "-x", "cu", "/dev/null"]));
        let images = steps.split("kind=").skip(1).filter_map(|image| image.split(",file").next());
        let mut expected: Vec<_> =
            images.map(|image| image.replace("elf,sm=", "a@sm_").replace("ptx,sm=", "a@compute_")).collect();
        let ours = planned(&project, &["-t", name]);
        let mut ours: Vec<_> = ours.split(' ').collect();
        expected.sort();
        ours.sort();
        assert_eq!(ours, expected);
    }
}

#[test]
fn all_follows_the_toolkit() {
    let mut project = Project::new(&[("a.cu", CUDA), ("targets.toml", "[[kernel]]\nsource = \"a.cu\"")]);
    let nvcc = installed("cuda/bin/nvcc");
    let list = "case \"$*\" in *--list-gpu-code*) printf 'sm_75\\nsm_80\\nsm_86\\n'; exit;; esac";
    project.write("older.text", format!("#!/bin/sh\n{list}\nexec {} \"$@\"\n", nvcc.display()));
    project.shell("cp older.text older; chmod +x older");
    project.set_variable("NVCC", "./older");
    assert_eq!(planned(&project, &["-t", "all"]), "a@sm_75 a@sm_80 a@sm_86 a@compute_80");
}

#[test]
fn the_installer_s_variable_replaces_the_list_and_yields_to_the_call() {
    let top = "targets = [\"sm_75\"]\ntargets-env = [\"CUDA_COMPUTE_CAP\", \"TORCH_CUDA_ARCH_LIST\"]";
    let mut project = two_kernels(top, "[\"sm_80\", \"sm_90a\"]");
    project.set_variable("CUDA_COMPUTE_CAP", " ");
    assert_eq!(planned(&project, &[]), "a@sm_75 b@sm_80 b@sm_90a");
    project.set_variable("TORCH_CUDA_ARCH_LIST", "Ampere 9.0");
    assert_eq!(planned(&project, &[]), "a@sm_80 a@sm_86 a@compute_86 a@sm_90 b@sm_80 b@sm_90a");
    project.set_variable("CUDA_COMPUTE_CAP", "89");
    assert_eq!(planned(&project, &[]), "a@sm_89 b@sm_80");
    project.set_variable("CUDA_COMPUTE_CAP", "8,9");
    project.run(&["build"]).exits(2).says("CUDA_COMPUTE_CAP: unknown target `8`");
    project.set_variable("KERNELFAN_TARGETS", "90a");
    assert_eq!(planned(&project, &[]), "a@sm_90a b@sm_90a");
    assert_eq!(planned(&project, &["-t", "80"]), "a@sm_80 b@sm_80");
}

#[test]
fn a_bare_number_in_cudaarchs_is_a_cubin_and_ptx() {
    let mut project = two_kernels("targets = [\"sm_75\"]\ntargets-env = \"CUDAARCHS\"", "\"sm_80\"");
    project.set_variable("CUDAARCHS", "86;89-real;90a");
    assert_eq!(planned(&project, &[]), "a@sm_86 a@compute_86 a@sm_89 a@sm_90a a@compute_90a b@sm_80");
}

#[test]
fn bundles_are_made_for_the_installer_s_list() {
    let top = "targets = [\"sm_75\"]\ntargets-env = \"CUDA_COMPUTE_CAP\"\n[[bundle]]\nformat = \"fatbin\"";
    let mut project = two_kernels(top, "\"sm_90a\"");
    project.built();
    project.set_variable("CUDA_COMPUTE_CAP", "89");
    let run = project.built().says("`b` is skipped");
    assert_eq!(run.report["bundles"][0]["archs"], serde_json::json!(["sm_89"]));
    assert_eq!(project.outputs().into_keys().collect::<Vec<_>>(), ["a.fatbin", "sm_89/a.cubin"]);
}

#[test]
fn a_product_builds_the_own_targets_that_run_on_it_and_the_other_kernels_are_reported() {
    let project = two_kernels("targets = [\"sm_80\"]", "[\"sm_90a\", \"sm_100f\"]");
    assert_eq!(planned(&project, &["-t", "H100"]), "a@sm_90 b@sm_90a");
    assert_eq!(planned(&project, &["-t", "sm_103", "-t", "B300"]), "a@sm_103 b@sm_100f");
    let reason = "its `targets` are sm_90a, sm_100f, and this build is for sm_90";
    let run = project.build(&["-t", "sm_90"]).exits(0).says(reason).says("1 kernel skipped");
    assert_eq!(run.report["skipped-kernels"], serde_json::json!([{ "kernel": "b", "reason": reason }]));
    project.run(&["explain", "-t", "sm_90"]).exits(0).says(reason);
    project.run(&["explain", "b", "-t", "sm_90"]).exits(2).says(reason);

    let project = two_kernels("", "[\"gfx90a:xnack+\", \"gfx11-generic\", \"gfx942\"]");
    project.edit("targets.toml", "source = \"b.cu\"", "source = \"b.cu\"\nlanguage = \"hip\"");
    assert_eq!(planned(&project, &["b", "-t", "MI250X RX 7600"]), "b@gfx90a:xnack+ b@gfx11-generic");
}

#[test]
fn a_kernel_that_emits_ptx_also_serves_a_later_generation() {
    let project = two_kernels("", "\"sm_80\"\nemit = \"ptx\"");
    assert_eq!(planned(&project, &["-t", "H100"]), "a@sm_90 b@compute_80");
    assert_eq!(planned(&project, &["-t", "T4"]), "a@sm_75");
}

#[test]
fn a_range_in_a_kernel_s_list_picks_from_the_list_that_is_built() {
    for (own, expected) in [
        ("\">=sm_80\"", "b@sm_80 b@sm_90"),
        ("\">=80, <90\"", "b@sm_80"),
        ("[\"sm_90a\", \"<sm_80\"]", "b@sm_90a b@sm_75"),
        ("[\"nvidia\", \"!sm_80\"]", "b@sm_75 b@sm_90"),
        ("[\"ampere\", \"!sm_87\"]", "b@sm_80 b@sm_86"),
    ] {
        assert_eq!(planned(&two_kernels("targets = \"75 80 90 gfx900\"", own), &["b"]), expected, "{own}");
    }
    let project = two_kernels("targets = \"75\"", "\">=sm_80\"");
    assert_eq!(planned(&project, &["-t", "89"]), "a@sm_89 b@sm_89");
    project.run(&["explain"]).exits(0).says("`b` is skipped: its `targets` are >=sm_80");
}

#[test]
fn other_tools_variables_find_nvcc() {
    let (folder, nvcc) = (installed("cuda"), installed("cuda/bin/nvcc"));
    let with_launcher = format!("ccache {}", nvcc.display()).into();
    for (name, value) in [("CUDA_HOME", &folder), ("CUDACXX", &nvcc), ("NVCC", &with_launcher)] {
        let mut project = two_kernels("targets = 80", "80");
        project.set_variable("PATH", system_path());
        project.set_variable("CUDACXX", "clang++-19");
        project.set_variable(name, value);
        project.run(&["explain", "a"]).exits(0).says("would rebuild").says(name);
    }
    let mut project = two_kernels("targets = 80", "80");
    project.set_variable("NVCC", "/absent/nvcc");
    project.build(&[]).exits(1).says("/absent/nvcc was not found").says("NVCC names it");
}

#[test]
fn hip_path_finds_rocm_also_when_it_names_the_folder_inside() {
    for hip_path in ["rocm", "rocm/hip/"] {
        let mut project = Project::with_kernel(PLAIN, "targets = \"gfx1100\"");
        project.shell("mkdir -p rocm/hip rocm/amdgcn");
        project.link("rocm/amdgcn/bitcode", &std::path::PathBuf::from(newer_libraries()).to_string_lossy());
        project.set_variable("HIP_PATH", project.path(hip_path));
        project.run(&["explain"]).exits(0).says("would rebuild").says("rocm/amdgcn/bitcode");
    }
}
