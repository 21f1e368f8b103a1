//! Runs clippy for Windows and macOS. That needs each one's standard library, and no C compiler or linker.

use anyhow::Result;

use crate::programs::{cargo, has_standard_library, run, rust_version};
use crate::setup::{conda, tools};

/// This one is always checked: conda-forge has its library for each release of Rust.
const ALWAYS: &str = "x86_64-pc-windows-msvc";
const IF_INSTALLED: [&str; 3] = ["x86_64-pc-windows-gnu", "aarch64-apple-darwin", "x86_64-apple-darwin"];
/// The `links` keys of the crates whose build scripts compile C. Cargo skips a script whose output is configured.
const C_LIBRARIES: [&str; 2] = ["ring_core_0_17_14_", "zstd"];

pub(crate) fn lint() -> Result<()> {
    for target in IF_INSTALLED.into_iter().filter(|target| has_standard_library(target)).chain([ALWAYS]) {
        let mut clippy = cargo();
        // These reach all code that differs between systems. The default features add none, and their dependencies take long.
        clippy.args([
            "clippy",
            "--locked",
            "--package=kernelfan-cache",
            "--package=kernelfan-engine",
            "--package=kernelfan-cli",
            "--no-default-features",
        ]);
        clippy.args(["--all-targets", "--target", target]);
        clippy.args(C_LIBRARIES.map(|name| format!("--config=target.{target}.{name}.rustc-link-lib=[]")));
        if !has_standard_library(target) {
            conda("std-windows", &["--no-deps", &format!("rust-std-{target}={}", rust_version()?)])?;
            clippy.arg(format!(
                "--config=target.{target}.rustflags=['--sysroot', {:?}]",
                tools("std-windows")?
            ));
        }
        run(clippy.arg("--features=blake3/pure").args(["--", "-D", "warnings"]))?;
    }
    Ok(())
}
