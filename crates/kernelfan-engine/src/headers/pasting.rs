//! Notices a built-in such as `__has_include` that no file spells out, because `##` joins it from pieces.

/// The built-ins that look for a file without leaving a trace in the depfile. `__has_include_next` starts with the first.
/// They act only in an `#if`, which no word of ordinary code can reach.
const TESTS: [&str; 2] = ["__has_include", "__has_embed"];
const CLOCKS: [&str; 3] = ["__DATE__", "__TIME__", "__TIMESTAMP__"];
/// Large libraries pass every single letter to some macro, so with more pieces than this, no source would be cached.
const MOST_PIECES: usize = 4;

/// The identifiers of a file that are a part of one of those words, and that stand where they could be pasted.
#[derive(Debug, Default)]
pub(super) struct Pieces([Vec<&'static str>; 2]);

impl Pieces {
    /// `macro_lines` are the conditions and definitions in `code`.
    pub(super) fn of(code: &[u8], macro_lines: &str) -> Self {
        Self([pieces(macro_lines.as_bytes(), &TESTS), pieces(code, &CLOCKS)])
    }
}

fn pieces(code: &[u8], words: &[&'static str]) -> Vec<&'static str> {
    let is_word = |byte: &&u8| byte.is_ascii_alphanumeric() || **byte == b'_';
    let mut pieces = Vec::new();
    // A piece is a macro's argument, an operand of `##`, or the end of a macro's body.
    let ends = memchr::memchr3_iter(b',', b')', b'#', code).chain(memchr::memchr2_iter(b'\n', b'\r', code));
    for before in ends.map(|end| trim_blanks(&code[..end])) {
        let length = before.iter().rev().take(TESTS[0].len() + 1).take_while(is_word).count();
        let Ok(name) = str::from_utf8(&before[before.len() - length..]) else { continue };
        let piece =
            |word: &&'static str| word.find(name).filter(|_| name != *word).map(|at| &word[at..at + length]);
        if length > 0 && !pieces.contains(&name) {
            pieces.extend(words.iter().find_map(piece));
        }
    }
    pieces
}

/// Line ends stay, so that a run of empty lines is not searched again for each of them.
fn trim_blanks(text: &[u8]) -> &[u8] {
    let blanks = text.iter().rev().take_while(|byte| matches!(byte, b' ' | b'\t' | 0)).count();
    &text[..text.len() - blanks]
}

/// The first word that these pieces can spell.
pub(super) fn possible_word<'a>(files: impl Iterator<Item = &'a Pieces> + Clone) -> Option<&'static str> {
    [&TESTS[..], &CLOCKS].into_iter().enumerate().find_map(|(kind, words)| {
        let mut pieces: Vec<_> = files.clone().flat_map(|pieces| &pieces.0[kind]).copied().collect();
        pieces.sort_unstable();
        pieces.dedup();
        words.iter().copied().find(|word| can_spell(word, &pieces, MOST_PIECES))
    })
}

fn can_spell(word: &str, pieces: &[&str], most: usize) -> bool {
    let rests = || pieces.iter().filter_map(|piece| word.strip_prefix(piece));
    word.is_empty() || most > 0 && rests().any(|rest| can_spell(rest, pieces, most - 1))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::headers::directives::Directives;

    #[test]
    fn pieces_count_across_files_and_a_whole_word_is_none() {
        let word = |files: &[&str]| {
            let pieces: Vec<_> = files.iter().map(|text| Directives::scan(text.as_bytes()).pieces).collect();
            possible_word(pieces.iter())
        };
        assert_eq!(word(&["#if CAT(__has_, include)(<a>)\n"]), Some("__has_include"));
        assert_eq!(word(&["#define HAS(x) __has_ ## x\n", "#if HAS(embed)(<a>)\n"]), Some("__has_embed"));
        assert_eq!(word(&["#define HAS(x) __has_ ## x\n", "int f(bool embed, bool include);\n"]), None);
        assert_eq!(word(&["#define WRAP(x) __##x##__\n", "auto a = WRAP(DATE);\n"]), Some("__DATE__"));
        assert_eq!(word(&["#include <a>\n#if defined(__has_include)\nf(__has_, _, D, A, T, E);\n"]), None);
    }
}
