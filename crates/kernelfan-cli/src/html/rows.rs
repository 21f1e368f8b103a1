//! The rows of the page's table of functions.

use std::collections::HashMap;

use kernelfan::{Function, Report, Unit};

use crate::render::figures::{has_figures, worst_first};

/// A function, on the targets that have the same code.
pub(crate) struct FunctionRow<'a> {
    /// The first of them.
    pub(crate) unit: &'a Unit,
    pub(crate) function: &'a Function,
    pub(crate) targets: Vec<&'a str>,
}

/// The worst first.
pub(crate) fn function_rows(report: &Report) -> Vec<FunctionRow<'_>> {
    let (mut rows, mut known) = (Vec::<FunctionRow>::new(), HashMap::new());
    for unit in report.units() {
        let start = *known.entry((unit.kernel(), unit.target().arch(), unit.blake3())).or_insert(rows.len());
        if start == rows.len() {
            rows.extend(unit.functions().iter().map(|function| FunctionRow {
                unit,
                function,
                targets: Vec::new(),
            }));
        }
        rows[start..]
            .iter_mut()
            .take(unit.functions().len())
            .for_each(|row| row.targets.push(unit.target().name()));
    }
    rows.retain(|row| has_figures(row.function));
    rows.sort_by_cached_key(|row| worst_first(row.function));
    rows
}
