//! Follows a shader's includes, and drops its comments and the branches that are surely not taken. A condition that depends
//! on the compiler's own macros stays, with all of its branches.

use rustc_hash::FxHashMap;

use super::Include;
use super::expression::evaluate;

const DEEPEST_INCLUDE: usize = 32;
/// The compiler refuses a word or a string that is twice as long.
const LONGEST_TOKEN: usize = 500;
const MOST_LINES: usize = 200_000;

pub(super) struct Line {
    /// Without comments, and with single spaces.
    pub(super) text: String,
    /// False inside a condition that stays.
    pub(super) is_certain: bool,
}

/// What is known of a macro. One that has no entry is not defined, unless the compiler defines it.
#[derive(Clone)]
pub(super) enum Macro {
    /// With its text, unless it takes arguments.
    Defined(Option<String>),
    Unknown,
}

#[derive(Clone, Copy, PartialEq)]
enum Branch {
    Taken,
    /// A later one may be taken.
    Waiting,
    Skipped,
    Unknown,
}

pub(super) struct Reader {
    pub(super) lines: Vec<Line>,
    pub(super) oddities: Vec<String>,
    macros: FxHashMap<String, Macro>,
    /// Each open condition's present branch, and whether that is its `#else`.
    open: Vec<(Branch, bool)>,
    lines_read: usize,
    open_brackets: isize,
}

impl Reader {
    pub(super) fn read(path: &str, text: &str, defines: &[String], include: Include) -> Option<Self> {
        let (lines, oddities, macros, open) = Default::default();
        let mut reader = Self { lines, oddities, macros, open, lines_read: 0, open_brackets: 0 };
        for define in defines {
            reader.define(&define.replacen('=', " ", 1), true)?;
        }
        reader.file(path, text, 0, include).map(|()| reader)
    }

    fn file(&mut self, path: &str, text: &str, depth: usize, include: Include) -> Option<()> {
        // The compiler finds the version without its lexer, and not every version may continue a line.
        let is_delicate =
            |line: &&str| line.contains('#') && line.contains("version") || line.ends_with('\\');
        self.oddities.extend(text.lines().filter(is_delicate).map(String::from));
        let (outer, mut has_text) = (self.open.len(), false);
        for line in without_comments(text)?
            .lines()
            .map(|line| Vec::from_iter(line.split_ascii_whitespace()).join(" "))
        {
            self.lines_read += 1;
            let directive = line.strip_prefix('#').map(str::trim_start);
            let keyword = directive.and_then(|rest| tokens(rest).next()).unwrap_or_default();
            let rest = directive.unwrap_or_default()[keyword.len()..].trim_start();
            let is_skipped =
                self.open.iter().any(|(branch, _)| matches!(branch, Branch::Waiting | Branch::Skipped));
            let is_certain = self.open.iter().all(|(branch, _)| *branch != Branch::Unknown);
            let has_begun = has_text;
            has_text |= !line.is_empty();
            // No directive may stand among a macro's arguments.
            if let Some(before) = self.lines.last().filter(|_| directive.is_some() && self.open_brackets != 0)
            {
                self.oddities.push(format!("#{keyword} after {}", before.text));
            }
            let is_kept = match keyword {
                _ if self.lines_read > MOST_LINES => return None,
                // It must come first, and for ES even before any comment.
                "version" if has_begun || depth > 0 || rest.ends_with("es") => return None,
                "elif" | "else" | "endif" if self.open.len() == outer => return None,
                "if" | "ifdef" | "ifndef" | "elif" | "else" | "endif" => {
                    self.condition(keyword, rest, is_skipped)?
                }
                _ if is_skipped => false,
                "include" => {
                    let quoted = |open, close| {
                        rest.strip_prefix(open)?
                            .strip_suffix(close)
                            .filter(|name: &&str| !name.contains(['"', '>', ' ']))
                    };
                    let name = quoted('"', '"')
                        .or(quoted('<', '>'))
                        .filter(|_| is_certain && depth < DEEPEST_INCLUDE)?;
                    let (header, text) = include(path, name, rest.starts_with('"'))?;
                    self.file(&header, &text, depth + 1, include)?;
                    continue;
                }
                "define" => self.define(rest, is_certain).map(|()| true)?,
                "undef" => {
                    self.macros.remove(rest);
                    self.macros.extend((!is_certain).then(|| (rest.into(), Macro::Unknown)));
                    true
                }
                _ => !line.is_empty(),
            };
            if is_kept {
                let count = |bracket| line.matches(bracket).count() as isize;
                self.open_brackets += if directive.is_some() { 0 } else { count('(') - count(')') };
                let text = if keyword == "define" { format!("#define {rest}") } else { line };
                self.lines.push(Line { text, is_certain });
            } else if line.len() > LONGEST_TOKEN {
                self.oddities.push(line);
            } else {
                self.oddities.extend(tokens(&line).filter(|token| is_odd(token)).map(String::from));
            }
        }
        (self.open.len() == outer).then_some(())
    }

    fn define(&mut self, definition: &str, is_certain: bool) -> Option<()> {
        let name = tokens(definition).next()?;
        let text = Some(&definition[name.len()..]).filter(|rest| !rest.starts_with('('));
        self.macros.insert(
            name.into(),
            if is_certain { Macro::Defined(text.map(Into::into)) } else { Macro::Unknown },
        );
        Some(())
    }

    /// Gives whether the directive stays in the text.
    fn condition(&mut self, keyword: &str, rest: &str, is_skipped: bool) -> Option<bool> {
        let branch = || match keyword {
            "ifdef" | "ifndef" if tokens(rest).count() != 1 => None,
            "ifdef" => evaluate(&format!("defined {rest}"), &self.macros),
            "ifndef" => evaluate(&format!("!defined {rest}"), &self.macros),
            _ => evaluate(rest, &self.macros),
        };
        let branch = || {
            branch().map_or(Branch::Unknown, |is_true| if is_true { Branch::Taken } else { Branch::Waiting })
        };
        if keyword.starts_with("if") {
            self.open.push((if is_skipped { Branch::Skipped } else { branch() }, false));
            return Some(self.open.last()?.0 == Branch::Unknown);
        }
        let (before, had_else) = self.open.pop()?;
        let now = match (keyword, before) {
            ("else" | "endif", _) if !rest.is_empty() => return None,
            ("endif", _) => return Some(before == Branch::Unknown),
            _ if had_else => return None,
            (_, Branch::Unknown) => Branch::Unknown,
            (_, Branch::Taken | Branch::Skipped) => Branch::Skipped,
            ("else", _) => Branch::Taken,
            // The `#if` that this belongs to has been dropped.
            _ => Some(branch()).filter(|branch| *branch != Branch::Unknown)?,
        };
        self.open.push((now, keyword == "else"));
        Some(now == Branch::Unknown)
    }
}

/// Also joins continued lines. `None` where a string or a backslash makes it unclear what is a comment.
fn without_comments(text: &str) -> Option<String> {
    let (text, mut code) = (text.replace("\r\n", "\n"), String::new());
    let mut rest = &*text;
    while let Some(at) = rest.find(['/', '\\', '"', '\'', '\r', '\0']) {
        code.push_str(&rest[..at]);
        rest = &rest[at..];
        let line = rest.split('\n').next()?;
        let (length, replacement) = match rest.as_bytes() {
            [b'/', b'/', ..] if !line.ends_with('\\') && !line.contains('\r') => (line.len(), " "),
            [b'/', b'*', ..] if !rest[2..2 + rest[2..].find("*/")?].contains('\\') => {
                (rest[2..].find("*/")? + 4, " ")
            }
            [b'/', b'/' | b'*' | b'\\', ..] => return None,
            [b'/', ..] => (1, "/"),
            [b'\\', b'\n', ..]
                if code.rsplit('\n').next()?.starts_with("#define") && code.ends_with([' ', '\t']) =>
            {
                (2, " ")
            }
            [b'"', ..] => {
                let string = &line[..line[1..].find('"')? + 2];
                (
                    string.len(),
                    Some(string).filter(|string| {
                        !string.contains(['\\', '\t', '*'])
                            && !string.contains("//")
                            && !string.contains("  ")
                    })?,
                )
            }
            _ => return None,
        };
        code.push_str(replacement);
        rest = &rest[length..];
    }
    Some(code + rest).filter(|code| code.bytes().all(|byte| matches!(byte, b'\t' | b'\n' | b' '..=b'~')))
}

/// Words, numbers and operators.
pub(super) fn tokens(mut text: &str) -> impl Iterator<Item = &str> {
    std::iter::from_fn(move || {
        text = text.trim_start();
        let first = text.chars().next()?;
        let is_inside =
            |char: char| char.is_ascii_alphanumeric() || char == '_' || char == '.' && first.is_ascii_digit();
        let is_pair = ["##", "&&", "||", "==", "!=", "<=", ">=", "<<", ">>", "++", "--"]
            .iter()
            .any(|pair| text.starts_with(pair));
        let length = text.find(|char| !is_inside(char)).unwrap_or(text.len()).max(if is_pair {
            2
        } else {
            first.len_utf8()
        });
        let token;
        (token, text) = text.split_at(length);
        Some(token)
    })
}

/// Whether the compiler's lexer may complain of it, which it does even in a branch that is not taken.
fn is_odd(token: &str) -> bool {
    let is_within = |text: &str, most: usize, radix: u32| {
        (1..=most).contains(&text.len()) && text.chars().all(|char| char.is_digit(radix))
    };
    let integer = token.trim_end_matches(['u', 'U']);
    let is_plain = is_within(integer, 9, if integer.starts_with('0') { 8 } else { 10 })
        || integer.strip_prefix("0x").is_some_and(|digits| is_within(digits, 8, 16))
        || token.split_once('.').is_some_and(|(whole, part)| {
            is_within(whole, 9, 10) && is_within(part.trim_end_matches('f'), 20, 10)
        });
    token.starts_with(|char: char| char.is_ascii_digit()) && !is_plain
}
