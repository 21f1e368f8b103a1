//! Limits on what each function may use, and the check of a unit's figures against them.

use std::sync::Arc;

use kernelfan_model::{NameSelector, Place};

use crate::{Figure, Function};

/// One `budget` table.
#[derive(Clone, Debug, Default)]
pub struct Budget {
    pub limits: Vec<(Figure, u32)>,
    /// In bytes, for the whole output.
    pub file_size: Option<u64>,
    pub functions: Option<NameSelector>,
    /// Its place in the manifest, unless it was set in code.
    pub place: Option<Place>,
}

impl Budget {
    fn limit(&self, figure: Figure) -> Option<u32> {
        self.limits.iter().rfind(|(limited, _)| *limited == figure).map(|(_, limit)| *limit)
    }

    pub fn covers(&self, function: &Function) -> bool {
        self.functions.as_ref().is_none_or(|names| names.selects(&names_of(function)))
    }

    /// Whether `function` has a figure that it limits.
    pub fn can_check(&self, function: &Function) -> bool {
        self.covers(function) && self.limits.iter().any(|(figure, _)| figure.of(function).is_some())
    }

    /// The first name or glob in its `functions` that matches none of these.
    pub fn unmatched<'a>(&self, all: impl Iterator<Item = &'a Function> + Clone) -> Option<&str> {
        Some(&self.functions.as_ref()?.unmatched_plain(all.map(names_of))?.value)
    }

    /// How messages name this budget.
    pub fn title(&self) -> String {
        match &self.place {
            Some(place) => format!("the budget at {}:{}", place.path().display(), place.line()),
            None => "the budget".into(),
        }
    }
}

/// `scale` also selects `scale<float>(float*)`.
fn names_of(function: &Function) -> [&str; 3] {
    let unadorned = function.name.rsplit_once('(').map_or(function.name.as_str(), |(name, _)| name);
    [&function.name, unadorned, unadorned.split('<').next().unwrap_or_default()]
}

/// A line for each limit that a function breaks. For each figure, the last budget that sets it counts.
/// `unbounded` says why a figure may be higher than the function has it, if it may. That breaks any limit.
pub fn breaches(
    budgets: &[Arc<Budget>],
    functions: &[Function],
    size: u64,
    arch: &str,
    unbounded: impl Fn(&Function, Figure) -> Option<&'static str>,
) -> Vec<String> {
    let broken = budgets.iter().rev().find_map(|budget| budget.file_size).filter(|limit| size > *limit);
    let mut lines = Vec::from_iter(
        broken.map(|limit| format!("on {arch}: file-size is {size}, over the budget of {limit}")),
    );
    for function in functions {
        let covering: Vec<_> = budgets.iter().rev().filter(|budget| budget.covers(function)).collect();
        for figure in Figure::with_parts() {
            let limit = covering.iter().find_map(|budget| budget.limit(figure));
            let Some(limit) = limit else { continue };
            let (name, key) = (&function.name, figure.name());
            let breach = match (figure, figure.of(function)) {
                (Figure::Occupancy, Some(value)) if value < limit => {
                    format!("is {value}, under the budget's min-occupancy")
                }
                (Figure::Occupancy, _) => continue,
                (_, Some(value)) if value > limit => format!("is {value}, over the budget"),
                _ => match unbounded(function, figure) {
                    Some(why) => format!("{why}, so it may be over the budget"),
                    None => continue,
                },
            };
            lines.push(format!("`{name}` on {arch}: {key} {breach} of {limit}"));
        }
    }
    lines
}
