//! Takes a build's outputs from a package that the crate ships, if they are what compiling would give.
//!
//! The call is planned as usual, which needs no compiler. Each unit must then be in the package with equal settings,
//! and every file that it depends on must be unchanged. A package is used whole or not at all.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use kernelfan_compile::Linking;
use kernelfan_engine::{Digest, Files, path};
use rustc_hash::{FxHashMap, FxHashSet};

use crate::package::{File, INDEX, Index, IndexedUnit};
use crate::plan::{Plan, PlannedBundle, PlannedUnit};
use crate::report::provenance::{self, ABSENT, BundleRecipe, CommonInputs, FILE, FOLDER, Places, Provenance};
use crate::report::{CompileResult, Folders};
use crate::{Build, Bundle, Error, Report, Result, SkippedKernel, Status, Unit};

/// Why a package cannot be used. It completes "the package is not used, because ...".
type Refusal = String;

/// The result of trying the manifest's packages.
#[derive(Default)]
pub(super) struct Search {
    pub(super) report: Option<Report>,
    /// A sentence for each package that is there and was refused.
    pub(super) refusals: Vec<String>,
    /// The files that the result depends on, and the places where there must be none.
    pub(super) paths: BTreeSet<PathBuf>,
    /// The folders in which a new file would match a glob.
    pub(super) searched: BTreeSet<PathBuf>,
}

/// The outputs of the first package that fits are copied to `copies`.
pub(super) fn search(build: &Build, copies: &Path) -> Result<Search> {
    let mut search = Search::default();
    if build.manifest.prebuilt.is_empty() {
        return Ok(search);
    }
    // The command wrote the package, and for it generated files lie among the sources. None is written here.
    let mut build = build.clone();
    build.selection.generated_dir = None;
    let (plan, folders, engine) = build.plan()?;
    let common = CommonInputs::new(&build.manifest, plan.steps.iter().map(|step| &**step));
    for name in &build.manifest.prebuilt {
        let folder = folders.root.join(name);
        search.paths.insert(folder.join(INDEX));
        // A checkout of the crate's repository has none.
        if !folder.exists() {
            continue;
        }
        let found = Index::load(&folder).map_err(|error| error.to_string()).and_then(|index| {
            search.paths.extend(index.files().map(|file| folder.join(&file.path)));
            let (units, provenance) = tables(&index);
            let (build, folders, files, common) = (&build, &*folders, engine.files(), &common);
            Candidate { build, folders, files, common, folder: &folder, index: &index, units, provenance }
                .take(&plan, copies)
        });
        match found {
            Ok(report) => {
                search.report = Some(report);
                break;
            }
            Err(why) => search.refusals.push(format!("the package in {name} is not used, because {why}")),
        }
    }
    let seen = engine.files().paths().into_iter().map(|(path, _)| folders.root.join(&*path));
    search.paths.extend(seen.chain(plan.sources.files()).chain(build.manifest.path.clone()));
    search.searched = plan.sources.searched;
    Ok(search)
}

/// A package that is being compared with a plan.
struct Candidate<'a> {
    build: &'a Build,
    folders: &'a Folders,
    files: &'a Files,
    common: &'a CommonInputs,
    folder: &'a Path,
    index: &'a Index,
    units: UnitsByKernelAndArch<'a>,
    /// By output.
    provenance: FxHashMap<&'a str, &'a Provenance>,
}

type UnitsByKernelAndArch<'a> = FxHashMap<(&'a str, &'a str), Vec<&'a IndexedUnit>>;

fn tables(index: &Index) -> (UnitsByKernelAndArch<'_>, FxHashMap<&str, &Provenance>) {
    let mut units = UnitsByKernelAndArch::default();
    index.units.iter().for_each(|unit| units.entry((&unit.kernel, &unit.arch)).or_default().push(unit));
    let provenance =
        index.provenance.iter().flat_map(|one| one.outputs.iter().map(move |output| (&**output, one)));
    (units, provenance.collect())
}

impl<'a> Candidate<'a> {
    fn take(&self, plan: &Plan, copies: &Path) -> Result<Report, Refusal> {
        let folders = Arc::new(Folders {
            root: self.folders.root.clone(),
            out_dir: kernelfan_engine::path::spell(copies),
        });
        let mut outputs = FxHashMap::default();
        let mut units = Vec::new();
        for planned in &plan.units {
            let mut unit = Unit::new(planned.clone(), folders.clone());
            if planned.skipped.is_none() {
                let file = &self.unit(planned)?.file;
                let mut compiled = CompileResult::default();
                compiled.digest = Some(digest(file)?);
                (unit.status, unit.compiled) = (Status::Cached, Some(compiled.into()));
                outputs.insert(&*planned.file, file);
            }
            units.push(unit);
        }
        let mut bundles = Vec::new();
        for planned in &plan.bundles {
            let (bundle, file) = self.bundle(planned, &outputs, &folders)?;
            outputs.insert(&planned.file, file);
            bundles.push(bundle);
        }
        // The copies are what is checked and embedded, so a later change to the package cannot slip in.
        let _ = fs::remove_dir_all(copies);
        let runtime = self.index.runtime.iter().map(|file| (path::file_name(&file.path), file));
        outputs
            .into_iter()
            .chain(runtime)
            .try_for_each(|(name, file)| self.copy(file, &copies.join(name)))?;
        let skipped =
            plan.skipped_kernels.iter().cloned().map(|(kernel, reason)| SkippedKernel { kernel, reason });
        Ok(Report { skipped_kernels: skipped.collect(), ..Report::of_units(folders, units, bundles) })
    }

    /// The package's output for this unit.
    fn unit(&self, planned: &PlannedUnit) -> Result<&'a IndexedUnit, Refusal> {
        let (kernel, arch) = (&*planned.kernel.name, planned.target.arch());
        let mut refusal = format!("it lacks `{kernel}` for {arch}");
        // Two code names of one arch may have other settings.
        for unit in self.units.get(&(kernel, arch)).into_iter().flatten() {
            match self.check(planned, unit) {
                Ok(()) => return Ok(unit),
                Err(why) => refusal = why,
            }
        }
        Err(refusal)
    }

    fn check(&self, planned: &PlannedUnit, unit: &IndexedUnit) -> Result<(), Refusal> {
        let kernel = &unit.kernel;
        let provenance = self.provenance.get(&*unit.file.path).ok_or_else(|| {
            format!(
                "it does not say all that `{kernel}` was made from: it is too old, or that cannot be known"
            )
        })?;
        let places = Places::of(planned, self.folders);
        let settings = provenance::settings(planned, &places, self.common);
        let mut subjects = settings.keys().chain(provenance.settings.keys());
        if let Some(subject) =
            subjects.find(|subject| settings.get(*subject) != provenance.settings.get(*subject))
        {
            return Err(format!("`{kernel}` for {} differs in its {subject}", unit.arch));
        }
        provenance.files.iter().try_for_each(|(name, then)| self.check_file(&places.path(name), then))
    }

    fn check_file(&self, path: &str, then: &str) -> Result<(), Refusal> {
        let is_by_content = ![ABSENT, FILE, FOLDER].contains(&then);
        let now = if is_by_content { self.files.content(path) } else { self.files.presence(path) };
        let change = match (then, provenance::state(&now).as_deref()) {
            (then, Some(now)) if then == now => return Ok(()),
            // Cargo and Git drop empty folders. What was read from a folder is recorded separately.
            (FOLDER, Some(ABSENT)) => return Ok(()),
            (_, None) => "cannot be read",
            (ABSENT, _) => "appeared",
            (_, Some(ABSENT)) => "is missing",
            _ => "changed",
        };
        Err(format!("{path} {change}"))
    }

    /// The package's bundle, which may hold more archs than were asked for. `outputs` has the file of each unit.
    fn bundle(
        &self,
        planned: &Arc<PlannedBundle>,
        outputs: &FxHashMap<&str, &File>,
        folders: &Arc<Folders>,
    ) -> Result<(Bundle, &'a File), Refusal> {
        let name = &planned.file;
        let found = self.index.bundles.iter().find(|bundle| bundle.file.path == **name);
        let (bundle, recipe) =
            found.and_then(|it| Some((it, it.recipe.as_ref()?))).ok_or_else(|| format!("it lacks {name}"))?;
        if recipe.settings != BundleRecipe::of(planned).settings {
            return Err(format!("its {name} was made with {}", recipe.settings));
        }
        let mut unasked = recipe.members.clone();
        for member in &planned.members {
            let file = outputs.get(&*member.file).filter(|file| recipe.members.contains(&file.path));
            let file = file.ok_or_else(|| format!("its {name} lacks {}", member.file))?;
            unasked.remove(&file.path);
        }
        match unasked.first() {
            Some(member) if planned.format.is_library() => {
                return Err(format!("its {name} also holds {member}"));
            }
            Some(_) => self.check_other_members(&unasked)?,
            None => {}
        }
        let flags = planned.members.iter().flat_map(|member| &member.settings.options.flags);
        let taken = Bundle {
            planned: planned.clone(),
            folders: folders.clone(),
            status: Status::Cached,
            digest: Some(digest(&bundle.file)?),
            archs: bundle.archs.iter().map(|arch| arch.as_str().into()).collect(),
            linking: Linking::without_toolchain(&bundle.link_libraries, flags),
            linked: Default::default(),
            problem: None,
            reason: None,
        };
        Ok((taken, &bundle.file))
    }

    /// A driver may pick any member of a fatbin, so those for other targets must be up to date too.
    fn check_other_members(&self, members: &BTreeSet<String>) -> Result<(), Refusal> {
        let units: Vec<_> =
            self.index.units.iter().filter(|unit| members.contains(&unit.file.path)).collect();
        let targets: FxHashSet<_> = units.iter().map(|unit| &unit.target).collect();
        let build = targets.into_iter().fold(self.build.clone(), Build::target);
        let (plan, ..) = build.plan().map_err(|error: Error| error.to_string())?;
        units.into_iter().try_for_each(|unit| {
            let planned = plan.units.iter().find(|it| it.skipped.is_none() && *it.file == unit.file.path);
            self.check(planned.ok_or_else(|| format!("{} is no longer built", unit.file.path))?, unit)
        })
    }

    fn copy(&self, file: &File, to: &Path) -> Result<(), Refusal> {
        let bytes = fs::read(self.folder.join(&file.path))
            .map_err(|error| format!("its {} cannot be read: {error}", file.path))?;
        if Digest::of(&bytes) != digest(file)? {
            return Err(format!("its {} is damaged", file.path));
        }
        kernelfan_engine::os::replace_file(to, &bytes)
            .map_err(|error| format!("{} cannot be written: {error}", to.display()))
    }
}

fn digest(file: &File) -> Result<Digest, Refusal> {
    Digest::parse(&file.blake3).ok_or_else(|| format!("its index has no digest for {}", file.path))
}
