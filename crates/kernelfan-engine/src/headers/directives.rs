//! Finds in one C-family file everything that could make a compiler look for another file or read the clock. It
//! evaluates no `#if`, so it may find too much, but never too little.

use memchr::memmem;

use super::lexer;
use super::pasting::Pieces;

/// The operand of an `#include` or a `__has_include`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Operand {
    Name(Name),
    /// A macro without arguments.
    Macro(String),
    /// Anything else, which only a preprocessor could work out.
    Computed,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Name {
    pub(crate) text: String,
    pub(crate) is_quoted: bool,
}

impl Operand {
    /// Reads the operand at the start of `text`.
    pub(crate) fn parse(text: &str) -> Self {
        let text = text.trim_start();
        for (open, close) in [('"', '"'), ('<', '>')] {
            if let Some((name, rest)) = text.strip_prefix(open).and_then(|rest| rest.split_once(close)) {
                // A name that is not UTF-8 has already been converted lossily. GCC treats a word right
                // after a name as its suffix.
                if name.contains(char::REPLACEMENT_CHARACTER) || rest.starts_with(is_identifier) {
                    return Self::Computed;
                }
                return Self::Name(Name { text: name.into(), is_quoted: open == '"' });
            }
        }
        match split_identifier(text) {
            (name, _) if is_predefined(name) => Self::Computed,
            (name, rest)
                if !name.is_empty() && matches!(rest.trim_start().chars().next(), None | Some(')')) =>
            {
                Self::Macro(name.into())
            }
            _ => Self::Computed,
        }
    }
}

#[derive(Debug, Default)]
pub(crate) struct Directives {
    /// The flag is true for `#include_next`, whose search may start anywhere on the path.
    pub(crate) includes: Vec<(Operand, bool)>,
    /// Each `#if`, `#elif` and `#define`, a line each, without the `#`. Other code with a `__has_include` in it
    /// follows the word `code`.
    pub(crate) macro_lines: String,
    /// Names `__DATE__` or `__TIME__`.
    pub(crate) reads_clock: bool,
    /// It has `#pragma once`.
    pub(crate) is_once: bool,
    /// It has an `#import`, which treats any file as if it had `#pragma once`.
    pub(crate) imports: bool,
    /// A construct that reads something which no depfile lists.
    pub(crate) untracked: Option<&'static str>,
    pub(super) pieces: Pieces,
}

impl Directives {
    pub(crate) fn scan(source: &[u8]) -> Self {
        let Some(code) = lexer::code(source) else {
            return Self { untracked: Some("text that can be read in too many ways"), ..Self::default() };
        };
        let has = |word: &str| memmem::find(&code, word.as_bytes()).is_some();
        let mut found = Self {
            reads_clock: has("__DATE__") || has("__TIME__"),
            untracked: ["__TIMESTAMP__", "GCC dependency", "clang dependency"]
                .into_iter()
                .find(|word| has(word))
                .or_else(|| assembler_include(&code)),
            is_once: has("\"once\""),
            ..Self::default()
        };
        let (mut start, has_tests) = (0, has("__has_include"));
        for end in memchr::memchr2_iter(b'\n', b'\r', &code) {
            let line = &code[std::mem::replace(&mut start, end + 1)..end];
            let Some(directive) = lexer::after_hash(line) else {
                // GCC 12 also evaluates a `__has_include` outside a directive.
                if has_tests && memmem::find(line, b"__has_include").is_some() {
                    found.macro_lines.extend([
                        "code ",
                        &String::from_utf8_lossy(line).replace('\0', " "),
                        "\n",
                    ]);
                }
                continue;
            };
            let directive = String::from_utf8_lossy(directive).replace('\0', " ");
            let (keyword, rest) = split_identifier(&directive);
            let pragma = || rest.split_whitespace().take(2);
            match keyword {
                "include" | "import" | "include_next" => {
                    found.includes.push((Operand::parse(rest), keyword == "include_next"));
                    found.imports |= keyword == "import";
                }
                "embed" => found.untracked = Some("#embed"),
                "pragma"
                    if pragma()
                        .any(|word| word.starts_with("dependency") || word.starts_with("include_alias")) =>
                {
                    found.untracked = Some("a #pragma that names a file");
                }
                "pragma" => found.is_once |= pragma().any(|word| word == "once"),
                "if" | "elif" | "define" => found.macro_lines.extend([keyword, " ", rest.trim(), "\n"]),
                _ => {}
            }
        }
        found.pieces = Pieces::of(&code, &found.macro_lines);
        let asks_to_embed =
            found.macro_lines.split("__has_embed").skip(1).any(|after| after.trim_start().starts_with('('));
        found.untracked = found.untracked.or(asks_to_embed.then_some("__has_embed"));
        found
    }

    /// Each place in the macro lines where `word` stands as an identifier.
    pub(crate) fn mentions<'a>(&'a self, word: &'a str) -> impl Iterator<Item = Mention<'a>> {
        let lines = &self.macro_lines;
        memmem::find_iter(lines.as_bytes(), word.as_bytes()).filter_map(move |at| {
            let (before, after) = (&lines[..at], &lines[at + word.len()..]);
            if before.ends_with(is_identifier) || after.starts_with(is_identifier) {
                return None;
            }
            let start = before.rfind('\n').map_or(0, |newline| newline + 1);
            let after = &after[..after.find('\n')?];
            Some(Mention {
                line: &lines[start..at + word.len() + after.len()],
                before: &before[start..],
                after,
            })
        })
    }
}

/// A macro line, and its text on either side of a word.
pub(crate) struct Mention<'a> {
    pub(crate) line: &'a str,
    pub(crate) before: &'a str,
    pub(crate) after: &'a str,
}

/// A parsed `define` line.
pub(crate) struct Definition<'a> {
    pub(crate) name: &'a str,
    pub(crate) parameters: Option<&'a str>,
    pub(crate) body: &'a str,
}

impl<'a> Definition<'a> {
    pub(crate) fn parse(line: &'a str) -> Option<Self> {
        let (name, rest) = split_identifier(line.strip_prefix("define ")?);
        if name.is_empty() {
            return None;
        }
        Some(match rest.strip_prefix('(').and_then(|rest| rest.split_once(')')) {
            Some((parameters, body)) => Self { name, parameters: Some(parameters), body },
            None => Self { name, parameters: None, body: rest },
        })
    }
}

pub(super) fn is_identifier(char: char) -> bool {
    char.is_alphanumeric() || matches!(char, '_' | '$')
}

/// Whether a compiler may define this word by itself, as it does `__FILE__`.
pub(super) fn is_predefined(word: &str) -> bool {
    word.starts_with("__") && word.ends_with("__") && word != "__VA_ARGS__"
        || matches!(word, "linux" | "unix")
}

fn split_identifier(text: &str) -> (&str, &str) {
    text.split_at(text.find(|char| !is_identifier(char)).unwrap_or(text.len()))
}

/// An assembler's directive that reads a file, as inline assembly spells it inside a string.
fn assembler_include(code: &[u8]) -> Option<&'static str> {
    let starts = |text: &[u8], word: &str| {
        text.get(..word.len()).is_some_and(|own| own.eq_ignore_ascii_case(word.as_bytes()))
    };
    let dots = [b".i", b".I", b".\""].into_iter().flat_map(|start| memmem::find_iter(code, start));
    dots.map(|at| joined_literals(&code[at..])).find_map(|text| {
        // Unlike a method of this name, the directive is followed by blanks, perhaps escaped, and a quote.
        let is_quote_next =
            || text[".include".len()..].iter().find(|byte| !b" \t\\tx019".contains(byte)) == Some(&b'"');
        starts(&text, ".incbin")
            .then_some(".incbin")
            .or((starts(&text, ".include") && is_quote_next()).then_some(".include"))
    })
}

/// The start of `text`, with the strings that a directive's name may be split over joined into one.
fn joined_literals(mut text: &[u8]) -> Vec<u8> {
    const LONGEST_NAME: usize = ".include".len();
    const LONGEST_GAP: usize = 256;
    let mut joined = Vec::new();
    while let Some((&first, rest)) = text.split_first().filter(|_| joined.len() < LONGEST_GAP) {
        let gap = rest.iter().take(LONGEST_GAP).take_while(|byte| byte.is_ascii_whitespace()).count();
        text = match &rest[gap..] {
            [b'"', next @ ..] if first == b'"' && joined.len() < LONGEST_NAME => next,
            _ => {
                joined.push(first);
                rest
            }
        };
    }
    joined
}

#[cfg(test)]
mod tests {
    use super::*;

    fn names(source: &str) -> Vec<String> {
        let shown = |(operand, _): (Operand, bool)| match operand {
            Operand::Name(name) => name.text,
            Operand::Macro(name) => format!("macro {name}"),
            Operand::Computed => "computed".into(),
        };
        Directives::scan(source.as_bytes()).includes.into_iter().map(shown).collect()
    }

    #[test]
    fn includes_are_found_however_they_are_spelled() {
        let source = "\u{feff}#include <a.h>\r\n  # /* c */ inc\\\r\nlude \"b c.h\"\n%:include_next<d.h>\n\
                      #include NAME // why\n#include STR(x)\n";
        assert_eq!(names(source), ["a.h", "b c.h", "d.h", "macro NAME", "computed"]);
    }

    #[test]
    fn comments_hide_includes_and_literals_do_not_open_comments() {
        let source = "/*\n#include <no.h>\n*/ char *a = \"/*\", b = '\"';\n#include <one.h>\n\
                      auto c = R\"x(\n/*\n)x\"; int d = 1'000;\n#include <two.h>\n// */";
        assert_eq!(names(source), ["one.h", "two.h"]);
    }

    #[test]
    fn a_comment_that_some_compiler_would_not_see_hides_nothing() {
        for line in [
            "#warning move this to tune/*.h",
            "#error /*",
            "#pragma mark /*",
            "#include <a/*b.h>",
            "#if __has_include(<a/*b.h>)",
            "#include \"a\\\" \"/*\"",
            "don't /*",
            "\"open /*",
            "1'0 '/*'",
            "1'/*'",
            "R\"(\")/*\"",
            "R\"x(\" /* )x\"",
            "R\"(\n)\\\n\" /* )\"",
            "R\"*\"/*\")R\"(",
            "R\"$(\"",
            "a //* */ b /* */",
            "/* *??/\n/",
            "/* *\\ \r/",
            "\"??/\" /*\"",
            "a ??' '/*'",
            "// \\\n\r",
        ] {
            let found = names(&format!("{line}\n#include <seen.h>\n/* */"));
            assert!(found.contains(&"seen.h".into()), "{line}: {found:?}");
        }
    }

    #[test]
    fn what_reads_files_behind_the_depfile_s_back_is_found() {
        let untracked = |source: &str| Directives::scan(source.as_bytes()).untracked;
        for source in [
            r#"asm(".include \"a\"");"#,
            r#"asm(".include\t\"a\"");"#,
            "asm(\".INCLUDE\t\" NAME);",
            r#"asm(".IncBin\"a\"");"#,
            "asm(\".inc\"\n \"bin \" NAME);",
            "#if __has_embed (<a>)",
            "#pragma GCC  dependency <a>",
        ] {
            assert!(untracked(source).is_some(), "{source}");
        }
        assert_eq!(untracked("options.include(\"a\"); x.include = \"b\"; // .incbin"), None);
    }

    #[test]
    fn a_text_with_endless_readings_is_given_up_and_a_long_plain_one_is_not() {
        let untracked = |source: String| Directives::scan(source.as_bytes()).untracked;
        assert!(untracked("R\"(a)\" ".repeat(100) + "//").is_some());
        assert_eq!(untracked("/*/".repeat(30_000)), None);
        assert_eq!(
            untracked("//***\n#warning /*\n".repeat(5000) + &"1'000, \"a/b\", ".repeat(5000) + "//"),
            None
        );
    }

    #[test]
    fn the_clock_counts_in_code_only() {
        assert!(Directives::scan(b"char t[] = __TIME__;").reads_clock);
        assert!(!Directives::scan(b"// __DATE__").reads_clock);
    }
}
