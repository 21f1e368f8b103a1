//! Checks that today's kernelfan is compatible with release 0.1.0: what it stored still opens, and what it
//! offered is still there.
//!
//! The release itself wrote everything in `project/` but the sources and the manifest. `calls.txt` and
//! `json-keys.txt` are lists of what it took and printed. None of these is ever edited or made again.

mod interface;
mod stored;

use std::path::PathBuf;

use crate::support::project::Project;
use crate::support::tools::repository;

fn recorded(name: &str) -> PathBuf {
    repository().join("tests/released").join(name)
}

/// The released project's manifest and sources, with these of the files that the release wrote there.
fn project_with(stored: &[&str]) -> Project {
    let project = Project::new(&[]);
    for name in ["targets.toml", "fill.cl", "twice.cl", "value.h"].iter().chain(stored) {
        crate::support::tools::output_of(
            project.program("cp").arg("-R").arg(recorded("project").join(name)).arg("."),
        );
    }
    project
}
