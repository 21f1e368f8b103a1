//! The text that ends a build.

use kernelfan::{Bundle, Report, SkippedKernel};

use super::findings;
use super::findings::has_several_kernels;
use super::terminal::{BAD, BOLD, WARNING, abridged};

/// Each warning and error once, and the summary.
pub(crate) fn full(report: &Report) -> String {
    findings::render(&findings::collect(report.units()), has_several_kernels(report.units()), true)
        + &ending(report)
}

/// The lines about the build as a whole: missing bundles, its own warnings and error, and the summary.
pub(crate) fn ending(report: &Report) -> String {
    let warnings: String =
        report.warnings().iter().map(|warning| format!("{WARNING}warning{WARNING:#}: {warning}\n")).collect();
    // If a unit failed because of the build's error, its own message has already reported it.
    let is_untold = |error: &&str| {
        !report.units().iter().any(|unit| unit.problem().is_some_and(|problem| problem.message == *error))
    };
    let error = report
        .error()
        .filter(is_untold)
        .map(|error| format!("{BAD}error{BAD:#}: {error}\n"))
        .unwrap_or_default();
    let style = if report.is_success() { BOLD } else { BAD };
    let notes = skipped_lines(report) + &bundle_lines(report.bundles());
    format!("{notes}{warnings}{error}{style}{}{style:#}\n", report.summary())
}

/// Names the kernels that their own `targets` keep out of the build. Neighbours with one reason share a line.
pub(crate) fn skipped_lines(report: &Report) -> String {
    let line = |group: &[SkippedKernel]| match group {
        [one] => format!("note: `{}` is skipped: {}\n", one.kernel, one.reason),
        _ => {
            let names: Vec<_> = group.iter().map(|skipped| skipped.kernel.as_str()).collect();
            format!("note: each of {} is skipped: {}\n", abridged(&names), group[0].reason)
        }
    };
    report.skipped_kernels().chunk_by(|a, b| a.reason == b.reason).map(line).collect()
}

/// A line for each bundle that was not written, with the reason.
pub(crate) fn bundle_lines(bundles: &[Bundle]) -> String {
    let line = |bundle: &Bundle| {
        let what = format!("the {} bundle `{}` was not written", bundle.format(), bundle.name());
        let Some(problem) = bundle.problem() else {
            return Some(format!("note: {what}: {}\n", bundle.reason()?));
        };
        let hint = problem.hint.as_ref().map(|hint| format!("  hint: {hint}\n")).unwrap_or_default();
        Some(format!("{BAD}error{BAD:#}: {what}: {}\n{hint}", problem.message))
    };
    bundles.iter().filter_map(line).collect()
}
