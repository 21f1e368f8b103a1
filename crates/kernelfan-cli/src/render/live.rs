//! A function's instructions with their live registers, as text.

use std::fmt::Write;

use kernelfan::internal::short_names;
use kernelfan::{FunctionListing, SourceLine, Unit};

use super::figures::in_words;
use super::terminal::{BOLD, DIM, WARNING};

const BAR_WIDTH: u32 = 12;
const MOST_HOLDERS: usize = 6;

/// The summaries come last, so that they stay visible in a terminal.
pub(crate) fn text(unit: &Unit, listings: &[FunctionListing]) -> String {
    let names = short_names(listings.iter().map(|listing| &*listing.name));
    let summaries = listings.iter().map(|listing| summary(unit, listing, &names[&*listing.name]));
    let legend = format!("{DIM}The number and the bar before an instruction are its live registers.{DIM:#}");
    listings.iter().map(instructions).chain([legend]).chain(summaries).collect::<Vec<_>>().join("\n")
}

fn instructions(listing: &FunctionListing) -> String {
    let (mut text, mut shown) = (format!("{BOLD}<{}>:{BOLD:#}\n", listing.name), None);
    for (position, instruction) in listing.instructions.iter().enumerate() {
        instruction.label.iter().for_each(|label| text.extend([label, ":\n"]));
        if let Some(source) =
            instruction.source.as_ref().filter(|source| shown.replace(*source) != Some(source))
        {
            let _ = writeln!(text, "{DIM}; {}{DIM:#}", quoted(source));
        }
        let bar = "#".repeat((instruction.live * BAR_WIDTH).div_ceil(listing.peak_live.max(1)) as usize);
        let style = if instruction.live == listing.peak_live { WARNING } else { anstyle::Style::new() };
        let (width, mark) = (BAR_WIDTH as usize, if position == listing.peak { "  <- peak" } else { "" });
        let _ =
            writeln!(text, "{style}{:4} {bar:width$}  {}{mark}{style:#}", instruction.live, instruction.text);
    }
    text
}

fn summary(unit: &Unit, listing: &FunctionListing, name: &str) -> String {
    let function = unit.functions().iter().find(|function| function.symbol == listing.symbol);
    let figures = function.map(|function| in_words(function, unit.target().vendor())).unwrap_or_default();
    let mut text = format!("{BOLD}{name} on {}{BOLD:#}: {figures}.\n", unit.target().name());
    let _ = match &listing.peak_source {
        Some(source) => writeln!(
            text,
            "The peak is {} live registers, at\n{WARNING}      {}{WARNING:#}",
            listing.peak_live,
            quoted(source)
        ),
        None => writeln!(
            text,
            "The peak is {} live registers. The code has no line tables to say where.",
            listing.peak_live
        ),
    };
    text.extend((!listing.holders.is_empty()).then_some("These lines wrote the values that they hold:\n"));
    for holder in listing.holders.iter().take(MOST_HOLDERS) {
        let _ = writeln!(text, "{:4}  {}", holder.registers, quoted(&holder.source));
    }
    text
}

/// Control characters in a source must not reach the terminal.
fn quoted(SourceLine { file, line, text, .. }: &SourceLine) -> String {
    format!("{file}:{line}  {text}").replace(char::is_control, " ").trim_end().into()
}
