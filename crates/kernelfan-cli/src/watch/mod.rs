//! `kernelfan watch`: the ordinary build in a loop.

mod changes;
mod exec;
mod grid;
mod lines;
mod screen;
mod watcher;

use std::collections::HashSet;
use std::io::IsTerminal;
use std::sync::mpsc;
use std::time::Duration;

use anyhow::{Context, Result};
use changes::{FunctionChange, LastFigures};
use exec::Exec;
use kernelfan::{Event, Interrupt, Manifest, Report, Session, Unit};
use lines::Lines;
use screen::Screen;
use watcher::Watcher;

use crate::args::{GlobalOptions, WatchArgs};
use crate::exit::ExitStatus;
use crate::render::terminal;
use crate::{runner, signals};

/// A manifest that cannot be built has no inputs to watch, so it is retried at this interval.
const RETRY: Duration = Duration::from_millis(250);

/// Something for a view to show.
enum Notice<'a> {
    Build(&'a Event<'a>),
    /// An early report of a change in a function's figures, while other units may still be compiling.
    Changed(&'a FunctionChange),
    Ended(&'a Report, &'a [FunctionChange]),
    /// No build could begin.
    Error(&'a anyhow::Error),
    Note(&'a str),
    /// A line that the `--exec` command printed.
    Output(&'a str),
}

/// Shows notices, on a full screen or as lines. Any thread may call it.
trait View: Send + Sync {
    fn show(&self, notice: Notice);
}

/// What another thread asks the loop to do next.
enum Request {
    Rebuild,
    /// Build again, because an output was deleted or changed.
    Restore,
    Quit(ExitStatus),
}

/// Lets other threads end the running build, and have the loop build again or quit.
#[derive(Clone)]
struct Control {
    requests: mpsc::Sender<Request>,
    interrupt: Interrupt,
}

impl Control {
    /// The interrupt is sent first. Sent after the request, it could end the very build that the request starts.
    fn rebuild(&self) {
        self.interrupt.supersede();
        let _ = self.requests.send(Request::Rebuild);
    }

    fn restore(&self) {
        let _ = self.requests.send(Request::Restore);
    }

    fn quit(&self, exit: ExitStatus) {
        let _ = self.requests.send(Request::Quit(exit));
        self.interrupt.stop();
    }
}

pub(crate) fn run(options: &GlobalOptions, args: &WatchArgs) -> Result<ExitStatus> {
    let wants_json = options.wants_json()?;
    // The manifest is chosen once. Otherwise, while a branch switch has removed it, one further up would be found.
    let mut options = options.clone();
    options.manifest_path = options.manifest_file();
    let options = &options;
    options.check_call(&args.build)?;
    runner::check_reports(options, &args.build, None)?;
    let here = std::env::current_dir().context("cannot find the current folder")?;
    let mut session = Session::new(&options.base_build(Manifest::default()));
    let (sender, requests) = mpsc::channel();
    let control = Control { requests: sender, interrupt: session.interrupt() };
    let on_signal = control.clone();
    let _reaction = signals::Reaction::new(move || on_signal.quit(ExitStatus::Interrupted));

    let is_terminal = std::io::stdout().is_terminal() && std::io::stdin().is_terminal();
    let wants_screen =
        is_terminal && !wants_json && std::env::var_os("TERM").is_none_or(|term| term != "dumb");
    let screen = wants_screen.then(|| Screen::open(control.clone())).transpose()?;
    let view = screen.as_ref().map_or_else(|| Lines::view(wants_json, options.quiet), Screen::view);
    let watcher = Watcher::new(args.poll, control, view.clone());
    let mut exec = args.exec.as_ref().map(|command| Exec::new(command, view.clone()));
    let (mut figures, mut last_error) = (LastFigures::default(), None);
    let (mut only_restores, mut executed) = (false, Vec::new());
    loop {
        // The current folder may have been replaced by another of the same name.
        let entered =
            std::env::set_current_dir(&here).with_context(|| format!("cannot open {}", here.display()));
        let result = entered.and_then(|()| options.project(&args.build)).and_then(|build| {
            let mut told = HashSet::new();
            Ok(session.run(&build, |event| {
                match event {
                    Event::Reading(watched_inputs) => watcher.follow(watched_inputs),
                    _ => view.show(Notice::Build(&event)),
                };
                if let Event::Finished(_, unit) = event {
                    let changes = figures.changes_in(std::slice::from_ref(unit));
                    let untold = changes.iter().filter(|change| told.insert(change.subject()));
                    untold.for_each(|change| view.show(Notice::Changed(change)));
                }
            })?)
        });
        watcher.complete();
        let error = result.as_ref().err().map(|error| format!("{error:#}"));
        match &result {
            Ok(report) if report.is_interrupted() => {}
            Ok(report) => {
                if let Err(error) = runner::write_reports(options, &args.build, report) {
                    view.show(Notice::Note(&format!("{error:#}")));
                }
                view.show(Notice::Ended(report, &figures.changes_in(report.units())));
                figures.remember(report.units());
                if let Some(exec) = exec.as_mut().filter(|_| report.is_success()) {
                    // A command that moves or edits an output would otherwise trigger itself in an endless loop.
                    let digests: Vec<_> = report.units().iter().map(Unit::blake3).collect();
                    if !only_restores || digests != executed {
                        exec.restart();
                    }
                    executed = digests;
                }
            }
            Err(_) if error == last_error => {}
            Err(error) => view.show(Notice::Error(error)),
        }
        last_error = error;
        drop(result);
        terminal::check_stdout()?;
        let first =
            if last_error.is_some() { requests.recv_timeout(RETRY).ok() } else { requests.recv().ok() };
        only_restores = first.is_some();
        for request in first.into_iter().chain(requests.try_iter()) {
            match request {
                Request::Quit(exit) => return Ok(exit),
                Request::Rebuild => only_restores = false,
                Request::Restore => {}
            }
        }
    }
}
