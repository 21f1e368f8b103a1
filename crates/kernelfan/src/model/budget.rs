//! Limits on what each function may use, and the check of a unit's figures against them.

use super::{Figure, Function, NameSelector};

/// One `budget` table.
#[derive(Clone, Debug, Default)]
pub(crate) struct Budget {
    pub(crate) limits: Vec<(Figure, u32)>,
    /// In bytes, for the whole output.
    pub(crate) file_size: Option<u64>,
    pub(crate) functions: Option<NameSelector>,
}

impl Budget {
    fn limit(&self, figure: Figure) -> Option<u32> {
        self.limits.iter().rfind(|(limited, _)| *limited == figure).map(|(_, limit)| *limit)
    }

    fn covers(&self, function: &Function) -> bool {
        // `scale` also selects `scale<float>(float*)`.
        let unadorned = function.name.rsplit_once('(').map_or(function.name.as_str(), |(name, _)| name);
        let bare = unadorned.split('<').next().unwrap_or_default();
        self.functions.as_ref().is_none_or(|names| names.selects(&[&function.name, unadorned, bare]))
    }
}

/// A line for each limit that a function breaks. For each figure, the last budget that sets it counts.
pub(crate) fn breaches(budgets: &[Budget], functions: &[Function], size: u64, arch: &str) -> Vec<String> {
    let broken = budgets.iter().rev().find_map(|budget| budget.file_size).filter(|limit| size > *limit);
    let mut lines = Vec::from_iter(
        broken.map(|limit| format!("on {arch}: file-size is {size}, over the budget of {limit}")),
    );
    for function in functions {
        let covering: Vec<_> = budgets.iter().rev().filter(|budget| budget.covers(function)).collect();
        for figure in Figure::with_parts() {
            let limit = covering.iter().find_map(|budget| budget.limit(figure));
            let Some((value, limit)) = figure.of(function).zip(limit) else { continue };
            let breach = match figure {
                Figure::Occupancy => (value < limit).then_some("under the budget's min-occupancy"),
                _ => (value > limit).then_some("over the budget"),
            };
            let (name, figure) = (&function.name, figure.name());
            lines.extend(
                breach.map(|breach| format!("`{name}` on {arch}: {figure} is {value}, {breach} of {limit}")),
            );
        }
    }
    lines
}
