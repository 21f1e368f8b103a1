//! Cuts preprocessed C++ into tokens.

use memchr::{memchr, memmem};

/// The hash of an identifier. If two collide, more is reached.
pub type Name = u64;

/// This is FNV-1a, which is stable, so that names can be stored.
pub(crate) const fn name_of(text: &[u8]) -> Name {
    let (mut hash, mut at) = (0xcbf2_9ce4_8422_2325u64, 0);
    while at < text.len() {
        hash = (hash ^ text[at] as u64).wrapping_mul(0x100_0000_01b3);
        at += 1;
    }
    hash
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Kind {
    /// An identifier or a keyword.
    Word,
    /// A number, a string, a character or a comment.
    Literal,
    /// One character, so `::` is two tokens.
    Punctuation,
    /// A whole line that starts with `#`.
    Directive,
    /// The lexer makes none of these. One stands for a whole run of system headers.
    SystemText,
}

#[derive(Clone, Copy)]
pub(crate) struct Token<'a> {
    pub(crate) kind: Kind,
    pub(crate) text: &'a [u8],
    /// The white space before it: a newline, a space, or zero for none.
    pub(crate) gap: u8,
    /// The offset at which it ends.
    pub(crate) end: usize,
}

impl Token<'_> {
    pub(crate) fn name(&self) -> Option<Name> {
        if let Kind::Word = self.kind { Some(name_of(self.text)) } else { None }
    }

    /// Whether it is a line marker, such as `# 12 "a.h" 1 3`.
    pub(crate) fn is_marker(&self) -> bool {
        matches!((self.kind, self.text), (Kind::Directive, [b'#', b' ', b'0'..=b'9', ..]))
    }

    /// Appends a form of it that keeps `+ +` and `++` apart.
    pub(crate) fn write(&self, bytes: &mut Vec<u8>) {
        bytes.push(self.gap);
        bytes.extend_from_slice(self.text);
    }
}

pub(crate) struct Lexer<'a> {
    text: &'a [u8],
    at: usize,
}

impl<'a> Lexer<'a> {
    pub(crate) fn new(text: &'a [u8]) -> Self {
        Self { text, at: 0 }
    }

    fn byte(&self, at: usize) -> u8 {
        if at < self.text.len() { self.text[at] } else { 0 }
    }

    fn line_end(&self, from: usize) -> usize {
        memchr(b'\n', &self.text[from..]).map_or(self.text.len(), |length| from + length)
    }

    fn after(&self, from: usize, ending: &[u8]) -> usize {
        memmem::find(&self.text[from..], ending).map_or(self.text.len(), |at| from + at + ending.len())
    }

    fn word_end(&self, mut at: usize) -> usize {
        while at < self.text.len()
            && matches!(self.text[at], b'a'..=b'z' | b'A'..=b'Z' | b'0'..=b'9' | b'_' | b'$' | b'\\' | 0x80..)
        {
            at += 1;
        }
        at
    }

    /// A quote between digits starts no character.
    fn number_end(&self, start: usize) -> usize {
        let mut at = self.word_end(start);
        while self.byte(at) == b'.' || self.byte(at) == b'\'' && self.byte(at + 1).is_ascii_alphanumeric() {
            at = self.word_end(at + 1);
        }
        at
    }

    fn quoted_end(&self, start: usize) -> usize {
        let mut at = start + 1;
        while at < self.text.len() && self.text[at] != self.text[start] && self.text[at] != b'\n' {
            at += if self.text[at] == b'\\' { 2 } else { 1 };
        }
        (at + 1).min(self.text.len())
    }

    fn raw_string_end(&self, quote: usize) -> usize {
        let body = self.after(quote, b"(");
        let delimiter = &self.text[quote + 1..body.max(quote + 2) - 1];
        self.after(body, &[b")", delimiter, b"\""].concat())
    }
}

impl<'a> Iterator for Lexer<'a> {
    type Item = Token<'a>;

    fn next(&mut self) -> Option<Token<'a>> {
        let mut gap = if self.at == 0 { b'\n' } else { 0 };
        while self.at < self.text.len() {
            match self.text[self.at] {
                b'\n' => gap = b'\n',
                b' ' | b'\t' | b'\r' | 0xb | 0xc => gap = if gap == 0 { b' ' } else { gap },
                _ => break,
            }
            self.at += 1;
        }
        let start = self.at;
        if start == self.text.len() {
            return None;
        }
        let (kind, end) = match self.text[start] {
            b'#' if gap == b'\n' => (Kind::Directive, self.line_end(start)),
            b'/' if self.byte(start + 1) == b'/' => (Kind::Literal, self.line_end(start)),
            b'/' if self.byte(start + 1) == b'*' => (Kind::Literal, self.after(start + 2, b"*/")),
            b'"' | b'\'' => (Kind::Literal, self.quoted_end(start)),
            b'0'..=b'9' => (Kind::Literal, self.number_end(start)),
            _ => match self.word_end(start) {
                end if end == start => (Kind::Punctuation, start + 1),
                end if self.byte(end) == b'"'
                    && matches!(&self.text[start..end], b"R" | b"LR" | b"uR" | b"UR" | b"u8R") =>
                {
                    (Kind::Literal, self.raw_string_end(end))
                }
                end => (Kind::Word, end),
            },
        };
        self.at = end;
        Some(Token { kind, text: &self.text[start..end], gap, end })
    }
}

#[cfg(test)]
mod tests {
    use super::Lexer;

    #[test]
    fn braces_and_markers_inside_literals_are_no_tokens() {
        let text = "a::b 1'000.5f '}' \"\\\"{\" u8R\"x(\n# 1 \"a\"\n)\")x\" /* { */ # c\n #pragma once\n";
        let tokens: Vec<_> =
            Lexer::new(text.as_bytes()).map(|token| token.text.escape_ascii().to_string()).collect();
        let expected =
            r#"a|:|:|b|1\'000.5f|\'}\'|\"\\\"{\"|u8R\"x(\n# 1 \"a\"\n)\")x\"|/* { */|#|c|#pragma once"#;
        assert_eq!(tokens.join("|"), expected);
    }
}
