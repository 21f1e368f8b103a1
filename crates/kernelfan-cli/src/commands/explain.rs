//! `kernelfan explain`.

use std::fmt::Write;
use std::path::{Path, PathBuf};

use anyhow::Result;
use kernelfan::{Build, Status, Step, Unit};

use super::explain_call;
use crate::args::{BuildArgs, GlobalOptions};
use crate::exit::ExitStatus;
use crate::render::terminal::{BOLD, shell_line, verdict};
use crate::render::{conclusion, terminal};

pub(crate) fn run(options: &GlobalOptions, kernel: Option<&str>) -> Result<ExitStatus> {
    let wants_json = options.wants_json()?;
    if let Some(name) = kernel
        && explain_call::run(options, name.as_ref())?
    {
        return Ok(ExitStatus::Success);
    }
    let (file, kernel) = match kernel {
        Some(name) if Path::new(name).is_file() && Path::new(name).extension().is_some() => {
            (Some(name.into()), None)
        }
        kernel => (None, kernel),
    };
    let mut args = BuildArgs::default();
    args.files.extend::<Option<PathBuf>>(file);
    let report = kernel.into_iter().fold(options.project(&args)?, Build::kernel).explain()?;
    if wants_json {
        let entry = |unit: &Unit| {
            let mut entry = serde_json::to_value(unit)?;
            entry["rebuild"] = would_rebuild(unit).into();
            Ok(entry)
        };
        let units = report.units().iter().map(entry).collect::<Result<Vec<_>>>()?;
        let step = |step: &Step| {
            serde_json::json!({
                "command": step.command(),
                "outputs": step.outputs(),
                "rerun": step.status() == Status::Skipped,
                "reason": step.reason(),
                "problem": step.problem(),
            })
        };
        let steps: Vec<_> = report.steps().iter().map(step).collect();
        terminal::print_json(
            &serde_json::json!({ "version": 1, "steps": steps, "units": units, "skipped-kernels": report.skipped_kernels() }),
        )?;
    } else {
        let steps = report.steps().iter().map(|step| Ok(describe_step(step)));
        terminal::print(
            &steps.chain(report.units().iter().map(describe)).collect::<Result<Vec<_>, _>>()?.join("\n"),
        );
        terminal::print(&conclusion::skipped_lines(&report));
    }
    Ok(ExitStatus::Success)
}

fn would_rebuild(unit: &Unit) -> bool {
    unit.status() == Status::Skipped && unit.toolchain().is_some()
}

fn describe_step(step: &Step) -> String {
    let state = match (step.problem(), step.reason()) {
        (Some(problem), _) => format!("failed: {}", problem.message),
        (None, Some(reason)) => format!("would run: {reason}"),
        (None, None) => "up to date".into(),
    };
    format!(
        "{BOLD}the step for {}{BOLD:#}: {state}\n  command: {}\n",
        terminal::outputs_of(step),
        step.command()
    )
}

fn describe(unit: &Unit) -> Result<String, std::fmt::Error> {
    let (target, reason) = (unit.target(), unit.reason().unwrap_or_default());
    let state = match (unit.status(), unit.problem()) {
        _ if would_rebuild(unit) => format!("would rebuild: {reason}"),
        (Status::Skipped, _) => format!("skipped: {reason}"),
        (_, Some(problem)) => format!("{}: {}", verdict(unit).0, problem.message),
        (_, None) => "up to date".into(),
    };
    let mut text =
        format!("{BOLD}{} for {} ({}){BOLD:#}: {state}\n", unit.kernel(), target.name(), target.arch());
    if let Some(hint) = unit.problem().and_then(|problem| problem.hint.as_ref()) {
        writeln!(text, "  hint: {hint}")?;
    }
    if let Some(toolchain) = unit.toolchain() {
        writeln!(text, "  toolchain: {} {}, because {}", toolchain.name, toolchain.version, toolchain.why)?;
        writeln!(text, "  command: {}", shell_line(unit))?;
    }
    let paths: Vec<_> = unit.libraries().iter().map(Path::new).collect();
    for neighbours in paths.chunk_by(|a, b| a.parent() == b.parent()) {
        let folder =
            neighbours[0].parent().filter(|folder| *folder != Path::new("")).unwrap_or(Path::new("."));
        let names: Vec<_> = neighbours.iter().filter_map(|path| path.file_name()?.to_str()).collect();
        writeln!(text, "  libraries in {}: {}", folder.display(), names.join(" "))?;
    }
    Ok(text)
}
