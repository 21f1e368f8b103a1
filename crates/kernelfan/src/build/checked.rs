//! The first step of every build: finds each mistake in the call and the manifest, before anything is written.

use std::cell::LazyCell;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Instant;

use kernelfan_compile::{CompilePlan, PlanRequest, Toolchains};
use kernelfan_engine::{Engine, KnownInputs, Machine, Remote};
use kernelfan_model::{Compilers, from_root};

use super::Build;
use super::out_dir::OutDir;
use super::snapshot::EarlyRead;
use crate::plan::Plan;
use crate::report::Folders;
use crate::{Error, Problem, Result, Vendor};

/// A call that has passed every check.
pub(super) struct CheckedCall {
    pub(super) began: Instant,
    pub(super) folders: Arc<Folders>,
    pub(super) plan: Plan,
    pub(super) remote: Remote,
    pub(super) last_build: EarlyRead,
    /// Tests replace this with a function that runs no compiler.
    pub(super) plan_for: fn(&Toolchains, &PlanRequest) -> Result<CompilePlan, Problem>,
    pub(super) warning: Option<String>,
}

/// Toolchains that are looked for only if a target is not in the catalog.
struct LazyToolchains<F>(LazyCell<Toolchains, F>);

impl<F: FnOnce() -> Toolchains> Compilers for LazyToolchains<F> {
    fn vendor_listing(&self, processor: &str) -> Option<Vendor> {
        self.0.vendor_listing(processor)
    }

    fn nvidia_processors(&self) -> Option<Vec<String>> {
        self.0.nvidia_processors()
    }
}

impl CheckedCall {
    pub(super) fn new(build: &Build, machine: &Arc<Machine>) -> Result<Self> {
        machine
            .check_file_limit()
            .map_err(|fault| Error::new(fault).with_hint("raise the limit with `ulimit -n 1024`"))?;
        build.manifest.variables.check()?;
        let (began, folders) = (Instant::now(), build.folders()?);
        let last_build = EarlyRead::start(folders.root.join(&folders.out_dir));
        // A generated file that no step writes any more is not a source, and is about to be removed.
        let outputs = build.manifest.steps.iter().flat_map(|step| &step.outputs);
        let outputs = outputs.map(|output| from_root(&folders.root, output.value.as_ref())).collect();
        let leftovers = OutDir::leftovers(&build.manifest, &folders.project(), &outputs);
        let ignored = [folders.root.join(&folders.out_dir), folders.root.join("target")]
            .into_iter()
            .chain(leftovers.iter().map(|name| folders.root.join(name)))
            .chain(build.cache_location().map(|(folder, _)| folder));
        let cache = build.cache()?;
        // Only `all`, or a target that the catalog lacks, makes this start a process.
        let toolchains = LazyToolchains(LazyCell::new(|| {
            let engine = Engine::new(machine.clone(), folders.root.clone(), cache, KnownInputs::default());
            Toolchains::new(engine.into(), &build.manifest.toolchains)
        }));
        let plan =
            Plan::new(&build.manifest, &build.selection()?, &folders.root, ignored.collect(), &toolchains)?;
        drop(toolchains);
        let (remote, warning) = build.remote()?;
        Ok(Self {
            began,
            folders: folders.into(),
            plan,
            remote,
            last_build,
            warning,
            plan_for: Toolchains::plan,
        })
    }

    pub(super) fn out_dir(&self) -> PathBuf {
        self.folders.root.join(&self.folders.out_dir)
    }
}
