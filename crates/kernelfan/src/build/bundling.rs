//! Brings bundles up to date from their members' outputs. A bundle that no longer matches its members is removed.

use std::path::PathBuf;
use std::sync::Arc;

use futures_util::future::join_all;
use kernelfan_compile::{BundleKind, BundleMember, DeviceLinking, Linking, Toolchains, check_bundle};
use kernelfan_engine::{Blob, Digest, Ending, Engine, Job, JobOrigin, Need, Outcome, Stamp, Task};
use kernelfan_inspect as inspect;
use kernelfan_inspect::KernelSymbols;
use kernelfan_inspect::ready_made::linked_images;
use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};

use super::budgets;
use super::out_dir::OutDir;
use crate::plan::{PlannedBundle, PlannedUnit};
use crate::report::{Folders, LinkedMember};
use crate::{Build, Bundle, Cause, Problem, Status, Unit};

const NEED: Need = Need { priority: 0, memory: 256 << 20 };
/// Bounds how many bundles' members are in memory.
const MOST_AT_ONCE: usize = 32;

/// What a build knows of a bundle's member.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum MemberState {
    Built(Digest),
    Failed,
    /// It is optional, and was skipped.
    Omitted,
    Unknown,
}

impl MemberState {
    pub(super) fn of(unit: &Unit) -> Self {
        match (unit.status, unit.compiled.as_ref().and_then(|compiled| compiled.digest)) {
            (Status::Skipped, _) if unit.compile.is_some() && unit.problem().is_none() => Self::Unknown,
            (Status::Skipped, _) => Self::Omitted,
            (status, Some(digest)) if status.is_success() => Self::Built(digest),
            _ => Self::Failed,
        }
    }
}

/// A bundle in the out-dir, as the snapshot has it.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub(super) struct SavedBundle {
    /// Covers the tool and its arguments.
    job: Digest,
    members: Vec<(Arc<str>, Digest)>,
    digest: Digest,
    stamp: Option<Stamp>,
    linked: Arc<[LinkedMember]>,
}

pub(super) struct Bundling<'a> {
    pub(super) build: &'a Build,
    pub(super) engine: &'a Arc<Engine>,
    pub(super) folders: &'a Arc<Folders>,
    pub(super) out_dir: &'a mut OutDir,
    pub(super) made: &'a mut FxHashMap<Arc<str>, SavedBundle>,
}

/// A job to run, and the members that it is given.
type Work = (Job, Vec<(Arc<str>, Digest)>, Digest);

impl Bundling<'_> {
    pub(super) fn run(
        &mut self,
        planned: &[Arc<PlannedBundle>],
        state: impl Fn(&PlannedUnit) -> MemberState,
    ) -> Vec<Bundle> {
        let toolchains = Toolchains::new(self.engine.clone(), &self.build.manifest.toolchains);
        let skipped = |planned: &Arc<PlannedBundle>| Bundle {
            planned: planned.clone(),
            folders: self.folders.clone(),
            status: Status::Skipped,
            digest: None,
            archs: Vec::new(),
            linking: Linking::default(),
            linked: Arc::default(),
            problem: None,
            reason: None,
        };
        let is_concerned = |planned: &&Arc<PlannedBundle>| {
            planned.members.iter().any(|member| state(member) != MemberState::Unknown)
        };
        let mut bundles: Vec<_> = planned.iter().filter(is_concerned).map(skipped).collect();
        for bundles in bundles.chunks_mut(MOST_AT_ONCE) {
            let (mut running, mut runs) = (Vec::new(), Vec::new());
            for bundle in bundles {
                match self.prepare(bundle, &toolchains, &state) {
                    Ok(Some((job, members, key))) => {
                        let timeout = bundle.planned.members[0].settings.timeout;
                        let task = Task::new(self.engine.clone(), NEED, timeout, || ())
                            .rechecking(self.build.recheck);
                        runs.push(async move { task.run_cached(&job).await });
                        running.push((bundle, members, key));
                    }
                    Ok(None) => {}
                    Err(problem) => self.fail(bundle, problem),
                }
            }
            let outcomes =
                if runs.is_empty() { Vec::new() } else { self.engine.machine().wait(join_all(runs)) };
            for ((bundle, members, job), outcome) in running.into_iter().zip(outcomes) {
                match self.place(bundle, &outcome) {
                    Ok((digest, stamp)) => {
                        let saved =
                            SavedBundle { job, members, digest, stamp, linked: bundle.linked.clone() };
                        self.made.insert(bundle.planned.file.clone(), saved);
                    }
                    Err(problem) => self.fail(bundle, problem),
                }
            }
        }
        bundles
    }

    /// `None` if the bundle is up to date, or cannot be made in this build.
    fn prepare(
        &mut self,
        bundle: &mut Bundle,
        toolchains: &Toolchains,
        state: impl Fn(&PlannedUnit) -> MemberState,
    ) -> Result<Option<Work>, Problem> {
        let planned = bundle.planned.clone();
        let built = |member| {
            if let MemberState::Built(digest) = state(member) { Some((member, digest)) } else { None }
        };
        let mut built: Vec<(&PlannedUnit, _)> = planned.members.iter().filter_map(built).collect();
        bundle.archs = built.iter().map(|(member, _)| member.target.arch.id.clone()).collect();
        bundle.archs.sort();
        bundle.archs.dedup();
        built.dedup_by(|(a, _), (b, _)| a.kernel.name == b.kernel.name && a.target.arch == b.target.arch);
        let members: Vec<_> = built.iter().map(|(member, digest)| (member.file.clone(), *digest)).collect();

        let named = |wanted| {
            let member = planned.members.iter().find(|member| state(member) == wanted)?;
            Some(format!("{} for {}", member.kernel.name, member.target.name()))
        };
        let (failed, unknown) = (named(MemberState::Failed), named(MemberState::Unknown));
        if failed.is_some() || unknown.is_some() || built.is_empty() {
            let holds = |made: &SavedBundle| {
                members.iter().all(|(_, now)| made.members.iter().any(|(_, then)| now == then))
            };
            if failed.is_some() || unknown.is_none() || !self.made.get(&planned.file).is_some_and(holds) {
                self.withdraw(&planned)?;
            }
            let reason = failed
                .map(|unit| format!("{unit} failed"))
                .or(unknown.map(|unit| format!("{unit} is not in this build")));
            bundle.reason = reason.or_else(|| Some("all of its units were skipped".into()));
            return Ok(None);
        }

        let inputs: Vec<_> = built
            .iter()
            .map(|(member, _)| BundleMember {
                file: &member.file,
                arch: &member.target.arch,
                options: &member.settings.options,
            })
            .collect();
        let kind = BundleKind {
            format: planned.format,
            is_compressed: planned.is_compressed,
            cudart: planned.cudart,
            file: &planned.file,
        };
        let (mut job, names, linking) = toolchains.bundler(kind, &inputs)?;
        bundle.linking = linking;
        let (key, stamp) = (job.key().finish(), Stamp::of(&self.path(&planned.file)));
        let is_current =
            |made: &&SavedBundle| (made.job, &made.members, made.stamp) == (key, &members, stamp);
        if let Some(made) = self
            .made
            .get(&planned.file)
            .filter(is_current)
            .filter(|_| self.build.forcing_flag().is_none() && job.uncacheable.is_none())
        {
            (bundle.status, bundle.digest, bundle.linked) =
                (Status::Cached, Some(made.digest), made.linked.clone());
            return Ok(None);
        }
        // A host object is a member once for each of its archs.
        let mut files: Vec<_> = names.into_iter().zip(&members).collect();
        files.dedup();
        for (name, (file, digest)) in files {
            let blob =
                std::fs::read(self.path(file)).ok().map(Blob::new).filter(|blob| blob.digest() == *digest);
            let changed = || {
                Problem::new(Cause::Other, format!("{} changed during the build", self.folders.shown(file)))
            };
            job.given.push((name, blob.ok_or_else(changed)?));
        }
        Ok(Some((job, members, key)))
    }

    fn place(&mut self, bundle: &mut Bundle, outcome: &Outcome) -> Result<(Digest, Option<Stamp>), Problem> {
        let file = &bundle.planned.file;
        let blob = match (&outcome.ending, outcome.outputs.first()) {
            _ if outcome.differs_from_cache => return Err(Problem::irreproducible()),
            (_, Some(blob)) if inspect::is_bundle(blob.bytes()) => blob,
            (Ending::Cancelled, _) => return Err(Problem::new(Cause::Other, "the build was stopped")),
            (Ending::NotRun(fault), _) => return Err(Problem::new(Cause::Other, fault)),
            (Ending::CompileError | Ending::Failed, _) if bundle.planned.format.is_library() => {
                return Err(Problem::new(
                    Cause::Other,
                    format!("its link failed\n{}", inspect::without_figures(&outcome.log)).trim_end(),
                ));
            }
            _ => {
                return Err(Problem::new(
                    Cause::BadOutput,
                    format!("the bundler wrote no bundle\n{}", outcome.log).trim_end(),
                ));
            }
        };
        check_bundle(bundle.planned.format, &bundle.archs, &outcome.log)?;
        let stamp =
            self.out_dir.place(file, blob, false).map_err(|error| self.folders.unwritable(file, &error))?;
        bundle.status = if outcome.origin == JobOrigin::Run { Status::Built } else { Status::Cached };
        bundle.digest = Some(blob.digest());
        bundle.linked = self.linked_members(bundle, blob.bytes()).into();
        Ok((blob.digest(), stamp))
    }

    /// Finds each relocatable member's functions in the linked code. If that cannot be read, the members stay
    /// unlinked, which fails those that have a budget.
    fn linked_members(&self, bundle: &Bundle, library: &[u8]) -> Vec<LinkedMember> {
        let is_relocatable = |member: &&PlannedUnit| {
            let arch = &member.target.arch;
            member.settings.options.device_linking().0 != DeviceLinking::None
                && !arch.is_ptx()
                && bundle.archs.contains(&arch.id)
        };
        let members: Vec<_> = bundle.planned.members.iter().filter(is_relocatable).collect();
        if members.is_empty() || !bundle.planned.format.is_library() {
            return Vec::new();
        }
        let (Ok(images), mut linked) = (linked_images(library), Vec::new()) else { return Vec::new() };
        for members in members.chunk_by(|a, b| a.file == b.file) {
            let Ok(object) = std::fs::read(self.path(&members[0].file)) else { continue };
            let symbols = KernelSymbols::of(&object);
            for member in members {
                let arch = &member.target.arch;
                let own: Vec<_> = images.iter().filter(|image| image.is_for(&arch.id)).collect();
                if own.is_empty() && symbols.registers_kernels {
                    continue;
                }

                let functions =
                    own.iter().flat_map(|image| &image.functions).filter(|function| symbols.has(function));
                let functions = functions.cloned().collect();
                linked.push(LinkedMember { file: member.file.clone(), arch: arch.id.clone(), functions });
            }
        }
        linked
    }

    /// Fails each library whose linked code breaks a budget. This is for a call that has no units to fail.
    pub(super) fn enforce_budgets(&mut self, bundles: &mut [Bundle]) {
        for bundle in bundles {
            if let Some(problem) = budgets::breach_in_library(bundle) {
                bundle.digest = None;
                self.fail(bundle, problem);
            }
        }
    }

    fn fail(&mut self, bundle: &mut Bundle, problem: Problem) {
        let problem = self.withdraw(&bundle.planned).err().unwrap_or(problem);
        (bundle.status, bundle.problem) = (Status::Failed, Some(problem));
    }

    fn withdraw(&mut self, planned: &PlannedBundle) -> Result<(), Problem> {
        self.made.remove(&planned.file);
        self.out_dir.withdraw(&planned.file).map_err(|error| self.folders.unwritable(&planned.file, &error))
    }

    fn path(&self, file: &str) -> PathBuf {
        self.folders.root.join(self.folders.shown(file))
    }
}
