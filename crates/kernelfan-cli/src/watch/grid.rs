//! Lays out the kernel-by-target grid for a window. It does no terminal I/O.

use anstyle::{AnsiColor, Style};
use kernelfan::{Cause, Status, Unit};

use crate::render::terminal::{BAD, DIM, GOOD, WARNING};

const KEYS: &[u8] = b"abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789";
/// The marks that need explaining.
const MEANINGS: [(char, &str); 4] =
    [('!', "warnings"), ('$', "over budget"), ('?', "unsupported"), ('-', "skipped")];
const NARROWEST_NAME: usize = 10;
const GAP: usize = 2;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum UnitPhase {
    Waiting,
    Running,
    Finished,
}

struct Row<'a> {
    name: &'a str,
    cells: Vec<(char, Style)>,
    /// When not all rows fit, those of the lowest rank are shown: failures first, then those still being built.
    rank: u8,
}

/// At most `height` lines of at most `width` columns.
pub(super) fn lines(units: &[(Unit, UnitPhase)], width: usize, height: usize) -> Vec<String> {
    let mut targets: Vec<&kernelfan::Target> = Vec::new();
    let mut columns = std::collections::HashMap::new();
    for target in units.iter().map(|(unit, _)| unit.target()) {
        columns.entry(target.folder()).or_insert_with(|| {
            targets.push(target);
            targets.len() - 1
        });
    }
    let row = |kernel: &'_ [(Unit, UnitPhase)]| {
        let mut cells = vec![(' ', Style::new()); targets.len()];
        kernel.iter().for_each(|(unit, phase)| cells[columns[unit.target().folder()]] = cell(unit, *phase));
        let rank = |(unit, phase): &(Unit, UnitPhase)| match phase {
            UnitPhase::Finished if unit.status().is_failure() => 0,
            UnitPhase::Finished => 3 - u8::from(unit.status() == Status::Built),
            _ => 1,
        };
        (cells, kernel.iter().map(rank).min().unwrap_or(0))
    };
    let kernels = units.chunk_by(|a, b| a.0.kernel() == b.0.kernel());
    let rows: Vec<_> = kernels
        .map(|kernel| (kernel[0].0.kernel(), row(kernel)))
        .map(|(name, (cells, rank))| Row { name, cells, rank })
        .collect();

    let key = |column: usize| char::from(KEYS[column % KEYS.len()]);
    let mut lines = match &rows[..] {
        [only] => {
            let label = |(target, (mark, style)): (&&kernelfan::Target, &(char, Style))| {
                (*mark, *style, target.name().to_owned())
            };
            wrapped(targets.iter().zip(&only.cells).map(label), width)
        }
        _ => {
            let legend = targets
                .iter()
                .enumerate()
                .map(|(column, target)| (key(column), DIM, target.name().to_owned()));
            let (mut lines, legend) = (
                blocks(rows, &(0..targets.len()).map(key).collect::<String>(), width, height),
                wrapped(legend, width),
            );
            if lines.len() + legend.len() <= height {
                lines.extend(legend);
            }
            lines
        }
    };
    let marks = Vec::from_iter(units.iter().map(|(unit, phase)| cell(unit, *phase)));
    let explained = |&(mark, meaning): &(char, &str)| {
        marks.iter().find(|(own, _)| *own == mark).map(|(_, style)| (mark, *style, format!("= {meaning}")))
    };
    lines.extend(wrapped(MEANINGS.iter().filter_map(explained), width));
    lines.truncate(height);
    lines
}

fn cell(unit: &Unit, phase: UnitPhase) -> (char, Style) {
    match (phase, unit.status()) {
        (UnitPhase::Waiting, _) => ('·', DIM),
        (UnitPhase::Running, _) => ('•', AnsiColor::Cyan.on_default().bold()),
        (_, Status::Skipped) => ('-', DIM),
        (_, Status::Unsupported) => ('?', WARNING),
        (_, Status::Failed) if unit.problem().is_some_and(|problem| problem.cause == Cause::Budget) => {
            ('$', BAD)
        }
        (_, Status::Failed) => ('✗', BAD),
        _ if !unit.diagnostics().trim().is_empty() => ('!', WARNING),
        (_, Status::Built) => ('✓', GOOD.bold()),
        _ => ('✓', GOOD),
    }
}

/// Blocks of rows side by side, each under a heading.
fn blocks(mut rows: Vec<Row>, heading: &str, width: usize, height: usize) -> Vec<String> {
    let longest = rows.iter().map(|row| row.name.chars().count()).max().unwrap_or(0);
    let beside_name = 1 + heading.len() + GAP;
    let count = ((width + GAP) / (longest.min(NARROWEST_NAME) + beside_name)).clamp(1, rows.len().max(1));
    let count = count.min(rows.len().div_ceil((height / 2).max(1))).max(1);
    let names =
        ((width + GAP) / count).saturating_sub(beside_name).clamp(longest.min(NARROWEST_NAME), longest);
    let mut hidden = 0;
    if rows.len() > count * height.saturating_sub(1) {
        let kept = count * height.saturating_sub(2);
        hidden = rows.len() - kept;
        rows.sort_by_key(|row| row.rank);
        rows.truncate(kept);
    }
    let depth = rows.len().div_ceil(count).max(1);
    let headings = vec![format!("{:names$} {heading}", ""); rows.len().div_ceil(depth)];
    let mut lines = vec![format!("{DIM}{}{DIM:#}", headings.join("  "))];
    for line in 0..depth {
        let shown = |row: &Row| {
            let cells: String =
                row.cells.iter().map(|(mark, style)| format!("{style}{mark}{style:#}")).collect();
            format!("{:names$} {cells}", shortened(row.name, names))
        };
        lines.push(rows.iter().skip(line).step_by(depth).map(shown).collect::<Vec<_>>().join("  "));
    }
    lines.extend((hidden > 0).then(|| format!("{DIM}and {hidden} more kernels{DIM:#}")));
    lines
}

/// Cuts out the middle of a long name, because names that start alike mostly differ at their end.
fn shortened(name: &str, width: usize) -> String {
    let chars: Vec<_> = name.chars().collect();
    if chars.len() <= width {
        return name.into();
    }
    let (start, end) = (width / 2, width.saturating_sub(width / 2 + 1));
    chars[..start].iter().chain(&['…']).chain(&chars[chars.len() - end..]).collect()
}

fn wrapped(labels: impl Iterator<Item = (char, Style, String)>, width: usize) -> Vec<String> {
    let (mut lines, mut used) = (Vec::<String>::new(), width);
    for (mark, style, name) in labels {
        let length = 2 + name.chars().count();
        if used + length > width {
            lines.push(String::new());
            used = 0;
        }
        lines.last_mut().into_iter().for_each(|line| *line += &format!("{style}{mark}{style:#} {name} "));
        used += length + 1;
    }
    lines
}
