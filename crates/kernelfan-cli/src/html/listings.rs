//! Gets the listings that `--listings` puts in the page.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::Result;
use kernelfan::{Build, Disassembler, FunctionListing, Unit};
use kernelfan_engine::os::TemporaryFolder;
use rayon::prelude::*;

use super::{FunctionRow, attention};
use crate::args::{BuildArgs, GlobalOptions};
use crate::render::terminal;

/// Listings, keyed by the position of their row.
pub(crate) type Listings = BTreeMap<usize, FunctionListing>;

/// For the first `count` of the `rows`, and for those that the top of the page names.
pub(crate) fn of_worst(
    options: &GlobalOptions,
    args: &BuildArgs,
    rows: &[FunctionRow],
    count: usize,
) -> Result<Listings> {
    let has_code = |position: &usize| rows[*position].function.registers.is_some();
    let named = attention::worst_rows(rows).into_iter().filter(has_code).take(count);
    let wanted = BTreeSet::from_iter((0..rows.len()).filter(has_code).take(count).chain(named));
    let mut by_target = BTreeMap::<_, BTreeMap<_, Vec<_>>>::new();
    for (position, row) in wanted.into_iter().map(|position| (position, &rows[position])) {
        by_target
            .entry(row.unit.target().name())
            .or_default()
            .entry(row.unit.kernel())
            .or_default()
            .push((position, row));
    }
    let (out_dir, mut units) = (TemporaryFolder::new_in(&std::env::temp_dir())?, Vec::new());
    for (number, (target, kernels)) in by_target.into_iter().enumerate() {
        let wanted: Vec<_> = kernels.values().map(|rows| rows[0].1.unit).collect();
        let mut with_lines = Vec::new();
        if !wanted[0].is_ready_made() {
            let build = with_line_tables(options, args, target, &wanted)?
                .out_dir(out_dir.path().join(number.to_string()));
            with_lines.extend(build.run()?.units().iter().filter(|unit| unit.output().is_some()).cloned());
        }
        for (unit, rows) in wanted.into_iter().zip(kernels.into_values()) {
            let is_same = |other: &&Unit| {
                other.kernel() == unit.kernel() && other.target().arch() == unit.target().arch()
            };
            units.push((with_lines.iter().find(is_same).unwrap_or(unit).clone(), rows));
        }
    }
    let disassembler = Disassembler::new(&options.base_build(options.manifest_or_empty()?))?;
    let mut listings = Listings::new();
    for (found, (unit, rows)) in units
        .par_iter()
        .map(|(unit, _)| disassembler.functions(unit))
        .collect::<Vec<_>>()
        .into_iter()
        .zip(&units)
    {
        let note = |error: &_| {
            terminal::print_stderr(&format!("note: the page has no listing of {}: {error}", unit.kernel()))
        };
        for listing in found.inspect_err(note).unwrap_or_default() {
            listings.extend(
                rows.iter()
                    .find(|(_, row)| row.function.symbol == listing.symbol)
                    .map(|(position, _)| (*position, listing)),
            );
        }
    }
    Ok(listings)
}

/// Builds these units' kernels for one target. It writes elsewhere, because the project's outputs
/// should not get line tables.
fn with_line_tables(
    options: &GlobalOptions,
    args: &BuildArgs,
    target: &str,
    units: &[&Unit],
) -> Result<Build> {
    let mut options = options.clone();
    (options.targets, options.kernels) =
        (vec![target.into()], units.iter().map(|unit| unit.kernel().into()).collect());
    let manifest = options.manifest_or_empty()?.amend("[[override]]\ndebug = true")?;
    Ok(options.selection(manifest, args).shard(1, 1).recheck(false))
}
