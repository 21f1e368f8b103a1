//! The data from which the page's script makes the table of functions, and the view of each.

use std::collections::{BTreeMap, HashMap};

use kernelfan::{Function, FunctionListing, Report, SourceLine, Unit};
use serde_json::{Value, json};

use crate::render::figures::{figure_names, figures, in_words, to_gain, worst_first};
use crate::render::graph;

const LARGEST_SOURCE: u64 = 2 << 20;

/// Listings, keyed by the index of their row.
pub(crate) type Listings = BTreeMap<usize, FunctionListing>;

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
    rows.sort_by_cached_key(|row| worst_first(row.function));
    rows
}

/// `page.js` declares the shape of this data.
pub(super) fn data(report: &Report, rows: &[FunctionRow], listings: &Listings) -> Value {
    let mut files = Vec::<&str>::new();
    let mut entries = Vec::new();
    for (position, FunctionRow { unit, function, targets }) in rows.iter().enumerate() {
        entries.push(json!({
            "kernel": unit.kernel(),
            "name": function.name,
            "targets": targets.join(", "),
            "figures": figures(function),
            "mostWaves": function.max_occupancy,
            "limit": function.limited_by,
            "gain": to_gain(function),
            "words": in_words(function, unit.target().vendor()),
            "listing": listings.get(&position).map(|listing| of_listing(listing, &mut files)),
        }));
    }
    let file = |name: &&str| {
        let path = Some(report.folder().join(name))
            .filter(|path| path.metadata().is_ok_and(|meta| meta.is_file() && meta.len() <= LARGEST_SOURCE));
        let bytes = path.and_then(|path| std::fs::read(path).ok()).unwrap_or_default();
        json!({ "name": name, "lines": Vec::from_iter(String::from_utf8_lossy(&bytes).lines()) })
    };
    json!({ "figures": figure_names(), "rows": entries, "files": Vec::from_iter(files.iter().map(file)) })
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
