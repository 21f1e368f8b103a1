//! What happens to the files in the out-dir.

use crate::support::project::{PLAIN, Project, manifest};

const TWO_TARGETS: &str = "targets = [\"gfx900\", \"Fiji\"]";

fn names(project: &Project) -> Vec<String> {
    project.outputs().into_keys().collect()
}

#[test]
fn an_output_with_the_same_bytes_is_not_rewritten() {
    let project = Project::with_kernel(PLAIN, "");
    project.built();
    let stamp = || project.shell("stat -c '%i %y' target/kernels/gfx900/k.hsaco");
    let before = stamp();
    project.write("k.cl", format!("{PLAIN}// a comment\n"));
    project.build(&["--no-cache"]).exits(0).compiles(1);
    assert_eq!(stamp(), before);
}

#[test]
fn outputs_go_with_their_units_and_other_files_stay() {
    let project = Project::with_kernel(PLAIN, TWO_TARGETS);
    project.write("other.cl", PLAIN);
    project.write("target/kernels/gfx900/mine.hsaco", "mine");
    project.write("mine.cl", "broken");
    project.build(&[]).exits(1);
    project.shell("rm mine.cl");

    project.write("k.cl", "broken");
    project.build(&["-t", "Fiji", "-k", "k"]).exits(1);
    assert_eq!(
        names(&project),
        ["fiji/other.hsaco", "gfx900/k.hsaco", "gfx900/mine.hsaco", "gfx900/other.hsaco"]
    );

    project.shell("rm k.cl");
    project.write("targets.toml", manifest(""));
    project.built();
    assert_eq!(names(&project), ["gfx900/mine.hsaco", "gfx900/other.hsaco"]);
    assert!(!project.path("target/kernels/fiji").exists());

    project.run(&["clean"]).exits(0).says("Removed 1 output.");
    assert_eq!(names(&project), ["gfx900/mine.hsaco"]);
}

#[test]
fn an_edited_or_deleted_output_is_restored_and_the_cache_is_unharmed() {
    let project = Project::with_kernel(PLAIN, TWO_TARGETS);
    project.built();
    let built = project.outputs();
    project.shell("cd target/kernels; cp -p gfx900/k.hsaco ../time; printf X | dd of=gfx900/k.hsaco bs=1 seek=99 conv=notrunc; touch -r ../time gfx900/k.hsaco; rm fiji/*");
    assert_eq!(
        project.built().compiles(0).column("reason"),
        ["its output was changed", "its output is missing"]
    );
    assert!(project.outputs() == built);
    project.run(&["cache", "verify"]).exits(0);
}

#[test]
fn clean_pointed_at_the_project_itself_takes_only_outputs() {
    let project = Project::with_kernel(PLAIN, "out-dir = \".\"");
    project.write("gfx900/notes.txt", "mine");
    assert_eq!(project.built().column("output"), ["gfx900/k.hsaco"]);
    project.run(&["clean"]).exits(0);
    assert_eq!(
        project.shell("find . -mindepth 1 | sort"),
        "./gfx900\n./gfx900/notes.txt\n./k.cl\n./targets.toml\n"
    );
}

#[test]
fn two_manifests_in_one_out_dir_keep_each_other_s_outputs() {
    let project = Project::with_kernel(PLAIN, "");
    project.write("other.toml", manifest("targets = [\"Fiji\"]"));
    project.built();
    project.build(&["--manifest-path", "other.toml"]).exits(0);
    assert_eq!(names(&project), ["fiji/k.hsaco", "gfx900/k.hsaco"]);
}

#[test]
fn two_builds_of_one_out_dir_take_turns() {
    let mut project = Project::with_kernel(crate::support::project::KERNEL, TWO_TARGETS);
    project.script_compiler("until [ -e $HERE/go ]; do sleep 0.02; done");
    let first = project.spawn(&["build", "-DVALUE=1"]);
    crate::support::project::wait_until("the first compiles", || !project.notes("compiles").is_empty());
    let mut second = project.command(&["build", "-DVALUE=2"]);
    let second = second
        .stdout(std::process::Stdio::null())
        .stderr(std::fs::File::create(project.beside("said")).unwrap())
        .spawn()
        .unwrap();
    crate::support::project::wait_until("the second waits", || {
        project.notes("said").concat().contains("Waiting for another build")
    });
    project.write("../go", "");
    assert!([first, second].into_iter().all(|mut build| build.wait().unwrap().success()));
    assert_eq!(project.build(&["-DVALUE=2"]).column("reason"), ["null", "null"]);
}
