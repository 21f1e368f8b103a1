//! Runs a build for a command: with progress, with a clean end on a signal, and with the report files asked for.

use anyhow::{Result, bail};
use kernelfan::{Build, Report, Session};

use crate::args::{BuildArgs, GlobalOptions};
use crate::files::destination::{Content, Destination};
use crate::files::{compile_commands, destination};
use crate::html::listings;
use crate::render::progress::Progress;
use crate::render::{conclusion, junit, terminal};
use crate::{html, profile, signals};

/// A build that is one step of another command. That command owns standard output, so this prints only when
/// something went wrong, and then to standard error. `own` is a file that the command will write afterwards.
pub(crate) fn build_as_step(
    options: &GlobalOptions,
    args: &BuildArgs,
    project: &Build,
    own: Option<Destination>,
) -> Result<Report> {
    check_reports(options, args, own)?;
    let report = match args.files.iter().partition::<Vec<_>, _>(|file| Build::is_ready_made(file)) {
        (built, _) if built.is_empty() => build(options, project, false)
            .inspect(|report| profile::records::keep(options, project, report))?,
        (_, sources) if sources.is_empty() => project.inspect(&args.files)?,
        (built, sources) => bail!(
            "{} is built code and {} is not; name only one kind",
            built[0].display(),
            sources[0].display()
        ),
    };
    if !report.is_success() || !report.warnings().is_empty() {
        terminal::print_stderr(conclusion::full(&report).trim_end());
    }
    write_reports(options, args, &report)?;
    // A signal that came too late to interrupt the build still ends the command.
    if signals::has_arrived() {
        signals::exit();
    }
    Ok(report)
}

/// Runs a build, and ends it cleanly on a signal. Without `shows_lines`, the only progress shown is the bar.
pub(crate) fn build(options: &GlobalOptions, build: &Build, shows_lines: bool) -> Result<Report> {
    let mut session = Session::new(build);
    let interrupt = session.interrupt();
    let _reaction = signals::Reaction::new(move || interrupt.stop());
    let mut progress = (!options.quiet).then(|| Progress::new(options.verbose, shows_lines));
    let report = session.run(build, |event| progress.iter_mut().for_each(|progress| progress.on(&event)));
    progress.into_iter().for_each(Progress::end);
    Ok(report?)
}

type Render = fn(&GlobalOptions, &BuildArgs, &Report) -> Result<String>;

fn reports<'a>(
    options: &'a GlobalOptions,
    args: &'a BuildArgs,
) -> impl Iterator<Item = (Destination<'a>, Render)> {
    let all: [(_, _, Render); 4] = [
        ("--report", &options.report, |_, _, report| terminal::json(report)),
        ("--compile-commands", &args.compile_commands, |_, _, report| {
            terminal::json(&compile_commands::entries(report))
        }),
        ("--junit", &args.junit, |_, _, report| junit::document(report)),
        ("--html", &args.html, page),
    ];
    all.into_iter().filter_map(|(flag, path, render)| {
        Some((Destination { flag, path: path.as_deref()?, content: Content::Report }, render))
    })
}

/// Refuses, before the build, a report or the command's `own` file that would replace something else.
pub(crate) fn check_reports(
    options: &GlobalOptions,
    args: &BuildArgs,
    own: Option<Destination>,
) -> Result<()> {
    destination::check_all(&reports(options, args).map(|(file, _)| file).chain(own).collect::<Vec<_>>())
}

pub(crate) fn write_reports(options: &GlobalOptions, args: &BuildArgs, report: &Report) -> Result<()> {
    reports(options, args)
        .try_for_each(|(file, render)| file.write_text(report, &render(options, args, report)?))
}

fn page(options: &GlobalOptions, args: &BuildArgs, report: &Report) -> Result<String> {
    let (rows, count) = (html::function_rows(report), args.listings.filter(|_| !report.is_interrupted()));
    let listings = count.map(|count| listings::of_worst(options, args, &rows, count)).transpose()?;
    Ok(html::page(report, &rows, &listings.unwrap_or_default()))
}
