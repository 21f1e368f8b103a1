//! `kernelfan package`.

use anyhow::Result;
use kernelfan::package::{Package, Written};
use kernelfan::{ErrorKind, ReportRecord};

use crate::args::{BuildArgs, GlobalOptions, PackageArgs};
use crate::exit::ExitStatus;
use crate::render::terminal::{counted, say};
use crate::render::{conclusion, terminal};
use crate::runner;

pub(crate) fn run(options: &GlobalOptions, args: &PackageArgs) -> Result<ExitStatus> {
    let wants_json = options.wants_json()?;
    let package = args.header.iter().fold(Package::new(&args.output), Package::header);
    package.check()?;
    let mut reports = args.from.iter().map(ReportRecord::load).collect::<Result<Vec<_>, _>>()?;
    let plain = BuildArgs::default();
    let project = options.selection(options.manifest_or_empty()?, &plain).incremental(false);
    if reports.is_empty() {
        options.check_call(&plain)?;
        let report = runner::build_as_step(options, &plain, &project, None)?;
        if report.is_interrupted() {
            return Ok(ExitStatus::Interrupted);
        }
        if report.is_success() {
            conclusion::bundle_lines(report.bundles()).lines().for_each(terminal::print_stderr);
        }
        reports.push(ReportRecord::from(&report));
    }
    let Written { index, merged_bundles, .. } = match package.write(&project, &reports) {
        Err(error) if error.kind() == ErrorKind::BuildFailed => {
            terminal::print_stderr(&terminal::describe(&error.into()));
            return Ok(ExitStatus::Failure);
        }
        written => written?,
    };
    conclusion::bundle_lines(&merged_bundles).lines().for_each(terminal::print_stderr);
    if wants_json {
        terminal::print_json(&index)?;
    } else {
        let (units, bundles) = (counted(index.units.len(), "unit"), counted(index.bundles.len(), "bundle"));
        say!("Packaged {units} and {bundles} in {}.", args.output.display());
    }
    Ok(ExitStatus::Success)
}
