//! Terminal output: styles, errors, and the only functions that write to standard output.

use std::io::{self, IsTerminal, Write};
use std::sync::OnceLock;

use annotate_snippets::{AnnotationKind, Level, Renderer, Snippet};
use anstyle::{AnsiColor, Style};
use anyhow::{Result, bail};
use kernelfan::{Cause, Status, Unit};

use super::workflow_commands::{escape_json, escape_text};

pub(crate) const BOLD: Style = Style::new().bold();
pub(crate) const DIM: Style = Style::new().dimmed();
pub(crate) const GOOD: Style = AnsiColor::Green.on_default();
pub(crate) const BAD: Style = AnsiColor::Red.on_default().bold();
pub(crate) const WARNING: Style = AnsiColor::Yellow.on_default();

/// Like `println!`, but through [`print`].
macro_rules! say {
    ($($argument:tt)*) => { $crate::render::terminal::print(&(format!($($argument)*) + "\n")) };
}
pub(crate) use say;

/// Why the first write to standard output that failed did so.
static STDOUT_FAULT: OnceLock<io::Error> = OnceLock::new();

/// A failed write does not stop a build, but is kept for [`check_stdout`]. A broken pipe, as with
/// `head`, is not an error.
fn write_stdout(mut stdout: impl Write, text: &str) {
    match stdout.write_all(text.as_bytes()).and_then(|()| stdout.flush()) {
        Err(error) if error.kind() != io::ErrorKind::BrokenPipe => drop(STDOUT_FAULT.set(error)),
        _ => {}
    }
}

/// Fails if any write to standard output failed.
pub(crate) fn check_stdout() -> Result<()> {
    STDOUT_FAULT.get().map_or(Ok(()), |error| bail!("cannot write to standard output: {error}"))
}

/// Prints styled text, in whole lines.
pub(crate) fn print(text: &str) {
    write_stdout(anstream::stdout().lock(), &escape_text(text));
}

/// The number of columns, if standard output is a terminal.
pub(crate) fn width() -> Option<usize> {
    let size = io::stdout().is_terminal().then(crossterm::terminal::size)?.ok();
    size.map(|(columns, _)| columns.into()).filter(|columns| *columns > 0)
}

/// Prints a paragraph, and in a terminal breaks it between words.
pub(crate) fn print_wrapped(text: &str) {
    say!("{}", textwrap::fill(text, width().unwrap_or(usize::MAX)));
}

/// Prints text for another program to read. Nothing that looks like a style is stripped from it.
pub(crate) fn print_data(text: &str) {
    print_verbatim(&escape_text(text));
}

/// Prints text in which GitHub's runner may find commands.
pub(crate) fn print_verbatim(text: &str) {
    write_stdout(io::stdout().lock(), text);
}

pub(crate) fn print_json(value: &impl serde::Serialize) -> Result<()> {
    print_verbatim(&json(value)?);
    Ok(())
}

pub(crate) fn json(value: &impl serde::Serialize) -> Result<String> {
    Ok(escape_json(serde_json::to_string_pretty(value)? + "\n"))
}

pub(crate) fn print_stderr(text: &str) {
    let _ = writeln!(anstream::stderr(), "{}", escape_text(text));
}

/// An error as styled text. If it points into the manifest, that part of the manifest is quoted.
pub(crate) fn describe(error: &anyhow::Error) -> String {
    let Some((error, place)) =
        error.downcast_ref::<kernelfan::Error>().and_then(|error| Some((error, error.place()?)))
    else {
        return format!("{BAD}error{BAD:#}: {}", with_causes(error));
    };
    let snippet = Snippet::source(place.text())
        .path(place.path().to_string_lossy())
        .annotation(AnnotationKind::Primary.span(place.span()));
    let report = [Level::ERROR.primary_title(error.message()).element(snippet)];
    Renderer::styled().render(&report)
        + &error.hint().map(|hint| format!("\n  hint: {hint}")).unwrap_or_default()
}

/// An error and its causes as plain text. The library's errors already include the messages of their causes.
pub(crate) fn with_causes(error: &anyhow::Error) -> String {
    let depth =
        error.chain().position(|cause| cause.is::<kernelfan::Error>()).map_or(usize::MAX, |at| at + 1);
    error.chain().take(depth).map(ToString::to_string).collect::<Vec<_>>().join(": ")
}

pub(crate) fn counted(count: usize, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}

pub(crate) fn size(bytes: u64) -> String {
    bytesize::ByteSize(bytes).display().si().to_string()
}

pub(crate) fn duration(seconds: f64) -> String {
    match seconds.round() as u64 {
        _ if seconds < 0.995 => format!("{:.0} ms", seconds * 1e3),
        ..100 => format!("{seconds:.1} s"),
        whole @ ..3600 => format!("{} min {} s", whole / 60, whole % 60),
        whole => format!("{} h {} min", whole / 3600, whole / 60 % 60),
    }
}

/// `path` from the working folder, if it lies below that.
pub(crate) fn short_path(path: &std::path::Path) -> String {
    let here = std::env::current_dir().unwrap_or_default();
    let path = kernelfan_engine::path::RealPath::real_path(path).unwrap_or_else(|_| path.into());
    kernelfan_engine::path::spell(path.strip_prefix(here).unwrap_or(&path))
}

/// A unit's result in a word or two.
pub(crate) fn verdict(unit: &Unit) -> (&'static str, Style) {
    match (unit.status(), unit.problem().map(|problem| problem.cause)) {
        (Status::Built | Status::Cached, _) => ("succeeded", GOOD),
        _ if unit.is_dropped() => ("dropped", DIM),
        (Status::Skipped, _) => ("skipped", DIM),
        (_, Some(Cause::Unsupported)) => ("unsupported", WARNING),
        (_, Some(Cause::MissingToolchain)) => ("no toolchain", WARNING),
        (_, Some(Cause::Crash)) => ("crashed", BAD),
        (_, Some(Cause::Signal)) => ("killed", BAD),
        (_, Some(Cause::Timeout)) => ("timed out", BAD),
        (_, Some(Cause::Irreproducible)) => ("differs", BAD),
        (_, Some(Cause::Budget)) => ("over budget", BAD),
        _ => ("failed", BAD),
    }
}

/// A unit's commands, quoted for a shell.
pub(crate) fn shell_line(unit: &Unit) -> String {
    if unit.is_incremental() {
        return "# incremental, so no plain command gives these bytes".into();
    }
    // `=` and `,` are in most arguments, and need no quotes there.
    let is_plain = |char: char| char.is_alphanumeric() || "_-+=:,./@%".contains(char);
    let quoted = |word: &String| match !word.is_empty() && word.chars().all(is_plain) {
        true => word.clone(),
        false => kernelfan_engine::os::quoted(word).into(),
    };
    let lines: Vec<_> = unit
        .commands()
        .iter()
        .map(|command| command.iter().map(quoted).collect::<Vec<_>>().join(" "))
        .collect();
    lines.join(" && ")
}

/// The first few `names`, and how many more there are.
pub(crate) fn abridged(names: &[&str]) -> String {
    abridged_to(8, names)
}

pub(crate) fn abridged_to(most: usize, names: &[&str]) -> String {
    match names.split_at_checked(most) {
        Some((named, rest @ [_, ..])) => format!("{} and {} more", named.join(", "), rest.len()),
        _ => names.join(", "),
    }
}

/// Names a step by what it writes.
pub(crate) fn outputs_of(step: &kernelfan::Step) -> String {
    abridged(&step.outputs().iter().map(String::as_str).collect::<Vec<_>>())
}
