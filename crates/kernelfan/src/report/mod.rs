//! The results of a build: of each unit, of each bundle and of the whole, and their form as JSON.

mod bundle;
mod json;
pub(crate) mod provenance;
mod step;
mod unit;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use rustc_hash::FxHashSet;

pub use self::bundle::Bundle;
pub(crate) use self::bundle::LinkedMember;
pub use self::json::{BundleRecord, ReportRecord, UnitRecord};
pub(crate) use self::json::{SHARDED_SELECTION, read_versioned};
pub use self::step::Step;
pub(crate) use self::unit::{CompileResult, Folders, WorkDone};
pub use self::unit::{Origin, Status, Unit};

const ORIGINS: [(&str, Origin); 3] = [
    ("local hit", Origin::LocalCache),
    ("remote hit", Origin::SharedCache),
    ("remote run", Origin::RemoteRun),
];

/// A kernel that has no unit in a build, because its own `targets` have nothing in common with the build's.
#[derive(Clone, Debug, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
#[non_exhaustive]
pub struct SkippedKernel {
    /// Its name.
    pub kernel: String,
    /// Which targets it has, and which the build has.
    pub reason: String,
}

/// The result of a build. It serializes as the JSON of `kernelfan build --report`.
#[derive(Clone, Debug)]
pub struct Report {
    pub(crate) folders: Arc<Folders>,
    pub(crate) units: Vec<Unit>,
    pub(crate) skipped_kernels: Vec<SkippedKernel>,
    pub(crate) bundles: Vec<Bundle>,
    pub(crate) steps: Vec<Step>,
    pub(crate) shard: Option<(usize, usize)>,
    pub(crate) settings: BTreeMap<String, String>,
    /// `None` if they are not all known.
    pub(crate) common_inputs: Option<provenance::CommonInputs>,
    pub(crate) warnings: Vec<String>,
    pub(crate) compiles: usize,
    pub(crate) elapsed: Duration,
    pub(crate) is_interrupted: bool,
    pub(crate) is_partial: bool,
    pub(crate) has_remote: bool,
    pub(crate) error: Option<String>,
}

impl Report {
    /// Of a build that ran no job.
    pub(crate) fn of_units(folders: Arc<Folders>, units: Vec<Unit>, bundles: Vec<Bundle>) -> Self {
        Self {
            folders,
            units,
            bundles,
            shard: None,
            settings: BTreeMap::new(),
            common_inputs: None,
            steps: Vec::new(),
            skipped_kernels: Vec::new(),
            warnings: Vec::new(),
            compiles: 0,
            elapsed: Duration::ZERO,
            is_interrupted: false,
            is_partial: false,
            has_remote: false,
            error: None,
        }
    }

    /// The units, kernel by kernel. Those of one kernel are in the order of the targets.
    pub fn units(&self) -> &[Unit] {
        &self.units
    }

    /// The selected kernels that have no unit.
    pub fn skipped_kernels(&self) -> &[SkippedKernel] {
        &self.skipped_kernels
    }

    /// The bundles that have a member in this build.
    pub fn bundles(&self) -> &[Bundle] {
        &self.bundles
    }

    /// The `[[generate]]` steps, in the manifest's order.
    pub fn steps(&self) -> &[Step] {
        &self.steps
    }

    /// Whether the build ran to its end and nothing failed.
    pub fn is_success(&self) -> bool {
        self.failed() == 0 && self.failed_bundles() == 0 && !self.is_interrupted && self.error.is_none()
    }

    /// Whether it was stopped before its end.
    pub fn is_interrupted(&self) -> bool {
        self.is_interrupted
    }

    /// Whether the call asked for only a part of the manifest.
    pub fn is_partial(&self) -> bool {
        self.is_partial
    }

    /// How many units were built or cached.
    pub fn succeeded(&self) -> usize {
        self.count(Status::is_success)
    }

    /// How many units failed or are unsupported.
    pub fn failed(&self) -> usize {
        self.count(Status::is_failure)
    }

    /// How many units were left out or not reached.
    pub fn skipped(&self) -> usize {
        self.count(|status| status == Status::Skipped)
    }

    /// Warnings about the build itself, such as a cache that cannot be written.
    pub fn warnings(&self) -> &[String] {
        &self.warnings
    }

    /// An error that fails the build as a whole, such as a server's failure under
    /// [`Build::remote_only`](crate::Build::remote_only).
    pub fn error(&self) -> Option<&str> {
        self.error.as_deref()
    }

    /// How long the build took.
    pub fn elapsed(&self) -> Duration {
        self.elapsed
    }

    /// The manifest's folder, where commands run and relative paths start.
    pub fn folder(&self) -> &Path {
        &self.folders.root
    }

    /// The absolute path of the out-dir.
    pub fn out_dir(&self) -> PathBuf {
        self.folders.root.join(&self.folders.out_dir)
    }

    /// The line that ends a build, such as `Build completed for 22 devices: 15 succeeded, 7 failed. (0 cached, 1.9s)`.
    pub fn summary(&self) -> String {
        let kernels = self.units.chunk_by(|a, b| Arc::ptr_eq(&a.planned.kernel, &b.planned.kernel)).count();
        let mut scope = devices_in_words(&self.units);
        if kernels > 1 {
            scope += &format!(", {kernels} kernels");
        }
        let mut details = vec![format!("{} cached", self.count(|status| status == Status::Cached))];
        details.extend(
            ORIGINS
                .iter()
                .filter(|_| self.has_remote)
                .map(|(noun, origin)| counted(self.count_from(*origin), noun)),
        );
        let dropped = self.units.iter().filter(|unit| unit.is_dropped()).count();
        details.extend((self.skipped() > dropped).then(|| format!("{} skipped", self.skipped() - dropped)));
        details.extend((dropped > 0).then(|| format!("{dropped} dropped")));
        let skipped_kernels = self.skipped_kernels.len();
        details.extend((skipped_kernels > 0).then(|| counted(skipped_kernels, "kernel") + " skipped"));
        details.extend(
            (self.failed_bundles() > 0).then(|| counted(self.failed_bundles(), "bundle") + " failed"),
        );
        details.push(format!("{:.1}s", self.elapsed.as_secs_f64()));
        let end = if self.is_interrupted { "interrupted" } else { "completed" };
        format!(
            "Build {end} for {scope}: {} succeeded, {} failed. ({})",
            self.succeeded(),
            self.failed(),
            details.join(", ")
        )
    }

    fn count_from(&self, origin: Origin) -> usize {
        self.units.iter().filter(|unit| unit.origin() == Some(origin)).count()
    }

    fn failed_bundles(&self) -> usize {
        self.bundles.iter().filter(|bundle| bundle.status.is_failure()).count()
    }

    fn count(&self, test: impl Fn(Status) -> bool) -> usize {
        self.units.iter().filter(|unit| test(unit.status)).count()
    }
}

fn counted(count: usize, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}

/// Such as `22 devices`. An arch's PTX beside its cubin is no further device.
pub fn devices_in_words(units: &[Unit]) -> String {
    let mut folders = FxHashSet::default();
    let targets = units.iter().map(Unit::target).filter(|target| folders.insert(target.folder()));
    let (ptx, others): (Vec<_>, Vec<_>) = targets.partition(|target| target.arch.is_ptx());
    let has_cubin =
        |ptx: &&&crate::Target| others.iter().any(|other| other.arch.processor() == ptx.arch.processor());
    match ptx.iter().filter(has_cubin).count() {
        0 => counted(folders.len(), "device"),
        twins => counted(folders.len() - twins, "device") + " and PTX",
    }
}
