//! `cargo xtask test`.

use anyhow::Result;

use crate::programs::{self, cargo};
use crate::setup::{self, System};

/// Each line has the name of a test, and then what it needs that conda-forge does not have.
const NEEDING_DEBIAN: &str = include_str!("../../tests/needs-debian.txt");

/// Each crate that users build, the oldest Rust that its Cargo.toml allows, and the features that this must build.
const OLDEST_RUST: [(&str, &str, &str); 2] =
    [("kernelfan", "1.89", "analysis,baseline,index"), ("kernelfan-cli", "1.91", "remote")];

pub(crate) fn run(is_extended: bool, arguments: &[String], variables: &[(&str, &str)]) -> Result<()> {
    let system = if is_extended { setup::for_extended_testing()? } else { setup::for_testing()? };
    let mut test = cargo();
    test.args(["test", "--workspace", "--all-features", "--locked", "--no-fail-fast", "--"]);
    test.envs(system.variables()?).envs(variables.iter().copied());
    // Tests also wait, so one more than there are cores keeps those busy.
    let threads = std::thread::available_parallelism()?.get() + 1;
    test.env("RUST_TEST_THREADS", std::env::var("RUST_TEST_THREADS").unwrap_or(threads.to_string()));
    if is_extended {
        if arguments.is_empty() {
            check_what_lint_cannot_spare_the_time_for()?;
        }
        test.arg("--include-ignored").env("KERNELFAN_TEST_EXTENDED", "1");
    }
    if system == System::CondaForge {
        eprintln!("These tests are left out, since they need one of Debian 12's packages:");
        for (name, need) in NEEDING_DEBIAN.lines().filter_map(|line| line.split_once(' ')) {
            eprintln!("  {name} ({need})");
            test.args(["--skip", name]);
        }
    }
    programs::run(test.args(arguments))
}

fn check_what_lint_cannot_spare_the_time_for() -> Result<()> {
    programs::run(cargo().args([
        "clippy",
        "--locked",
        "--manifest-path",
        setup::CONDA_CREATE,
        "--",
        "-D",
        "warnings",
    ]))?;
    for (package, version, features) in OLDEST_RUST {
        let name = format!("rust-{version}");
        setup::conda(
            &name,
            &[
                "--no-deps",
                &format!("rust={version}"),
                &format!("rust-std-x86_64-unknown-linux-gnu={version}"),
            ],
        )?;
        let mut check = cargo();
        check.args([
            "check",
            "--locked",
            "--features",
            features,
            "--package",
            package,
            "--target-dir=target/oldest-rust",
        ]);
        programs::run(check.env("RUSTC", setup::tools(&name)?.join("bin/rustc")))?;
    }
    Ok(())
}
