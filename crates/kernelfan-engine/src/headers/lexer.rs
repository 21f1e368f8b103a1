//! Takes the comments out of a C-family source, in every way that some compiler might.
//!
//! Whether `/*` opens a comment depends on the compiler, the language's version and whether an `#if` is being skipped:
//! think of `#warning see a/*.h`, `1'000 /* ' */` or `R"(/*)"`. None of that is known here. So a line that can be read in
//! several ways is read in all of them, and reading goes on from each place where one of them ends. A compiler's own
//! reading is always among those, and so no directive is missed.

use std::collections::BTreeSet;

use memchr::{memchr, memchr2, memchr3, memmem};

/// A source counts as too ambiguous once this many times its length has been read, which keeps the time linear.
const MOST_PASSES: usize = 64;
const LONGEST_RAW_DELIMITER: usize = 16;

/// Every reading of every line, one after another and without comments. `None` if there are too many.
pub(super) fn code(source: &[u8]) -> Option<Vec<u8>> {
    let mut texts = vec![Spliced::new(source, Splices::Clang)];
    let translated = memmem::find(source, b"??").map(|_| without_trigraphs(source));
    let splices_differ = memchr(0, source).is_some() || memmem::find(source, b"\n\r").is_some();
    for source in [source].into_iter().chain(translated.as_deref()) {
        for splices in
            [Splices::Clang, Splices::Gcc].into_iter().filter(|_| splices_differ || translated.is_some())
        {
            let text = Spliced::new(source, splices);
            if !texts.contains(&text) {
                texts.push(text);
            }
        }
    }
    let mut code = Vec::with_capacity(source.len());
    texts.iter().try_for_each(|text| Reader::new(text, &mut code).read_all())?;
    Some(code)
}

fn without_trigraphs(mut source: &[u8]) -> Vec<u8> {
    let mut text = Vec::with_capacity(source.len());
    loop {
        let (byte, length) = match source {
            [] => return text,
            [b'?', b'?', last, ..] => {
                memchr(*last, b"/='()<>!-").map_or((b'?', 1), |at| (b"\\#^[]{}|~"[at], 3))
            }
            [byte, ..] => (*byte, 1),
        };
        text.push(byte);
        source = &source[length..];
    }
}

/// Clang takes LF CR for one line end. GCC allows NULs between the backslash and the line's end.
#[derive(Clone, Copy, PartialEq)]
enum Splices {
    Clang,
    Gcc,
}

/// A text in which each line that ends in a backslash has been joined to the next.
#[derive(PartialEq)]
struct Spliced {
    text: Vec<u8>,
    /// The positions in `text` before which lines were joined.
    joints: Vec<usize>,
}

impl Spliced {
    fn new(mut source: &[u8], splices: Splices) -> Self {
        let (mut text, mut joints) = (Vec::with_capacity(source.len()), Vec::new());
        let is_blank =
            |byte: &&u8| matches!(byte, b' ' | b'\t' | 0x0b | 0x0c) || **byte == 0 && splices == Splices::Gcc;
        while let Some(at) = memchr(b'\\', source) {
            let line_end = at + 1 + source[at + 1..].iter().take_while(is_blank).count();
            let next_line = match source[line_end..] {
                [b'\r', b'\n', ..] => Some(line_end + 2),
                [b'\n', b'\r', ..] if splices == Splices::Clang => Some(line_end + 2),
                [b'\n' | b'\r', ..] => Some(line_end + 1),
                _ => None,
            };
            text.extend_from_slice(&source[..if next_line.is_some() { at } else { line_end }]);
            joints.extend(next_line.map(|_| text.len()));
            source = &source[next_line.unwrap_or(line_end)..];
        }
        text.extend_from_slice(source);
        Self { text, joints }
    }
}

/// An ambiguity that compilers resolve in different ways.
#[derive(Clone, Copy, PartialEq)]
enum Question {
    /// The language has digit separators, so the quote in `1'000` opens no literal.
    DigitSeparators,
    /// The language is C89, where `//` opens no comment.
    NoLineComments,
    /// The message of a `#warning` or its like is plain text.
    MessageIsText,
    /// The rest of the line from here is plain text.
    RestIsText(usize),
    /// This place is inside a header's name, where backslashes and comment marks mean nothing.
    HeaderName(usize),
    /// The quote here starts a raw string.
    RawString(usize),
    /// The delimiter of the raw string here is read as by GCC, which allows less and recovers at a later place.
    StrictDelimiter(usize),
    /// The quote here is part of an odd number, such as `1.e'1`.
    InNumber(usize),
}

struct Reader<'a> {
    source: &'a Spliced,
    code: &'a mut Vec<u8>,
    /// Where in `code` the current line starts.
    line: usize,
    /// Where in `code` the last literal ends.
    after_literal: usize,
    /// The answers that make up the current reading of the line.
    answers: Vec<(Question, bool)>,
    /// The last search for `*/`: from where, and where the comment ends.
    comment: (usize, usize),
    budget: usize,
}

impl<'a> Reader<'a> {
    fn new(source: &'a Spliced, code: &'a mut Vec<u8>) -> Self {
        let budget = MOST_PASSES * (source.text.len() + 4096);
        Self {
            source,
            code,
            line: 0,
            after_literal: 0,
            answers: Vec::new(),
            comment: (usize::MAX, 0),
            budget,
        }
    }

    fn read_all(mut self) -> Option<()> {
        let mut starts = BTreeSet::from([0]);
        while let Some(start) = starts.pop_first().filter(|start| *start < self.source.text.len()) {
            loop {
                starts.insert(self.read_line(start)? + 1);
                self.code.push(b'\n');
                // Backtracks: the next reading answers yes to the last question that this one answered no, and
                // asks the later ones again.
                while self.answers.pop_if(|(_, answer)| *answer).is_some() {}
                let Some((_, answer)) = self.answers.last_mut() else { break };
                *answer = true;
            }
        }
        Some(())
    }

    fn ask(&mut self, question: Question) -> bool {
        self.budget = self.budget.saturating_sub(self.answers.len());
        let known = self.answers.iter().find(|(asked, _)| *asked == question).map(|(_, answer)| *answer);
        known.unwrap_or_else(|| {
            self.answers.push((question, false));
            false
        })
    }

    /// Copies one line, which comments and raw strings may carry over several, and returns where it ends.
    fn read_line(&mut self, mut at: usize) -> Option<usize> {
        let text = &self.source.text[..];
        (self.line, self.after_literal) = (self.code.len(), self.code.len());
        loop {
            let end = memchr2(b'\n', b'\r', &text[at..]).map_or(text.len(), |length| at + length);
            self.budget = self.budget.checked_sub(end - at + 1)?;
            // Past the last slash, and with no raw string, every reading of the rest is the same.
            let last_mark = memchr::memrchr(b'/', &text[at..end]).map(|offset| at + offset);
            let has_raw = memmem::find(&text[at..end], b"R\"").is_some();
            while at <= end {
                let is_marked = has_raw || last_mark.is_some_and(|last| at <= last);
                let mark = memchr3(b'/', b'"', b'\'', &text[at..end]).filter(|_| is_marked);
                let mark = mark.map_or(end, |offset| at + offset);
                self.code.extend_from_slice(&text[at..mark]);
                if mark == end {
                    return Some(end);
                }
                let (next, is_comment) = self.token(mark, end);
                let blank: &[u8] = if self.code.ends_with(b" ") { b"" } else { b" " };
                self.code.extend_from_slice(if is_comment { blank } else { &text[mark..next] });
                self.budget = self.budget.checked_sub(if is_comment { 1 } else { next - mark })?;
                if text[mark] != b'/' && next > mark + 1 {
                    self.after_literal = self.code.len();
                }
                at = next;
            }
        }
    }

    /// Where the token ends that starts with the slash or quote at `at`, and whether it is a comment.
    fn token(&mut self, at: usize, end: usize) -> (usize, bool) {
        let rest = &self.source.text[at..end];
        let keyword = self.keyword();
        let is_message = matches!(keyword, Some(Keyword::Message));
        if is_message && self.ask(Question::MessageIsText) {
            return (end, false);
        }
        if let Some(Keyword::Other) = keyword
            && let Some(length) = self.header_name_length(rest)
            && self.ask(Question::HeaderName(at))
        {
            return (at + length, false);
        }
        match rest {
            [b'/', b'*', ..] => (self.comment_end(at + 2), true),
            [b'/', b'/', ..] => {
                let is_division = memmem::find(rest, b"/*").is_some() && self.ask(Question::NoLineComments);
                if is_division { (at + 1, false) } else { (end, true) }
            }
            [b'/', ..] => (at + 1, false),
            [b'"', ..] if self.code.ends_with(b"R") && self.ask(Question::RawString(at)) => {
                // GCC ends a directive at its line's end even so.
                let is_cut = keyword.is_some() && self.ask(Question::RestIsText(at));
                (self.raw_end(at).min(if is_cut { end } else { usize::MAX }), false)
            }
            [b'\'', next, ..] if self.is_in_number(at, *next) => (at + 1, false),
            _ => match literal_length(rest) {
                Some(length) => (at + length, false),
                None => {
                    self.budget = self.budget.saturating_sub(rest.len());
                    (if self.ask(Question::RestIsText(at)) { end } else { at + 1 }, false)
                }
            },
        }
    }

    /// The kind of directive that the current line is, as far as it has been read.
    fn keyword(&mut self) -> Option<Keyword> {
        let line = &self.code[self.line..];
        let directive = after_hash(line);
        let rest = directive.unwrap_or(line);
        self.budget = self.budget.saturating_sub(line.len() - skip_blanks(rest).len());
        let is_mark = |rest: &[u8]| skip_blanks(rest).starts_with(b"mark");
        Some(match skip_blanks(directive?) {
            name if name.starts_with(b"warning") || name.starts_with(b"error") => Keyword::Message,
            name if name.strip_prefix(b"pragma").is_some_and(is_mark) => Keyword::Message,
            name if name.starts_with(b"define") => Keyword::Define,
            _ => Keyword::Other,
        })
    }

    /// How much of `rest` would belong to a header's name, if that changes how it is read.
    fn header_name_length(&mut self, rest: &[u8]) -> Option<usize> {
        let before = &self.code[self.after_literal..];
        self.budget = self.budget.saturating_sub((before.len() + rest.len()) / 16);
        let is_in_angles = memchr::memrchr2(b'<', b'>', before).is_some_and(|last| before[last] == b'<');
        match memchr(b'>', rest).filter(|_| is_in_angles) {
            // The slash in `<sys/types.h>` is read alike either way.
            Some(_) if rest[0] == b'/' && !matches!(rest.get(1), Some(b'/' | b'*')) => None,
            Some(close) => Some(close + 1),
            None if rest[0] == b'"' => memchr(b'"', &rest[1..])
                .filter(|close| rest[..=*close].contains(&b'\\'))
                .map(|close| close + 2),
            None => None,
        }
    }

    fn is_in_number(&mut self, at: usize, next: u8) -> bool {
        let is_word =
            |byte: &u8| byte.is_ascii_alphanumeric() || matches!(byte, b'_' | b'\'' | b'$' | 0x80..);
        let before = &self.code[self.after_literal..];
        let (others, word) =
            before.split_at(before.iter().rposition(|byte| !is_word(byte)).map_or(0, |last| last + 1));
        self.budget = self.budget.saturating_sub(word.len());
        let may_continue = matches!(others, [.., b'.'] | [.., b'e' | b'E' | b'p' | b'P', b'+' | b'-']);
        match word.first().is_some_and(u8::is_ascii_digit) {
            true if next.is_ascii_alphanumeric() || next == b'_' => self.ask(Question::DigitSeparators),
            is_number => (is_number || may_continue) && is_word(&next) && self.ask(Question::InNumber(at)),
        }
    }

    fn comment_end(&mut self, from: usize) -> usize {
        let text = &self.source.text;
        // Many readings may open a comment that ends at the same far place.
        if !(self.comment.0 <= from && from + 2 <= self.comment.1) {
            let end = memmem::find(&text[from..], b"*/").map_or(text.len(), |offset| from + offset + 2);
            self.comment = (from, end);
        }
        self.comment.1
    }

    fn raw_end(&mut self, at: usize) -> usize {
        let Spliced { text, joints } = self.source;
        let has_joint = |start: usize, end: usize| {
            joints.get(joints.partition_point(|joint| *joint <= start)).is_some_and(|joint| *joint < end)
        };
        let is_allowed = |byte: &&u8| byte.is_ascii_graphic() && !b"()\\".contains(byte);
        let open = at + 1 + text[at + 1..].iter().take(LONGEST_RAW_DELIMITER).take_while(is_allowed).count();
        // A bad delimiter is an error, except in a skipped block. Compilers recover at the next quote.
        let after_quote = |from: usize| {
            text.get(from..)
                .and_then(|rest| memchr(b'"', rest))
                .map_or(text.len(), |offset| from + offset + 1)
        };
        let strict = memchr3(b'$', b'@', b'`', &text[at..open]).map_or(open, |offset| at + offset);
        if text.get(strict) != Some(&b'(') && self.ask(Question::StrictDelimiter(at)) {
            return after_quote(strict + 1);
        }
        if text.get(open) != Some(&b'(') || has_joint(at, open + 1) {
            return after_quote(at + 1);
        }
        // Inside a raw string, a backslash joins no lines.
        let close = [b")", &text[at + 1..open], b"\""].concat();
        let mut starts = memmem::find_iter(&text[open..], &close).map(|offset| open + offset);
        starts
            .find(|&start| !has_joint(start, start + close.len()))
            .map_or(text.len(), |start| start + close.len())
    }
}

enum Keyword {
    /// Clang takes the rest of the line for text, unless the line is being skipped. GCC never does.
    Message,
    Define,
    /// May have a header's name in it.
    Other,
}

/// Skips all that any compiler takes for white space: also NULs, a byte order mark and Unicode's spaces.
fn skip_blanks(text: &[u8]) -> &[u8] {
    &text[text.iter().position(u8::is_ascii_graphic).unwrap_or(text.len())..]
}

/// What follows the `#` of a directive.
pub(super) fn after_hash(line: &[u8]) -> Option<&[u8]> {
    let line = skip_blanks(line);
    line.strip_prefix(b"#").or_else(|| line.strip_prefix(b"%:")).map(skip_blanks)
}

/// The length of the literal that opens `text`, if it is closed.
fn literal_length(text: &[u8]) -> Option<usize> {
    let mut at = 1;
    loop {
        at += memchr2(text[0], b'\\', text.get(at..)?)?;
        if text[at] == text[0] {
            return Some(at + 1);
        }
        at += 2;
    }
}
