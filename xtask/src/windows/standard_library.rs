//! Rust's standard library for Windows, where `rustup target add` has not brought it. Building it is unstable, so all
//! of that is here. What comes of it is an ordinary sysroot.

use std::fs;
use std::path::PathBuf;
use std::process::Command;

use anyhow::{Result, ensure};

use super::TARGET;
use crate::programs::{cargo, has_standard_library, run, rust_version};
use crate::setup::{conda, install_once, tools};

fn name() -> Result<String> {
    Ok(format!("std-{TARGET}-{}", rust_version()?))
}

/// The sysroot to name, unless Rust's own has the library.
pub(crate) fn sysroot() -> Result<Option<PathBuf>> {
    if has_standard_library(TARGET) {
        return Ok(None);
    }
    let folder = tools(&name()?)?;
    ensure!(
        folder.exists(),
        "run `rustup target add {TARGET}`, or `cargo xtask test-windows`, which builds that library"
    );
    Ok(Some(folder))
}

pub(super) fn build_if_missing() -> Result<()> {
    if has_standard_library(TARGET) {
        return Ok(());
    }
    conda("rust-src", &["--no-deps", &format!("rust-src={}", rust_version()?)])?;
    let sources = tools("rust-src/lib/rustlib/src/rust/library")?;
    install_once(&name()?, &["std", "panic_abort", "test"], |folder, crates| {
        let (empty, libraries) = (tempfile::tempdir()?, folder.join("lib/rustlib").join(TARGET).join("lib"));
        fs::create_dir_all(&libraries)?;
        fs::write(
            empty.path().join("Cargo.toml"),
            "[package]\nname = 'empty'\nedition = '2024'\n[lib]\npath = 'lib.rs'\n",
        )?;
        fs::write(empty.path().join("lib.rs"), "")?;
        let mut build = cargo();
        build.args([
            "build",
            "--release",
            "--target-dir=target",
            "--target",
            TARGET,
            &format!("-Zbuild-std={}", crates.join(",")),
        ]);
        run(build
            .current_dir(&empty)
            .env("RUSTC_BOOTSTRAP", "1")
            .env("__CARGO_TESTS_ONLY_SRC_ROOT", &sources))?;
        for file in fs::read_dir(empty.path().join("target").join(TARGET).join("release/deps"))? {
            let file = file?;
            fs::copy(file.path(), libraries.join(file.file_name()))?;
        }
        ["rsbegin", "rsend"].iter().try_for_each(|name| {
            let mut rustc = Command::new("rustc");
            rustc.args(["--emit=obj", "--target", TARGET, "-o"]).arg(libraries.join(format!("{name}.o")));
            run(rustc.arg(sources.join(format!("rtstartup/{name}.rs"))).env("RUSTC_BOOTSTRAP", "1"))
        })
    })
}
