//! `kernelfan doctor`: builds a tiny kernel with every backend, in a temporary folder.

use anyhow::Result;
use kernelfan::internal::Trial;
use kernelfan::{Language, Unit, Vendor};
use serde_json::json;

use super::{generations, samples};
use crate::args::{BuildArgs, GlobalOptions};
use crate::exit::ExitStatus;
use crate::render::table::{Format, Table};
use crate::render::terminal::{BAD, BOLD, GOOD, WARNING, say};
use crate::render::{findings, terminal};
use crate::runner;

pub(crate) fn run(options: &GlobalOptions) -> Result<ExitStatus> {
    let wants_json = options.wants_json()?;
    let folder = kernelfan_engine::os::TemporaryFolder::new_in(&std::env::temp_dir())?;
    let trials = Trial::all();
    let build =
        samples::build_of(options, folder.path(), trials.iter().map(|trial| (trial.language, trial.target)))?;
    let (found, report) = (build.toolchains()?, runner::build(options, &build, false)?);
    if report.is_interrupted() {
        return Ok(ExitStatus::Interrupted);
    }
    let gaps = generations::gaps(options, folder.path(), report.units())?;
    let project = options
        .manifest_file()
        .map(|_| anyhow::Ok(options.project(&BuildArgs::default())?.explain()?))
        .transpose()?;
    let project = project.as_ref().map(|project| project.units());
    let lacking: Vec<_> = project
        .into_iter()
        .flatten()
        .filter(|unit| unit.status().is_failure() && unit.toolchain().is_none())
        .collect();
    let is_sound = match project {
        Some(units) => lacking.is_empty() && !report.units().iter().any(|trial| is_broken_for(trial, units)),
        None => report.succeeded() > 0,
    };

    if wants_json {
        let route = |(Trial { name, language, target, .. }, unit): (&Trial, &Unit)| {
            json!({ "name": name, "language": language.name(), "target": target, "works": unit.status().is_success(),
                    "toolchain": unit.toolchain(), "problem": unit.problem(), "diagnostics": unit.diagnostics() })
        };
        let routes: Vec<_> = trials.iter().zip(report.units()).map(route).collect();
        terminal::print_json(
            &json!({ "version": 1, "toolchains": found, "routes": routes, "cannot-build": lacking,
                     "unsupported-generations": gaps }),
        )?;
        return Ok(ExitStatus::of(is_sound));
    }
    let mut table = Table::new(&["Found", "version", "path"]);
    found.iter().for_each(|tool| {
        table.push([tool.name.clone(), tool.version.clone(), tool.path.display().to_string()])
    });
    table.print(Format::Human);
    say!("\n{BOLD}Tried with a tiny kernel{BOLD:#}");
    trials.iter().zip(report.units()).for_each(|(trial, unit)| print_route(trial.name, unit));
    generations::print(&gaps);
    if let Some(units) = project {
        say!("\n{BOLD}This project{BOLD:#}");
        terminal::print(&findings::render(
            &findings::collect(lacking.iter().copied()),
            findings::has_several_kernels(units),
            false,
        ));
        match lacking.len() {
            0 => say!("There is a toolchain for every kernel and target that it builds."),
            count => say!(
                "{count} of its {} units have no toolchain. A unit is one kernel for one target.",
                units.len()
            ),
        }
    }
    if !lacking.is_empty()
        || project.is_none() && report.units().iter().any(|unit| unit.toolchain().is_none())
    {
        say!(
            "\n`kernelfan init --pixi` sets up clang, AMD's libraries and CUDA for one project, pinned and without root."
        );
    }
    Ok(ExitStatus::of(is_sound))
}

/// Whether the trial's compiler was found but does not work, and the project uses it.
fn is_broken_for(trial: &Unit, project: &[Unit]) -> bool {
    let route = |unit: &Unit| -> (Language, Vendor, _) {
        (unit.language(), unit.target().vendor(), unit.toolchain().cloned())
    };
    trial.status().is_failure()
        && trial.toolchain().is_some()
        && project.iter().any(|unit| route(unit) == route(trial))
}

fn print_route(name: &str, unit: &Unit) {
    let (word, style) = match unit.toolchain() {
        _ if unit.status().is_success() => ("works", GOOD),
        Some(_) => ("broken", BAD),
        None => ("missing", WARNING),
    };
    let chosen = unit.toolchain().map(|tool| format!("{} {}, because {}", tool.name, tool.version, tool.why));
    let mut lines = chosen.into_iter().collect::<Vec<_>>();
    if let Some(problem) = unit.problem() {
        lines.push(problem.message.clone());
        lines.extend(unit.diagnostics().lines().take(8).map(Into::into));
        lines.extend(problem.hint.iter().map(|hint| format!("hint: {hint}")));
    }
    say!("{name:23}{:11}{style}{word:9}{style:#}{}", unit.target().name(), lines.join("\n    "));
}
