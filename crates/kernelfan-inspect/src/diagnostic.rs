//! The one parser of what compilers, assemblers, linkers and validators print. It knows these headings:
//!
//! | printed by | heading |
//! |---|---|
//! | clang, gcc, ocloc | `k.cl:3:5: error: …`, or without a place `clang: error: …` |
//! | nvcc's front end, EDG | `k.cu(3): warning #177-D: …` |
//! | ptxas, nvlink, nvcc | `ptxas error   : …`, `ptxas k.ptx, line 3; fatal   : …` |
//! | lld, ld | `ld.lld: error: …`, ``k.c:(.text+0x5): undefined reference to `f'`` |
//! | glslc | `k.comp:3: error: …` |
//! | glslangValidator | `ERROR: k.comp:3: …` |
//! | spirv-val | `error: line 3: …` |

use std::fmt;
use std::path::PathBuf;

/// The words that give a heading its severity. A note has none, because it belongs to the message before it.
const LABELS: [(&str, Option<Severity>); 9] = [
    ("error", Some(Severity::Error)),
    ("fatal error", Some(Severity::Error)),
    ("fatal", Some(Severity::Error)),
    ("catastrophic error", Some(Severity::Error)),
    ("internal compiler error", Some(Severity::Error)),
    ("warning", Some(Severity::Warning)),
    ("remark", Some(Severity::Remark)),
    ("note", None),
    ("info", None),
];
/// These put the label after their own name, with no colon between.
const NVIDIA_TOOLS: [&str; 4] = ["ptxas ", "nvlink ", "nvcc ", "fatbinary "];
/// GNU ld gives this error no label.
const UNDEFINED_REFERENCE: &str = "undefined reference to ";

/// How serious a compiler says that its message is.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Severity {
    /// An error, fatal or not.
    Error,
    /// A warning.
    Warning,
    /// A remark, such as on what the optimizer did.
    Remark,
    /// The text has no label that says.
    Unknown,
}

/// One message of a compiler's, with its source excerpt and notes. `Display` gives its full text.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Diagnostic {
    /// How serious it is.
    pub severity: Severity,
    /// The file that it points at, as the compiler spells it. A relative path starts at the manifest's folder.
    pub file: Option<PathBuf>,
    /// The line, from 1. spirv-val gives one without a file: it counts the module's instructions.
    pub line: Option<u32>,
    /// The column, from 1.
    pub column: Option<u32>,
    /// Its first line, without the place and the severity.
    pub message: String,
    /// The lines before it that say through which includes the compiler reached the file.
    pub context: String,
    /// Its own lines, as they were printed.
    pub text: String,
}

/// `log` without the escape sequences with which GCC and clang colour their messages.
pub fn without_colour(log: &str) -> String {
    let mut pieces = log.split("\x1b[");
    let start = pieces.next().unwrap_or_default().to_owned();
    pieces.fold(start, |text, piece| {
        match piece
            .trim_start_matches(|char: char| char.is_ascii_digit() || char == ';')
            .strip_prefix(['m', 'K'])
        {
            Some(rest) => text + rest,
            None => text + "\x1b[" + piece,
        }
    })
}

impl Diagnostic {
    /// Splits what a compiler printed into messages. Blank lines and counts such as `1 error generated.` are left out.
    pub fn parse(log: &str) -> Vec<Self> {
        let (mut all, mut context) = (Vec::<Self>::new(), String::new());
        for line in log.lines().filter(|line| !is_tally(line) && !line.trim().is_empty()) {
            if line.starts_with("In file included from")
                || !context.is_empty() && line.trim_start().starts_with("from ")
            {
                context.extend([line, "\n"]);
                continue;
            }
            let context = std::mem::take(&mut context);
            let new = Self::from_heading(line)
                .or_else(|| all.is_empty().then(|| Self::new(Severity::Unknown, line)));
            all.extend(new.map(|new| Self { context, ..new }));
            all.last_mut().into_iter().for_each(|last| last.text.extend([line, "\n"]));
        }
        all
    }

    fn new(severity: Severity, message: &str) -> Self {
        let (message, context, text) = (message.trim().into(), String::new(), String::new());
        Self { severity, file: None, line: None, column: None, message, context, text }
    }

    /// The first label on the line counts, because the message after it may quote any word.
    fn from_heading(line: &str) -> Option<Self> {
        if line.starts_with(' ') || is_source_excerpt(line) {
            return None;
        }
        for (label, severity) in [("ERROR: ", Severity::Error), ("WARNING: ", Severity::Warning)] {
            let Some(rest) = line.strip_prefix(label) else { continue };
            let placed =
                rest.split_once(": ").and_then(|(place, message)| Some((split_place(place)?, message)));
            let (file, line) = placed.map(|((file, line, _), _)| (file.into(), line)).unzip();
            return Some(Self {
                file,
                line,
                ..Self::new(severity, placed.map_or(rest, |(_, message)| message))
            });
        }
        let after_colons = line.match_indices(": ").map(|(at, _)| (&line[..at], &line[at + 2..]));
        // ptxas's place is in PTX that the user never sees, so it is left out.
        let after_tool = NVIDIA_TOOLS.iter().find_map(|tool| line.strip_prefix(tool));
        let after_ptx_place = after_tool.and_then(|rest| Some(rest.split_once("; ")?.1));
        let unplaced = [Some(line), after_tool, after_ptx_place].into_iter().flatten().map(|rest| ("", rest));
        let (place, severity, message) = unplaced.chain(after_colons).find_map(|(place, rest)| {
            if rest.starts_with(UNDEFINED_REFERENCE) {
                return Some((place.rsplit(": ").next()?, Some(Severity::Error), rest));
            }
            LABELS.iter().find_map(|(label, severity)| Some((place, *severity, after_label(rest, label)?)))
        })?;
        let mut diagnostic = Self::new(severity?, message);
        if let Some((file, line, column)) = split_place(place) {
            (diagnostic.file, diagnostic.line, diagnostic.column) = (Some(file.into()), Some(line), column);
        } else if let Some(rest) = line.strip_prefix("error: line ") {
            diagnostic.line = crate::leading_number(rest);
        }
        Some(diagnostic)
    }
}

impl fmt::Display for Diagnostic {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}{}", self.context, self.text)
    }
}

/// The message, if `text` starts with `label` and a colon. EDG's number for the message may come between them.
fn after_label<'a>(text: &'a str, label: &str) -> Option<&'a str> {
    let rest = text.strip_prefix(label)?.trim_start();
    let message = if rest.starts_with('#') { rest.split_once(':')?.1 } else { rest.strip_prefix(':')? };
    // In `error:3:5: warning: …` the first word is a file's name.
    (!message.starts_with(|char: char| char.is_ascii_digit())).then_some(message)
}

/// The file, line and column of `k.cl:3:5`, `k.cl:3` or `k.cu(3)`.
fn split_place(place: &str) -> Option<(&str, u32, Option<u32>)> {
    fn last_number(text: &str, separator: char) -> Option<(&str, u32)> {
        let (rest, number) = text.rsplit_once(separator)?;
        Some((rest, number.parse().ok()?))
    }
    if let Some(place) = place.strip_suffix(')') {
        return last_number(place, '(').map(|(file, line)| (file, line, None));
    }
    let (rest, last) = last_number(place, ':')?;
    Some(last_number(rest, ':').map_or((rest, last, None), |(file, line)| (file, line, Some(last))))
}

/// Whether the line quotes the source, as in `   12 | int x;`. Its words are then the user's, not the compiler's.
pub fn is_source_excerpt(line: &str) -> bool {
    line.split_once(" | ").is_some_and(|(margin, _)| margin.trim().bytes().all(|byte| byte.is_ascii_digit()))
}

/// Whether the line only sums up the others, as `1 error generated when compiling for gfx900.` does.
fn is_tally(line: &str) -> bool {
    let is_count = line.split_once(' ').is_some_and(|(count, rest)| {
        count.parse::<u32>().is_ok()
            && rest.starts_with(char::is_alphabetic)
            && (rest.contains(" generated") || rest.contains(" detected in the compilation"))
    });
    is_count
        || line.ends_with("No code generated.")
        || line.contains("command failed with exit code 1 (use -v")
        || line == "compilation terminated."
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_tools_heading_is_read() {
        for (line, expected) in [
            ("k.cl:3:5: error: expected ';'", "Error k.cl 3 5 expected ';'"),
            ("warnings.cl:3:5: error: no warning: here", "Error warnings.cl 3 5 no warning: here"),
            ("k.cl:3:5: warning: a.h:1: error: quoted", "Warning k.cl 3 5 a.h:1: error: quoted"),
            ("2d.cl:1:2: error: not generated", "Error 2d.cl 1 2 not generated"),
            ("a (1).c:7: fatal error: gone", "Error a (1).c 7 0 gone"),
            ("k.cl:1:1: remark: unrolled", "Remark k.cl 1 1 unrolled"),
            ("k.cu(3): warning #177-D: unused", "Warning k.cu 3 0 unused"),
            ("k.cu(3): catastrophic error: gone", "Error k.cu 3 0 gone"),
            ("ptxas warning : spilled", "Warning  0 0 spilled"),
            ("ptxas /tmp/a.ptx, line 9; error   : Unknown symbol", "Error  0 0 Unknown symbol"),
            (
                "nvlink error   : Undefined reference to 'warning'",
                "Error  0 0 Undefined reference to 'warning'",
            ),
            ("ld.lld: error: undefined symbol: warning", "Error  0 0 undefined symbol: warning"),
            ("/usr/bin/ld: k.c:5: undefined reference to `f'", "Error k.c 5 0 undefined reference to `f'"),
            ("error: line 12: Invalid opcode", "Error  12 0 line 12: Invalid opcode"),
            ("Build failed with error code: -11", "Unknown  0 0 Build failed with error code: -11"),
        ] {
            let Diagnostic { severity, file, line, column, message, .. } = Diagnostic::parse(line).remove(0);
            let (file, line, column) = (file.unwrap_or_default(), line.unwrap_or(0), column.unwrap_or(0));
            assert_eq!(format!("{severity:?} {} {line} {column} {message}", file.display()), expected);
        }
    }

    #[test]
    fn excerpts_and_notes_stay_with_their_message() {
        let (context, first) = (
            "In file included from k.cl:1:\n",
            "a.h:2:1: warning: old\n12345 | f(); // a: error: b\na.h:1:1: note: see: error: this\n",
        );
        let all = Diagnostic::parse(&format!("{context}{first}k.cl:4:1: error: bad\n1 error generated.\n"));
        let texts: Vec<_> = all.iter().map(|one| (&*one.context, &*one.text)).collect();
        assert_eq!(texts, [(context, first), ("", "k.cl:4:1: error: bad\n")]);
    }
}
