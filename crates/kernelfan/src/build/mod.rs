//! A build request: the manifest, and everything that flags and the environment add to it.

pub(crate) mod budgets;
mod bundling;
mod cache_upkeep;
mod checked;
mod coordinator;
mod dispatch;
#[cfg(feature = "analysis")]
mod earlier_code;
mod freshness;
mod generation;
mod groups;
mod history;
mod out_dir;
mod owner;
mod reason;
mod remote;
mod session;
mod settings_digests;
mod snapshot;
mod step_job;
#[cfg(test)]
mod tests;
mod unusable;
mod watched_inputs;

use std::num::NonZero;
use std::path::{Path, PathBuf};
use std::sync::Arc;

pub use cache_upkeep::{CacheCheck, CachePruning, CacheStats, LauncherStats};
use kernelfan_compile::Toolchains;
use kernelfan_engine::path::RealPath;
use kernelfan_engine::{Cache, Engine, KnownInputs, Machine, Stop};
use kernelfan_model::{Located, check_macro_name, from_root, resolved, split_flags};
use out_dir::OutDir;
pub use session::{Event, Interrupt, Session};
pub use watched_inputs::WatchedInputs;

use crate::plan::{Plan, Selection};
use crate::report::Folders;
use crate::{Bundle, Error, Language, Manifest, Report, Result, Target, Toolchain};

const DEFAULT_OUT_DIR: &str = "target/kernels";
const DEFAULT_CACHE_SIZE: u64 = 5_000_000_000;

/// A build to run. Its options are those of `kernelfan build`, and it obeys the same environment variables.
/// Paths given here start at the current folder.
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct Build {
    pub(crate) manifest: Manifest,
    targets: Vec<String>,
    /// Without the targets, defines and header folders, which are added when a build starts.
    pub(crate) selection: Selection,
    defines: Vec<String>,
    include: Vec<PathBuf>,
    jobs: Option<NonZero<usize>>,
    memory: Option<u64>,
    pub(crate) out_dir: Option<PathBuf>,
    cache_dir: Option<PathBuf>,
    no_cache: bool,
    fail_fast: bool,
    recheck: bool,
    remote_jobs: Option<NonZero<usize>>,
    remote_only: bool,
}

impl Build {
    /// A build of all that `manifest` lists.
    pub fn new(manifest: Manifest) -> Self {
        Self { manifest, ..Self::default() }
    }

    /// Builds for this target, or this list with `,`, `;` or spaces, in place of the top-level list.
    pub fn target(mut self, names: impl Into<String>) -> Self {
        self.targets.push(names.into());
        self
    }

    /// Builds only the kernels whose name or stem matches this glob or another one given.
    pub fn kernel(mut self, glob: impl Into<String>) -> Self {
        self.selection.kernels.push(Located::unplaced(glob));
        self
    }

    /// Builds only this source and others given. It need not be in the manifest.
    pub fn file(mut self, path: impl Into<PathBuf>) -> Self {
        self.selection.files.push(path.into());
        self
    }

    /// The language of the files that are not in the manifest.
    pub fn language(mut self, language: Language) -> Self {
        self.selection.language = Some(language);
        self
    }

    /// Defines `NAME` or `NAME=value`, overriding the manifest.
    pub fn define(mut self, define: impl Into<String>) -> Self {
        self.defines.push(define.into());
        self
    }

    /// Adds a header folder after the manifest's.
    pub fn include(mut self, folder: impl Into<PathBuf>) -> Self {
        self.include.push(folder.into());
        self
    }

    /// Passes one more argument to every compiler, after the manifest's. It is split as a string in `flags` is, and a
    /// path in it starts at the manifest's folder, where compilers run.
    pub fn flag(mut self, flag: impl Into<String>) -> Self {
        self.selection.settings.flags.push(flag.into());
        self
    }

    /// Gives shaders figures for each of these values of a specialisation constant, overriding the manifest.
    pub fn specialize(mut self, constant: &str, values: impl IntoIterator<Item = impl ToString>) -> Self {
        self.selection
            .settings
            .specialize(constant, values.into_iter().map(|value| value.to_string()).collect());
        self
    }

    /// Runs at most this many compilers at once.
    pub fn jobs(mut self, jobs: NonZero<usize>) -> Self {
        self.jobs = Some(jobs);
        self
    }

    /// Keeps the compilers that run at once under this many bytes.
    pub fn memory(mut self, bytes: u64) -> Self {
        self.memory = Some(bytes);
        self
    }

    /// Writes outputs here.
    pub fn out_dir(mut self, folder: impl Into<PathBuf>) -> Self {
        self.out_dir = Some(folder.into());
        self
    }

    /// Keeps the cache here.
    pub fn cache_dir(mut self, folder: impl Into<PathBuf>) -> Self {
        self.cache_dir = Some(folder.into());
        self
    }

    /// Compiles everything, and neither reads nor writes a cache.
    pub fn no_cache(mut self, is_on: bool) -> Self {
        self.no_cache = is_on;
        self
    }

    /// Compiles everything, and fails each unit whose output differs from the cached one.
    pub fn recheck(mut self, is_on: bool) -> Self {
        self.recheck = is_on;
        self
    }

    /// Compiles each source for AMD in parts, so that an edit compiles only the functions near it. The bytes and
    /// figures may differ from the whole compile's. On or off, this overrules the manifest. `embed` ignores both.
    pub fn incremental(mut self, is_on: bool) -> Self {
        self.selection.settings.incremental = Some(is_on);
        self
    }

    /// Builds only shard `number` of `count`, counted from 1.
    pub fn shard(mut self, number: usize, count: usize) -> Self {
        self.selection.shard = Some((number, count));
        self
    }

    /// Gives the remote executor at most this many jobs at once.
    pub fn remote_jobs(mut self, jobs: NonZero<usize>) -> Self {
        self.remote_jobs = Some(jobs);
        self
    }

    /// Compiles nothing on this machine, and fails if a server does.
    pub fn remote_only(mut self, is_on: bool) -> Self {
        self.remote_only = is_on;
        self
    }

    /// Builds host objects for the machine with this triple, such as `aarch64-unknown-linux-gnu`.
    /// In build.rs the default is Cargo's `TARGET`.
    pub fn host_target(mut self, triple: impl Into<String>) -> Self {
        self.selection.settings.host_target = Some(triple.into());
        self
    }

    /// Stops at the first failure.
    pub fn fail_fast(mut self, is_on: bool) -> Self {
        self.fail_fast = is_on;
        self
    }

    /// Brings the outputs up to date. Units that fail are in the report; they do not make this return an error.
    pub fn run(&self) -> Result<Report> {
        Session::new(self).run(self, |_| ())
    }

    /// What a build would do, without compiling or writing an output.
    /// Units that it would compile are [`Skipped`](crate::Status::Skipped), and give their reason.
    pub fn explain(&self) -> Result<Report> {
        freshness::explain(self, &self.machine(Stop::default()))
    }

    /// Makes the bundles from these files in the out-dir, where several shards' outputs have been gathered.
    /// It compiles nothing, and trusts the files.
    pub fn bundle(&self, outputs: &[PathBuf]) -> Result<Vec<Bundle>> {
        coordinator::bundle(self, self.machine(Stop::default()), outputs)
    }

    /// Deletes the outputs that kernelfan wrote to the out-dir and the files that it generated, and no other file.
    /// Returns their paths.
    /// Those of another project that shares the out-dir stay, unless this build names an out-dir and no project.
    pub fn clean(&self) -> Result<Vec<PathBuf>> {
        let has_project = self.manifest.path.is_some() || !self.manifest.kernels.is_empty();
        let folders = self.folders()?;
        let mut removed = OutDir::clean(&self.manifest, &folders, has_project || self.out_dir.is_none())?;
        if has_project {
            removed.extend(OutDir::clean_generated(&self.manifest, &folders.project())?);
        }
        Ok(removed)
    }

    /// Every compiler and library set that is configured or found.
    pub fn toolchains(&self) -> Result<Vec<Toolchain>> {
        Ok(self.open_toolchains()?.found())
    }

    /// The units that a build would make, and an engine that has not yet looked at a file.
    pub(crate) fn plan(&self) -> Result<(Plan, Arc<Folders>, Engine)> {
        let machine = self.machine(Stop::default());
        let checked::CheckedCall { plan, folders, .. } = checked::CheckedCall::new(self, &machine)?;
        let engine = Engine::new(machine, folders.root.clone(), None, KnownInputs::default());
        Ok((plan, folders, engine))
    }

    /// This machine's tools, for use outside a build.
    pub(crate) fn open_toolchains(&self) -> Result<Toolchains> {
        let root = self.folders()?.root;
        let engine = Engine::new(self.machine(Stop::default()), root, self.cache()?, KnownInputs::default());
        Ok(Toolchains::new(engine.into(), &self.manifest.toolchains))
    }

    /// The cache's folder and its size limit in bytes.
    #[doc(hidden)]
    pub fn cache_location(&self) -> Result<(PathBuf, u64)> {
        self.manifest.variables.check_in(self.manifest.cache_dir.as_deref())?;
        let variable = |name| std::env::var_os(name).filter(|value| !value.is_empty()).map(PathBuf::from);
        let users = || variable("XDG_CACHE_HOME").or_else(kernelfan_engine::os::user_cache_folder);
        let folder = (self.cache_dir.clone().or_else(|| variable("KERNELFAN_CACHE_DIR")))
            .or_else(|| Some(self.manifest.folder.join(self.manifest.cache_dir.as_ref()?)))
            .or_else(|| Some(users()?.join("kernelfan")))
            .ok_or_else(|| {
                Error::new("there is no home folder to keep the cache in")
                    .with_hint("set KERNELFAN_CACHE_DIR")
            })?;
        let size =
            variable("KERNELFAN_CACHE_SIZE").map(|text| text.to_string_lossy().parse::<bytesize::ByteSize>());
        let size =
            size.transpose().map_err(|_| Error::new("KERNELFAN_CACHE_SIZE must be a size, such as 20GB"))?;
        let size = size.map(|size| size.as_u64()).or(self.manifest.cache_size);
        Ok((resolved(&folder)?, size.unwrap_or(DEFAULT_CACHE_SIZE)))
    }

    /// What the call and the environment ask for.
    pub(crate) fn selection(&self) -> Result<Selection> {
        let mut selection = self.selection.clone();
        let from_environment = std::env::var("KERNELFAN_TARGETS").ok().filter(|_| self.targets.is_empty());
        let names = self.targets.iter().chain(&from_environment).flat_map(|list| Target::split(list));
        selection.targets = names.map(Located::unplaced).collect();
        selection.settings.flags = split_flags(selection.settings.flags);
        for define in &self.defines {
            let (name, text) = define.split_at(define.find('=').unwrap_or(define.len()));
            check_macro_name(name).map_err(Error::new)?;
            selection.settings.define(name, Some(text.into()));
        }
        for folder in &self.include {
            selection.settings.include.push(kernelfan_engine::path::spell(resolved(folder)?));
        }
        Ok(selection)
    }

    /// The flag that makes every unit out of date.
    pub(crate) fn forcing_flag(&self) -> Option<&'static str> {
        self.no_cache.then_some("--no-cache").or(self.recheck.then_some("--recheck"))
    }

    fn machine(&self, stop: Stop) -> Arc<Machine> {
        Machine::new(self.jobs, self.memory, stop, crate::CODE_DIGEST).into()
    }

    fn cache(&self) -> Result<Option<Arc<Cache>>> {
        Ok(if self.no_cache { None } else { Some(Cache::new(&self.cache_location()?.0).into()) })
    }

    pub(crate) fn folders(&self) -> Result<Folders> {
        self.manifest.variables.check_in(self.manifest.out_dir.as_deref())?;
        let folder = Path::new(".").join(&self.manifest.folder);
        let root = folder.real_path().map_err(|error| Error::io("open", &folder, &error))?;
        let out_dir = match &self.out_dir {
            Some(folder) => resolved(folder)?,
            None => self.manifest.out_dir.as_deref().unwrap_or(DEFAULT_OUT_DIR).into(),
        };
        let mut shown = from_root(&root, &out_dir);
        if shown.starts_with("..") {
            shown = from_root(&root, &resolved(&root.join(&out_dir))?);
        }
        if shown.contains(char::REPLACEMENT_CHARACTER) {
            return Err(Error::new(format!("the path of the out-dir, {shown}, is not UTF-8")));
        }
        Ok(Folders { root, out_dir: shown })
    }
}
