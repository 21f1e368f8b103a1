//! Holds units against their budgets, and says which could not be.

use std::collections::{BTreeMap, BTreeSet};

use crate::{Cause, Problem, Unit, model};

/// The limits that the unit's functions break.
pub(crate) fn breach(unit: &Unit) -> Option<Problem> {
    let (budgets, arch) = (&unit.planned.settings.budgets, unit.target().arch());
    let size = unit.compiled.as_ref().map_or(0, |compiled| compiled.size);
    // Without a budget, the figures need not even be decoded.
    let breaches =
        if budgets.is_empty() { Vec::new() } else { model::breaches(budgets, unit.functions(), size, arch) };
    let hint = || {
        let name = if unit.compile.is_some() { unit.kernel() } else { &unit.planned.file };
        let [name, arch] = [name, arch].map(kernelfan_engine::os::quoted);
        format!("`kernelfan disasm {name} -t {arch}` shows the code")
    };
    (!breaches.is_empty()).then(|| Problem::new(Cause::Budget, breaches.join("\n")).with_hint(hint()))
}

/// A warning for each reason why a budget had no figures to check.
pub(crate) fn unchecked_budgets(units: &[Unit]) -> Vec<String> {
    let mut by_reason = BTreeMap::<_, (BTreeSet<_>, BTreeSet<_>)>::new();
    for unit in units
        .iter()
        .filter(|unit| unit.planned.settings.budgets.iter().any(|budget| !budget.limits.is_empty()))
    {
        if let Some(why) = unit.missing_figures() {
            let (kernels, archs) = by_reason.entry(why).or_default();
            kernels.insert(unit.kernel());
            archs.insert(unit.target().arch());
        }
    }
    let warning = |(why, (kernels, archs)): (&str, (BTreeSet<&str>, BTreeSet<&str>))| {
        let kernels = match Vec::from_iter(kernels)[..] {
            [one] => format!("`{one}`"),
            ref several => format!("{} kernels", several.len()),
        };
        format!(
            "the budget of {kernels} is not checked on {}, which has no figures: {why}",
            Vec::from_iter(archs).join(", ")
        )
    };
    by_reason.into_iter().map(warning).collect()
}
