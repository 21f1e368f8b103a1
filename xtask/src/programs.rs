//! Runs other programs, and knows where this repository's things are.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Duration;

use anyhow::{Context, Result, ensure};

pub(crate) fn repository() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR")).parent().expect("xtask lies in the repository")
}

pub(crate) fn cargo() -> Command {
    let mut cargo = Command::new(std::env::var_os("CARGO").unwrap_or("cargo".into()));
    cargo.current_dir(repository());
    // Those that `cargo run` set for xtask would make build scripts that watch them run again.
    let is_xtasks = |name: &String| name.starts_with("CARGO_PKG_") || name.starts_with("CARGO_MANIFEST_");
    std::env::vars().map(|(name, _)| name).filter(is_xtasks).for_each(|name| {
        cargo.env_remove(name);
    });
    cargo
}

pub(crate) fn run(command: &mut Command) -> Result<()> {
    let status = command.status().with_context(|| format!("cannot run {command:?}"))?;
    ensure!(status.success(), "{} failed", command.get_program().display());
    Ok(())
}

/// The standard output of a command that must succeed.
pub(crate) fn output(command: &mut Command) -> Result<String> {
    let output = command.output().with_context(|| format!("cannot run {command:?}"))?;
    let [stdout, stderr] = [&output.stdout, &output.stderr].map(|bytes| String::from_utf8_lossy(bytes));
    ensure!(output.status.success(), "{command:?} failed:\n{stdout}{stderr}");
    Ok(stdout.into_owned())
}

/// Builds the optimized `kernelfan`, and says where it is.
pub(crate) fn release_binary() -> Result<PathBuf> {
    release_program(&["--package=kernelfan-cli"])
}

/// The same for the program that `selection` names to Cargo.
pub(crate) fn release_program(selection: &[&str]) -> Result<PathBuf> {
    built_program(cargo().args(["build", "--locked"]).args(selection))
}

/// The same for the program that Cargo's command `build` makes.
pub(crate) fn built_program(build: &mut Command) -> Result<PathBuf> {
    build.args(["--release", "--message-format=json-render-diagnostics"]);
    let messages = output(build.stderr(std::process::Stdio::inherit()))?;
    let executable = |line: &str| {
        Some(serde_json::from_str::<serde_json::Value>(line).ok()?["executable"].as_str()?.into())
    };
    messages.lines().rev().find_map(executable).context("Cargo named no executable")
}

/// The processor time of all children that have been waited for, and of theirs.
pub(crate) fn child_processor_time() -> Duration {
    // SAFETY: all zeros are a valid `rusage`, and the call only fills it in.
    let usage = unsafe {
        let mut usage = std::mem::zeroed();
        libc::getrusage(libc::RUSAGE_CHILDREN, &mut usage);
        usage
    };
    let duration = |time: libc::timeval| Duration::new(time.tv_sec as u64, time.tv_usec as u32 * 1000);
    duration(usage.ru_utime) + duration(usage.ru_stime)
}

/// Such as `1.91.0`.
pub(crate) fn rust_version() -> Result<String> {
    Ok(output(Command::new("rustc").arg("--version"))?
        .split(' ')
        .nth(1)
        .context("rustc names no version")?
        .into())
}

pub(crate) fn has_standard_library(target: &str) -> bool {
    let folder = output(Command::new("rustc").args(["--print=target-libdir", "--target", target]));
    folder.is_ok_and(|folder| Path::new(folder.trim()).is_dir())
}
