//! What a newcomer reads: `doctor`'s generations, a cached build's lines, and the names of devices.

use crate::support::project::{PLAIN, Project};

#[test]
fn doctor_names_the_generations_that_cannot_be_built_and_their_mend() {
    let run = Project::new(&[]).run(&["doctor"]).exits(0).says("RDNA 4     gfx1200 gfx1201, such as");
    run.says("init --pixi").says("Volta      sm_70").says("CUDA 12.9").says_times("Hopper", 0);
}

#[test]
fn a_cached_build_has_no_line_for_each_kernel() {
    let project = Project::with_kernel(PLAIN, "[[override]]\nkernels = \"s*\"\nskip = true");
    ["a", "b", "c", "s1", "s2"].iter().for_each(|name| project.write(&format!("{name}.cl"), PLAIN));
    project.built().says("  a   1 succeeded");
    let run = project.built().says("s1, s2  skipped: `skip` is set");
    assert_eq!(run.stdout.lines().count(), 3, "{}", run.text);
    project.edit("b.cl", "1", "2");
    project.built().says("  b   1 succeeded").says_times("  a ", 0);
    project.build(&["-v"]).says("  a  1 succeeded");
}

#[test]
fn a_device_keeps_the_name_that_it_was_given() {
    let project = Project::with_kernel(PLAIN, "targets = [\"Fiji\", \"RX 9070\"]");
    project.build(&["--html", "page.html"]).exits(1).says("affects: RX 9070");
    assert!(project.read("page.html").contains("k for Fiji: succeeded"));
}
