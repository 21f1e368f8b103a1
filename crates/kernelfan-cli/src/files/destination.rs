//! The output files that command-line flags name. Each may replace only an empty file, or one that kernelfan wrote.

use std::fs;
use std::io::Read;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use kernelfan::{Baseline, Language, Report};
use kernelfan_engine::os;
use kernelfan_engine::path::RealPath;
use serde::de::IgnoredAny;

use super::{compile_commands, json_file};
use crate::html;
use crate::render::workflow_commands::escape_text;
use crate::render::{graph, junit};

/// An empty file with one of these extensions, or with a language's own, is a source file and must not be replaced.
const SOURCE_EXTENSIONS: [&str; 13] =
    ["c", "cc", "cpp", "cxx", "h", "hh", "hpp", "hxx", "cuh", "clh", "inc", "inl", "toml"];
/// This many bytes tell what kind of file it is.
const HEAD: u64 = 1 << 16;

#[derive(Clone, Copy)]
pub(crate) enum Content {
    /// The JSON report, the compilation database, a page, a trace or JUnit's XML. One may replace another.
    Report,
    Baseline,
    DeviceCode,
    Graph,
}

/// A path that a flag names.
#[derive(Clone, Copy)]
pub(crate) struct Destination<'a> {
    pub(crate) flag: &'static str,
    pub(crate) path: &'a Path,
    pub(crate) content: Content,
}

/// Finds the mistakes that can be detected before the build.
pub(crate) fn check_all(destinations: &[Destination]) -> Result<()> {
    let files: Vec<_> = destinations.iter().filter(|one| one.is_stored()).collect();
    for (position, one) in files.iter().enumerate() {
        one.check()?;
        if let Some(other) = files[..position].iter().find(|other| other.real_path() == one.real_path()) {
            bail!("{} and {} both name {}", other.flag, one.flag, one.path.display());
        }
    }
    Ok(())
}

impl Destination<'_> {
    /// Checks again, now that the build's inputs are known and its outputs exist.
    pub(crate) fn check_after(&self, report: &Report) -> Result<()> {
        if !self.is_stored() || !self.path.exists() {
            return Ok(());
        }
        self.check()?;
        if let Some(project) = compile_commands::other_project(self.path, report.folder()) {
            bail!(self.refusal(&format!("has the commands of the project in {}", project.display())));
        }
        // No compiler reads a report or a baseline, so only other files can be inputs.
        if matches!(self.content, Content::DeviceCode)
            || self.path.metadata().is_ok_and(|meta| meta.len() == 0)
        {
            let inputs = report.units().iter().flat_map(|unit| unit.inputs().into_keys());
            let (inputs, real): (std::collections::HashSet<_>, _) = (inputs.collect(), self.real_path());
            let is_this =
                |input: &String| report.folder().join(input).real_path().is_ok_and(|input| input == real);
            ensure!(!inputs.iter().any(is_this), self.refusal("the build reads"));
        }
        Ok(())
    }

    /// Writes the file atomically. A link, a device or a pipe is written to directly.
    pub(crate) fn write(&self, report: &Report, bytes: &[u8]) -> Result<()> {
        self.check_after(report)?;
        self.write_checked(bytes)
    }

    /// The same for a file that [`check_all`] has just passed.
    pub(crate) fn write_checked(&self, bytes: &[u8]) -> Result<()> {
        os::replace_file(self.path, bytes).with_context(|| format!("cannot write {}", self.path.display()))
    }

    pub(crate) fn write_text(&self, report: &Report, text: &str) -> Result<()> {
        let text = if os::is_open_stream(self.path) { escape_text(text) } else { text.into() };
        self.write(report, text.as_bytes())
    }

    /// Whether the path is a regular file, a folder or missing, as opposed to a stream, device or pipe.
    pub(crate) fn is_stored(&self) -> bool {
        !os::is_open_stream(self.path)
            && self.path.metadata().ok().is_none_or(|meta| meta.is_file() || meta.is_dir())
    }

    pub(crate) fn real_path(&self) -> PathBuf {
        self.path.real_path().or_else(|_| std::path::absolute(self.path)).unwrap_or_default()
    }

    fn check(&self) -> Result<()> {
        let Ok(meta) = self.path.metadata() else { return Ok(()) };
        ensure!(
            !meta.is_dir(),
            "cannot write {}: it is a folder, and {} takes a file",
            self.path.display(),
            self.flag
        );
        let unreadable = || format!("cannot tell whether {} may be replaced", self.path.display());
        let is_ours = match self.content {
            _ if meta.len() == 0 => !has_source_extension(&self.real_path()),
            Content::Report => is_report(self.path).with_context(unreadable)?,
            Content::Baseline => Baseline::load_to_extend(self.path).map(|_| true)?,
            Content::Graph => {
                let start = start_of(self.path).with_context(unreadable)?;
                graph::STARTS.iter().any(|known| start.starts_with(known.as_bytes()))
            }
            // `saved_code` decides once the new code is known.
            Content::DeviceCode => {
                kernelfan::internal::has_device_code(&start_of(self.path).with_context(unreadable)?)
            }
        };
        ensure!(is_ours, self.refusal("is no earlier file of this kind from kernelfan"));
        Ok(())
    }

    pub(crate) fn refusal(&self, clause: &str) -> String {
        let (flag, path) = (self.flag, self.path.display());
        let hint = match flag {
            "--compile-commands" if has_source_extension(self.path) => {
                "the word after --compile-commands is the file to write, so name sources before it"
            }
            _ => "name another file, or delete this one",
        };
        format!("{flag} would replace {path}, which {clause}\n  hint: {hint}")
    }
}

fn has_source_extension(path: &Path) -> bool {
    let mut known = Language::all().flat_map(|language| language.extensions()).chain(&SOURCE_EXTENSIONS);
    path.extension().is_some_and(|extension| known.any(|known| extension.eq_ignore_ascii_case(known)))
}

fn start_of(path: &Path) -> std::io::Result<Vec<u8>> {
    let mut start = Vec::new();
    fs::File::open(path)?.take(HEAD).read_to_end(&mut start).map(|_| start)
}

fn is_report(path: &Path) -> std::io::Result<bool> {
    #[derive(serde::Deserialize)]
    #[serde(rename_all = "kebab-case")]
    #[allow(dead_code, reason = "it only matters that the keys are there")]
    struct ReportKeys {
        out_dir: IgnoredAny,
        units: IgnoredAny,
        compiles: IgnoredAny,
    }
    let head = start_of(path)?;
    // Whitespace is removed so that a report is recognized in any formatting, even if it was truncated.
    let squeezed = |text: &str| text.trim_start_matches('\u{feff}').split_whitespace().collect::<String>();
    let head = squeezed(&String::from_utf8_lossy(&head));
    if ["{\"version\":1,\"succeeded\":", html::START, junit::START, crate::profile::trace::START]
        .iter()
        .any(|start| head.starts_with(&squeezed(start)))
    {
        return Ok(true);
    }
    Ok(match head.chars().next() {
        Some('[') => compile_commands::is_ours(path),
        // A formatter may have sorted a report's keys.
        Some('{') => head == "{}" || json_file::read::<ReportKeys>(path).is_some(),
        _ => false,
    })
}
