//! What `watch` prints when it has no terminal: plain lines, or a line of JSON for each event.

use std::collections::HashSet;
use std::sync::{Arc, Mutex};

use kernelfan::{Event, Unit};
use serde_json::{Value, json};

use super::{FunctionChange, Notice, View};
use crate::render::terminal::{WARNING, say};
use crate::render::{conclusion, findings, terminal, workflow_commands};

pub(super) struct Lines {
    wants_json: bool,
    is_quiet: bool,
    /// The errors and changes that this build has shown.
    shown: Mutex<HashSet<String>>,
}

impl Lines {
    pub(super) fn view(wants_json: bool, is_quiet: bool) -> Arc<dyn View> {
        Arc::new(Self { wants_json, is_quiet, shown: Mutex::default() })
    }

    fn tell(&self, change: &FunctionChange, shown: &mut HashSet<String>) {
        if !self.is_quiet && shown.insert(change.to_string()) {
            say!("  {change}");
        }
    }

    fn print(&self, notice: Notice) {
        let mut shown = self.shown.lock().unwrap();
        match notice {
            Notice::Build(Event::Planned(_)) => shown.clear(),
            Notice::Build(Event::Waiting(folder)) => {
                say!("Waiting for another build in {}", folder.display())
            }
            Notice::Build(Event::Finished(_, unit)) => {
                if let Some(reason) = unit.reason().filter(|_| !self.is_quiet && !unit.jobs().is_empty()) {
                    let line = format!("Building {}: {reason}", unit.kernel());
                    shown.insert(line.clone()).then(|| say!("{line}"));
                }
                for error in
                    findings::collect([*unit]).iter().filter(|error| error.is_error && !error.is_own())
                {
                    shown.insert(error.text()).then(|| say!("{}", error.styled()));
                }
            }
            Notice::Build(_) => {}
            Notice::Changed(change) => self.tell(change, &mut shown),
            Notice::Ended(report, changes) => {
                let names_kernels = findings::has_several_kernels(report.units());
                let (early, late): (Vec<_>, Vec<_>) = findings::collect(report.units())
                    .into_iter()
                    .partition(|finding| finding.is_error && !finding.is_own());
                terminal::print(&findings::render(&late, names_kernels, false));
                let mut affected: Vec<_> = early.iter().map(|error| error.affects(names_kernels)).collect();
                affected.dedup();
                affected.iter().for_each(|units| say!("Failed: {units}"));
                changes.iter().for_each(|change| self.tell(change, &mut shown));
                terminal::print(&conclusion::ending(report));
            }
            Notice::Error(error) => say!("{}", terminal::describe(error)),
            Notice::Note(note) => say!("{WARNING}warning{WARNING:#}: {note}"),
            Notice::Output(line) => say!("{line}"),
        }
    }
}

impl View for Lines {
    fn show(&self, notice: Notice) {
        if !self.wants_json {
            self.print(notice);
        } else if let Some(event) = as_json(&notice) {
            terminal::print_verbatim(&workflow_commands::escape_json(format!("{event}\n")));
        }
    }
}

fn as_json(notice: &Notice) -> Option<Value> {
    let is_worth_telling = |unit: &Unit| unit.reason().is_some() || unit.status().is_failure();
    Some(match notice {
        Notice::Build(Event::Planned(units)) => {
            json!({ "event": "started", "version": 1, "units": units.len() })
        }
        Notice::Build(Event::Finished(_, unit)) if is_worth_telling(unit) => {
            json!({ "event": "unit", "unit": unit })
        }
        Notice::Build(_) | Notice::Changed(_) => return None,
        Notice::Ended(report, changes) => json!({
            "event": "finished", "succeeded": report.succeeded(), "failed": report.failed(),
            "skipped": report.skipped(), "summary": report.summary(), "warnings": report.warnings(), "changes": changes,
        }),
        Notice::Error(error) => json!({ "event": "error", "message": terminal::with_causes(error) }),
        Notice::Note(note) => json!({ "event": "warning", "message": note }),
        Notice::Output(line) => json!({ "event": "output", "line": line }),
    })
}
