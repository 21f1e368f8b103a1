//! Checks units against their budgets, and finds the budgets that checked nothing.

use std::cell::LazyCell;
use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use kernelfan_inspect::Budget;
use kernelfan_inspect::ready_made::kernels_with_uncounted_spills;
use kernelfan_model::{Arch, from_root};
use rustc_hash::{FxHashMap, FxHashSet};

use crate::{Bundle, Cause, Figure, Function, Problem, Status, Unit, Vendor};

/// The limits that the unit's functions break.
pub(crate) fn breach(unit: &Unit) -> Option<Problem> {
    let (budgets, arch) = (&unit.planned.settings.budgets, unit.target().arch());
    // Without a budget, the figures need not even be decoded.
    if budgets.is_empty() {
        return None;
    }
    let size = unit.compiled.as_ref().map_or(0, |compiled| compiled.size);
    let uncompiled = || {
        let compiled = unit.compiled.as_ref()?;
        compiled.ready_made.clone().or_else(|| std::fs::read(compiled.linked_into.as_ref()?).ok())
    };
    let (is_final, unbounded) = (!unit.is_unlinked(), unbounded(&unit.target().arch, uncompiled));
    let breaches = kernelfan_inspect::breaches(budgets, unit.functions(), size, arch, |function, figure| {
        unbounded(function, figure).filter(|_| is_final)
    });
    let hint = || {
        if let Some(library) = unit.compiled.as_ref().and_then(|compiled| compiled.linked_into.as_deref()) {
            let library = from_root(&unit.folders.root, library);
            return format!(
                "these are the figures of the linked code in {library}, with the functions that it calls"
            );
        }
        let name = if unit.compile.is_some() { unit.kernel() } else { &unit.planned.file };
        let [name, arch] = [name, arch].map(kernelfan_engine::os::quoted);
        format!("`kernelfan disasm {name} -t {arch}` shows the code")
    };
    (!breaches.is_empty()).then(|| Problem::new(Cause::Budget, breaches.join("\n")).with_hint(hint()))
}

/// Tells why a figure is not known in full. `uncompiled` gives the file with the code, unless a compile wrote it.
fn unbounded(
    arch: &Arch,
    uncompiled: impl FnOnce() -> Option<Vec<u8>>,
) -> impl Fn(&Function, Figure) -> Option<&'static str> {
    let uncounted =
        LazyCell::new(|| kernels_with_uncounted_spills(&uncompiled().unwrap_or_default(), &arch.id));
    move |function, figure| match (arch.vendor, figure) {
        (Vendor::Nvidia, Figure::Scratch) if function.scratch.is_none() && !arch.is_ptx() => {
            Some("has no bound, as with recursion")
        }
        (Vendor::Amd, Figure::Scratch) if function.dynamic_stack => Some("has no bound, as with recursion"),
        (Vendor::Amd, Figure::Spills | Figure::VgprSpills)
            if function.scratch != Some(0) && uncounted.contains(&function.symbol) =>
        {
            Some("is not recorded for its callees (`scratch` is)")
        }
        _ => None,
    }
}

/// The limits that the linked code of a library's members breaks.
pub(super) fn breach_in_library(library: &Bundle) -> Option<Problem> {
    let linked: FxHashMap<_, _> =
        library.linked.iter().map(|linked| ((&linked.file, &linked.arch), &linked.functions)).collect();
    let mut breaches = Vec::new();
    for member in &library.planned.members {
        let (arch, budgets) = (&member.target.arch, &member.settings.budgets);
        let Some(functions) = linked.get(&(&member.file, &arch.id)) else { continue };
        let unbounded = unbounded(arch, || std::fs::read(library.output()?).ok());
        breaches.extend(kernelfan_inspect::breaches(budgets, functions, 0, &arch.id, unbounded));
    }
    (!breaches.is_empty()).then(|| Problem::new(Cause::Budget, breaches.join("\n")))
}

/// Gives relocatable units the figures of their linked code, and checks those. A unit with a budget fails if no
/// library links it.
pub(super) fn check_linked_code(units: &mut [Unit], bundles: &[Bundle]) {
    let mut linked = FxHashMap::<_, Vec<_>>::default();
    for (library, path) in bundles.iter().filter_map(|bundle| Some((bundle, bundle.output()?))) {
        for member in library.linked.iter() {
            linked.entry((&*member.file, &*member.arch)).or_default().push((path.clone(), &member.functions));
        }
    }
    let unmade = bundles.iter().filter(|bundle| !bundle.status.is_success());
    let awaited: FxHashSet<_> =
        unmade.flat_map(|bundle| &bundle.planned.members).map(|member| &member.file).collect();
    for unit in units.iter_mut().filter(|unit| unit.status.is_success()) {
        if linked.is_empty() && !has_limits(unit) {
            continue;
        }
        let (file, arch) = (unit.planned.file.clone(), unit.target().arch.id.clone());
        // Two libraries may link one kernel with different callees.
        for (library, functions) in linked.get(&(&*file, &*arch)).into_iter().flatten() {
            unit.set_linked(library.clone(), functions.to_vec());
            if let Some(problem) = breach(unit) {
                (unit.status, unit.problem) = (Status::Failed, Some(problem.into()));
                break;
            }
        }
        if !awaited.contains(&file) {
            fail_if_unlinked(unit, "put it into a [[bundle]] of the format `archive` or `shared`");
        }
    }
}

/// Figures from before a device link can show that a budget is broken, but never that it is met.
pub(crate) fn fail_if_unlinked(unit: &mut Unit, hint: &str) {
    if unit.status.is_success() && has_limits(unit) && unit.is_unlinked() {
        let (kernel, arch) = (unit.kernel(), unit.target().arch());
        let message = format!("the budget of `{kernel}` cannot be checked on {arch} without its linked code");
        unit.problem = Some(Problem::new(Cause::Budget, message).with_hint(hint).into());
        unit.status = Status::Failed;
    }
}

fn has_limits(unit: &Unit) -> bool {
    unit.planned.settings.budgets.iter().any(|budget| !budget.limits.is_empty())
}

/// What the budgets of a call left unchecked.
pub(crate) struct Unchecked {
    pub(crate) warnings: Vec<String>,
    pub(crate) error: Option<String>,
}

/// A budget that checked nothing is an error if `units` include everything that it could apply to. Otherwise it may
/// apply to units that were not built, and it is a warning.
pub(crate) fn unchecked(units: &[Unit], is_whole: bool) -> Unchecked {
    let (mut budgets, mut positions) = (Vec::<(&Budget, Vec<&Unit>)>::new(), FxHashMap::default());
    for unit in units {
        for budget in unit.planned.settings.budgets.iter().filter(|budget| !budget.limits.is_empty()) {
            let position = *positions.entry(Arc::as_ptr(budget)).or_insert_with(|| {
                budgets.push((budget, Vec::new()));
                budgets.len() - 1
            });
            budgets[position].1.push(unit);
        }
    }
    let (mut warnings, mut errors) = (units_without_figures(units), Vec::new());
    for (budget, mut units) in budgets {
        let may_hide_functions = |unit: &&Unit| {
            unit.planned.settings.is_skipped
                || unit.planned.skipped.is_none() && !unit.status.is_success() && !unit.is_dropped()
        };
        let is_whole = is_whole && !units.iter().any(may_hide_functions);
        units.retain(|unit| unit.status != Status::Skipped);
        // The call has already said why these have no final figures.
        if units.is_empty() || units.iter().any(|unit| unit.status.is_failure() || unit.is_unlinked()) {
            continue;
        }
        let mut functions = units.iter().flat_map(|unit| unit.functions());
        let (fault, fix) = match budget.unmatched(functions.clone()) {
            Some(pattern) => (
                format!("has `{pattern}` in `functions`, which matches no function"),
                "`kernelfan analyze` lists the names",
            ),
            None if functions.any(|function| budget.can_check(function)) => continue,
            None => (
                "checks nothing, since no function has a figure that it limits".into(),
                "add a target that has those figures, or remove the budget",
            ),
        };
        match is_whole {
            true => errors.push(format!("{} {fault}; {fix}", budget.title())),
            false => warnings.push(format!("in this part of the project, {} {fault}", budget.title())),
        }
    }
    Unchecked { warnings, error: (!errors.is_empty()).then(|| errors.join("\n")) }
}

/// A warning for each reason why a unit's budget had no figures to check.
fn units_without_figures(units: &[Unit]) -> Vec<String> {
    let mut by_reason = BTreeMap::<_, (BTreeSet<_>, BTreeSet<_>)>::new();
    // The budget of a shader is checked on its AMD targets.
    let rated = units.iter().filter(|unit| {
        has_limits(unit) && unit.functions().iter().any(|function| function.figures_from.is_some())
    });
    let rated: FxHashSet<_> = rated.map(Unit::kernel).collect();
    let is_rated_module =
        |unit: &Unit| unit.target().vendor() == Vendor::Vulkan && rated.contains(unit.kernel());
    for unit in
        units.iter().filter(|unit| unit.status.is_success() && has_limits(unit) && !is_rated_module(unit))
    {
        let unlinked = unit.is_unlinked().then_some("this build did not link its library");
        if let Some(why) = unlinked.or(unit.missing_figures()) {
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
