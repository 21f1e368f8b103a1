//! A report as JSON. The same types are written and read, so the two cannot drift apart.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use kernelfan_model::AnyError;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize, Serializer};

use super::provenance::{BundleRecipe, Provenance};
use super::{Bundle, Origin, Report, Status, Unit};
use crate::{Cause, CodeVersions, Error, Function, Language, Problem, Result, Toolchain, VariantValue};

const VERSION: u32 = 1;
/// The key in [`ReportRecord::settings`] for the units that were divided among the shards.
pub(crate) const SHARDED_SELECTION: &str = "targets or kernels";

/// A [`Report`] as plain data, which is what `kernelfan build --report` writes. Its paths start at the manifest's folder.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub struct ReportRecord {
    /// The version of the format.
    pub version: u32,
    /// How many units were built or cached.
    pub succeeded: usize,
    /// How many units failed or are unsupported.
    pub failed: usize,
    /// How many units were left out or not reached.
    pub skipped: usize,
    /// How many compiles ran. Units with one arch and equal settings share one.
    pub compiles: usize,
    /// How many units were up to date, or came from this machine's cache.
    pub local_hits: usize,
    /// How many units came from the shared cache.
    pub remote_hits: usize,
    /// How many units were compiled on another machine.
    pub remote_runs: usize,
    /// An error that failed the build as a whole.
    pub error: Option<String>,
    /// Whether the build was stopped before its end.
    pub interrupted: bool,
    /// How long the build took.
    pub seconds: f64,
    /// Warnings about the build itself.
    pub warnings: Vec<String>,
    /// Where the outputs are.
    pub out_dir: PathBuf,
    /// The shard's number, from 1, and how many shards there are.
    pub shard: Option<(usize, usize)>,
    /// A digest for each source of settings. The shards of one build have equal ones. Older reports have none.
    #[serde(default)]
    pub settings: BTreeMap<String, String>,
    /// The units, kernel by kernel.
    pub units: Vec<UnitRecord>,
    /// The selected kernels that have no unit. Older reports have none.
    #[serde(default)]
    pub skipped_kernels: Vec<super::SkippedKernel>,
    /// The bundles that have a member in this build.
    pub bundles: Vec<BundleRecord>,
    #[serde(default)]
    pub(crate) provenance: Vec<Provenance>,
}

/// A [`Unit`] as plain data.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub struct UnitRecord {
    /// The kernel's name.
    pub kernel: String,
    /// The kernel's source.
    pub source: PathBuf,
    /// The source's language.
    pub language: Language,
    /// The target, as the user named it.
    pub target: String,
    /// The compiler's name for the target.
    pub arch: String,
    /// How it ended.
    pub status: Status,
    /// Its output, if it compiled.
    pub output: Option<PathBuf>,
    /// The output's digest, in hexadecimal.
    pub blake3: Option<String>,
    /// The call that writes the output, if one call does.
    pub command: Option<Vec<String>>,
    /// The calls that write the output, if it takes several.
    pub commands: Option<Vec<Vec<String>>>,
    /// See [`Unit::is_incremental`].
    #[serde(default)]
    pub incremental: bool,
    /// The compiler that was chosen.
    pub toolchain: Option<Toolchain>,
    /// The device libraries that it links.
    pub libraries: Vec<String>,
    /// See [`Unit::inputs`].
    pub inputs: BTreeMap<String, String>,
    /// See [`Unit::system_inputs`].
    pub system_inputs: Option<String>,
    /// What the compiler printed, and then the problem's message unless the source is at fault.
    pub diagnostics: String,
    /// What went wrong.
    pub problem: Option<Problem>,
    /// Why it was not up to date, or why it was skipped.
    pub reason: Option<String>,
    /// The jobs that ran for it.
    pub jobs: Vec<crate::JobRecord>,
    /// Its entry points and their figures.
    pub functions: Vec<Function>,
    /// See [`Unit::missing_figures`].
    #[serde(default)]
    pub missing_figures: Option<String>,
    /// See [`Unit::variant`].
    #[serde(default)]
    pub variant: BTreeMap<String, VariantValue>,
    /// See [`Unit::is_dropped`].
    #[serde(default)]
    pub dropped: bool,
    /// Its target's place in the kernel's list, from 0.
    #[serde(default)]
    pub position: u32,
    /// See [`Unit::versions`].
    #[serde(flatten)]
    pub versions: CodeVersions,
}

/// A [`Bundle`] as plain data.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub struct BundleRecord {
    /// Its kernel's name, or the archive's.
    pub kernel: String,
    /// `hip`, `fatbin`, `archive` or `shared`.
    pub format: String,
    /// How it ended.
    pub status: Status,
    /// Its file, if it has one.
    pub output: Option<PathBuf>,
    /// The file's digest, in hexadecimal.
    pub blake3: Option<String>,
    /// The archs that it holds code for.
    pub archs: Vec<String>,
    /// See [`Bundle::link_libraries`].
    #[serde(default)]
    pub link_libraries: Vec<String>,
    /// See [`Bundle::link_search`].
    #[serde(default)]
    pub link_search: Vec<String>,
    #[serde(default)]
    pub(crate) recipe: Option<BundleRecipe>,
    /// What went wrong.
    pub problem: Option<Problem>,
    /// Why it was skipped.
    pub reason: Option<String>,
}

impl ReportRecord {
    /// Reads a report that this release or an earlier one wrote.
    pub fn load(path: impl AsRef<Path>) -> Result<Self> {
        let path = path.as_ref();
        let read = || read_versioned(&kernelfan_model::file_start::read_json(path)?, VERSION);
        read().map_err(|error| Error::of_file("read the report", path, error))
    }
}

/// Reads JSON whose `version` must be `known`. The version is read first, so that a later format is reported as
/// such, and not as a missing key.
pub(crate) fn read_versioned<T: DeserializeOwned>(json: &[u8], known: u32) -> Result<T, AnyError> {
    #[derive(Deserialize)]
    struct Versioned {
        version: u32,
    }
    let Versioned { version } = serde_json::from_slice(json)?;
    if version != known {
        return Err(format!("it has version {version}, and this kernelfan reads version {known}").into());
    }
    Ok(serde_json::from_slice(json)?)
}

impl From<&Report> for ReportRecord {
    fn from(report: &Report) -> Self {
        Self {
            version: VERSION,
            succeeded: report.succeeded(),
            failed: report.failed(),
            skipped: report.skipped(),
            compiles: report.compiles,
            local_hits: report.count_from(Origin::LocalCache),
            remote_hits: report.count_from(Origin::SharedCache),
            remote_runs: report.count_from(Origin::RemoteRun),
            error: report.error.clone(),
            interrupted: report.is_interrupted,
            seconds: report.elapsed.as_secs_f64(),
            warnings: report.warnings.clone(),
            out_dir: PathBuf::from(&report.folders.out_dir),
            shard: report.shard,
            settings: report.settings.clone(),
            units: report.units.iter().map(Into::into).collect(),
            skipped_kernels: report.skipped_kernels.clone(),
            bundles: report.bundles.iter().map(Into::into).collect(),
            provenance: Provenance::all_of(report),
        }
    }
}

impl From<&Unit> for UnitRecord {
    fn from(unit: &Unit) -> Self {
        let mut commands = unit.commands();
        let command = if commands.len() == 1 { commands.pop() } else { None };
        let own_problem = unit.problem().filter(|problem| problem.cause != Cause::Source);
        let own_words = own_problem.map(|problem| format!("error: {}\n", problem.message));
        Self {
            kernel: unit.kernel().into(),
            source: unit.source().into(),
            language: unit.language(),
            target: unit.target().name().into(),
            arch: unit.target().arch().into(),
            status: unit.status,
            output: unit.shown_output().map(Into::into),
            blake3: unit.blake3(),
            command,
            commands: (!commands.is_empty()).then_some(commands),
            incremental: unit.is_incremental(),
            toolchain: unit.toolchain().cloned(),
            libraries: unit.libraries().into(),
            inputs: unit.inputs(),
            system_inputs: unit.system_inputs(),
            diagnostics: [unit.diagnostics(), &own_words.unwrap_or_default()].concat(),
            problem: unit.problem().cloned(),
            reason: unit.reason().map(Into::into),
            jobs: unit.jobs().into(),
            functions: unit.functions().into(),
            missing_figures: unit.missing_figures().map(Into::into),
            variant: unit.variant(),
            dropped: unit.is_dropped(),
            position: unit.planned.position,
            versions: unit.versions(),
        }
    }
}

impl From<&Bundle> for BundleRecord {
    fn from(bundle: &Bundle) -> Self {
        Self {
            kernel: bundle.name().into(),
            format: bundle.format().into(),
            status: bundle.status,
            output: bundle.shown_output().map(Into::into),
            blake3: bundle.blake3(),
            archs: bundle.archs.iter().map(ToString::to_string).collect(),
            link_libraries: bundle.link_libraries().into(),
            link_search: bundle.link_search().into(),
            recipe: Some(BundleRecipe::of(&bundle.planned)),
            problem: bundle.problem.clone(),
            reason: bundle.reason.clone(),
        }
    }
}

/// As a [`ReportRecord`].
impl Serialize for Report {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        ReportRecord::from(self).serialize(serializer)
    }
}

/// As a [`UnitRecord`].
impl Serialize for Unit {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        UnitRecord::from(self).serialize(serializer)
    }
}

/// As a [`BundleRecord`].
impl Serialize for Bundle {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        BundleRecord::from(self).serialize(serializer)
    }
}
