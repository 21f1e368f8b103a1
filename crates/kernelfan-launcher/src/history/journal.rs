//! The record of each compile, in the cache's journal.

use std::path::{Path, PathBuf};
use std::time::SystemTime;

use kernelfan_engine::path::{RealPath, file_name};
use kernelfan_engine::{Cache, JobRecord, os};
use kernelfan_model::Verdict;
use serde::{Deserialize, Serialize};

use super::{Difference, StepRecord};

/// The outermost of these above a call is its build.
const BUILD_TOOLS: [&str; 9] =
    ["make", "gmake", "ninja", "ninja-build", "samu", "cmake", "meson", "cargo", "scons"];
/// These may stand between a build tool and its call. The system shortens the name of Cargo's build scripts.
const GO_BETWEENS: [&str; 5] = ["sh", "bash", "dash", "time", "build-script-bu"];
/// Calls that no build tool started belong to one build until a pause of this many seconds.
const PAUSE: f64 = 10.0;

/// One call of the launcher, or one compile of a manifest.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub struct CompileRecord {
    /// Equal for the compiles of one build, if that is known.
    pub build: Option<String>,
    /// Seconds since 1970. The starts of the jobs count from this.
    pub start: f64,
    pub seconds: f64,
    /// The folder from which the relative paths start.
    pub folder: String,
    pub source: String,
    pub output: String,
    pub verdict: Verdict,
    /// More on why it was passed through, or why its result was not stored.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub detail: String,
    /// The key of the launcher's notes on the call.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub notes: Option<String>,
    /// The output of the compile that the differences are from.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub compared_with: Option<String>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub differences: Vec<Difference>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub steps: Vec<StepRecord>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub jobs: Vec<JobRecord>,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_of_manifest: bool,
}

impl CompileRecord {
    /// A miss that starts now, and has no files yet.
    pub fn new(build: Option<String>) -> Self {
        Self {
            build,
            start: SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_secs_f64(),
            seconds: 0.0,
            folder: String::new(),
            source: String::new(),
            output: String::new(),
            verdict: Verdict::Miss,
            detail: String::new(),
            notes: None,
            compared_with: None,
            differences: Vec::new(),
            steps: Vec::new(),
            jobs: Vec::new(),
            is_of_manifest: false,
        }
    }

    pub fn source_path(&self) -> PathBuf {
        Path::new(&self.folder).join(&self.source)
    }

    pub fn output_path(&self) -> PathBuf {
        Path::new(&self.folder).join(&self.output)
    }

    pub fn end(&self) -> f64 {
        self.start + self.seconds
    }
}

/// Names the run of make, Ninja or their like that started this process.
pub(crate) fn build_id() -> Option<String> {
    let is_tool = |name: &String| BUILD_TOOLS.contains(&&**name);
    let above = os::ancestors().take_while(|(name, _)| is_tool(name) || GO_BETWEENS.contains(&&**name));
    above.filter(|(name, _)| is_tool(name)).last().map(|(_, identity)| identity)
}

pub struct Journal<'a>(pub &'a Cache);

impl Journal<'_> {
    pub fn add(&self, record: &CompileRecord) {
        // Only a launcher looks for earlier compiles of its source. A manifest may have thousands of one source.
        let subject = if record.is_of_manifest { &record.output } else { file_name(&record.source) };
        let line = serde_json::to_string(record).expect("plain data can be encoded");
        if let Err(error) = self.0.append_to_journal(subject, &line) {
            log::debug!("cannot write to the journal: {error}");
        }
    }

    /// The launcher's compiles of all sources with the same file name as `source`, the newest first.
    pub(crate) fn of_namesakes(&self, source: &str) -> Vec<CompileRecord> {
        const MOST: usize = 64;
        let (name, text) = (file_name(source), self.0.journal(Some(file_name(source))));
        let records = text
            .lines()
            .rev()
            .filter(|line| line.contains(name))
            .filter_map(|line| serde_json::from_str(line).ok());
        records
            .filter(|record: &CompileRecord| !record.is_of_manifest && file_name(&record.source) == name)
            .take(MOST)
            .collect()
    }

    /// The newest first.
    fn all(&self) -> Vec<CompileRecord> {
        let mut all: Vec<CompileRecord> =
            self.0.journal(None).lines().filter_map(|line| serde_json::from_str(line).ok()).collect();
        all.sort_by(|one, other| other.end().total_cmp(&one.end()));
        all
    }

    /// The launcher's last compile of the object `path`, or of each object of that source. A path that does not lead
    /// to either may be the end of one that does.
    pub fn last_compiles(&self, path: &Path) -> Vec<CompileRecord> {
        let real = |path: &Path| {
            let in_folder = || Some(path.parent()?.real_path().ok()?.join(path.file_name()?));
            path.real_path().ok().or_else(in_folder).unwrap_or_else(|| path.into())
        };
        let (wanted, mut seen) =
            (real(&std::path::absolute(path).unwrap_or_default()), rustc_hash::FxHashSet::default());
        let mut records = self.all();
        records.retain(|record| !record.is_of_manifest && seen.insert(record.output_path()));
        let with = |is_meant: &dyn Fn(&PathBuf) -> bool| -> Vec<_> {
            let is_about =
                |record: &&CompileRecord| [record.output_path(), record.source_path()].iter().any(is_meant);
            records.iter().filter(is_about).cloned().collect()
        };
        let exact = with(&|file| file.file_name() == path.file_name() && real(file) == wanted);
        if exact.is_empty() && !path.exists() { with(&|file| file.ends_with(path)) } else { exact }
    }

    /// The compiles of the last build that had one below `folder`, or else of the last build of all, in order.
    pub fn last_build(&self, folder: &Path) -> Vec<CompileRecord> {
        let mut all = self.all();
        let is_here = |record: &CompileRecord| {
            record.source_path().starts_with(folder) || Path::new(&record.folder).starts_with(folder)
        };
        let last = all.iter().position(is_here);
        all.drain(..last.unwrap_or(0));
        let Some((build, mut start)) = all.first().map(|record| (record.build.clone(), record.start)) else {
            return all;
        };
        all.retain(|record| {
            let is_near = record.end() > start - PAUSE && (last.is_none() || is_here(record));
            let belongs = record.build == build && (build.is_some() || is_near);
            start = if belongs { record.start.min(start) } else { start };
            belongs
        });
        all.sort_by(|one, other| one.start.total_cmp(&other.start));
        all
    }
}
