//! `cargo xtask test-windows`: builds for Windows on Linux, and runs the tests under Wine with a Windows clang.

pub(crate) mod standard_library;

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Result, ensure};

use crate::programs::{cargo, output, repository, run};
use crate::setup::{self, install_once, tools};

pub(crate) const TARGET: &str = "x86_64-pc-windows-gnu";
const ZIG: &str = "ziglang==0.17.*";
/// The version of the clang in it.
const CLANG: &str = "22";

pub(crate) fn test(arguments: &[String]) -> Result<()> {
    setup::for_windows()?;
    standard_library::build_if_missing()?;
    let (windows, linux) = (clang("win_amd64")?, clang("manylinux2014_x86_64")?);
    let wine = Wine::start()?;
    let mut tests = cargo_for_windows("test")?;
    tests.args([
        "--workspace",
        "--exclude=xtask",
        "--lib",
        "--bins",
        "--test=any_system",
        "--no-fail-fast",
        "--",
    ]);
    run(wine
        .configure(tests.args(arguments), &windows)?
        .env("CARGO_TARGET_X86_64_PC_WINDOWS_GNU_RUNNER", "wine"))?;
    if !arguments.is_empty() {
        return Ok(());
    }

    run(cargo().args(["build", "--locked", "--package=kernelfan-cli"]))?;
    let (target, work) = (repository().join("target"), tempfile::tempdir()?);
    let build = |mut kernelfan: Command, name: &str| {
        kernelfan
            .args(["build", "--no-cache", "--out-dir", name, "--manifest-path"])
            .arg(repository().join("targets.toml"));
        run(kernelfan.current_dir(&work))
    };
    let mut here = Command::new(target.join("debug/kernelfan"));
    here.env("KERNELFAN_CLANG", linux).env("HIP_DEVICE_LIB_PATH", device_libraries()?);
    build(here, "linux")?;
    let mut there = Command::new("wine");
    wine.configure(there.arg(target.join(TARGET).join("debug/kernelfan.exe")), &windows)?;
    build(there, "windows")?;
    run(Command::new("diff").args(["-r", "--exclude=.kernelfan", "linux", "windows"]).current_dir(&work))?;
    println!("The outputs on Windows have the bytes that the same clang gives on Linux.");
    Ok(())
}

/// Cargo's `command`, for Windows.
pub(crate) fn cargo_for_windows(command: &str) -> Result<Command> {
    let mut cargo = cargo();
    cargo.args([command, "--locked", "--target", TARGET]);
    if let Some(sysroot) = standard_library::sysroot()? {
        cargo.arg(format!("--config=target.{TARGET}.rustflags=['--sysroot', {sysroot:?}]"));
    }
    Ok(cargo)
}

fn device_libraries() -> Result<PathBuf> {
    tools("rocm/lib/amdgcn/bitcode")
}

/// Zig's clang for pip's `platform`, laid out as LLVM is. No other Windows clang can be had as a wheel.
fn clang(platform: &str) -> Result<PathBuf> {
    let (name, is_windows) = (format!("zig-{platform}"), platform.starts_with("win"));
    let suffix = if is_windows { ".exe" } else { "" };
    install_once(&name, &[ZIG], |folder, packages| {
        let (wheel, bin) = (tempfile::tempdir()?, folder.join("bin"));
        output(setup::pip(wheel.path()).args(["--platform", platform]).args(packages))?;
        fs::create_dir_all(&bin)?;
        fs::copy(wheel.path().join(format!("ziglang/zig{suffix}")), bin.join(format!("zig{suffix}")))?;
        // Zig leaves out the headers for OpenCL.
        let resources = folder.join("lib/clang").join(CLANG);
        fs::create_dir_all(&resources)?;
        run(Command::new("cp")
            .arg("-rL")
            .arg(format!("/usr/lib/llvm-{CLANG}/lib/clang/{CLANG}/include"))
            .arg(resources))?;

        let mut rustc = Command::new("rustc");
        rustc.args(["--edition=2024", "-O"]).arg(repository().join("xtask/examples/zig_tool.rs"));
        if is_windows {
            rustc
                .args(["--target", TARGET])
                .args(standard_library::sysroot()?.map(|folder| format!("--sysroot={}", folder.display())));
        }
        run(rustc.arg("-o").arg(bin.join(format!("clang{suffix}"))))?;
        Ok(fs::copy(bin.join(format!("clang{suffix}")), bin.join(format!("ld.lld{suffix}"))).map(drop)?)
    })?;
    Ok(tools(&name)?.join(format!("bin/clang{suffix}")))
}

/// A Wine with a folder of its own. Its server stays up until this is dropped, which saves seconds at each start.
struct Wine(PathBuf);

impl Wine {
    fn start() -> Result<Self> {
        let wine = Self(tools("wine")?);
        install_once("wine", &["bcryptprimitives.dll"], |folder, names| {
            output(wine.command("wine").args(["wineboot", "--init"]))?;
            let source = repository().join("xtask/src/windows/process_prng.c");
            let library = folder.join("drive_c/windows/system32").join(names[0]);
            run(Command::new("x86_64-w64-mingw32-gcc")
                .args(["-Wall", "-Werror", "-shared", "-o"])
                .args([library, source]))?;
            run(wine.command("wineserver").arg("--wait"))
        })?;
        run(wine.command("wineserver").arg("--persistent"))?;
        // Wine's services would inherit the first program's pipes, and hold them open.
        let started = wine
            .command("wine")
            .arg("wineboot")
            .stdout(std::process::Stdio::null())
            .stderr(std::process::Stdio::null())
            .status()?;
        ensure!(started.success(), "Wine did not start");
        Ok(wine)
    }

    fn command(&self, program: &str) -> Command {
        let mut command = Command::new(program);
        self.select(&mut command);
        command
    }

    fn select<'a>(&self, command: &'a mut Command) -> &'a mut Command {
        command.env("WINEPREFIX", &self.0).envs([("WINEDEBUG", "-all"), ("LC_ALL", "C.UTF-8")])
    }

    fn configure<'a>(&self, command: &'a mut Command, clang: &Path) -> Result<&'a mut Command> {
        let on_drive = |path: &Path| format!("Z:{}", path.display()).replace('/', "\\");
        Ok(self
            .select(command)
            .env("KERNELFAN_CLANG", on_drive(clang))
            .env("HIP_DEVICE_LIB_PATH", on_drive(&device_libraries()?)))
    }
}

impl Drop for Wine {
    /// It ends only the processes of this folder.
    fn drop(&mut self) {
        let _ = self.command("wineserver").arg("--kill").status();
    }
}
