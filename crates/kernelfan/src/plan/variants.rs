//! Lists the variants of a `[[kernel]]`: each combination of its values that its conditions allow.

use std::sync::Arc;

use kernelfan_inspect::Condition;
use kernelfan_model::Located;
use rustc_hash::FxHashSet;

use super::MOST_UNITS;
use crate::manifest::{Settings, Variants};
use crate::{Kernel, Result, VariantValue};

/// How many values may be tried in all. A condition is tested as soon as its keys have values, which
/// prunes most combinations.
const MOST_TRIED: u64 = 10_000_000;

pub(super) type Variant = Arc<[(String, String)]>;

/// There is at least one, which is empty if the kernel has none. `top` has defines that conditions may read too.
pub(super) fn of(entry: &Kernel, top: &Settings) -> Result<Vec<Variant>> {
    let constant = |name: &str| {
        let (_, text) = top.defines.iter().chain(&entry.settings.defines).rfind(|(own, _)| own == name)?;
        text.as_ref()?.strip_prefix('=')?.parse().ok()
    };
    let keys = || entry.variants.iter().flatten().map(|(key, _)| key.as_str());
    let mut conditions = Vec::new();
    for text in &entry.conditions {
        let condition: Condition =
            text.value.parse().map_err(|error: crate::Error| error.at(text.place.as_ref()))?;
        if let Some(name) = condition
            .names()
            .into_iter()
            .find(|name| constant(name).is_none() && !keys().any(|key| key == *name))
        {
            let error = text
                .error(format!("`{name}` is neither a key of `variants` nor a define with a whole number"));
            return Err(error.suggesting(name, keys()));
        }
        conditions.push((text, condition));
    }
    let no_keys = Vec::new();
    let mut search = Search { chosen: Vec::new(), found: Vec::new(), tried: 0, constant: &constant, entry };
    for table in entry.variants.iter().chain(entry.variants.is_empty().then_some(&no_keys)) {
        // A condition does not apply to a table that lacks one of its keys.
        let depth_of = |name: &str| {
            table.iter().position(|(key, _)| key == name).map(|at| at + 1).or(constant(name).map(|_| 0))
        };
        let depth = |condition: &Condition| {
            condition.names().into_iter().try_fold(0, |most, name| Some(depth_of(name)?.max(most)))
        };
        let tests: Vec<_> = conditions
            .iter()
            .filter_map(|(text, condition)| Some((depth(condition)?, *text, condition)))
            .collect();
        search.extend(table, &tests)?;
    }
    let mut seen = FxHashSet::default();
    search.found.retain(|variant| seen.insert(variant.clone()));
    match entry.conditions.first().filter(|_| search.found.is_empty()) {
        Some(first) => Err(first.error("no variant meets all of `where`")),
        None => Ok(search.found),
    }
}

/// A condition, and how many keys must have their values before it can be tested.
type Test<'a> = (usize, &'a Located<String>, &'a Condition);

struct Search<'a> {
    entry: &'a Kernel,
    constant: &'a dyn Fn(&str) -> Option<i64>,
    chosen: Vec<(&'a str, &'a str, Option<i64>)>,
    found: Vec<Variant>,
    tried: u64,
}

impl<'a> Search<'a> {
    fn extend(&mut self, table: &'a Variants, tests: &[Test]) -> Result<()> {
        self.tried += 1;
        if self.tried > MOST_TRIED || self.found.len() as u64 > MOST_UNITS {
            let error = self.entry.sources[0]
                .error("`where` leaves more than a million variants, or has to try more than ten million");
            return Err(error.with_hint("list fewer values, or several smaller tables"));
        }
        let (depth, mut fault) = (self.chosen.len(), None);
        let value_of = |name: &str| {
            self.chosen
                .iter()
                .find(|(key, ..)| *key == name)
                .map_or_else(|| (self.constant)(name), |chosen| chosen.2)
        };
        // One condition may guard another against a division by 0, so an error counts only in a variant that is kept.
        for (_, text, condition) in tests.iter().filter(|(own, ..)| *own == depth || depth == table.len()) {
            match condition.holds(&value_of) {
                Ok(false) => return Ok(()),
                Ok(true) => {}
                Err(error) => fault = fault.or(Some((text, error))),
            }
        }
        let Some((key, values)) = table.get(depth) else {
            if let Some((text, error)) = fault {
                let values: Vec<_> =
                    self.chosen.iter().map(|(key, value, _)| format!("{key} = {value}")).collect();
                return Err(text.error(format!("with {}, {}", values.join(", "), error.message())));
            }
            self.found.push(
                self.chosen.iter().map(|(key, value, _)| (key.to_string(), value.to_string())).collect(),
            );
            return Ok(());
        };
        for value in values {
            self.chosen.push((key, value, VariantValue::new(value).as_integer()));
            self.extend(table, tests)?;
            self.chosen.pop();
        }
        Ok(())
    }
}
