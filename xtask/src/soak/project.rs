//! The project that the soak edits, and its builds.

use std::collections::BTreeMap;
use std::fs;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result};
use tempfile::TempDir;

use super::{Backend, Compiler, stand_in};
use crate::programs::output;
use crate::setup::tools;

/// By the kernel's name.
pub(super) type Outputs = BTreeMap<String, Vec<u8>>;

pub(super) struct Project {
    pub(super) backend: &'static Backend,
    pub(super) kernels: usize,
    /// Those in the manifest.
    flags: Vec<String>,
    binary: PathBuf,
    /// Holds the project, and beside it the cache and the stand-in.
    home: TempDir,
}

impl Project {
    pub(super) fn new(backend: &'static Backend, binary: &Path, kernels: usize) -> Result<Self> {
        let home = tempfile::Builder::new().prefix("kernelfan-soak-").tempdir()?;
        let bin = home.path().join("bin");
        fs::create_dir(&bin)?;
        if backend.compiler == Compiler::StandIn {
            // A copy, since Cargo may replace this program meanwhile.
            fs::copy(std::env::current_exe()?, bin.join(stand_in::NAME))?;
            symlink(which::which("true")?, bin.join("spirv-val"))?;
        }
        Ok(Self { backend, kernels, flags: Vec::new(), binary: binary.into(), home })
    }

    pub(super) fn path(&self, path: &str) -> PathBuf {
        self.home.path().join("project").join(path)
    }

    pub(super) fn keep(self) -> PathBuf {
        self.home.keep()
    }

    pub(super) fn write_manifest(&mut self, flags: Vec<String>) -> Result<()> {
        let Backend { target, extension, compiler, .. } = self.backend;
        let language = if *compiler == Compiler::OpenMp { "language = 'openmp'" } else { "" };
        let kernel = format!("[[kernel]]\nsource = 'src/k*.{extension}'\n{language}");
        fs::write(self.path("targets.toml"), format!("targets = ['{target}']\nflags = {flags:?}\n{kernel}"))?;
        self.flags = flags;
        Ok(())
    }

    /// The outputs, and how many compiles they took.
    pub(super) fn build(&self) -> Result<(Outputs, usize)> {
        let report = self.home.path().join("report.json");
        output(self.command()?.arg("--report").arg(&report))?;
        let report: serde_json::Value = serde_json::from_slice(&fs::read(report)?)?;
        let compiles = report["compiles"].as_u64().context("the report does not count compiles")?;
        Ok((self.outputs(&self.path("target/kernels"))?, compiles as usize))
    }

    pub(super) fn clean_build(&self) -> Result<Outputs> {
        let out_dir = tempfile::tempdir()?;
        output(self.command()?.args(["--no-cache", "--out-dir"]).arg(out_dir.path()))?;
        self.outputs(out_dir.path())
    }

    /// What the stand-in would write now, without kernelfan and without a process.
    pub(super) fn stand_in_outputs(&self) -> Result<Outputs> {
        let compile = |kernel| {
            let compiled = stand_in::compile(&self.path(""), &self.flags, &format!("src/k{kernel}.cl"))?;
            Ok((format!("k{kernel}"), compiled.module))
        };
        (0..self.kernels).map(compile).collect()
    }

    fn command(&self) -> Result<Command> {
        let (mut command, bin) = (Command::new(&self.binary), self.home.path().join("bin"));
        command.arg("build").current_dir(self.path("")).env_clear();
        command.env("PATH", std::env::join_paths([&bin, Path::new("/usr/bin"), &tools("cuda/bin")?])?);
        command.env("HOME", self.home.path()).env("TMPDIR", std::env::temp_dir());
        if self.backend.compiler == Compiler::StandIn {
            command.env("KERNELFAN_CLANG", bin.join(stand_in::NAME));
        }
        Ok(command)
    }

    fn outputs(&self, out_dir: &Path) -> Result<Outputs> {
        let read = |entry: std::io::Result<fs::DirEntry>| {
            let path = entry?.path();
            Ok((path.file_stem().unwrap_or_default().to_string_lossy().into(), fs::read(path)?))
        };
        fs::read_dir(out_dir.join(self.backend.target))?.map(read).collect()
    }
}
