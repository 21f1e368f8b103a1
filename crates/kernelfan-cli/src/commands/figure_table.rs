//! The table of `analyze` for people to read: with short names, no empty column, and a legend.

use std::collections::HashSet;

use kernelfan::internal::short_names;
use kernelfan::{Disassembler, Figure, Function};

use super::ranking::{Row, add_mixes};
use crate::args::Ranking;
use crate::render::figures::{
    MIX, TO_GAIN, cell, figure_names, figures, has_figures, has_low_occupancy, meaning, to_gain,
};
use crate::render::table::{Format, Table};
use crate::render::terminal::{self, DIM, abridged, counted, say};

/// A table with more rows opens with a summary, and in a terminal ends here.
const SCREENFUL: usize = 20;
/// The columns that a narrow terminal goes without, the least needed first.
const EXPENDABLE: [&str; 7] = [MIX, "code-size", "sgprs", TO_GAIN, "limited by", "shared", "scratch"];

pub(super) fn print(mut rows: Vec<Row>, ranking: &Ranking, disassembler: &Disassembler, format: Format) {
    rows.retain(|row| has_figures(row.function));
    let is_alike = |one: &Row, other: &Row| {
        (one.unit.kernel(), &one.function.name) == (other.unit.kernel(), &other.function.name)
            && figures(one.function) == figures(other.function)
    };
    let lengths: Vec<_> = rows.chunk_by(is_alike).map(<[_]>::len).collect();
    let is_cut = lengths.len() > SCREENFUL
        && format == Format::Human
        && terminal::width().is_some()
        && !ranking.all
        && ranking.top.is_none();
    if lengths.len() > SCREENFUL && ranking.top.is_none() {
        terminal::print_wrapped(&(summary(&rows) + "\n"));
    }
    if is_cut {
        rows.truncate(lengths[..SCREENFUL].iter().sum());
    }
    if rows.is_empty() {
        return terminal::print_stderr("There is no function with figures to show.");
    }
    add_mixes(&mut rows, disassembler);
    if format == Format::Markdown {
        return table(&rows, &[]).print(format);
    }
    let with_scope = |left_out: &[&str]| {
        let mut table = table(&rows, left_out);
        // Another program that reads the lines needs these in each.
        let scope = terminal::width().map(|_| table.remove_constant(["kernel", "targets"]));
        (table, scope.unwrap_or_default())
    };
    // Without some columns, more targets share a row.
    let removed = with_scope(&[]).0.remove_to_fit(&EXPENDABLE);
    let (table, [kernel, targets]) = with_scope(&removed);
    let scope = Vec::from_iter(
        kernel.map(|name| format!("in {name}")).into_iter().chain(targets.map(|names| format!("on {names}"))),
    );
    if !scope.is_empty() {
        terminal::print_wrapped(&format!("Functions {}", scope.join(", ")));
    }
    table.print(format);

    let vendors: Vec<_> = rows.iter().map(|row| row.unit.target().vendor()).collect();
    let columns = figure_names().into_iter().chain([TO_GAIN, MIX]).filter(|column| table.has(column));
    let mut notes: Vec<_> =
        columns.filter_map(|column| Some(format!("{column}: {}.", meaning(column, &vendors)?))).collect();
    notes.extend((!removed.is_empty()).then(|| {
        format!(
            "A wider window also shows: {}.",
            removed
                .join(", ")
                .replace(MIX, "the instruction mix")
                .replace(TO_GAIN, "what would raise occupancy")
        )
    }));
    say!("");
    terminal::print_wrapped(&format!("{DIM}{} --format csv has whole names.{DIM:#}", notes.join(" ")));
    if is_cut {
        terminal::print_wrapped(&format!(
            "These are the first {SCREENFUL} of {} rows. --all shows the rest.",
            lengths.len()
        ));
    }
}

fn summary(rows: &[Row]) -> String {
    let count = |test: fn(&Function) -> bool| {
        let functions = rows.iter().filter(|row| test(row.function));
        HashSet::<_>::from_iter(functions.map(|row| (row.unit.kernel(), &row.function.symbol))).len()
    };
    let distinct = |name: fn(&Row) -> String| HashSet::<_>::from_iter(rows.iter().map(name)).len();
    let low = (count(|function| function.occupancy.is_some()) > 0)
        .then(|| format!(", under half occupancy: {}", count(has_low_occupancy)));
    format!(
        "{} in {}, on {}. With spills: {}, with scratch memory: {}{}.",
        counted(count(|_| true), "function"),
        counted(distinct(|row| row.unit.kernel().into()), "kernel"),
        counted(distinct(|row| row.unit.target().name().into()), "target"),
        count(|function| function.spills > Some(0)),
        count(|function| function.scratch > Some(0)),
        low.unwrap_or_default()
    )
}

/// Targets on which a function has the same figures share a row.
fn table(rows: &[Row], left_out: &[&str]) -> Table {
    let more = ["limited by", TO_GAIN, MIX, "targets"];
    let heading = [&["kernel", "function"][..], &figure_names(), &more].concat();
    let mut table = Table::new(&heading);
    let names = short_names(rows.iter().map(|row| &*row.function.name));
    let cells = |Row { unit, function, mix, .. }: &Row| {
        let mut cells = vec![unit.kernel().into(), names[&*function.name].clone()];
        cells.extend(Figure::all().iter().map(|figure| {
            match (figure, figure.of(function), function.max_occupancy) {
                (Figure::Occupancy, Some(waves), Some(most)) => format!("{waves}/{most}"),
                (_, value, _) => cell(value),
            }
        }));
        let counts = mix.iter().flat_map(|mix| mix.counts()).map(|(_, count)| count.to_string());
        cells.extend(
            [function.limited_by.clone(), to_gain(function), Some(Vec::from_iter(counts).join("/"))]
                .map(Option::unwrap_or_default),
        );
        cells
            .iter_mut()
            .zip(&heading)
            .filter(|(_, name)| left_out.contains(name))
            .for_each(|(cell, _)| cell.clear());
        cells
    };
    let rows: Vec<_> = rows.iter().map(|row| (cells(row), row.unit.target().name())).collect();
    for equal in rows.chunk_by(|a, b| a.0 == b.0) {
        let targets: Vec<_> = equal.iter().map(|(_, target)| *target).collect();
        let targets = if terminal::width().is_some() { abridged(&targets) } else { targets.join(", ") };
        table.push(equal[0].0.iter().cloned().chain([targets]));
    }
    table.remove_empty();
    table
}
