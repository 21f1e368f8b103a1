//! The manual's recipes, taken from its pages and run.

use crate::support::project::{BINARY, PLAIN, Project};
use crate::support::tools::{installed, repository};

/// The first block in this language on a page.
pub(crate) fn block(page: &str, language: &str) -> String {
    let text = std::fs::read_to_string(repository().join("docs").join(page)).unwrap();
    text.split_once(&format!("```{language}\n")).unwrap().1.split_once("```").unwrap().0.into()
}

fn with_command_on_path(mut project: Project) -> Project {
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
    let project = with_command_on_path(Project::with_kernel(PLAIN, ""));
    let start = "cmake_minimum_required(VERSION 3.20)\nproject(example NONE)\n";
    project.write("CMakeLists.txt", start.to_owned() + &block("releases.md", "cmake"));
    assert!(project.shell("cmake -B build && cmake --build build").contains("1 succeeded, 0 failed"));
    assert!(project.path("build/kernels/gfx900/k.hsaco").is_file());
}

#[test]
fn make_goes_on_only_when_an_output_has_changed() {
    let project = with_command_on_path(Project::with_kernel(PLAIN, ""));
    project.write("Makefile", block("releases.md", "make"));
    let copies = || project.shell("make -j2").contains("cp target/");
    assert!(copies());
    project.edit("k.cl", "__kernel", "/* a comment */ __kernel");
    assert!(!copies());
    project.edit("k.cl", "= 1", "= 2");
    assert!(copies());
}

/// What the commands of a page print, when they run one after the other in one shell.
fn follow(page: &str, project: Project) -> String {
    let blocks = super::examples::blocks("sh").into_iter().filter(|(name, _)| name == page);
    let project = with_command_on_path(project);
    std::fs::write(project.beside("commands"), String::from_iter(blocks.map(|(_, block)| block))).unwrap();
    project.shell("bash -e ../commands 2>&1")
}

#[test]
fn the_tutorial_leads_from_an_empty_folder_to_a_gated_release() {
    let printed = follow("tutorial.md", Project::new(&[]));
    let mut rest = &*printed;
    for words in [
        "2 succeeded, 0 failed",
        "occupancy",
        "4 succeeded",
        "over the budget",
        "the gate held",
        "a[i] = p[i * n]",
        "kernels.tar.zst",
    ] {
        rest = rest.split_once(words).unwrap_or_else(|| panic!("no `{words}` in its place in:\n{printed}")).1;
    }
}

#[test]
fn the_launchers_guide_sets_it_up_and_explains_a_compile() {
    let cmake = "cmake_minimum_required(VERSION 3.20)\nproject(example CXX)\nadd_library(app main.cpp)\n";
    let printed =
        follow("launcher.md", Project::new(&[("CMakeLists.txt", cmake), ("main.cpp", "int value;\n")]));
    for words in ["misses", "It was a miss", "Critical path"] {
        assert!(printed.contains(words), "no `{words}` in:\n{printed}");
    }
}
