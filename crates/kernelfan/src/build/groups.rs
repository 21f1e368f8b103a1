//! Gives each unit its compile plan, and groups the units that share one compile.

use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, OnceLock};

use kernelfan_compile::{Compile, CompilePlan, PlanRequest};
use kernelfan_engine::{Digest, Engine};
use kernelfan_model::Emit;
use rustc_hash::FxHashMap;

use crate::{Problem, Unit};

type PlanFor<'a> = &'a (dyn Fn(&PlanRequest) -> Result<CompilePlan, Problem> + Sync);

/// A compile, and the units that it serves.
pub(super) struct UnitGroup {
    pub(super) compile: Arc<Compile>,
    pub(super) key: Digest,
    /// Positions among all units.
    pub(super) units: Vec<usize>,
}

/// Sets the `compile` or the `problem` of each unit that is not skipped.
pub(super) fn prepare(units: &mut [Unit], plan_for: PlanFor, engine: &Engine) -> Vec<UnitGroup> {
    let (requests, wanted) = requests(units);
    let plans = plans(&requests, plan_for, engine.machine().width());
    let mut groups: Vec<UnitGroup> = Vec::new();
    let mut by_key = FxHashMap::with_capacity_and_hasher(units.len(), Default::default());
    let mut uses = FxHashMap::<_, u32>::default();
    for (position, request) in
        wanted.iter().filter(|(position, _)| !units[*position].planned.kernel.variant.is_empty())
    {
        *uses.entry((*request, units[*position].planned.settings.defines.clone())).or_default() += 1;
    }
    for (position, request) in wanted {
        let unit = &mut units[position];
        let kernel = &unit.planned.kernel;
        let check = |plan: &CompilePlan| (plan.check)(&kernel.sources, &unit.planned.settings.defines);
        match plans[request].as_ref().map(|plan| (plan, check(plan))) {
            Err(problem) => unit.problem = Some(problem.clone()),
            Ok((_, Err(problem))) => unit.problem = Some(problem.into()),
            Ok((plan, Ok(()))) => {
                let compile = Compile {
                    plan: plan.clone(),
                    sources: kernel.sources.clone(),
                    defines: unit.planned.settings.defines.clone(),
                    seed: plan.symbol_seed(&kernel.sources[0], engine.files()),
                    may_precompile: kernel.variant.is_empty()
                        || uses[&(request, Arc::clone(&unit.planned.settings.defines))] > 1,
                };
                let key = compile.key();
                let group = *by_key.entry(key).or_insert_with(|| {
                    groups.push(UnitGroup { compile: compile.into(), key, units: Vec::new() });
                    groups.len() - 1
                });
                groups[group].units.push(position);
                unit.compile = Some(groups[group].compile.clone());
            }
        }
    }
    if units.iter().any(|unit| unit.planned.settings.options.emit == Emit::Object && unit.problem.is_some())
        && drop_optional(units, plan_for)
    {
        return prepare(units, plan_for, engine);
    }
    groups
}

/// An optional target that is unsupported must not make its host object's other targets fail. Gives each such unit its
/// own problem, and says whether there was any.
fn drop_optional(units: &mut [Unit], plan_for: PlanFor) -> bool {
    let mut has_dropped = false;
    for unit in units
        .iter_mut()
        .filter(|unit| unit.planned.settings.options.emit == Emit::Object && unit.planned.skipped.is_none())
    {
        let alone = PlanRequest {
            options: unit.planned.settings.options.clone(),
            archs: vec![unit.target().arch.clone()],
        };
        if unit.planned.settings.is_optional
            && plan_for(&alone).is_err_and(|problem| problem.is_unsupported())
        {
            (unit.planned.skipped, has_dropped) =
                (Some("it is optional, and no toolchain here supports it"), true);
        }
    }
    if has_dropped {
        units.iter_mut().for_each(|unit| unit.problem = None);
    }
    has_dropped
}

/// The distinct requests, and for each unit that is wanted its position and its request's.
fn requests(units: &[Unit]) -> (Vec<PlanRequest>, Vec<(usize, usize)>) {
    let wanted = || units.iter().enumerate().filter(|(_, unit)| unit.planned.skipped.is_none());
    let mut objects: FxHashMap<&str, Vec<_>> = FxHashMap::default();
    for (_, unit) in wanted().filter(|(_, unit)| unit.planned.settings.options.emit == Emit::Object) {
        let archs = objects.entry(&unit.planned.file).or_default();
        if let Err(position) =
            archs.binary_search_by(|arch: &kernelfan_model::Arch| arch.id.cmp(&unit.target().arch.id))
        {
            archs.insert(position, unit.target().arch.clone());
        }
    }
    let (mut requests, mut known) = (Vec::new(), FxHashMap::default());
    let positions = wanted().map(|(position, unit)| {
        let options = &unit.planned.settings.options;
        let archs =
            objects.get(&*unit.planned.file).map_or(std::slice::from_ref(&unit.target().arch), Vec::as_slice);
        let request = *known.entry((Arc::as_ptr(options), archs)).or_insert_with(|| {
            requests.push(PlanRequest { options: options.clone(), archs: archs.into() });
            requests.len() - 1
        });
        (position, request)
    });
    let positions = positions.collect();
    (requests, positions)
}

/// Uses threads of its own and not rayon's, since a first build blocks here while compilers are probed.
fn plans(
    requests: &[PlanRequest],
    plan_for: PlanFor,
    threads: usize,
) -> Vec<Result<Arc<CompilePlan>, Arc<Problem>>> {
    let plans: Vec<OnceLock<_>> = requests.iter().map(|_| OnceLock::new()).collect();
    let next = AtomicUsize::new(0);
    let work = || {
        let claimed = std::iter::repeat_with(|| next.fetch_add(1, Ordering::Relaxed));
        for (position, request) in claimed.map_while(|position| Some((position, requests.get(position)?))) {
            plans[position].get_or_init(|| plan_for(request).map(Arc::new).map_err(Arc::new));
        }
    };
    std::thread::scope(|scope| {
        for _ in 1..threads.min(requests.len()) {
            scope.spawn(work);
        }
        work();
    });
    plans.into_iter().filter_map(OnceLock::into_inner).collect()
}
