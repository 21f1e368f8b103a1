//! Works out the units that a call asks for, and finds every mistake that needs no compiler.
//! It writes nothing.

mod bundles;
mod generated;
mod kernels;
#[cfg(feature = "analysis")]
pub(crate) mod ready_made;
mod settings;
mod sources;
mod steps;
mod targets;
mod variants;

use std::path::{Path, PathBuf};
use std::sync::Arc;

pub(crate) use bundles::PlannedBundle;
pub(crate) use generated::Generated;
use kernelfan_compile::extension;
use kernelfan_engine::path::RealPath;
use kernelfan_model::{ListedBy, Located, from_root, resolved};
pub(crate) use kernels::PlannedKernel;
use kernels::{EntryFiles, check_distinct};
use rustc_hash::{FxHashMap, FxHashSet};
pub(crate) use settings::UnitSettings;
use settings::{SettingsResolver, kernel_selector};
pub(crate) use sources::Sources;
pub(crate) use steps::PlannedStep;
use targets::{TargetList, TargetLists};

use crate::manifest::Settings;
use crate::{Emit, Error, Kernel, Language, Manifest, Result, Target, Vendor};

const MOST_UNITS: u64 = 1_000_000;

/// The part of a manifest that a call asks for, and the settings that it adds.
#[derive(Clone, Debug, Default)]
pub(crate) struct Selection {
    /// In place of the manifest's top-level list.
    pub(crate) targets: Vec<Located<String>>,
    pub(crate) kernels: Vec<Located<String>>,
    pub(crate) files: Vec<PathBuf>,
    /// Of the `files` that the manifest lacks.
    pub(crate) language: Option<Language>,
    /// The layer of settings that overrides all of the manifest's.
    pub(crate) settings: Settings,
    pub(crate) shard: Option<(usize, usize)>,
    /// What is selected is all that the out-dir and the bundles are meant to hold, so the rest is removed.
    pub(crate) is_whole: bool,
    /// Generated files go below this folder, and not below the manifest's.
    pub(crate) generated_dir: Option<PathBuf>,
}

/// One kernel for one target.
#[derive(Clone, Debug)]
pub(crate) struct PlannedUnit {
    pub(crate) kernel: Arc<PlannedKernel>,
    pub(crate) target: Arc<Target>,
    pub(crate) settings: Arc<UnitSettings>,
    /// Its output, from the out-dir.
    pub(crate) file: Arc<str>,
    /// Its target's place in the kernel's list, which decides between outputs that suit a GPU equally.
    pub(crate) position: u32,
    /// Why it is not built.
    pub(crate) skipped: Option<&'static str>,
}

pub(crate) struct Plan {
    /// Kernel by kernel.
    pub(crate) units: Vec<PlannedUnit>,
    /// The name of each kernel whose own list leaves it no unit, and why.
    pub(crate) skipped_kernels: Vec<(String, String)>,
    pub(crate) bundles: Vec<Arc<PlannedBundle>>,
    pub(crate) steps: Vec<Arc<PlannedStep>>,
    /// The call asks for only a part of the manifest.
    pub(crate) is_filtered: bool,
    pub(crate) sources: Sources,
}

/// A target, for each override whether it applies there, and whether the kernel's own list names it.
type Column = (Arc<Target>, Vec<bool>, bool);

impl Plan {
    /// Globs skip the `ignored` files and folders.
    pub(crate) fn new(
        manifest: &Manifest,
        selection: &Selection,
        root: &Path,
        ignored: Vec<PathBuf>,
        listed_by: ListedBy,
    ) -> Result<Self> {
        let lists = TargetLists::new(manifest, selection, listed_by)?;

        let generated = steps::declared(manifest, root, selection.generated_dir.as_deref())?;
        let mut sources = Sources::new(root, ignored, generated.clone());
        let steps = steps::plan(manifest, root, &mut sources)?;
        let mut entries = manifest
            .kernels
            .iter()
            .map(|entry| EntryFiles::new(entry, &manifest.settings, &mut sources))
            .collect::<Result<Vec<_>>>()?;
        let (files, extra) = asked_files(selection, root, &entries)?;
        entries.extend(
            extra
                .iter()
                .map(|entry| EntryFiles::new(entry, &manifest.settings, &mut sources))
                .collect::<Result<Vec<_>>>()?,
        );
        check_size(&entries, |entry| lists.most(entry))?;
        let mut kernels = Vec::new();
        entries.iter().enumerate().try_for_each(|(position, entry)| entry.expand(position, &mut kernels))?;
        check_distinct(&kernels, &entries)?;
        for kernel in &kernels {
            check_reach(
                kernel,
                entries[kernel.entry].entry,
                (!lists.has_own(kernel.entry)).then_some(&lists.top.targets),
            )?;
        }

        let mut resolver = SettingsResolver::new(
            root,
            manifest,
            &selection.settings,
            &generated,
            &kernels,
            lists.named(),
            listed_by,
        )?;
        let selected = kernel_selector(&selection.kernels, &kernels)?;
        let mut units_for = |list: &TargetList, is_wanted: &dyn Fn(&PlannedKernel) -> bool| {
            let column = |(target, is_own): (Arc<Target>, bool)| -> Column {
                let verdicts = resolver.verdicts_on(&target);
                (target, verdicts, is_own)
            };
            let default_columns: Vec<_> =
                list.targets.iter().map(|target| column((target.clone(), false))).collect();
            let own_columns: Vec<Option<Vec<_>>> = (0..entries.len())
                .map(|entry| Some(lists.of_entry(entry, list)?.into_iter().map(column).collect()))
                .collect();
            let mut units = Vec::new();
            for kernel in kernels.iter().filter(|kernel| is_wanted(kernel)) {
                let (rules, own) = (resolver.rules_for(kernel), own_columns[kernel.entry].as_ref());
                let (columns, mut built) = (own.unwrap_or(&default_columns), Vec::new());
                if rules.iter().any(|&rule| resolver.needs_lowest_arch(rule)) {
                    for (target, verdicts, _) in columns {
                        let rules = rules
                            .iter()
                            .copied()
                            .filter(|&rule| verdicts[rule] && !resolver.needs_lowest_arch(rule))
                            .collect();
                        built.extend(
                            (!resolver
                                .get(entries[kernel.entry].entry, kernel, target.vendor(), rules)?
                                .is_skipped)
                                .then_some(&**target),
                        );
                    }
                }
                for ((target, verdicts, is_own), position) in columns.iter().zip(0..) {
                    let applies =
                        |&rule: &usize| verdicts[rule] && resolver.suits_lowest_arch(rule, target, &built);
                    let rules = rules.iter().copied().filter(applies).collect();
                    let settings =
                        resolver.get(entries[kernel.entry].entry, kernel, target.vendor(), rules)?;
                    units.push(PlannedUnit {
                        position,
                        ..PlannedUnit::new(kernel, target, settings, *is_own)
                    });
                }
            }
            Ok::<_, Error>(units)
        };
        let is_selected = |kernel: &PlannedKernel| {
            selected.selects(&kernel.names()) && (files.is_empty() || files.contains(&kernel.sources[0]))
        };
        let mut units = units_for(lists.built(), &is_selected)?;
        let is_selective = lists.is_asked() || !selection.kernels.is_empty() || !files.is_empty();
        let bundles = match &manifest.bundles[..] {
            [] => Vec::new(),
            entries if selection.is_whole => {
                bundles::plan(entries, &kernels, &units, is_selective || lists.is_installers())?
            }
            entries => {
                let whole = units_for(&lists.whole(), &|kernel| kernel.entry < manifest.kernels.len())?;
                bundles::plan(
                    entries,
                    &kernels,
                    &whole,
                    lists.top.targets.is_empty() || lists.is_installers(),
                )?
            }
        };
        let reasons: Vec<_> = (0..entries.len()).map(|entry| lists.why_skipped(entry)).collect();
        let mut skipped_kernels: Vec<_> = kernels
            .iter()
            .filter(|kernel| is_selected(kernel))
            .filter_map(|kernel| Some((kernel.name.to_string(), reasons[kernel.entry].clone()?)))
            .collect();
        skipped_kernels.dedup();
        if units.iter().all(|unit| unit.skipped == Some(UNREACHABLE)) {
            return Err(nothing_to_build(&kernels, lists.built(), &skipped_kernels));
        }
        check_objects(&units)?;
        if let Some(shard) = selection.shard {
            keep_shard(&mut units, shard)?;
        }
        let is_filtered = is_selective && !selection.is_whole || selection.shard.is_some();
        Ok(Self { units, skipped_kernels, bundles, steps, is_filtered, sources })
    }
}

/// The names of all of a manifest's kernels, which need neither targets nor settings.
pub(crate) fn kernel_names(manifest: &Manifest, root: &Path) -> Result<Vec<String>> {
    Ok(all_kernels(manifest, root)?.iter().map(|kernel| kernel.name.clone()).collect())
}

fn all_kernels(manifest: &Manifest, root: &Path) -> Result<Vec<Arc<PlannedKernel>>> {
    let generated = steps::declared(manifest, root, None)?;
    let (mut sources, mut kernels) = (Sources::new(root, vec![root.join("target")], generated), Vec::new());
    for (position, entry) in manifest.kernels.iter().enumerate() {
        let entry = EntryFiles::new(entry, &manifest.settings, &mut sources)?;
        check_size(std::slice::from_ref(&entry), |_| 1)?;
        entry.expand(position, &mut kernels)?;
    }
    Ok(kernels)
}

const UNREACHABLE: &str = "its language cannot reach this vendor";

impl PlannedUnit {
    fn new(
        kernel: &Arc<PlannedKernel>,
        target: &Arc<Target>,
        settings: Arc<UnitSettings>,
        is_own_target: bool,
    ) -> Self {
        let is_ptx = settings.wants_ptx && target.vendor() == Vendor::Nvidia;
        let target = if is_ptx { Arc::new(target.as_ptx()) } else { target.clone() };
        let extension = extension(&settings.options, &target.arch);
        let file = match settings.options.emit {
            Emit::Object => kernel.object_file(&settings.options),
            _ => [target.folder(), "/", &kernel.name, extension].concat(),
        };
        let is_unreachable = !is_own_target && !kernel.reaches(target.vendor());
        let skipped =
            is_unreachable.then_some(UNREACHABLE).or(settings.is_skipped.then_some("`skip` is set"));
        Self { kernel: kernel.clone(), target, settings, file: file.into(), position: 0, skipped }
    }
}

/// The sources that the call names, and new entries for those that the manifest lacks.
fn asked_files(
    selection: &Selection,
    root: &Path,
    entries: &[EntryFiles],
) -> Result<(FxHashSet<String>, Vec<Kernel>)> {
    let (mut files, mut extra) = (FxHashSet::default(), Vec::new());
    let mut known: FxHashMap<PathBuf, Vec<&String>> = FxHashMap::default();
    for file in entries.iter().flat_map(|entry| &entry.files).filter(|_| !selection.files.is_empty()) {
        known.entry(root.join(file).real_path().unwrap_or_default()).or_default().push(file);
    }
    for file in &selection.files {
        let real = file.real_path().map_err(|error| Error::io("read", file, &error))?;
        match known.get(&real) {
            Some(sources) => files.extend(sources.iter().copied().cloned()),
            None => {
                let source = from_root(root, &resolved(file)?);
                extra.extend(
                    files.insert(source.clone()).then(|| Kernel::new(source).languages(selection.language)),
                );
            }
        }
    }
    Ok((files, extra))
}

fn check_size(entries: &[EntryFiles], targets_of: impl Fn(usize) -> usize) -> Result<()> {
    let mut total = 0u64;
    for (position, found) in entries.iter().enumerate() {
        let targets = targets_of(position) as u64;
        if targets == 0 {
            let hint = "list them, as in targets = [\"gfx900\", \"gfx1030\"], or pass -t gfx900";
            return Err(Error::new("there are no targets to build for")
                .with_hint(hint)
                .at(found.entry.place.as_ref()));
        }
        total = total.saturating_add(found.count().saturating_mul(targets));
        if total > MOST_UNITS {
            let error = Error::new(format!(
                "files, variants and targets make at least {total} units, past the limit of a million"
            ));
            return Err(error.at(found.entry.place.as_ref()));
        }
    }
    Ok(())
}

fn check_reach(kernel: &PlannedKernel, entry: &Kernel, inherited: Option<&Vec<Arc<Target>>>) -> Result<()> {
    let is_stranded = |targets: &Vec<Arc<Target>>| {
        !targets.is_empty() && !targets.iter().any(|target| kernel.reaches(target.vendor()))
    };
    if entry.place.is_none() || !inherited.is_some_and(is_stranded) {
        return Ok(());
    }
    let error = entry.sources[0].error(format!(
        "`{}` is {} source, which reaches none of the targets",
        kernel.name,
        Language::listed(kernel.languages.iter().map(|language| language.name()), "and")
    ));
    Err(error.with_hint("give the kernel its own `targets`, or add one that it can reach"))
}

/// Assigns the units to shards round-robin. Units that are likely to share one compile stay together.
fn keep_shard(units: &mut Vec<PlannedUnit>, (number, count): (usize, usize)) -> Result<()> {
    if !(1..=count).contains(&number) {
        return Err(Error::new(format!(
            "there is no shard {number}/{count}: the first number goes from 1 to the second"
        )));
    }
    let mut groups = FxHashMap::default();
    units.retain(|unit| {
        let arch = (unit.settings.options.emit != Emit::Object).then(|| unit.target.arch.id.clone());
        let turn = groups.len() % count;
        // A skipped unit does not advance the round-robin.
        let turn = if unit.skipped.is_some() {
            0
        } else {
            *groups.entry((Arc::as_ptr(&unit.kernel), arch)).or_insert(turn)
        };
        turn + 1 == number
    });
    if units.is_empty() {
        return Err(Error::new(format!(
            "nothing is left to build in shard {number}/{count}: there is work for only {}",
            groups.len()
        )));
    }
    Ok(())
}

/// One call of the compiler makes a host object for all of its kernel's targets.
fn check_objects(units: &[PlannedUnit]) -> Result<()> {
    let mut first: FxHashMap<&str, &PlannedUnit> = FxHashMap::default();
    for unit in
        units.iter().filter(|unit| unit.settings.options.emit == Emit::Object && unit.skipped.is_none())
    {
        let first = first.entry(&unit.file).or_insert(unit);
        if first.kernel.name != unit.kernel.name {
            let (one, other, file) = (&first.kernel.name, &unit.kernel.name, &unit.file);
            let error = Error::new(format!("`{one}` and `{other}` would both be written to {file}"));
            return Err(error.with_hint("give one another `name`"));
        }
        if (&first.settings.options, &first.settings.defines)
            != (&unit.settings.options, &unit.settings.defines)
        {
            let (kernel, one, other) = (&unit.kernel.name, first.target.name(), unit.target.name());
            let error = Error::new(format!(
                "`{kernel}` is one host object, but its settings for {one} and {other} differ"
            ));
            return Err(
                error.with_hint("test the arch in the source, with __CUDA_ARCH__ or __gfx90a__, or let the override select by `lowest-arch`")
            );
        }
    }
    Ok(())
}

fn nothing_to_build(
    kernels: &[Arc<PlannedKernel>],
    list: &TargetList,
    skipped: &[(String, String)],
) -> Error {
    if kernels.is_empty() {
        return Error::new("there is no kernel to build")
            .with_hint("add a [[kernel]] with a `source`, or name a file");
    }
    let error =
        Error::new(format!("nothing is left to build: no selected kernel is built for {}", list.names()));
    let hint = skipped.first().map(|(kernel, reason)| format!("`{kernel}` is skipped: {reason}"));
    hint.into_iter().fold(error, Error::with_hint)
}
