//! The manual's recipes, taken from its pages and run.

use crate::support::project::{BINARY, PLAIN, Project};
use crate::support::tools::{installed, repository};

/// The first block in this language on a page.
pub(crate) fn block(page: &str, language: &str) -> String {
    let text = std::fs::read_to_string(repository().join("docs").join(page)).unwrap();
    text.split_once(&format!("```{language}\n")).unwrap().1.split_once("```").unwrap().0.into()
}

fn with_command_on_path() -> Project {
    let mut project = Project::with_kernel(PLAIN, "");
    project.set_variable(
        "PATH",
        format!("{}:{}", crate::support::tools::system_path(), BINARY.trim_end_matches("/kernelfan")),
    );
    project
}

#[test]
fn the_workflow_passes_actionlint() {
    let project = Project::new(&[("kernels.yml", &block("releases.md", "yaml"))]);
    assert_eq!(project.shell(&format!("{} kernels.yml", installed("ci/bin/actionlint").display())), "");
}

#[test]
fn cmake_builds_the_kernels() {
    let project = with_command_on_path();
    let start = "cmake_minimum_required(VERSION 3.20)\nproject(example NONE)\n";
    project.write("CMakeLists.txt", start.to_owned() + &block("releases.md", "cmake"));
    assert!(project.shell("cmake -B build && cmake --build build").contains("1 succeeded, 0 failed"));
    assert!(project.path("build/kernels/gfx900/k.hsaco").is_file());
}

#[test]
fn make_goes_on_only_when_an_output_has_changed() {
    let project = with_command_on_path();
    project.write("Makefile", block("releases.md", "make"));
    let copies = || project.shell("make -j2").contains("cp target/");
    assert!(copies());
    project.edit("k.cl", "__kernel", "/* a comment */ __kernel");
    assert!(!copies());
    project.edit("k.cl", "= 1", "= 2");
    assert!(copies());
}
