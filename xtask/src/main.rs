//! `cargo xtask`: what a developer of kernelfan runs.

mod bench;
mod dist;
mod fuzz;
mod kernels;
mod lint;
mod liveness;
mod other_systems;
mod programs;
mod replay;
mod servers;
mod setup;
mod soak;
mod testing;
mod windows;

use anyhow::Result;
use clap::Parser;

#[derive(Parser)]
#[command(bin_name = "cargo xtask")]
enum Task {
    #[command(flatten)]
    Kernels(kernels::Task),
    /// Install all compilers and servers that the tests need, and run the tests
    Test {
        /// Run every loop in full, and add the oldest and newest toolchains and Rust. They download about 4 GB
        #[arg(long)]
        extended: bool,
        /// Run all that `lint` does too, in less time than the two commands take
        #[arg(long)]
        lint: bool,
        /// For the test binaries, such as a part of a test's name
        #[arg(allow_hyphen_values = true)]
        arguments: Vec<String>,
    },
    /// Install what the tests need, and run the formatters, linters and type checkers on all code
    Lint,
    /// Time kernelfan beside Ninja, ccache and sccache, and print the ratios
    Bench(bench::Options),
    /// Build the last commits of a CMake project with kernelfan, ccache and sccache as its launcher, and print the times
    Replay(replay::Options),
    /// Feed the parsers damaged input, and compare the header scanner with clang and GCC
    Fuzz(fuzz::Options),
    /// Make many random edits, and compare each incremental build with a clean one
    Soak(soak::Options),
    /// Compare the live registers of `disasm --live` with LLVM's own, on darktable's kernels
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
}

fn main() -> Result<()> {
    if let Some(result) = soak::stand_in::run_if_called() {
        return result;
    }
    match Task::parse() {
        Task::Kernels(task) => kernels::run(task),
        Task::Test { extended, lint: false, arguments } => testing::run(extended, &arguments, &[]),
        Task::Test { extended, lint: true, arguments } => {
            lint::run_with_tests(|variables| testing::run(extended, &arguments, variables))
        }
        Task::Lint => lint::run(),
        Task::Bench(options) => {
            setup::for_benchmarking()?;
            bench::run(options)
        }
        Task::Replay(options) => replay::run(options),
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
    }
}
