//! The part of the page that is about units: their matrix, and the timeline of their jobs.

use std::collections::HashMap;
use std::fmt::{Result, Write};

use kernelfan::{Report, Status, Unit};

use super::timeline;
use crate::profile::{Profile, records};
use crate::render::figures::occupancy_percent;
use crate::render::markup::Text;
use crate::render::terminal::verdict;

/// A cell's attributes and text.
type Cell = (String, String);

type CellOfUnit = fn(&Unit) -> Cell;

pub(super) fn write(page: &mut String, report: &Report) -> Result {
    page.push_str("<h2 id=targets>Targets</h2>");
    let views: [(_, _, _, CellOfUnit); 3] = [
        ("status", "Status", "✓ succeeded, ! with warnings, ✗ failed, ? unsupported, – skipped.", status),
        (
            "occupancy",
            "Occupancy",
            "The lowest occupancy of a kernel's functions, in percent of what the GPU has room for.",
            occupancy,
        ),
        (
            "spills",
            "Spills",
            "The most spills of a kernel's functions: registers on AMD, bytes on NVIDIA and Intel.",
            spills,
        ),
    ];
    for (id, name, ..) in views {
        let checked = if id == "status" { " checked" } else { "" };
        write!(page, "<input type=radio name=view id=by-{id}{checked}><label for=by-{id}>{name}</label>")?;
    }
    for (id, _, legend, cell_of) in views {
        write!(
            page,
            "<div class=view id={id}><p>{legend} Click a cell for its details, or move with the arrow keys.</p>"
        )?;
        matrix(page, report.units(), cell_of)?;
        page.push_str("</div>\n");
    }
    let (units, records): (Vec<_>, Vec<_>) = records::of_report(report).into_iter().unzip();
    timeline::write(page, &Profile::of(&records), &|job| format!(" href=# data-unit={}", units[job.compile]))
}

fn status(unit: &Unit) -> Cell {
    let (class, mark) = match unit.status() {
        Status::Skipped => ("none", "–"),
        Status::Unsupported => ("warn", "?"),
        Status::Failed => ("bad", "✗"),
        _ if !unit.diagnostics().trim().is_empty() => ("good", "!"),
        _ => ("good", "✓"),
    };
    (format!("class={class}"), mark.into())
}

fn heat(figure: Option<u32>, percent: fn(u32) -> u32) -> Cell {
    let style = |figure| format!("class=heat style=--heat:{}%", percent(figure).min(100));
    (figure.map(style).unwrap_or_default(), figure.map_or("–".into(), |figure| figure.to_string()))
}

fn occupancy(unit: &Unit) -> Cell {
    heat(unit.functions().iter().filter_map(occupancy_percent).min(), |percent| 100 - percent.min(100))
}

fn spills(unit: &Unit) -> Cell {
    let most = unit.functions().iter().filter_map(|function| function.spills).max();
    heat(most, |spills| spills.checked_ilog2().map_or(0, |doublings| 35 + 10 * doublings))
}

fn matrix(page: &mut String, units: &[Unit], cell_of: fn(&Unit) -> Cell) -> Result {
    let mut columns = HashMap::new();
    page.push_str("<table class=matrix><thead><tr><th>");
    for target in units.iter().map(Unit::target) {
        if !columns.contains_key(target.folder()) {
            columns.insert(target.folder(), columns.len());
            write!(page, "<th><span>{}</span>", Text(target.name()))?;
        }
    }
    page.push_str("<tbody>");
    let numbered: Vec<_> = units.iter().enumerate().collect();
    for kernel in numbered.chunk_by(|a, b| a.1.kernel() == b.1.kernel()) {
        let mut cells = vec!["<td>".to_owned(); columns.len()];
        for (position, unit) in kernel {
            let ((attributes, text), title) = (cell_of(unit), title(unit));
            cells[columns[unit.target().folder()]] = format!(
                "<td {attributes}><a href=# data-unit={position} tabindex={} title=\"{title}\">{text}</a>",
                -i8::from(*position > 0)
            );
        }
        write!(page, "\n<tr><th>{}{}", Text(kernel[0].1.kernel()), cells.concat())?;
    }
    page.write_str("</table>")
}

fn title(unit: &Unit) -> String {
    format!("{} for {}: {}", Text(unit.kernel()), Text(unit.target().name()), verdict(unit).0)
}
