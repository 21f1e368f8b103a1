//! The watch on a terminal: the grid, messages beneath it, the summary, and keys.

use std::collections::VecDeque;
use std::sync::{Arc, Condvar, Mutex};
use std::time::Duration;

use anyhow::Result;
use crossterm::event::{self, KeyCode, KeyModifiers};
use kernelfan::{Event, Unit};

use super::grid::{self, UnitPhase};
use super::{Control, Notice, View};
use crate::exit::ExitStatus;
use crate::render::terminal::{BOLD, DIM, WARNING};
use crate::render::{conclusion, findings, terminal};

/// `ENTER` switches to the alternate screen, hides the cursor and stops lines from wrapping. `LEAVE` undoes that.
const ENTER: &str = "\x1b[?1049h\x1b[?25l\x1b[?7l";
const LEAVE: &str = "\x1b[?7h\x1b[?25h\x1b[?1049l";
const FRAME: Duration = Duration::from_millis(15);
const OUTPUT_LINES: usize = 200;

/// Takes over the terminal, and restores it when dropped.
pub(super) struct Screen(Arc<ScreenHandle>);

/// What the loop, the thread that draws and the thread that reads keys have in common.
#[derive(Default)]
struct ScreenHandle {
    content: Mutex<ScreenContent>,
    changed: Condvar,
}

#[derive(Default)]
struct ScreenContent {
    units: Vec<(Unit, UnitPhase)>,
    /// `None` while a build runs.
    ending: Option<String>,
    error: Option<String>,
    note: Option<String>,
    changes: Vec<String>,
    output: VecDeque<String>,
    scroll: usize,
    is_drawn: bool,
    is_closed: bool,
}

impl Screen {
    pub(super) fn open(control: Control) -> Result<Self> {
        crossterm::terminal::enable_raw_mode()?;
        terminal::print_verbatim(ENTER);
        let screen = Self(Arc::default());
        let (for_drawing, for_keys) = (screen.0.clone(), screen.0.clone());
        std::thread::spawn(move || for_drawing.keep_drawn());
        std::thread::spawn(move || for_keys.obey_keys(&control));
        Ok(screen)
    }

    pub(super) fn view(&self) -> Arc<dyn View> {
        self.0.clone()
    }
}

impl Drop for Screen {
    fn drop(&mut self) {
        let mut content = self.0.content.lock().unwrap_or_else(|poisoned| poisoned.into_inner());
        content.is_closed = true;
        terminal::print_verbatim(LEAVE);
        let _ = crossterm::terminal::disable_raw_mode();
        terminal::print(content.ending.as_deref().unwrap_or_default());
    }
}

impl ScreenHandle {
    fn update(&self, change: impl FnOnce(&mut ScreenContent)) {
        let mut content = self.content.lock().unwrap();
        change(&mut content);
        content.is_drawn = false;
        self.changed.notify_one();
    }

    fn keep_drawn(&self) {
        loop {
            let mut content =
                self.changed.wait_while(self.content.lock().unwrap(), |content| content.is_drawn).unwrap();
            if content.is_closed {
                return;
            }
            let (width, height) = crossterm::terminal::size().unwrap_or((80, 24));
            let lines = content.frame(width.into(), height.into());
            let has_color = anstream::AutoStream::choice(&std::io::stdout()) != anstream::ColorChoice::Never;
            let shown = |line: &String| if has_color { line.clone() } else { plain(line) };
            let lines: Vec<_> = lines.iter().map(|line| format!("\x1b[2K{}\x1b[0m", shown(line))).collect();
            terminal::print_verbatim(&format!("\x1b[H{}", lines.join("\r\n")));
            content.is_drawn = true;
            drop(content);
            std::thread::sleep(FRAME);
        }
    }

    fn obey_keys(&self, control: &Control) {
        while let Ok(event) = event::read() {
            let key =
                event.as_key_press_event().map(|key| (key.code, key.modifiers == KeyModifiers::CONTROL));
            let scroll =
                |by: isize| self.update(|content| content.scroll = content.scroll.saturating_add_signed(by));
            match key {
                Some((KeyCode::Char('c'), true)) => control.quit(ExitStatus::Interrupted),
                Some((KeyCode::Char('q'), _)) => control.quit(ExitStatus::Success),
                Some((KeyCode::Char('r'), _)) => control.rebuild(),
                Some((KeyCode::Down | KeyCode::Char('j'), _)) => scroll(1),
                Some((KeyCode::Up | KeyCode::Char('k'), _)) => scroll(-1),
                Some((KeyCode::PageDown | KeyCode::Char(' '), _)) => scroll(10),
                Some((KeyCode::PageUp, _)) => scroll(-10),
                _ => scroll(0),
            }
        }
        control.quit(ExitStatus::Interrupted);
    }
}

impl View for ScreenHandle {
    fn show(&self, notice: Notice) {
        self.update(|content| match notice {
            Notice::Build(Event::Planned(units)) => {
                content.units = units.iter().map(|unit| (unit.clone(), UnitPhase::Waiting)).collect();
                (content.ending, content.error, content.scroll) = (None, None, 0);
                content.changes.clear();
            }
            Notice::Build(Event::Started(position)) => content.units[*position].1 = UnitPhase::Running,
            Notice::Build(Event::Finished(position, unit)) => {
                content.units[*position] = ((*unit).clone(), UnitPhase::Finished)
            }
            Notice::Build(Event::Waiting(folder)) => {
                content.ending = Some(format!("Waiting for another build in {}\n", folder.display()));
            }
            Notice::Build(_) => {}
            Notice::Changed(change) => content.changes.push(styled(change)),
            Notice::Ended(report, changes) => {
                content.ending = Some(conclusion::ending(report));
                content.changes = changes.iter().map(styled).collect();
                content.output.clear();
            }
            Notice::Error(error) => {
                content.error = Some(terminal::describe(error));
                content.ending = Some("No build could begin.\n".into());
            }
            Notice::Note(note) => content.note = Some(format!("{WARNING}warning{WARNING:#}: {note}")),
            Notice::Output(line) => {
                content.output.drain(..content.output.len().saturating_sub(OUTPUT_LINES - 1));
                content.output.push_back(plain(line));
            }
        });
    }
}

impl ScreenContent {
    /// Exactly `height` lines.
    fn frame(&mut self, width: usize, height: usize) -> Vec<String> {
        let finished =
            || self.units.iter().filter(|(_, phase)| *phase == UnitPhase::Finished).map(|(unit, _)| unit);
        let progress = || format!("{BOLD}Building{BOLD:#} {} of {}", finished().count(), self.units.len());
        let ending = self.ending.clone().unwrap_or_else(progress);
        // A narrow window goes without the summary's details, and leaves their line to the grid.
        let is_too_wide =
            |_: &_| ending.lines().last().is_some_and(|summary| folded(summary, width).len() > 1);
        let ending = ending.rsplit_once(" (").filter(is_too_wide).map_or(&*ending, |(start, _)| start);
        let footer: Vec<_> = self
            .note
            .iter()
            .map(String::as_str)
            .chain(ending.lines())
            .flat_map(|line| folded(line, width))
            .collect();

        let names_kernels = self.units.first().map(|(unit, _)| unit.kernel())
            != self.units.last().map(|(unit, _)| unit.kernel());
        let (errors, warnings): (Vec<_>, Vec<_>) =
            findings::collect(finished()).into_iter().partition(|one| one.is_error);
        let [errors, warnings] = [errors, warnings].map(|some| findings::render(&some, names_kernels, false));
        let messages = self.error.as_ref().unwrap_or(&errors).lines();
        let messages = messages
            .chain(self.changes.iter().chain(&self.output).map(String::as_str))
            .chain(warnings.lines());
        let messages: Vec<_> = messages.flat_map(|line| folded(line, width)).collect();

        let room = height.saturating_sub(1 + footer.len());
        let mut lines = grid::lines(&self.units, width, room - messages.len().min(room * 3 / 5));
        let left = room - lines.len();
        self.scroll = self.scroll.min(messages.len().saturating_sub(left));
        let scrolling = if messages.len() > left { "  ↑↓ scroll" } else { "" };
        lines.extend(
            messages.into_iter().skip(self.scroll).chain(std::iter::repeat(String::new())).take(left),
        );
        lines.insert(0, format!("{BOLD}kernelfan watch{BOLD:#}  {DIM}r rebuild  q quit{scrolling}{DIM:#}"));
        lines.extend(footer);
        lines.split_off(lines.len().saturating_sub(height))
    }
}

fn plain(text: &str) -> String {
    anstream::adapter::strip_str(text).to_string().replace(['\r', '\t'], " ")
}

/// Breaks a line to the window's width, between words.
fn folded(line: &str, width: usize) -> Vec<String> {
    textwrap::wrap(&line.replace('\t', " "), width.max(1)).into_iter().map(Into::into).collect()
}

fn styled(change: &super::FunctionChange) -> String {
    format!("{}{change}", if change.is_worse() { WARNING } else { anstyle::Style::new() })
}
