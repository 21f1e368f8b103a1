//! Picks and orders the rows of `analyze`.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use anyhow::{Context, Result, ensure};
use kernelfan::internal::{Condition, is_named};
use kernelfan::{Disassembler, Figure, Function, InstructionMix, Unit, VariantValue};
use rayon::prelude::*;

use crate::args::Ranking;
use crate::render::figures::{figures, variant_of, worst_first};
use crate::render::terminal;

/// The names of the instruction mix's counts, in their order. `shared` alone is the figure for memory.
pub(crate) const MIX_NAMES: [&str; 5] = ["vector", "scalar", "memory", "shared-instructions", "branch"];

/// One function on one target.
pub(crate) struct Row<'a> {
    pub(crate) unit: &'a Unit,
    pub(crate) function: &'a Function,
    pub(crate) variant: BTreeMap<String, VariantValue>,
    pub(crate) mix: Option<InstructionMix>,
}

impl Row<'_> {
    /// A figure, a count of instructions or a key of the variant.
    fn value(&self, name: &str) -> Option<VariantValue> {
        let spelled = name.replace('_', "-");
        let figure = || Figure::with_parts().find(|figure| figure.name() == spelled)?.of(self.function);
        let count = || Some(self.mix?.counts()[MIX_NAMES.iter().position(|own| *own == spelled)?].1);
        self.variant
            .get(name)
            .cloned()
            .or_else(|| Some(VariantValue::Integer(figure().or_else(count)?.into())))
    }
}

pub(crate) fn rows<'a>(
    units: &'a [Unit],
    ranking: &Ranking,
    disassembler: &Disassembler,
) -> Result<Vec<Row<'a>>> {
    let of_unit = |unit: &'a Unit| {
        unit.functions().iter().map(move |function| Row {
            unit,
            function,
            variant: variant_of(unit, function),
            mix: None,
        })
    };
    let mut rows: Vec<_> = units.iter().flat_map(of_unit).collect();
    if let Some(name) = &ranking.function {
        rows.retain(|row| is_named(row.function, name));
        ensure!(!rows.is_empty(), "there is no function `{name}`");
    }
    let own_names = || Figure::with_parts().map(Figure::name).chain(MIX_NAMES);
    // In an expression, a hyphen is a minus.
    let joined = |text: &String| {
        own_names().fold(text.clone(), |text, name| text.replace(name, &name.replace('-', "_")))
    };
    let parse = |text: &String| joined(text).parse::<Condition>().with_context(|| format!("--where {text}"));
    let conditions = ranking.conditions.iter().map(parse).collect::<Result<Vec<_>>>()?;
    let keys: Vec<_> = ranking
        .sort
        .iter()
        .map(|key| key.strip_prefix('-').map_or((&**key, false), |name| (name, true)))
        .collect();
    let variant_keys: BTreeSet<_> = units
        .iter()
        .flat_map(of_unit)
        .flat_map(|row| row.variant.into_keys())
        .chain(units.iter().flat_map(|unit| unit.variant().into_keys()))
        .collect();
    let used = || conditions.iter().flat_map(Condition::names).chain(keys.iter().map(|(name, _)| *name));
    for name in used().filter(|name| !variant_keys.contains(*name)) {
        let mut known: Vec<&str> = own_names().collect();
        known.extend(variant_keys.iter().map(String::as_str));
        ensure!(
            known.contains(&&*name.replace('_', "-")),
            "`{name}` is no figure\n  hint: there are {}",
            known.join(", ")
        );
    }

    if used().any(|name| MIX_NAMES.contains(&&*name.replace('_', "-"))) {
        add_mixes(&mut rows, disassembler);
    }
    rows.retain(|row| {
        conditions
            .iter()
            .all(|condition| condition.holds(&|name| row.value(name)?.as_integer()).unwrap_or(false))
    });
    rows.sort_by_cached_key(|row| {
        (worst_first(row.function), row.unit.kernel(), &row.function.name, figures(row.function))
    });
    for (name, is_reversed) in keys.iter().rev() {
        let is_falling = (*name == Figure::Occupancy.name()) != *is_reversed;
        // The sort is stable, and rows that lack the figure come last.
        rows.sort_by(|a, b| match (a.value(name), b.value(name)) {
            (Some(a), Some(b)) => {
                if is_falling {
                    b.cmp(&a)
                } else {
                    a.cmp(&b)
                }
            }
            (a, b) => a.is_none().cmp(&b.is_none()),
        });
    }
    if let Some(most) = ranking.top {
        let mut targets = HashMap::new();
        for unit in units {
            let position = targets.len();
            targets.entry(unit.target().folder()).or_insert((position, 0));
        }
        rows.retain(|row| {
            targets
                .get_mut(row.unit.target().folder())
                .is_some_and(|(_, count)| std::mem::replace(count, *count + 1) < most.get())
        });
        rows.sort_by_key(|row| targets[row.unit.target().folder()].0);
    }
    Ok(rows)
}

/// If the disassembler is missing, only these counts are left out.
pub(crate) fn add_mixes(rows: &mut [Row], disassembler: &Disassembler) {
    let has_code = |row: &&Row| row.function.registers.is_some() && row.mix.is_none();
    let units: HashMap<_, _> =
        rows.iter().filter(has_code).map(|row| (std::ptr::from_ref(row.unit).addr(), row.unit)).collect();
    let units = Vec::from_iter(units);
    let mixes = units
        .par_iter()
        .map(|(address, unit)| {
            (*address, disassembler.instruction_mixes(unit).map_err(|error| error.to_string()))
        })
        .collect::<Vec<_>>();
    let mixes: HashMap<_, _> = mixes.into_iter().collect();
    if let Some(error) = mixes.values().filter_map(|mixes| mixes.as_ref().err()).min() {
        terminal::print_stderr(&format!("note: some functions have no instruction mix: {error}"));
    }
    for row in rows {
        let of_unit = mixes.get(&std::ptr::from_ref(row.unit).addr()).and_then(|mixes| mixes.as_ref().ok());
        row.mix = row.mix.or(of_unit.and_then(|mixes| mixes.get(&row.function.symbol).copied()));
    }
}
