//! The colour of a call's messages. Compilers are always asked for it, so that a terminal and a log share one result.

use std::io::IsTerminal;

use kernelfan_compile::argv::flags::ExpandedFlags;
use kernelfan_compile::discover::programs::variable;
use kernelfan_engine::SCRATCH;
use kernelfan_inspect::without_colour;

use crate::call::{CompilerCall, Driver};

/// GCC and clang both take this.
pub(crate) const COLOUR: &str = "-fdiagnostics-color=always";
/// The labels of nvcc's front end, each with its colour on a terminal.
const LABELS: [(&str, &str); 4] =
    [("catastrophic error", "01;31"), ("error", "01;31"), ("warning", "01;35"), ("remark", "01;36")];

/// Whether the call itself turns colour on or off.
pub(crate) fn chooses_colour(call: &CompilerCall) -> bool {
    let words = call.settings().flat_map(|option| &option.words).filter(|word| word.contains("diagnostics"));
    let is_choice = |piece: &String| {
        let starts = [
            "-fdiagnostics-color",
            "-fno-diagnostics-color",
            "-fcolor-diag",
            "-fno-color-diag",
            "-fdiagnostics-plain",
        ];
        starts.iter().any(|start| piece.starts_with(start)) && !piece.ends_with("=auto")
    };
    words
        .flat_map(|word| ExpandedFlags::pieces_of([&"-Xcompiler".into(), word]))
        .any(|piece| is_choice(&piece))
}

pub(crate) fn wants_colour() -> bool {
    std::io::stderr().is_terminal()
        && variable("TERM").is_some_and(|name| name != "dumb")
        && variable("NO_COLOR").is_none()
}

/// The `stored` messages as the compiler would print them.
pub(crate) fn printed(stored: &str, call: &CompilerCall, is_coloured: bool) -> String {
    if stored.is_empty() {
        return String::new();
    }
    let text = stored.replace(SCRATCH, &std::env::temp_dir().to_string_lossy());
    match is_coloured {
        true if call.driver == Driver::Nvcc => text.split_inclusive('\n').map(with_colour).collect(),
        false if !chooses_colour(call) => without_colour(&text),
        _ => text,
    }
}

/// nvcc's front end has no option that forces colour.
fn with_colour(line: &str) -> String {
    let coloured = |(place, rest): (&str, &str)| {
        let (label, colour) =
            LABELS.iter().find(|(label, _)| rest.starts_with(label) && !place.starts_with(' '))?;
        Some(format!("\x1b[01m{place})\x1b[0m: \x1b[{colour}m{label}\x1b[0m{}", &rest[label.len()..]))
    };
    line.split_once("): ").and_then(coloured).unwrap_or_else(|| line.into())
}
