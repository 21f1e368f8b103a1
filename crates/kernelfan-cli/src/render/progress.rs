//! What a build prints while it runs: a line for each unit or kernel, and on a terminal a progress bar.
//! Among several kernels, one that is up to date gets no line.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::Write;
use std::io::IsTerminal;
use std::ops::Range;
use std::time::Duration;

use indicatif::{ProgressBar, ProgressStyle};
use kernelfan::{Cause, Event, Status, Unit};

use super::terminal;
use super::terminal::{BOLD, DIM, abridged, shell_line, verdict};

const WIDEST_NAME: usize = 40;

#[derive(Default)]
pub(crate) struct Progress {
    is_verbose: bool,
    /// Whether to print a line for each unit or kernel. If not, there is only the bar.
    shows_lines: bool,
    /// All units, for the bar to name those that run. It stays empty when there is no terminal.
    planned: Vec<Unit>,
    /// The units that have finished, until their lines are written.
    unlisted: BTreeMap<usize, Unit>,
    /// Each kernel's units, and how many have yet to finish.
    kernels: Vec<(Range<usize>, usize)>,
    /// How many units have their line. With one kernel, lines are held back to come in the order of the targets.
    printed: usize,
    /// The widths of the columns of names and of archs.
    widths: (usize, usize),
    /// The kernels of which every unit was skipped, by the reason. They share a line at the end.
    skipped: BTreeMap<String, Vec<String>>,
    running: BTreeSet<usize>,
    finished: u64,
    bar: Option<ProgressBar>,
    /// Lines that wait to be printed, so that a build with nothing to do prints them all in one write.
    unwritten: String,
}

impl Progress {
    pub(crate) fn new(is_verbose: bool, shows_lines: bool) -> Self {
        Self { is_verbose, shows_lines, ..Self::default() }
    }

    pub(crate) fn on(&mut self, event: &Event) {
        match *event {
            Event::Waiting(folder) => {
                terminal::print_stderr(&format!("Waiting for another build in {}", folder.display()))
            }
            Event::Generating(step) if self.shows_lines => {
                let (outputs, reason) = (terminal::outputs_of(step), step.reason().unwrap_or_default());
                terminal::print_stderr(&format!("Generating {outputs}: {reason}"))
            }
            Event::Planned(units) => self.begin(units),
            Event::Started(position) => {
                self.running.insert(position);
                if self.bar.is_none() && !self.planned.is_empty() {
                    self.bar = Some(bar(self.planned.len()));
                }
                self.show();
            }
            Event::Finished(position, unit) => {
                self.finish_unit(position, unit);
                if self.running.remove(&position) {
                    self.show();
                }
            }
            _ => {}
        }
    }

    pub(crate) fn end(mut self) {
        self.bar.take().inspect(ProgressBar::finish_and_clear);
        if self.kernels.len() == 1 {
            std::mem::take(&mut self.unlisted).values().for_each(|unit| self.unit_line(unit));
        }
        for (reason, kernels) in &self.skipped {
            let kernels = abridged(&kernels.iter().map(String::as_str).collect::<Vec<_>>());
            let _ = writeln!(self.unwritten, "  {kernels}  {DIM}skipped: {reason}{DIM:#}");
        }
        terminal::print(&self.take_lines());
    }

    fn begin(&mut self, units: &[Unit]) {
        let mut start = 0;
        for kernel in units.chunk_by(|a, b| a.kernel() == b.kernel()) {
            self.kernels.push((start..start + kernel.len(), kernel.len()));
            start += kernel.len();
        }
        let widest = |name: fn(&Unit) -> &str| {
            units.iter().map(|unit| name(unit).len()).max().unwrap_or(0).min(WIDEST_NAME)
        };
        let devices = kernelfan::internal::devices_in_words(units);
        let what = match self.kernels.len() {
            1 => format!("{} ({})", units[0].kernel(), units[0].source().display()),
            count => format!("{count} kernels"),
        };
        self.widths = if self.lists_units() {
            (widest(|unit| unit.target().name()), widest(|unit| unit.target().arch()))
        } else {
            (widest(Unit::kernel), 0)
        };
        self.unwritten = format!("{BOLD}Building{BOLD:#} {what} for {devices}\n");
        if std::io::stderr().is_terminal() {
            self.planned = units.into();
        }
    }

    fn lists_units(&self) -> bool {
        self.kernels.len() == 1 || self.is_verbose
    }

    fn finish_unit(&mut self, position: usize, unit: &Unit) {
        self.unlisted.insert(position, unit.clone());
        self.finished += 1;
        if self.kernels.len() == 1 {
            while let Some(unit) = self.unlisted.remove(&self.printed) {
                self.unit_line(&unit);
                self.printed += 1;
            }
            return;
        }
        let kernel = self.kernels.partition_point(|(units, _)| units.end <= position);
        let (units, left) = &mut self.kernels[kernel];
        *left -= 1;
        if *left == 0 {
            let units: Vec<_> =
                units.clone().filter_map(|position| self.unlisted.remove(&position)).collect();
            let is_idle = |unit: &Unit| {
                matches!(unit.status(), Status::Cached | Status::Skipped) && unit.jobs().is_empty()
            };
            if self.is_verbose {
                self.kernel_line(&units);
                units.iter().for_each(|unit| self.unit_line(unit));
            } else if units.iter().all(|unit| unit.status() == Status::Skipped) {
                let reason = match units[0].problem().filter(|_| units[0].is_dropped()) {
                    Some(problem) if problem.cause == Cause::Budget => "dropped, as it is over its budget",
                    Some(_) => "dropped, as it does not compile",
                    None => units[0].reason().unwrap_or("the build stopped first"),
                };
                self.skipped.entry(reason.into()).or_default().push(units[0].kernel().into());
            } else if !units.iter().all(is_idle) {
                self.kernel_line(&units);
            }
        }
    }

    fn unit_line(&mut self, unit: &Unit) {
        let (names, archs) = self.widths;
        let (word, style) = verdict(unit);
        let note = match unit.status() {
            Status::Cached => "  cached".into(),
            Status::Built => format!("  {:.1}s", seconds(unit)),
            Status::Skipped => format!("  {}", unit.reason().unwrap_or_default()),
            _ => String::new(),
        };
        let indent = if self.kernels.len() == 1 { "  " } else { "    " };
        let (name, arch) = (unit.target().name(), unit.target().arch());
        let _ = writeln!(
            self.unwritten,
            "{indent}{name:names$}  {arch:archs$}  {style}{word}{style:#}{DIM}{note}{DIM:#}"
        );
        if let Some(reason) = unit.reason().filter(|_| self.is_verbose && !unit.jobs().is_empty()) {
            let _ = writeln!(
                self.unwritten,
                "{indent}  {DIM}because {reason}\n{indent}  {}{DIM:#}",
                shell_line(unit)
            );
        }
    }

    fn kernel_line(&mut self, units: &[Unit]) {
        let mut counts = Vec::new();
        for found in units.iter().map(verdict) {
            match counts.iter_mut().find(|(known, _)| *known == found) {
                Some((_, count)) => *count += 1,
                None => counts.push((found, 1)),
            }
        }
        counts.sort_by_key(|((word, _), _)| *word != "succeeded");
        let counts: Vec<_> =
            counts.iter().map(|((word, style), count)| format!("{style}{count} {word}{style:#}")).collect();
        let note = match units.iter().map(seconds).fold(0.0, f64::max) {
            longest if longest > 0.0 => format!("  {longest:.1}s"),
            _ if units.iter().any(|unit| unit.status() == Status::Cached) => "  cached".into(),
            _ => String::new(),
        };
        let width = if self.is_verbose { 0 } else { self.widths.0 };
        let _ = writeln!(
            self.unwritten,
            "  {:width$}  {}{DIM}{note}{DIM:#}",
            units[0].kernel(),
            counts.join(", ")
        );
    }

    fn take_lines(&mut self) -> String {
        Some(std::mem::take(&mut self.unwritten)).filter(|_| self.shows_lines).unwrap_or_default()
    }

    fn show(&mut self) {
        let text = self.take_lines();
        let Some(bar) = &self.bar else { return terminal::print(&text) };
        let mut running: Vec<_> = self
            .running
            .iter()
            .take(64)
            .map(|&unit| format!("{} {}", self.planned[unit].kernel(), self.planned[unit].target().name()))
            .collect();
        running.sort();
        running.dedup();
        bar.set_position(self.finished);
        bar.set_message(running.join(", "));
        if !text.is_empty() {
            bar.suspend(|| terminal::print(&text));
        }
    }
}

pub(crate) fn seconds(unit: &Unit) -> f64 {
    unit.jobs().iter().map(|job| job.seconds).sum()
}

fn bar(length: usize) -> ProgressBar {
    let style =
        ProgressStyle::with_template("{spinner:.cyan} [{bar:24.cyan}] {pos}/{len} {elapsed:.dim} {wide_msg}")
            .expect("the template is valid");
    let bar = ProgressBar::new(length as u64).with_style(style.progress_chars("=> "));
    bar.enable_steady_tick(Duration::from_millis(100));
    bar
}
