//! The oldest and the newest toolchains that can be had. `cargo xtask test --extended` installs them, and runs these.

use std::path::Path;

use super::vendors::{on_backend, storing};
use crate::support::project::{BINARY, Project, Run, files_in};
use crate::support::tools::{installed, repository, system_path};

/// A kernel that reads a header, and calls a function of another source if it `is_linked`.
fn project(file: &str, target: &str, is_linked: bool) -> Project {
    let extension = file.rsplit_once('.').unwrap().1;
    let twice =
        format!("{}int twice(int x)", if extension == "cl" { "" } else { "__attribute__((device)) " });
    let definition = format!("{twice} {{ return 2 * x; }}\n");
    let (start, link) = match is_linked {
        true => (format!("{twice};\n"), format!("link = ['twice.{extension}']")),
        false => (definition.clone(), String::new()),
    };
    let source = format!("#include \"v.h\"\n{start}{}", storing(file, "twice(VALUE)"));
    let project = on_backend((file, target, ""), &source, &link);
    project.write(&format!("twice.{extension}"), definition);
    project.write("src/v.h", "#define VALUE 1\n");
    project
}

fn assert_builds(file: &str, target: &str, variables: &[(&str, &Path)], version: &str) {
    // The newest lld is 22, which cannot read the bitcode of clang 23.
    for is_linked in [false, true].into_iter().filter(|is_linked| !is_linked || version != "23.") {
        let mut project = project(file, target, is_linked);
        variables.iter().for_each(|(name, value)| project.set_variable(name, value));
        let run = project.built().says_times("warning", 0);
        let used = &run.units()[0]["toolchain"];
        assert!(used["version"].as_str().unwrap().starts_with(version), "{used}");
        let run = project.assert_rebuilds("v.h", || project.write("src/v.h", "#define VALUE 2\n"));
        project.built().compiles(0);
        project.run(&["analyze"]).exits(0).says(target);
        run.assert_commands_reproduce(&project);
    }
}

#[test]
#[ignore = "needs `cargo xtask test --extended`"]
fn the_oldest_and_newest_clang_build_opencl_and_hip() {
    let oldest = ("KERNELFAN_CLANG", "/usr/bin/clang-15".as_ref());
    assert_builds("k.cl", "gfx906", &[oldest], "15.");
    // It does not find Debian's HIP by itself.
    assert_builds("k.hip", "gfx906", &[oldest, ("ROCM_PATH", "/usr".as_ref())], "15.");
    assert_builds("k.cl", "gfx1201", &[("ROCM_PATH", &installed("clang-newest"))], "23.");
}

#[test]
#[ignore = "needs `cargo xtask test --extended`"]
fn each_cuda_builds_and_links() {
    for version in ["12.0", "12.8", "13.2"] {
        assert_builds("k.cu", "sm_80", &[("CUDA_PATH", &installed(&format!("cuda-{version}")))], version);
    }
}

#[test]
#[ignore = "needs `cargo xtask test --extended`"]
fn cudas_wheels_are_found_in_the_active_environment() {
    let [single, linked] = [false, true].map(|is_linked| {
        let mut project = project("k.cu", "sm_80", is_linked);
        project.set_variable("PATH", system_path());
        project.build(&[]).exits(1).says("nvcc is not installed");
        project.shell(&format!("cp -a {} ../wheels", installed("cuda-wheels").display()));
        project.set_variable("VIRTUAL_ENV", project.beside("wheels"));
        project
    });
    single.built().assert_commands_reproduce(&single);
    let refused = linked.build(&[]).exits(1).says("CUDA's wheels put elsewhere");
    linked.shell(refused.units()[0]["problem"]["hint"].as_str().unwrap());
    linked.built().assert_commands_reproduce(&linked);
}

#[test]
#[ignore = "needs `cargo xtask test --extended`"]
fn the_newest_ocloc_builds_and_links() {
    for (target, is_linked) in [("tgllp", false), ("acm-g10", true), ("pvc", false)] {
        let mut project = project("k.cl", target, is_linked);
        // Debian names it by its version.
        let ocloc =
            project.shell(&format!("cd {}; echo usr/bin/ocloc*", installed("ocloc-newest").display()));
        project.set_variable("KERNELFAN_OCLOC", format!("/{}", ocloc.trim()));
        let in_its_root = |arguments: &str| {
            let (root, home) = (installed("ocloc-newest"), project.beside(""));
            let mut sandbox = project.program("bwrap");
            sandbox
                .arg("--bind")
                .arg(root)
                .args(["/", "--dev", "/dev", "--proc", "/proc", "--tmpfs", "/tmp"]);
            sandbox.arg("--bind").args([&home, &home]).args([
                "--ro-bind",
                BINARY,
                "/tmp/kernelfan",
                "/tmp/kernelfan",
            ]);
            Run::from(sandbox.args(arguments.split(' ')).output().unwrap()).exits(0)
        };
        in_its_root("build").says("1 succeeded");
        let before = project.outputs();
        project.write("src/v.h", "#define VALUE 2\n");
        in_its_root("build");
        assert!(project.outputs() != before);
        in_its_root("analyze").says(target);
    }
}

#[test]
#[ignore = "needs `cargo xtask test --extended`"]
fn a_second_checkout_with_its_own_pixi_environment_compiles_nothing() {
    let manifest = "[[kernel]]\nsource = 'blur.cl'\ndefines.RADIUS = 4\ntargets = ['gfx900', 'gfx1201']\n\
                    [[kernel]]\nsource = 'vendors/saxpy.cu'\ntargets = ['sm_80']";
    let mut project = Project::new(&[("one/targets.toml", manifest)]);
    files_in(&repository().join("kernels"))
        .iter()
        .for_each(|(path, text)| project.write(&format!("one/{path}"), text));
    project.run(&["init", "--pixi", "one"]).exits(0);
    // pixi keeps the user's own environment, which may say how to reach conda-forge.
    let install = |folder: &str| {
        let mut pixi = std::process::Command::new(installed("pixi/bin/pixi"));
        crate::support::tools::output_of(pixi.arg("install").current_dir(project.path(folder)))
    };
    install("one");
    project.shell("mkdir the-second; cp -r one/* the-second");
    install("the-second");
    let outputs = [("one", 3), ("the-second", 0)].map(|(folder, compiles)| {
        project.root = project.beside("project").join(folder);
        for unit in project.built().compiles(compiles).units() {
            assert!(
                Path::new(unit["toolchain"]["path"].as_str().unwrap()).starts_with(project.path(".pixi")),
                "{unit}"
            );
        }
        project.outputs()
    });
    assert!(outputs[0] == outputs[1] && outputs[1] == project.clean_outputs());
}
