//! `kernelfan build`.

use anyhow::Result;

use crate::args::{BuildArgs, GlobalOptions};
use crate::exit::ExitStatus;
use crate::render::{conclusion, github, terminal};
use crate::{profile, runner};

pub(crate) fn run(options: &GlobalOptions, args: &BuildArgs) -> Result<ExitStatus> {
    let wants_json = options.wants_json()?;
    runner::check_reports(options, args, None)?;
    let project = options.project(args)?;
    let report = runner::build(options, &project, !wants_json)?;
    profile::records::keep(options, &project, &report);
    let written =
        runner::write_reports(options, args, &report).and(github::annotate(&report, options.format));
    if wants_json {
        terminal::print_json(&report)?;
    } else {
        terminal::print(&conclusion::full(&report));
    }
    written?;
    let exit = ExitStatus::of_build(&report);
    // Freeing a hundred thousand units one by one takes longer than checking them.
    std::mem::forget(report);
    Ok(exit)
}
