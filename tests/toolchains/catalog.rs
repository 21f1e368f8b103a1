//! The catalog, compared with the compilers' own lists.

use std::process::Command;

use kernelfan::internal::Gpu;
use kernelfan::{Target, Vendor};
use serde_json::Value;

use crate::support::project::{PLAIN, Project};
use crate::support::tools::{installed, newer_libraries, output_of, repository};

#[test]
fn every_processor_and_alias_that_clang_lists_is_in_the_catalog_with_clang_s_features() {
    let project = Project::new(&[]);
    let mut listed = Vec::new();
    let newest = installed("clang-23/bin/clang-23").display().to_string();
    // The first clang to list a name is asked for its features, and 22 lacks one that 23 has.
    for clang in ["clang-19", &newest, "clang-22"] {
        let start = [clang, "--target=amdgcn-amd-amdhsa", "-nogpulib"].join(" ");
        let list = project.shell(&format!("{start} --print-supported-cpus"));
        for name in list
            .lines()
            .filter_map(|line| line.strip_prefix('\t'))
            .filter(|name| !name.starts_with("generic"))
        {
            let target = Target::parse(name).unwrap_or_else(|error| panic!("{clang}: {error}")).remove(0);
            if listed.contains(&name.to_owned()) {
                continue;
            }
            listed.push(name.to_owned());
            let gpu = target.gpu().unwrap();
            let features: String = gpu.features().iter().map(|feature| format!(":{feature}+")).collect();
            let macros = project
                .shell(&format!("{start} -mcpu={name}{features} -x cl -E -dM /dev/null -cl-no-stdinc"));
            assert!(
                macros.contains(&format!("__amdgcn_processor__ \"{}\"", gpu.arch()))
                    || gpu.arch().ends_with("generic"),
                "{name}"
            );
            if clang == "clang-19" {
                assert!(
                    macros.contains(&format!("__AMDGCN_WAVEFRONT_SIZE {}\n", gpu.wavefront_sizes()[0])),
                    "{name}"
                );
            }
        }
    }
    for gpu in Gpu::all().iter().filter(|gpu| gpu.vendor() == Vendor::Amd) {
        assert!(listed.iter().any(|name| name == gpu.arch()), "no clang lists {}", gpu.arch());
    }
}

#[test]
fn the_newest_amd_archs_have_the_machine_numbers_that_clang_writes() {
    let archs = [
        "gfx1154",
        "gfx1170",
        "gfx1171",
        "gfx1172",
        "gfx1310",
        "gfx11-7-generic",
        "gfx12-5-generic",
        "gfx13-generic",
    ];
    let table = std::fs::read_to_string(repository().join("crates/kernelfan-model/catalog/amd.tsv")).unwrap();
    for arch in archs {
        let object = Command::new(installed("clang-23/bin/clang-23"))
            .args(["--target=amdgcn-amd-amdhsa", "-nogpulib", "-cl-no-stdinc", &format!("-mcpu={arch}")])
            .args(["-c", "-x", "cl", "/dev/null", "-o", "-"])
            .output()
            .unwrap()
            .stdout;
        // The low byte of the ELF header's `e_flags`.
        let machine = format!("\t{:#x}\t", object[48]);
        let row = table.lines().find(|row| row.starts_with(&format!("{arch}\t"))).unwrap();
        assert!(row.contains(&machine), "{row} lacks {machine}");
    }
}

#[test]
fn every_arch_that_nvcc_lists_is_in_the_catalog() {
    let listed = output_of(Command::new(installed("cuda/bin/nvcc")).arg("--list-gpu-code"));
    assert!(
        listed.lines().count() > 5
            && listed.lines().all(|arch| Target::parse(arch).unwrap()[0].gpu().is_some()),
        "{listed}"
    );
}

#[test]
fn a_name_that_only_the_compiler_knows_is_built() {
    let project = Project::with_kernel(PLAIN, "targets = [\"xe_hp_sdv\"]");
    assert!(Target::parse("xe_hp_sdv").is_err());
    assert_eq!(project.built().column("output"), ["target/kernels/xe_hp_sdv/k.bin"]);
}

#[test]
fn targets_says_what_this_machine_builds() {
    let mut project = Project::new(&[]);
    let listed = |project: &Project| {
        project.run(&["targets", "fiji", "RX 7900 XTX", "gfx1201", "--format", "json"]).exits(0).json()
    };
    let before = listed(&project);
    let builds_opencl = |target: &Value| target["languages"][0] == "opencl";
    assert!(before[0]["arch"] == "gfx803" && builds_opencl(&before[0]) && !builds_opencl(&before[1]));
    assert!(before[0]["supported"] == true && before[2]["supported"] == false);
    assert!(before[0]["products"].to_string().contains("R9 Fury"));
    project.set_variable("HIP_DEVICE_LIB_PATH", newer_libraries());
    assert!(builds_opencl(&listed(&project)[1]));
    project
        .run(&["targets", "rdna4", "--format", "csv"])
        .exits(0)
        .says("gfx1201,gfx1201,RDNA 4,32 64,,opencl");
    project.run(&["targets", "Fijji"]).exits(2).says("did you mean `Fiji`?");
}
