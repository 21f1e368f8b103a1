//! Reports each warning and error once, with the units that it affects.

use std::collections::{HashMap, HashSet};

use kernelfan::{Cause, Diagnostic, Severity, Unit};

use super::terminal::{BAD, DIM, WARNING, abridged, shell_line};

/// How many lines of a crashed compiler's output are shown. The rest is a stack trace.
const CRASH_LINES: usize = 6;
const MOST_LINES: usize = 200;
/// Replaces the arch in a message, so that messages which differ only in their arch are gathered as one.
const ARCH: &str = "\0";

/// One warning or error, and all the units that got it.
pub(crate) struct Finding<'a> {
    text: String,
    pub(crate) is_error: bool,
    pub(crate) units: Vec<&'a Unit>,
    /// The compiler's message, unless this is a problem that kernelfan found.
    pub(crate) diagnostic: Option<Diagnostic>,
}

/// Gathers equal messages. Warnings come first, so that errors end up nearest the prompt.
pub(crate) fn collect<'a>(units: impl IntoIterator<Item = &'a Unit>) -> Vec<Finding<'a>> {
    let (mut all, mut known) = (Vec::<Finding>::new(), HashMap::new());
    for unit in units.into_iter().filter(|unit| !unit.is_dropped()) {
        let problem =
            unit.problem().filter(|problem| unit.status().is_failure() && problem.cause != Cause::Source);
        let mut add = |key: String, text: String, is_error, diagnostic| {
            let position = *known.entry(key).or_insert_with(|| {
                all.push(Finding { text, is_error, units: Vec::new(), diagnostic });
                all.len() - 1
            });
            if all[position].units.last().is_none_or(|last| !std::ptr::eq(*last, unit)) {
                all[position].units.push(unit);
            }
        };
        let has_crashed =
            problem.is_some_and(|problem| matches!(problem.cause, Cause::Crash | Cause::Signal));
        for message in unit.messages().into_iter().filter(|_| !has_crashed) {
            let is_error =
                unit.status().is_failure() && matches!(message.severity, Severity::Error | Severity::Unknown);
            // The key leaves out the chain of includes, which differs between kernels that share a header.
            add(message.text.clone(), message.to_string(), is_error, Some(message));
        }
        if let Some(problem) = problem {
            let message = problem.message.replace(unit.target().arch(), ARCH);
            let said = unit.diagnostics().lines().filter(|line| {
                has_crashed && !line.starts_with("PLEASE") && !line.contains("Program arguments")
            });
            let said = said
                .take_while(|line| {
                    !line.trim_start().starts_with("#0") && !line.contains("without symbol names")
                })
                .take(CRASH_LINES);
            let said: String =
                said.map(|line| format!("\n  {}", line.chars().take(300).collect::<String>())).collect();
            // A problem found before any compiler ran, such as a missing tool, is reported once for all kernels.
            let kernel =
                if unit.jobs().is_empty() && problem.cause != Cause::Budget { "" } else { unit.kernel() };
            add(format!("{kernel}\n{message}"), message + &said, true, None);
        }
    }
    all.sort_by_key(|finding| finding.is_error);
    all
}

impl Finding<'_> {
    /// Whether the message comes from kernelfan and not from a compiler.
    pub(crate) fn is_own(&self) -> bool {
        self.diagnostic.is_none()
    }

    /// The message as plain text, without the list of units.
    pub(crate) fn text(&self) -> String {
        let mut archs: Vec<_> = self.units.iter().map(|unit| unit.target().arch()).collect();
        archs.sort_by_key(|arch| (arch.len(), *arch));
        archs.dedup();
        let text = if self.is_own() {
            format!("error: {}", self.text.replace(ARCH, &abridged(&archs)))
        } else {
            self.text.clone()
        };
        let mut lines: Vec<_> = text.trim_end().lines().map(String::from).collect();
        if lines.len() > MOST_LINES {
            let rest = lines.split_off(MOST_LINES).len();
            lines.push(format!("[{rest} more lines are in the report]"));
        }
        lines.join("\n")
    }

    pub(crate) fn styled(&self) -> String {
        let (word, style) = if self.is_error { ("error", BAD) } else { ("warning", WARNING) };
        self.text().replacen(&format!("{word}:"), &format!("{style}{word}{style:#}:"), 1)
    }

    /// The affected units. Kernels that are affected on the same targets are named together.
    pub(crate) fn affects(&self, names_kernels: bool) -> String {
        let mut groups: Vec<(Vec<&str>, Vec<&str>)> = Vec::new();
        for units in self.units.chunk_by(|a, b| a.kernel() == b.kernel()) {
            let targets: Vec<_> = units.iter().map(|unit| unit.target().name()).collect();
            match groups.iter_mut().find(|(_, known)| *known == targets) {
                Some((kernels, _)) => kernels.push(units[0].kernel()),
                None => groups.push((vec![units[0].kernel()], targets)),
            }
        }
        let shown = |(kernels, targets): &(Vec<&str>, Vec<&str>)| match targets.join(", ") {
            targets if names_kernels => format!("{} on {targets}", abridged(kernels)),
            targets => targets,
        };
        groups.iter().map(shown).collect::<Vec<_>>().join("; ")
    }
}

/// The findings as styled text. Adjacent findings that affect the same units share one list of those units, and one
/// command that repeats the failure.
pub(crate) fn render(findings: &[Finding], names_kernels: bool, with_commands: bool) -> String {
    let hit_the_same = |a: &Finding, b: &Finding| {
        !a.is_own()
            && a.units.len() == b.units.len()
            && a.units.iter().zip(&b.units).all(|(a, b)| std::ptr::eq(*a, *b))
    };
    let (mut text, mut repeated) = (String::new(), HashSet::new());
    for group in findings.chunk_by(hit_the_same) {
        for finding in group {
            text += &finding.styled();
            text.push('\n');
        }
        let last = &group[group.len() - 1];
        text += &format!("  affects: {}\n", last.affects(names_kernels));
        let Some(problem) = last.units[0].problem().filter(|_| last.is_error) else { continue };
        text.extend(problem.hint.iter().filter(|_| last.is_own()).map(|hint| format!("  hint: {hint}\n")));
        let command = shell_line(last.units[0]);
        if with_commands
            && !command.is_empty()
            && problem.cause != Cause::Budget
            && repeated.insert((last.units[0].kernel(), problem.cause))
        {
            text += &format!("  {DIM}repeat: {command}{DIM:#}\n");
        }
    }
    text
}
/// Whether messages have to name kernels as well as targets. Units come kernel by kernel.
pub(crate) fn has_several_kernels(units: &[Unit]) -> bool {
    units.first().map(Unit::kernel) != units.last().map(Unit::kernel)
}
