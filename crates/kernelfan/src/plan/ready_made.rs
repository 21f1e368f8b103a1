//! Gives code that another build made its place among units: the selection, and the manifest's budgets.

use std::path::Path;
use std::sync::Arc;

use rustc_hash::FxHashMap;

use super::settings::{SettingsResolver, kernel_selector};
use super::{Generated, PlannedKernel, PlannedUnit, Selection};
use crate::manifest::{Override, Settings};
use crate::{Kernel, Language, Manifest, Result, Target};

/// One piece of code for one arch.
pub(crate) struct ReadyMade {
    pub(crate) kernel: String,
    /// Its source if that is known, and else its file.
    pub(crate) source: String,
    pub(crate) file: String,
    pub(crate) language: Language,
    pub(crate) target: Target,
}

/// For each piece, its unit if the call selects it.
pub(crate) fn units(
    manifest: &Manifest,
    selection: &Selection,
    root: &Path,
    pieces: &[&ReadyMade],
) -> Result<Vec<Option<PlannedUnit>>> {
    let mut by_name = FxHashMap::default();
    for piece in pieces {
        by_name.entry(&piece.kernel).or_insert_with(|| {
            Arc::new(PlannedKernel {
                name: piece.kernel.clone(),
                stem: Path::new(&piece.source).file_stem().unwrap_or_default().to_string_lossy().into(),
                sources: [piece.source.clone()].into(),
                languages: [piece.language].into(),
                variant: Arc::default(),
                entry: 0,
            })
        });
    }
    let kernels: Vec<_> = by_name.values().cloned().collect();
    let only_budgets =
        |settings: &Settings| Settings { budgets: settings.budgets.clone(), ..Settings::default() };
    let mut budgets = Manifest { settings: only_budgets(&manifest.settings), ..Manifest::default() };
    // An override may be meant for one of the manifest's own kernels, but one that is meant for none is a mistake.
    let own = super::kernel_names(manifest, root).unwrap_or_default();
    for entry in manifest
        .overrides
        .iter()
        .filter(|entry| !entry.settings.budgets.is_empty() && entry.variants.is_none())
    {
        let is_for_others = kernel_selector(&entry.kernels, &kernels).is_err() && !own.is_empty();
        budgets.overrides.extend(
            (!is_for_others).then(|| Override { settings: only_budgets(&entry.settings), ..entry.clone() }),
        );
    }
    let (nothing, generated) = (Settings::default(), Generated::default());
    let named = pieces.iter().map(|piece| piece.target.clone()).collect();
    let mut resolver = SettingsResolver::new(root, &budgets, &nothing, &generated, &kernels, named, &())?;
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
        let (kernel, target) = (&by_name[&piece.kernel], &piece.target);
        let siblings: Vec<_> = match budgets.overrides.iter().any(|entry| !entry.lowest_arch.is_empty()) {
            true => pieces
                .iter()
                .filter(|other| other.kernel == piece.kernel)
                .map(|other| &other.target)
                .collect(),
            false => Vec::new(),
        };
        let (mut rules, verdicts) = (resolver.rules_for(kernel), resolver.verdicts_on(target));
        rules.retain(|&rule| verdicts[rule] && resolver.suits_lowest_arch(rule, target, &siblings));
        let settings = resolver.get(&Kernel::default(), kernel, target.vendor(), rules)?;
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
    Ok(units)
}
