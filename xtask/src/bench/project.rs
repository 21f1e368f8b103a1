//! A project in a temporary folder, which kernelfan and Ninja both build.

use std::fs;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, ensure};
use serde_json::Value;
use tempfile::TempDir;

use super::Bench;
use super::timing::seconds;
use crate::programs::{output, repository};
use crate::servers::Server;

pub(super) const OUT_DIR: &str = "target/kernels";

pub(super) struct Project<'a> {
    bench: &'a Bench,
    folder: TempDir,
}

/// An output of Ninja's, its source, and its command up to the source.
pub(super) type Edge = (String, String, String);

impl<'a> Project<'a> {
    pub(super) fn new(bench: &'a Bench) -> Result<Self> {
        Ok(Self { bench, folder: tempfile::tempdir()? })
    }

    /// darktable's kernels for three archs, or in a full run for the repository's 22 devices.
    pub(super) fn darktable(bench: &'a Bench) -> Result<Self> {
        let project = Self::new(bench)?;
        let kernels = bench.tools.join("darktable/usr/share/darktable/kernels");
        output(Command::new("cp").arg("-r").arg(kernels).arg(project.path("kernels")))?;
        let manifest = fs::read_to_string(repository().join("targets.toml"))?;
        let devices = match bench.is_full {
            true => manifest.split_once("[[kernel]]").context("targets.toml has no kernel")?.0,
            false => "targets = ['gfx803', 'gfx900', 'gfx1030']\n",
        };
        project.append(
            "targets.toml",
            format!("{devices}include = [\"kernels\"]\n[[kernel]]\nsource = \"kernels/*.cl\"\n"),
        )?;
        Ok(project)
    }

    /// Copies a folder of the fetched crates into the project, under the name `to`.
    pub(super) fn copy_in(&self, from: &str, to: &str) -> Result<()> {
        output(
            Command::new("cp")
                .arg("-r")
                .arg(self.bench.tools.join("crates/vendor").join(from))
                .arg(self.path(to)),
        )
        .map(drop)
    }

    /// Puts `text` at the start of a file, which moves all of its lines.
    pub(super) fn prepend(&self, path: &str, text: &str) -> Result<()> {
        Ok(fs::write(self.path(path), [text.as_bytes(), &fs::read(self.path(path))?].concat())?)
    }

    /// Writes `tuned.ninja`, with each unit's own command. That builds everything once.
    pub(super) fn write_tuned_ninja(&self) -> Result<Value> {
        let report = self.report(&mut self.kernelfan("build"))?;
        ensure!(report["failed"] == 0, "the corpus does not build: {report:#}");
        self.write_ninja("tuned", built(&report).map(edge))?;
        Ok(report)
    }

    /// Every output of kernelfan's equals what tuned Ninja got from the plain command.
    pub(super) fn check_bytes(&self, report: &Value) -> Result<()> {
        for unit in built(report) {
            let (ours, theirs) = (self.path(text(&unit["output"])), self.path("tuned").join(edge(unit).0));
            ensure!(fs::read(ours)? == fs::read(theirs)?, "{} differs from its command's", unit["output"]);
        }
        Ok(())
    }

    /// The seconds of a build by kernelfan, and then of one by tuned Ninja.
    pub(super) fn race(&self) -> Result<[f64; 2]> {
        Ok([seconds(&mut self.kernelfan("build"))?, seconds(&mut self.ninja("tuned"))?])
    }

    /// Starts sccache's server, with an empty cache in the project.
    pub(super) fn sccache_server(&self) -> Result<Server> {
        Server::sccache(self.program(self.bench.tools.join("peers/bin/sccache")))
    }

    pub(super) fn path(&self, path: &str) -> PathBuf {
        self.folder.path().join(path)
    }

    pub(super) fn append(&self, path: &str, text: impl AsRef<[u8]>) -> Result<()> {
        let path = self.path(path);
        fs::create_dir_all(path.parent().unwrap_or(&path))?;
        Ok(fs::File::options().create(true).append(true).open(path)?.write_all(text.as_ref())?)
    }

    pub(super) fn remove(&self, folders: &[&str]) -> Result<()> {
        Ok(folders
            .iter()
            .map(|folder| self.path(folder))
            .filter(|path| path.exists())
            .try_for_each(fs::remove_dir_all)?)
    }

    /// Nothing of the caller's environment reaches it.
    pub(super) fn program(&self, program: impl AsRef<Path>) -> Command {
        let mut command = Command::new(program.as_ref());
        command.current_dir(self.path("")).env_clear().env("HOME", self.path("home"));
        command.env("PATH", format!("/usr/bin:/bin:{}", self.bench.tools.join("cuda/bin").display()));
        command
    }

    pub(super) fn kernelfan(&self, subcommand: &str) -> Command {
        let mut command = self.program(&self.bench.binary);
        command.args([subcommand, &self.bench.jobs, "--cache-dir=cache"]);
        command
    }

    /// The report of a build, which may fail.
    pub(super) fn report(&self, build: &mut Command) -> Result<Value> {
        let output = build.arg("--format=json").output()?;
        serde_json::from_slice(&output.stdout)
            .with_context(|| String::from_utf8_lossy(&output.stderr).into_owned())
    }

    /// Writes `NAME.ninja`, which keeps its outputs and logs in the folder `NAME`.
    pub(super) fn write_ninja(&self, name: &str, edges: impl Iterator<Item = Edge>) -> Result<()> {
        let (mut rules, mut builds) = (Vec::new(), String::new());
        for (output, source, command) in edges {
            let rule = rules.iter().position(|known| *known == command).unwrap_or_else(|| {
                rules.push(command);
                rules.len() - 1
            });
            builds += &format!("build {name}/{output}: r{rule} {source}\n");
        }
        let rule = |(number, command)| {
            format!(
                "rule r{number}\n  command = {command} -MD -MF $out.d $in -o $out\n  depfile = $out.d\n  deps = gcc\n"
            )
        };
        let rules: String = rules.into_iter().enumerate().map(rule).collect();
        Ok(fs::write(self.path(&format!("{name}.ninja")), format!("builddir = {name}\n{rules}{builds}"))?)
    }

    pub(super) fn ninja(&self, name: &str) -> Command {
        let mut ninja = self.program(self.bench.tools.join("peers/bin/ninja"));
        ninja.args(["-f", &format!("{name}.ninja"), &self.bench.jobs]);
        ninja
    }
}

/// The units of a report that have an output.
pub(super) fn built(report: &Value) -> impl Iterator<Item = &Value> {
    report["units"].as_array().into_iter().flatten().filter(|unit| unit["output"].is_string())
}

pub(super) fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

/// A unit's own command, as a line of a Ninja file.
pub(super) fn edge(unit: &Value) -> Edge {
    let words: Vec<_> = unit["command"].as_array().into_iter().flatten().map(text).collect();
    let output = text(&unit["output"]).trim_start_matches(OUT_DIR).trim_start_matches('/');
    (
        output.into(),
        text(&unit["source"]).into(),
        shlex::try_join(words[..words.len() - 3].iter().copied()).unwrap_or_default().replace('$', "$$"),
    )
}
