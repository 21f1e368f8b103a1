//! What an edit did to each function's registers, spills and occupancy.

use std::cell::LazyCell;
use std::collections::HashMap;

use kernelfan::internal::short_names;
use kernelfan::{Function, Unit};
use serde::Serialize;

/// The same change of one function, on one or more archs.
#[derive(Serialize)]
pub(super) struct FunctionChange {
    kernel: String,
    function: String,
    #[serde(skip)]
    short_name: String,
    figures: Vec<FigureChange>,
    archs: Vec<String>,
    /// The names by which all other views show those archs' devices.
    targets: Vec<String>,
}

#[derive(PartialEq, Serialize)]
struct FigureChange {
    figure: &'static str,
    before: u32,
    after: u32,
}

impl FunctionChange {
    /// Its kernel and its name.
    pub(super) fn subject(&self) -> (String, String) {
        (self.kernel.clone(), self.function.clone())
    }

    /// Whether the function now spills more, or has a lower occupancy.
    pub(super) fn is_worse(&self) -> bool {
        self.figures.iter().any(|change| match change.figure {
            "spills" => change.after > change.before,
            "occupancy" => change.after < change.before,
            _ => false,
        })
    }
}

impl std::fmt::Display for FunctionChange {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let figure_changes: Vec<_> = self
            .figures
            .iter()
            .map(|change| format!("{} {} -> {}", change.figure, change.before, change.after))
            .collect();
        write!(
            f,
            "{}/{}: {} on {}",
            self.kernel,
            self.short_name,
            figure_changes.join(", "),
            self.targets.join(", ")
        )
    }
}

/// Each unit as it was when it last compiled, so that a failed build in between does not hide a change.
#[derive(Default)]
pub(super) struct LastFigures(HashMap<(String, String), Unit>);

impl LastFigures {
    /// Remembers these units, in place of all earlier ones.
    pub(super) fn remember(&mut self, units: &[Unit]) {
        let mut earlier = std::mem::take(&mut self.0);
        for unit in units {
            let latest = unit.output().map(|_| unit.clone()).or_else(|| earlier.remove(&key(unit)));
            self.0.extend(latest.map(|latest| (key(unit), latest)));
        }
    }

    /// How the functions of these units have changed. Changes for the worse come first.
    pub(super) fn changes_in(&self, units: &[Unit]) -> Vec<FunctionChange> {
        let mut changes = Vec::<FunctionChange>::new();
        for unit in units {
            let edited = self.0.get(&key(unit)).filter(|before| before.blake3() != unit.blake3());
            let names =
                LazyCell::new(|| short_names(unit.functions().iter().map(|function| &*function.name)));
            for old in edited.iter().flat_map(|before| before.functions()) {
                let Some(new) = unit.functions().iter().find(|new| new.symbol == old.symbol) else {
                    continue;
                };
                let (figures, arch) = (figure_changes(old, new), unit.target().arch().to_owned());
                let mut of_kernel =
                    changes.iter_mut().rev().take_while(|change| change.kernel == unit.kernel());
                match of_kernel.find(|change| change.function == new.name && change.figures == figures) {
                    Some(change) => {
                        change.targets.push(unit.target().name().into());
                        change.archs.extend((!change.archs.contains(&arch)).then_some(arch));
                    }
                    None if figures.is_empty() => {}
                    None => changes.push(FunctionChange {
                        kernel: unit.kernel().into(),
                        function: new.name.clone(),
                        short_name: names[&*new.name].clone(),
                        figures,
                        archs: vec![arch],
                        targets: vec![unit.target().name().into()],
                    }),
                }
            }
        }
        changes.sort_by_key(|change| !change.is_worse());
        changes
    }
}

fn key(unit: &Unit) -> (String, String) {
    (unit.kernel().into(), unit.target().folder().into())
}

fn figure_changes(old: &Function, new: &Function) -> Vec<FigureChange> {
    let figures = [
        ("registers", old.registers, new.registers),
        ("spills", old.spills, new.spills),
        ("occupancy", old.occupancy, new.occupancy),
    ];
    let change = |(figure, before, after): (_, Option<u32>, Option<u32>)| {
        Some(FigureChange { figure, before: before?, after: after? })
    };
    figures.into_iter().filter_map(change).filter(|change| change.before != change.after).collect()
}
