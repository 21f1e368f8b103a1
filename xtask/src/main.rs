//! `cargo xtask`: what a developer of kernelfan runs.

mod bench;
mod building;
mod dist;
mod fuzz;
mod gpu_test;
mod liveness;
mod other_systems;
mod programs;
mod servers;
mod setup;
mod soak;
mod windows;

use std::process::Command;

use anyhow::Result;
use clap::Parser;
use programs::{cargo, repository, run};

const SCRIPTS: &[&str] = &[
    ".ci/run",
    "crates/kernelfan-engine/src/os/unix/cleanup_process.sh",
    "crates/kernelfan-remote/src/execute/worker.sh",
    "tests/released/write-json.sh",
];

const PAGE_SCRIPT: &str = "crates/kernelfan-cli/src/html/page.js";

#[derive(Parser)]
#[command(bin_name = "cargo xtask")]
enum Task {
    /// Install the AMD compiler if it is missing, and build targets.toml for its devices and for today's GPUs
    Build,
    /// Install all compilers and servers that the tests need, and run the tests
    Test {
        /// Run only the tests of the oldest and newest clang, CUDA and ocloc, and of pixi. They download about 3 GB
        #[arg(long)]
        extended: bool,
        /// For the test binaries, such as a part of a test's name
        #[arg(allow_hyphen_values = true)]
        arguments: Vec<String>,
    },
    /// Install what the tests need, and run the formatters, linters and type checkers on all code
    Lint,
    /// Time kernelfan beside Ninja, ccache and sccache, and print the ratios
    Bench(bench::Options),
    /// Feed the parsers damaged input, and hold the header scanner against clang and GCC
    Fuzz(fuzz::Options),
    /// Make many random edits, and compare each incremental build with a clean one
    Soak(soak::Options),
    /// Hold the live registers of `disasm --live` against LLVM's own, on darktable's kernels
    Liveness,
    /// Make the release archive in target/dist
    Dist {
        /// For Windows instead
        #[arg(long)]
        windows: bool,
    },
    /// Build for Windows, and run under Wine the tests that can run there
    TestWindows {
        /// For the test binaries, such as a part of a test's name
        #[arg(allow_hyphen_values = true)]
        arguments: Vec<String>,
    },
    /// Build kernels for this machine's NVIDIA GPU, run them, and compare with the CPU
    GpuTest(gpu_test::Options),
}

fn main() -> Result<()> {
    if let Some(result) = soak::stand_in::run_if_called() {
        return result;
    }
    match Task::parse() {
        Task::Build => building::run(),
        Task::Test { extended: false, arguments } => {
            setup::for_testing()?;
            run(cargo().args(["test", "--workspace", "--locked", "--"]).args(arguments))
        }
        Task::Test { extended: true, arguments } => {
            setup::for_extended_testing()?;
            // Its dependencies take minutes to check, which `lint` cannot spare.
            run(cargo().args([
                "clippy",
                "--locked",
                "--manifest-path",
                setup::CONDA_CREATE,
                "--",
                "-D",
                "warnings",
            ]))?;
            run(cargo()
                .args(["test", "--workspace", "--locked", "--test=end_to_end", "--", "--ignored"])
                .args(arguments))
        }
        Task::Lint => {
            setup::for_testing()?;
            lint()
        }
        Task::Bench(options) => {
            setup::for_benchmarking()?;
            bench::run(options)
        }
        Task::Fuzz(options) => {
            setup::for_testing()?;
            fuzz::run(&options)
        }
        Task::Soak(options) => {
            setup::for_testing()?;
            soak::run(&options)
        }
        Task::Liveness => {
            setup::for_benchmarking()?;
            liveness::run()
        }
        Task::Dist { windows } => dist::archive(windows),
        Task::TestWindows { arguments } => windows::test(&arguments),
        Task::GpuTest(options) => gpu_test::run(&options),
    }
}

fn lint() -> Result<()> {
    std::fs::copy(repository().join("Cargo.lock"), repository().join("examples/Cargo.lock"))?;
    for (manifest, locked) in [("Cargo.toml", Some("--locked")), ("examples/Cargo.toml", None)] {
        run(cargo().args(["fmt", "--all", "--check", "--manifest-path", manifest]))?;
        let mut clippy = cargo();
        clippy
            .args(["clippy", "--workspace", "--all-targets", "--all-features", "--manifest-path", manifest])
            .args(locked);
        run(clippy.args(["--", "-D", "warnings"]).env("CUDA_PATH", setup::tools("cuda")?))?;
    }
    run(cargo().args(["fmt", "--check", "--manifest-path", setup::CONDA_CREATE]))?;
    other_systems::lint()?;
    // rustfmt does not find files that are only included.
    let included = ["kernelfan/src/embed/interface.rs", "kernelfan-model/src/lookup.rs"]
        .map(|name| repository().join("crates").join(name));
    run(Command::new("rustfmt").args(["--check", "--edition=2024"]).args(included))?;
    run(Command::new("shellcheck").args(SCRIPTS).current_dir(repository()))?;
    let web = setup::tools("web/bin")?;
    run(Command::new(web.join("biome"))
        .args(["ci", "--error-on-warnings", PAGE_SCRIPT])
        .current_dir(repository()))?;
    let strict = [
        "--noEmit",
        "--allowJs",
        "--checkJs",
        "--strict",
        "--target",
        "es2023",
        "--moduleDetection",
        "force",
    ];
    run(Command::new(web.join("node"))
        .arg(setup::tools("web/lib/node_modules/typescript/bin/tsc")?)
        .args(strict)
        .arg(PAGE_SCRIPT)
        .current_dir(repository()))
}
