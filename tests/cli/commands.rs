//! `init`, `doctor`, `explain` and `completions`.

use crate::support::project::{PLAIN, Project};
use crate::support::tools::system_path;

#[test]
fn init_makes_a_project_that_builds_and_overwrites_nothing() {
    let project = Project::new(&[]);
    project.run(&["init"]).exits(0);
    project.built().says("3 succeeded");
    project.run(&["init"]).exits(2).says("exists already");

    let project = Project::new(&[("mine.cl", PLAIN)]);
    project.run(&["init", "-t", "Fiji"]).exits(0);
    assert_eq!(project.built().column("output"), ["target/kernels/fiji/mine.hsaco"]);
}

#[test]
fn doctor_proves_every_backend_and_names_what_is_missing() {
    let mut project = Project::new(&[]).with_real_headers();
    let checked = project.run(&["doctor", "--format", "json"]).exits(0).json();
    let backends = checked["routes"].as_array().unwrap();
    assert!(backends.len() == 12 && backends.iter().all(|backend| backend["works"] == true), "{checked:#}");
    assert!(backends.iter().all(|backend| backend["toolchain"]["why"].as_str() > Some("")));
    assert!(backends[1]["toolchain"]["version"].as_str().unwrap().starts_with("19."));
    assert!(backends[4]["toolchain"]["version"].as_str().unwrap().starts_with("22."));

    project.set_variable("PATH", system_path());
    project.set_variable("KERNELFAN_CLANG", "clang-22");
    project.write("k.hip", "");
    project.write("targets.toml", "targets = [\"gfx900\"]\n[[kernel]]\nsource = \"k.hip\"\n");
    let run = project
        .run(&["doctor"])
        .exits(1)
        .says("cannot compile hip/hip_runtime.h")
        .says("apt-get install libamdhip64-dev");
    run.says("1 of its 1 units have no toolchain");
}

#[test]
fn explain_compiles_and_writes_nothing() {
    let mut project = Project::with_kernel(PLAIN, "");
    project.script_compiler("");
    project
        .run(&["explain", "k"])
        .exits(0)
        .says("would rebuild: it was not built here before")
        .says("ocml.bc");
    assert!(project.take_compiles().is_empty() && !project.path("target").exists());
    project.built();
    project.run(&["explain"]).says("up to date");
    project.run(&["explain", "-DN=1"]).says("the command changed: -DN=1 was added");
}

#[test]
fn completions_are_a_script_that_bash_reads() {
    let listed =
        Project::new(&[]).shell("$KERNELFAN completions bash > c; bash -c '. ./c; complete -p kernelfan'");
    assert!(listed.contains("_kernelfan"), "{listed}");
}
