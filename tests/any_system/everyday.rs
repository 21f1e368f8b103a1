//! What a user does every day, on any system.

use std::process::{Child, Stdio};

use crate::support::project::{KERNEL, PLAIN, Project, files_in, wait_until};
use crate::support::tools::repository;

/// Ends the process even if a test fails.
pub(crate) struct Running(pub(crate) Child);

impl Drop for Running {
    fn drop(&mut self) {
        let _ = self.0.kill().and_then(|()| self.0.wait());
    }
}

pub(crate) fn watch(project: &Project, arguments: &[&str]) -> Running {
    let log = std::fs::File::create(project.beside("watch.log")).unwrap();
    let mut watch = project.command(&[&["watch"], arguments].concat());
    Running(watch.stdout(log).stderr(Stdio::inherit()).spawn().unwrap())
}

pub(crate) fn wait_for_builds(project: &Project, count: usize) {
    let built = || project.notes("watch.log").iter().filter(|line| line.contains("Build completed")).count();
    wait_until(&format!("{count} builds have ended"), || built() >= count);
}

#[test]
fn the_repositorys_kernel_is_built_once_analyzed_and_packaged() {
    let project = Project::new(&[]);
    for file in ["targets.toml", "kernels/blur.cl", "kernels/gauss.h"] {
        project.write(file, std::fs::read(repository().join(file)).unwrap());
    }
    project.built().says("22 devices: 22 succeeded, 0 failed").compiles(13);
    project.built().compiles(0);
    let outputs = project.outputs();
    project.run(&["clean"]).exits(0);
    assert!(project.outputs().is_empty());
    project.built().compiles(0);
    assert!(project.outputs() == outputs);

    project.run(&["analyze", "-t", "Fiji", "--save-baseline", "figures.tsv"]).exits(0);
    assert!(project.read("figures.tsv").contains("blur_h"));
    project.run(&["analyze", "-t", "Fiji", "--baseline", "figures.tsv"]).exits(0);
    for package in ["dist", "dist", "dist.tar.zst"] {
        project.run(&["package", "-o", package, "--header"]).exits(0);
        project.run(&["verify", package]).exits(0);
    }
    assert!(
        outputs.iter().all(|(_, bytes)| files_in(&project.path("dist")).values().any(|file| file == bytes))
    );
    project.run(&["cache", "prune", "--max-size", "0"]).exits(0);
    project.run(&["cache", "verify"]).exits(0);
}

#[test]
fn an_error_names_its_place_and_another_checkout_hits() {
    let mut project = Project::with_kernel(&format!("#include \"inc/v.h\"\n{KERNEL}"), "");
    project.write("inc/v.h", "\r\nint f(void) { return tpyo; }\r\n#define VALUE 1\r\n");
    let failed = project.build(&[]).exits(1).says("v.h:2:22: error");
    assert_eq!(failed.units()[0]["problem"]["cause"], "source");
    project.edit("inc/v.h", "tpyo", "0");
    project.built().compiles(1).assert_commands_reproduce(&project);

    let files = ["targets.toml", "k.cl", "inc/v.h"].map(|file| (file, project.read(file)));
    project.root = project.beside("another checkout é");
    files.iter().for_each(|(file, text)| project.write(file, text));
    project.built().compiles(0);
    assert!(project.outputs() == project.clean_outputs());
}

#[test]
fn a_save_rebuilds_and_runs_the_command() {
    let project = Project::with_kernel(&format!("#include <v.h>\n{KERNEL}"), "include = ['inc']");
    project.write("inc/v.h", "#define VALUE 1\n");
    let _watch = watch(&project, &["--exec", "echo ran>> \"../a b.txt\" && echo done"]);
    wait_until("the command has run", || project.notes("a b.txt").len() == 1);
    let before = project.outputs();
    project.write("inc/v.h", "#define VALUE 2\n");
    wait_until("the command has run again", || project.notes("a b.txt").len() == 2);
    assert!(project.outputs() != before && project.outputs() == project.clean_outputs());
    project.write("new.cl", PLAIN);
    wait_for_builds(&project, 3);
    wait_until("the new kernel is built", || project.outputs().len() == 2);
}

#[test]
fn a_step_runs_in_the_systems_shell() {
    let step = "[[generate]]\ncommand = 'echo 7 > v.h'\noutputs = ['v.h']";
    let project =
        Project::with_kernel("kernel void k(global int *out) { *out =\n#include \"v.h\"\n; }", step);
    project.built();
    project.built().compiles(0);
    project.assert_rebuilds("v.h", || project.edit("targets.toml", "echo 7", "echo 8"));
}

#[test]
fn a_command_too_long_for_windows_gives_the_bytes_of_a_short_one() {
    let value = r#"defines.VALUE = 'sizeof("a \\ \" b")'"#;
    let unused: String = (0..400).map(|number| format!("'-DUNUSED_{number}={}',", "1".repeat(90))).collect();
    let [short, long] = [String::new(), unused].map(|flags| {
        let project = Project::with_kernel(KERNEL, &format!("{value}\nflags = [{flags}]"));
        project.built();
        project.outputs()
    });
    assert!(short == long);
}

#[test]
fn a_build_script_embeds_and_tells_cargo_of_its_inputs() {
    const PROJECT: &str = "EMBED_IN";
    // `embed` reads the environment and prints, so it gets a process of its own: this test, once more.
    if let Some(folder) = std::env::var_os(PROJECT) {
        return kernelfan::embed(std::path::Path::new(&folder).join("targets.toml")).unwrap();
    }
    let project = Project::with_kernel(
        &format!("#include <v.h>\n{KERNEL}"),
        "include = ['first', 'inc']\nprebuilt = 'shipped'",
    );
    project.write("inc/v.h", "#define VALUE 1\n");
    project.write("first/other.h", "");
    let embed = |clang: Option<&str>| {
        let out_dir = tempfile::tempdir().unwrap();
        let mut script = project.program(std::env::current_exe().unwrap());
        script
            .args(["a_build_script_embeds", "--nocapture"])
            .env(PROJECT, &project.root)
            .env("OUT_DIR", out_dir.path());
        let output = script.envs(clang.map(|path| ("KERNELFAN_CLANG", path))).output().unwrap();
        let module = std::fs::read_to_string(out_dir.path().join("kernels.rs")).unwrap_or_default();
        (String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).replace('\\', "/"), module)
    };
    let (said, module) = embed(None);
    assert!(said.contains("inc/v.h\n") && module.contains("gfx900/k.hsaco"), "{said}{module}");
    // Where a header may appear: through a link, or else by its folder.
    assert!(said.contains("kernelfan-absent\n") || said.contains("first\n"), "{said}");

    assert!(embed(Some("no-such-clang")).0.contains("no-such-clang was not found"));
    project.run(&["package", "-o", "shipped"]).exits(0);
    let (said, module) = embed(Some("no-such-clang"));
    assert!(module.contains("kernels-prebuilt/gfx900/k.hsaco"), "{said}");
}
