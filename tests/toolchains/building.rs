//! The main job: OpenCL C for many AMD GPUs.

use crate::support::project::{KERNEL, PLAIN, Project, strings};
use crate::support::tools::{amd_processor, newer_libraries, repository, symbols};

/// The repository's own project.
fn codexl_batch() -> Project {
    let project = Project::new(&[]);
    project.shell(&format!("cp -r {0}/targets.toml {0}/kernels .", repository().display()));
    project
}

#[test]
fn the_22_devices_take_13_compiles_and_then_none() {
    let mut project = codexl_batch();
    project.script_compiler("");
    let run = project.built().says("Building blur (kernels/blur.cl) for 22 devices").compiles(13);
    assert!(
        run.stdout
            .lines()
            .last()
            .unwrap()
            .starts_with("Build completed for 22 devices: 22 succeeded, 0 failed. (0 cached, ")
    );
    assert_eq!(project.take_compiles().len(), 13);
    assert_eq!(run.column("status"), ["built"; 22]);
    for (output, arch) in run.column("output").into_iter().zip(run.column("arch")) {
        assert_eq!(amd_processor(&project.path(output)), arch);
    }
    assert!(project.path("target/kernels/bristol-ridge/blur.hsaco").exists());

    let traced = project.shell("strace -f -e trace=execve -o ../trace $KERNELFAN build");
    assert!(traced.contains("22 succeeded, 0 failed. (22 cached"), "{traced}");
    assert_eq!(
        project.notes("trace").iter().filter(|line| line.contains("execve(")).count(),
        1,
        "only kernelfan itself starts"
    );
}

#[test]
fn libraries_that_lack_four_archs_fail_seven_devices_with_one_diagnosis() {
    let project = codexl_batch();
    project.shell("cp -r $TEST_BITCODE old; cd old; rm *_803.bc *_810.bc *_900.bc *_902.bc");
    project
        .write("targets.toml", project.read("targets.toml") + "[toolchains.clang]\ndevice-libs = \"old\"\n");
    let run = project.build(&[]).exits(1).says("15 succeeded, 7 failed.").says_times("error:", 1);
    let run = run.says("error: no device library for gfx803, gfx810, gfx900, gfx902 in old\n");
    let run = run.says("affects: Baffin, Ellesmere, Fiji, Stoney, gfx804, gfx900, gfx902\n  hint: ");
    assert_eq!(run.column("status").iter().filter(|status| **status == "unsupported").count(), 7);

    project.edit("targets.toml", "cache-dir", "optional = true\ncache-dir");
    project.built().says("15 succeeded, 0 failed. (15 cached, 7 skipped");
}

#[test]
fn a_file_builds_without_a_manifest_and_its_command_gives_the_same_bytes() {
    let project = Project::new(&[
        ("dir ü/my k.cl", &format!("\u{feff}#include \"v.h\"\r\n{KERNEL}")),
        ("inc/v.h", "#define VALUE N\r\n"),
    ]);
    let run = project.build(&["dir ü/my k.cl", "-t", "Fiji,gfx900", "-DN=2", "-I", "inc"]).exits(0);
    assert_eq!(run.column("output"), ["target/kernels/fiji/my k.hsaco", "target/kernels/gfx900/my k.hsaco"]);
    run.assert_commands_reproduce(&project);
}

#[test]
fn flags_and_arch_select_the_control_libraries() {
    let project = Project::with_kernel(PLAIN, "");
    for (target, flag, expected) in [
        ("gfx900", "-w", ["daz_opt_off", "unsafe_math_off", "finite_only_off", "isa_version_900"]),
        (
            "gfx900",
            "-cl-fast-relaxed-math",
            ["unsafe_math_on", "finite_only_on", "sqrt_off", "abi_version_500"],
        ),
        ("gfx900", "-cl-denorms-are-zero", ["daz_opt_on", "unsafe_math_off", "opencl", "ocml"]),
        (
            "gfx1030",
            "-cl-fp32-correctly-rounded-divide-sqrt",
            ["sqrt_on", "wavefrontsize64_off", "isa_version_1030", "ockl"],
        ),
        ("gfx1030", "-mwavefrontsize64", ["wavefrontsize64_on", "daz_opt_off", "isa_version_1030", "ockl"]),
    ] {
        project.write(
            "targets.toml",
            crate::support::project::manifest(&format!("targets = [\"{target}\"]\nflags = [\"{flag}\"]")),
        );
        let run = project.built();
        let libraries = strings(&run.units()[0]["libraries"]).join(" ");
        for name in expected {
            assert!(libraries.contains(&format!("{name}.bc")), "{flag}: {libraries}");
        }
        project.run(&["explain"]).says(&format!("{}.bc", expected[0]));
    }
}

#[test]
fn unused_functions_are_stripped_unless_asked() {
    let project = Project::with_kernel(&format!("int unused_helper(int x) {{ return x * 7; }}\n{PLAIN}"), "");
    let has_helper = || symbols(&project.path(project.built().column("output")[0])).contains("unused_helper");
    assert!(!has_helper());
    project.write("targets.toml", crate::support::project::manifest("strip-unused = false"));
    assert!(has_helper());
}

#[test]
fn each_arch_gets_a_compiler_and_code_object_version_that_fit() {
    let mut project = Project::with_kernel(
        PLAIN,
        "targets = [\"gfx1100\", \"gfx950\", \"gfx11-generic\", \"gfx90a:xnack+:sramecc-\"]",
    );
    project.set_variable("HIP_DEVICE_LIB_PATH", newer_libraries());
    let run = project.built();
    let commands: Vec<_> = run.units().iter().map(|unit| strings(&unit["command"]).join(" ")).collect();
    for (command, (clang, version)) in commands.iter().zip([(19, 5), (22, 6), (22, 6), (19, 5)]) {
        assert!(
            command.contains(&format!("clang-{clang} "))
                && command.contains(&format!("object-version={version}")),
            "{command}"
        );
    }
    assert_eq!(run.column("output")[3], "target/kernels/gfx90a_sramecc-_xnack+/k.hsaco");
}

#[test]
fn json_on_standard_output_is_the_report() {
    let project = Project::with_kernel(PLAIN, "");
    let run = project.build(&["--format", "json"]).exits(0);
    assert_eq!(run.json(), run.report);
    let unit = &run.units()[0];
    let digest = kernelfan_cache::Digest::of(&project.outputs()["gfx900/k.hsaco"]).to_string();
    assert_eq!(
        (&run.report["version"], &unit["blake3"], &unit["functions"][0]["name"]),
        (&1.into(), &digest.into(), &"k".into())
    );
}
