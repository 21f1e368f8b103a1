//! Finds the generations of GPUs that this machine's toolchains cannot build for, for `kernelfan doctor`.

use std::path::Path;

use anyhow::Result;
use kernelfan::internal::Gpu;
use kernelfan::{Language, Unit, Vendor};
use serde::Serialize;

use super::samples;
use crate::args::GlobalOptions;
use crate::render::terminal::{BOLD, say};

/// The archs of one generation that cannot be built, for one reason.
#[derive(Serialize)]
pub(crate) struct Gap {
    vendor: &'static str,
    generation: &'static str,
    archs: Vec<&'static str>,
    /// A product that a newcomer may know the generation by.
    example: &'static str,
    /// The message for the first arch.
    message: String,
    hint: Option<String>,
}

/// Checks each arch that was ever sold, in the first language of `trials` that works for its vendor. A vendor for which
/// nothing works is left out, since its trials already say what is missing.
pub(crate) fn gaps(options: &GlobalOptions, folder: &Path, trials: &[Unit]) -> Result<Vec<Gap>> {
    let language = |vendor: Vendor| -> Option<Language> {
        let works = |unit: &&Unit| {
            unit.status().is_success() && !unit.language().is_shader() && unit.target().vendor() == vendor
        };
        trials.iter().find(works).map(Unit::language)
    };
    let product = |arch: &Gpu| {
        Gpu::all().iter().filter(|gpu| gpu.arch() == arch.name()).find_map(|gpu| gpu.products().pop())
    };
    let asked: Vec<_> =
        Gpu::all().iter().filter_map(|gpu| Some((gpu, product(gpu)?, language(gpu.vendor())?))).collect();
    if asked.is_empty() {
        return Ok(Vec::new());
    }
    let wanted = asked.iter().map(|(gpu, _, language)| (*language, gpu.arch()));
    let report = samples::build_of(options, folder, wanted)?.explain()?;
    let mut gaps: Vec<Gap> = Vec::new();
    for ((gpu, example, _), unit) in asked.into_iter().zip(report.units()) {
        let Some(problem) = unit.problem() else { continue };
        let (vendor, generation) = (gpu.vendor().name(), gpu.generation());
        let is_same =
            |gap: &&mut Gap| (gap.vendor, gap.generation, &gap.hint) == (vendor, generation, &problem.hint);
        match gaps.iter_mut().find(is_same) {
            Some(gap) => gap.archs.push(gpu.arch()),
            None => {
                let (archs, message, hint) =
                    (vec![gpu.arch()], problem.message.clone(), problem.hint.clone());
                gaps.push(Gap { vendor, generation, archs, example, message, hint });
            }
        }
    }
    Ok(gaps)
}

/// Generations that have the same fix are listed together, above that fix.
pub(crate) fn print(gaps: &[Gap]) {
    for (position, first) in gaps.iter().enumerate() {
        let shares_mend = |gap: &&Gap| (gap.vendor, &gap.hint) == (first.vendor, &first.hint);
        if gaps[..position].iter().any(|gap| shares_mend(&gap)) {
            continue;
        }
        let vendor = if first.vendor == "intel" { "Intel".into() } else { first.vendor.to_uppercase() };
        if gaps[..position].iter().all(|gap| gap.vendor != first.vendor) {
            say!("\n{BOLD}This machine cannot build for these {vendor} GPUs{BOLD:#}");
        }
        for gap in gaps.iter().filter(shares_mend) {
            say!("  {:10} {}, such as {}", gap.generation, gap.archs.join(" "), gap.example);
        }
        say!("    why: {}", first.message);
        first.hint.iter().for_each(|hint| say!("    if you need them: {hint}"));
    }
}
