//! `cargo xtask lint`: formatters, linters and type checkers.

use std::path::Path;
use std::process::Command;

use anyhow::Result;

use crate::programs::{self, cargo, repository};
use crate::{other_systems, setup};

const SCRIPTS: &[&str] = &[
    ".ci/run",
    "crates/kernelfan-engine/src/os/unix/cleanup_process.sh",
    "crates/kernelfan-remote/src/execute/worker.sh",
    "tests/released/write-json.sh",
];

const PAGE_SCRIPTS: &str = "crates/kernelfan-cli/src/html/script";

pub(crate) fn run() -> Result<()> {
    programs::run(clippy().arg("--locked").args(["--", "-D", "warnings"]))?;
    all_but_clippy_on_the_workspace()
}

/// `test` gets the variables that have clippy compile the workspace. No dependency is then compiled a second time for clippy.
pub(crate) fn run_with_tests(test: impl FnOnce(&[(&str, &str)]) -> Result<()>) -> Result<()> {
    let others = std::thread::spawn(all_but_clippy_on_the_workspace);
    let tested = test(&[("RUSTC_WORKSPACE_WRAPPER", "clippy-driver"), ("CLIPPY_ARGS", "-Dwarnings")]);
    others.join().expect("no linter panics").and(tested)
}

fn clippy() -> Command {
    let mut clippy = cargo();
    clippy.args(["clippy", "--workspace", "--all-targets", "--all-features"]);
    clippy
}

fn all_but_clippy_on_the_workspace() -> Result<()> {
    let system = setup::for_testing()?;
    std::fs::copy(repository().join("Cargo.lock"), repository().join("examples/Cargo.lock"))?;
    for manifest in ["Cargo.toml", "examples/Cargo.toml"] {
        programs::run(cargo().args(["fmt", "--all", "--check", "--manifest-path", manifest]))?;
    }
    programs::run(
        clippy()
            .args(["--manifest-path", "examples/Cargo.toml", "--", "-D", "warnings"])
            .env("CUDA_PATH", setup::tools("cuda")?)
            // The tests of build scripts set this too. With another value they would compile the library again.
            .env("RUSTC", Path::new(env!("CARGO")).with_file_name("rustc"))
            .envs(system.variables()?),
    )?;
    programs::run(cargo().args(["fmt", "--check", "--manifest-path", setup::CONDA_CREATE]))?;
    other_systems::lint()?;
    // rustfmt does not find files that are only included.
    let included = ["kernelfan/src/embed/interface.rs", "kernelfan-model/src/lookup.rs"]
        .map(|name| repository().join("crates").join(name));
    programs::run(Command::new("rustfmt").args(["--check", "--edition=2024"]).args(included))?;
    programs::run(
        Command::new("shellcheck").envs(system.variables()?).args(SCRIPTS).current_dir(repository()),
    )?;
    let web = setup::tools("web/bin")?;
    programs::run(
        Command::new(web.join("biome"))
            .args(["ci", "--error-on-warnings", PAGE_SCRIPTS])
            .current_dir(repository()),
    )?;
    let strict =
        ["--noEmit", "--allowJs", "--checkJs", "--strict", "--target", "es2023", "--module", "preserve"];
    programs::run(
        Command::new(web.join("node"))
            .arg(setup::tools("web/lib/node_modules/typescript/bin/tsc")?)
            .args(strict)
            .arg(format!("{PAGE_SCRIPTS}/main.js"))
            .current_dir(repository()),
    )
}
