//! A baseline's file: a line with the format's version, a line of column names, and rows with tabs between cells.

use std::io::{self, Read};
use std::path::Path;

use kernelfan_analysis::baseline::matching::RowKey;
use kernelfan_model::AnyError;

use super::Baseline;
use crate::Figure;

const HEADING: &str = "kernelfan baseline 1";
const KEY_COLUMNS: [&str; 3] = ["kernel", "function", "target"];
/// Stands for a figure that the vendor does not give.
const NO_VALUE: &str = "-";
/// The heading is looked for in this many bytes, since some other file may be one line of gigabytes.
const START_BYTES: u64 = 4096;

pub(super) fn read(path: &Path) -> Result<Baseline, AnyError> {
    let (mut file, mut start) = (std::fs::File::open(path)?, Vec::new());
    (&mut file).take(START_BYTES).read_to_end(&mut start)?;
    match rows(&start[..]).next().and_then(Result::ok).as_ref().and_then(|row| row.get(0)) {
        Some(HEADING) => {}
        Some(other) if other.starts_with("kernelfan baseline") => {
            return Err("it is from a later kernelfan".into());
        }
        _ => return Err(format!("its first line is not `{HEADING}`").into()),
    }
    let names: Vec<_> = column_names().collect();
    // For each of our columns, where the file has it. A file without a line of names has them in our order.
    let mut positions: Vec<_> = (0..names.len()).collect();
    let mut baseline = Baseline::default();
    for row in rows(start.as_slice().chain(file)).skip(1) {
        let row = row?;
        let line = row.position().map_or(0, csv::Position::line);
        // Baselines that were joined end to end repeat their first two lines.
        if row.get(0) == Some(HEADING) || row.iter().all(|cell| cell.trim().is_empty()) {
            continue;
        }
        if row.len() != names.len() {
            return Err(format!("line {line} does not have {} columns", names.len()).into());
        }
        if KEY_COLUMNS.iter().all(|name| row.iter().any(|cell| cell.eq_ignore_ascii_case(name))) {
            let position = |name: &&str| {
                let found = row.iter().position(|cell| cell.eq_ignore_ascii_case(name));
                found.ok_or_else(|| format!("line {line} lacks the column `{name}`"))
            };
            positions = names.iter().map(position).collect::<Result<_, _>>()?;
            continue;
        }
        let value = |text: &&str| {
            let number = (*text != NO_VALUE).then(|| text.parse()).transpose();
            number.map_err(|error| format!("`{text}` in line {line} is no whole number: {error}"))
        };
        let cells: Vec<_> = positions.iter().map(|&position| &row[position]).collect();
        let key = RowKey { kernel: cells[0].into(), function: cells[1].into(), target: cells[2].into() };
        let values: Vec<_> = cells[KEY_COLUMNS.len()..].iter().map(value).collect::<Result<_, _>>()?;
        if *baseline.rows.entry(key).or_insert_with(|| values.clone()) != values {
            let (function, target) = (cells[1], cells[2]);
            return Err(format!(
                "line {line} has other figures for `{function}` on {target} than an earlier line"
            )
            .into());
        }
    }
    Ok(baseline)
}

fn rows(text: impl Read) -> impl Iterator<Item = csv::Result<csv::StringRecord>> {
    csv::ReaderBuilder::new()
        .delimiter(b'\t')
        .has_headers(false)
        .flexible(true)
        .from_reader(text)
        .into_records()
}

fn column_names() -> impl Iterator<Item = &'static str> {
    KEY_COLUMNS.into_iter().chain(Figure::all().iter().map(|figure| figure.name()))
}

/// Replaces the file atomically. A link, a device or a pipe is written through instead.
pub(super) fn write(path: &Path, baseline: &Baseline) -> io::Result<()> {
    let mut writer = csv::WriterBuilder::new().delimiter(b'\t').flexible(true).from_writer(Vec::new());
    writer.write_record([HEADING])?;
    writer.write_record(column_names())?;
    for (RowKey { kernel, function, target }, values) in &baseline.rows {
        let values = values.iter().map(|value| value.map_or(NO_VALUE.into(), |value| value.to_string()));
        writer.write_record([kernel, function, target].into_iter().cloned().chain(values))?;
    }
    let bytes = writer.into_inner().map_err(csv::IntoInnerError::into_error)?;
    kernelfan_engine::os::replace_file(path, &bytes)
}
