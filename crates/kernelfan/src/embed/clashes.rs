//! Finds the symbols that both a CUDA and a HIP object define. A crate links both, and gets only one of each.

use std::collections::{BTreeMap, BTreeSet};

use kernelfan_inspect as inspect;

use crate::{Error, Report, Result, Unit};

/// Fails if there is such a symbol. A warning would not do, since Cargo hides those of a dependency.
pub(super) fn check(report: &Report) -> Result<()> {
    let linked: BTreeSet<_> = (report.bundles().iter())
        .filter(|bundle| bundle.planned.format.is_library())
        .flat_map(|bundle| bundle.planned.members.iter().map(|member| &member.file))
        .collect();
    let objects: BTreeMap<_, _> = (report.units().iter())
        .filter(|unit| linked.contains(&unit.planned.file))
        .filter_map(|unit| Some((unit.output()?, unit)))
        .collect();
    if objects
        .values()
        .all(|unit| Some(unit.language()) == objects.values().next().map(|first| first.language()))
    {
        return Ok(());
    }
    let mut definers = BTreeMap::<String, &Unit>::new();
    for (path, unit) in objects {
        let bytes = std::fs::read(&path).map_err(|error| Error::io("read", &path, &error))?;
        for symbol in inspect::strong_symbols(&bytes).unwrap_or_default() {
            let first = *definers.entry(symbol.clone()).or_insert(unit);
            if first.language() != unit.language() {
                let [first, second] = [first, unit]
                    .map(|unit| format!("the {} object of `{}`", unit.language().name(), unit.kernel()));
                let message = format!(
                    "{first} and {second} both define `{symbol}`, so this crate would get only one of them"
                );
                return Err(Error::new(message)
                    .with_hint("build for one vendor at a time, or give each its own names"));
            }
        }
    }
    Ok(())
}
