//! Under GitHub Actions: an annotation for each warning and error, and a summary of the step.

use std::io::Write;
use std::path::Path;

use anyhow::{Context, Result};
use kernelfan::Report;
use kernelfan_engine::path::RealPath;

use super::findings::Finding;
use super::table::{Format, Table, markdown_text};
use super::{findings, terminal, workflow_commands};

/// GitHub drops a summary of more than 1 MiB.
const MOST_ROWS: usize = 200;
const LONGEST_CELL: usize = 1000;

pub(crate) fn annotate(report: &Report, format: Format) -> Result<()> {
    if !workflow_commands::is_github_actions() {
        return Ok(());
    }
    let (findings, names_kernels) =
        (findings::collect(report.units()), findings::has_several_kernels(report.units()));
    let mut table = Table::new(&["what", "affects"]);
    let mut annotations = String::new();
    // Errors come first, because GitHub shows only the first ten annotations.
    for (position, finding) in findings.iter().rev().enumerate() {
        let (text, affects) = (finding.text(), finding.affects(names_kernels));
        let level = if finding.is_error { "error" } else { "warning" };
        annotations += &format!(
            "::{level} {}::{}\n",
            place(report.folder(), finding),
            escaped(&workflow_commands::escape_text(&format!("{text}\naffects: {affects}")))
        );
        if position < MOST_ROWS {
            table.push(
                [text.lines().next().unwrap_or_default(), &affects]
                    .map(|cell| cell.chars().take(LONGEST_CELL).collect()),
            );
        }
    }
    // GitHub's runner reads both streams, so annotations can stay out of the JSON on standard output.
    match format {
        Format::Json => drop(std::io::stderr().write_all(annotations.as_bytes())),
        _ => terminal::print_verbatim(&annotations),
    }
    let Some(path) = std::env::var_os("GITHUB_STEP_SUMMARY") else { return Ok(()) };
    let rows = if findings.is_empty() { String::new() } else { table.markdown() + "\n" };
    let summary = format!("### {}\n\n{rows}", markdown_text(&report.summary()));
    let file = std::fs::File::options().create(true).append(true).open(&path);
    file.and_then(|mut file| file.write_all(summary.as_bytes()))
        .with_context(|| format!("cannot write {}", path.display()))
}

/// The properties that tie an annotation to a line, with the path from the repository's top.
fn place(root: &Path, finding: &Finding) -> String {
    let placed =
        finding.diagnostic.as_ref().and_then(|one| Some((one.file.as_deref()?, [one.line, one.column])));
    let (file, numbers) = placed.unwrap_or((finding.units[0].source(), [None; 2]));
    let (path, workspace) = (
        root.join(file),
        std::env::var_os("GITHUB_WORKSPACE").and_then(|folder| Path::new(&folder).real_path().ok()),
    );
    let path = path.real_path().unwrap_or(path);
    let path = kernelfan_engine::path::spell(
        path.strip_prefix(workspace.as_deref().unwrap_or(root)).unwrap_or(&path),
    );
    let numbers: String = ["line", "col"]
        .iter()
        .zip(numbers.into_iter().flatten())
        .map(|(key, number)| format!(",{key}={number}"))
        .collect();
    format!("file={}{numbers}", escaped(&path).replace(':', "%3A").replace(',', "%2C"))
}

/// Escapes `text` for a workflow command, which must be one line.
fn escaped(text: &str) -> String {
    text.replace('%', "%25").replace('\r', "%0D").replace('\n', "%0A")
}
