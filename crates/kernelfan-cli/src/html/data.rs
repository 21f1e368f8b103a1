//! The data from which the page's script makes the table of functions and the panels. `script/data.js` declares its shape.

use std::collections::HashSet;

use kernelfan::{FunctionListing, Report, SourceLine, Unit};
use serde_json::{Map, Value, json};

use super::listings::Listings;
use super::{FunctionRow, Names};
use crate::render::figures::{TO_GAIN, figure_names, figures, in_words, meaning, to_gain, variant_of};
use crate::render::graph;
use crate::render::terminal::{shell_line, verdict};

const LARGEST_SOURCE: u64 = 2 << 20;

/// Each with its id in the page. A listing has an element of its own, so that it is parsed only when it is opened.
pub(super) fn elements(
    report: &Report,
    rows: &[FunctionRow],
    names: &Names,
    listings: &Listings,
) -> Vec<(String, Value)> {
    let mut files = Vec::<&str>::new();
    let listed = listings
        .iter()
        .map(|(position, listing)| (format!("listing-{position}"), of_listing(listing, &mut files)));
    let mut elements = Vec::from_iter(listed);
    let file = |name: &&str| {
        let path = Some(report.folder().join(name))
            .filter(|path| path.metadata().is_ok_and(|meta| meta.is_file() && meta.len() <= LARGEST_SOURCE));
        let bytes = path.and_then(|path| std::fs::read(path).ok()).unwrap_or_default();
        json!({ "name": name, "lines": Vec::from_iter(String::from_utf8_lossy(&bytes).lines()) })
    };
    let vendors = Vec::from_iter(HashSet::<_>::from_iter(rows.iter().map(|row| row.unit.target().vendor())));
    let columns = figure_names().into_iter().chain([TO_GAIN]);
    let data = json!({
        "figures": figure_names(),
        "meanings": Map::from_iter(columns.filter_map(|name| Some((name.into(), meaning(name, &vendors)?.into())))),
        "rows": Vec::from_iter(rows.iter().map(|row| of_row(row, names))),
        "units": Vec::from_iter(report.units().iter().map(of_unit)),
        "files": Vec::from_iter(files.iter().map(file)),
    });
    elements.push(("data".into(), data));
    elements
}

fn of_row(FunctionRow { unit, function, targets }: &FunctionRow, names: &Names) -> Value {
    json!({
        "kernel": unit.kernel(),
        "source": unit.source().to_string_lossy(),
        "variant": variant_of(unit, function),
        "name": function.name,
        "shortName": names[&*function.name],
        "targets": targets,
        "figures": figures(function),
        "mostWaves": function.max_occupancy,
        "limit": function.limited_by,
        "gain": to_gain(function),
        "words": in_words(function, unit.target().vendor()),
    })
}

fn of_unit(unit: &Unit) -> Value {
    let problem =
        unit.problem().into_iter().flat_map(|problem| [Some(&*problem.message), problem.hint.as_deref()]);
    json!({
        "kernel": unit.kernel(),
        "target": unit.target().name(),
        "verdict": verdict(unit).0,
        "remarks": Vec::from_iter(problem.chain([unit.reason(), unit.missing_figures()]).flatten()),
        "diagnostics": unit.diagnostics(),
        "command": shell_line(unit),
    })
}

fn of_listing<'a>(listing: &'a FunctionListing, files: &mut Vec<&'a str>) -> Value {
    let mut place = |source: Option<&'a SourceLine>| {
        let source = source?;
        let file = files.iter().position(|known| *known == source.file).unwrap_or(files.len());
        files.extend((file == files.len()).then_some(&*source.file));
        Some([file, source.line as usize])
    };
    let instructions = listing.instructions.iter();
    let instructions: Vec<_> =
        instructions.map(|one| json!([one.text, one.live, place(one.source.as_ref()), one.label])).collect();
    let holders: Vec<_> =
        listing.holders.iter().map(|holder| json!([holder.registers, place(Some(&holder.source))])).collect();
    let mix = listing.mix.counts().into_iter().map(|(name, count)| format!("{count} {name}"));
    json!({
        "peak": listing.peak,
        "peakLive": listing.peak_live,
        "instructions": instructions,
        "holders": holders,
        "mix": Vec::from_iter(mix).join(", "),
        "graph": graph::svg(listing),
    })
}
