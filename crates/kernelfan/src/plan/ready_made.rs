//! Turns code that another build made into units, applying the selection and the manifest's budgets.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use kernelfan_engine::path::RealPath;
use rustc_hash::{FxHashMap, FxHashSet};

use super::settings::{SettingsResolver, kernel_selector};
use super::{Generated, PlannedKernel, PlannedUnit, Selection};
use crate::manifest::{Override, Settings};
use crate::{Kernel, Language, Manifest, Result, Target};

/// One piece of code for one arch.
#[derive(Clone)]
pub(crate) struct ReadyMade {
    pub(crate) kernel: String,
    /// Its source if that is known, and else its file.
    pub(crate) source: String,
    pub(crate) has_source: bool,
    pub(crate) file: String,
    pub(crate) language: Language,
    pub(crate) target: Target,
}

/// The manifest, applied to pieces of code.
#[derive(Default)]
pub(crate) struct ReadyMadePlan {
    /// For each piece, its unit if the call selects it.
    pub(crate) units: Vec<Option<PlannedUnit>>,
    /// Whether the pieces have code of every `[[kernel]]`.
    pub(crate) has_all_kernels: bool,
    /// The budgets of the CUDA and HIP `[[kernel]]`s that match no piece, for messages.
    pub(crate) unused_budgets: Vec<String>,
}

/// The manifest's own kernels, indexed by what ready-made code is matched on.
struct OwnKernels<'a> {
    by_name: FxHashMap<&'a str, &'a PlannedKernel>,
    by_source: FxHashMap<PathBuf, Vec<&'a PlannedKernel>>,
}

impl<'a> OwnKernels<'a> {
    fn new(kernels: &'a [Arc<PlannedKernel>], root: &Path) -> Self {
        let mut by_source = FxHashMap::<_, Vec<_>>::default();
        for kernel in kernels {
            if let Ok(source) = root.join(&kernel.sources[0]).real_path() {
                by_source.entry(source).or_default().push(&**kernel);
            }
        }
        Self { by_name: kernels.iter().map(|kernel| (&*kernel.name, &**kernel)).collect(), by_source }
    }

    /// The kernels with the piece's source. The name decides among them, and is used alone if the source is not known.
    fn of(&self, piece: &ReadyMade, root: &Path) -> Vec<&'a PlannedKernel> {
        let named = self.by_name.get(&*piece.kernel.replace('/', "-")).copied();
        if !piece.has_source {
            return named.into_iter().collect();
        }
        let source = root.join(&piece.source).real_path().unwrap_or_default();
        let same = self.by_source.get(&source).cloned().unwrap_or_default();
        named
            .filter(|named| same.iter().any(|kernel| kernel.name == named.name))
            .map_or(same, |named| vec![named])
    }
}

pub(crate) fn plan(
    manifest: &Manifest,
    selection: &Selection,
    root: &Path,
    pieces: &[&ReadyMade],
) -> Result<ReadyMadePlan> {
    let has_budget = |settings: &Settings| !settings.budgets.is_empty();
    // The sources need not be there, unless a budget is found through them.
    let own = match super::all_kernels(manifest, root) {
        Err(error) if manifest.kernels.iter().any(|entry| has_budget(&entry.settings)) => return Err(error),
        found => found.unwrap_or_default(),
    };
    let (index, mut by_name, mut used) =
        (OwnKernels::new(&own, root), FxHashMap::default(), FxHashSet::default());
    let mut targets_of = FxHashMap::<_, Vec<_>>::default();
    for (position, piece) in pieces.iter().enumerate() {
        targets_of.entry(&piece.kernel).or_default().push(&piece.target);
        by_name.entry((&piece.kernel, &piece.source)).or_insert_with(|| {
            let (namesakes, mut entry) = (index.of(piece, root), Kernel::default());
            for position in BTreeSet::from_iter(namesakes.iter().map(|kernel| kernel.entry)) {
                used.insert(position);
                entry.settings.budgets.extend_from_slice(&manifest.kernels[position].settings.budgets);
            }
            let kernel = PlannedKernel {
                name: piece.kernel.clone(),
                stem: Path::new(&piece.source).file_stem().unwrap_or_default().to_string_lossy().into(),
                sources: [piece.source.clone()].into(),
                languages: [piece.language].into(),
                variant: Arc::default(),
                entry: position,
            };
            (Arc::new(kernel), entry, namesakes)
        });
    }
    let kernels: Vec<_> = by_name.values().map(|(kernel, ..)| kernel.clone()).collect();
    let only_budgets =
        |settings: &Settings| Settings { budgets: settings.budgets.clone(), ..Settings::default() };
    let overrides = manifest.overrides.iter().filter(|entry| has_budget(&entry.settings));
    let overrides = overrides
        .filter(|entry| entry.variants.is_none() || !own.is_empty())
        .map(|entry| Override { settings: only_budgets(&entry.settings), ..entry.clone() });
    let budgets = Manifest {
        settings: only_budgets(&manifest.settings),
        overrides: overrides.collect(),
        ..Manifest::default()
    };
    let (nothing, generated) = (Settings::default(), Generated::default());
    let named = pieces.iter().map(|piece| piece.target.clone()).collect();
    // An override may be meant for one of the manifest's own kernels, but one that is meant for none is a mistake.
    let known = [&kernels[..], &own].concat();
    let mut resolver = SettingsResolver::new(root, &budgets, &nothing, &generated, &known, named, &())?;
    let selected = kernel_selector(&selection.kernels, &kernels)?;
    let asked =
        selection.targets.iter().map(|name| Target::parse(&name.value)).collect::<Result<Vec<_>>>()?.concat();
    let is_asked = |target: &Target| {
        asked.is_empty()
            || asked.iter().any(|asked| {
                asked.arch() == target.arch()
                    || asked.arch() == target.arch.processor() && !target.arch.is_ptx()
            })
    };

    let mut units = Vec::new();
    for piece in pieces {
        let ((kernel, entry, namesakes), target) = (&by_name[&(&piece.kernel, &piece.source)], &piece.target);
        let names: Vec<_> = namesakes.iter().flat_map(|own| own.names()).chain(kernel.names()).collect();
        let with_variant = if let [only] = namesakes[..] { only } else { &**kernel };
        let (mut rules, verdicts) =
            (resolver.rules_for_names(with_variant, &names), resolver.verdicts_on(target));
        rules.retain(|&rule| {
            verdicts[rule] && resolver.suits_lowest_arch(rule, target, &targets_of[&piece.kernel])
        });
        let settings = resolver.get(entry, kernel, target.vendor(), rules)?;
        let unit = PlannedUnit {
            kernel: kernel.clone(),
            target: target.clone().into(),
            settings,
            file: piece.file.as_str().into(),
            position: 0,
            skipped: None,
        };
        units.push((selected.selects(&kernel.names()) && is_asked(target)).then_some(unit));
    }
    let is_in_database =
        |kernel: &PlannedKernel| [Language::Cuda, Language::Hip].contains(&kernel.languages[0]);
    let unused = own.iter().filter(|kernel| is_in_database(kernel) && !used.contains(&kernel.entry));
    let unused = BTreeSet::from_iter(unused.map(|kernel| kernel.entry));
    let unused = unused.into_iter().flat_map(|entry| &manifest.kernels[entry].settings.budgets);
    Ok(ReadyMadePlan {
        units,
        has_all_kernels: used.len() == manifest.kernels.len(),
        unused_budgets: unused.map(|budget| budget.title()).collect(),
    })
}
