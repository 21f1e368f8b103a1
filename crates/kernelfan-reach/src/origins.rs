//! Follows a text's line markers, to tell the project's own tokens from those of system headers.

use kernelfan_cache::Digest;
use memchr::memmem;
use rustc_hash::{FxHashMap, FxHashSet};

use crate::lexer::{Kind, Lexer, Name, Token, name_of};

/// These can stand where a template's name does. As templates, they would make nearly every declaration a root.
const KEYWORDS: &str = "bool char short int long signed unsigned float double void auto const volatile class struct \
    typename operator decltype sizeof alignof noexcept throw requires true false __attribute__";

/// Where a token came from, without its line and its path.
#[derive(Clone, Copy, Default, PartialEq)]
pub(crate) struct Origin {
    /// Counts the `#include`s that were entered. The source itself has zero.
    pub(crate) inclusion: u32,
    is_system: bool,
    is_toolkits: bool,
    /// The marker has the flag 3, which silences warnings. A system header's macro has it in any file.
    is_silenced: bool,
}

/// A text's tokens, with each run of system headers as one.
#[derive(Default)]
pub(crate) struct Tokens<'a> {
    pub(crate) list: Vec<Token<'a>>,
    pub(crate) origins: Vec<Origin>,
    /// The position of the bracket that closes each opening one.
    pub(crate) partners: Vec<usize>,
    /// The digest of each run of system headers, by its position.
    system_digests: FxHashMap<usize, Digest>,
    pub(crate) system_names: FxHashSet<Name>,
    /// The system's global templates, and its namespaces, which may have more.
    pub(crate) system_templates: FxHashSet<Name>,
    /// The tokens of those system headers that are not the toolkit's.
    pub(crate) libraries: Vec<u8>,
    /// The brackets of the project's tokens do not pair up among themselves, so declarations cannot be told apart.
    pub(crate) is_irregular: bool,
}

/// The system headers since the project's last token.
#[derive(Default)]
struct SystemRun {
    bytes: Vec<u8>,
    open_brackets: isize,
    follows_namespace: bool,
    /// Set from the start of a global template up to its body.
    is_in_template_head: bool,
    /// The token before, if it is a word of such a head and outside of brackets.
    last_word: Option<Name>,
    end: usize,
}

impl<'a> Tokens<'a> {
    /// The files below `toolkit` count as system headers, whatever their markers say.
    pub(crate) fn of(text: &'a [u8], toolkit: &[u8]) -> Self {
        let (mut tokens, mut run) = (Self::default(), SystemRun::default());
        let (mut origin, mut includers, mut inclusions) = (Origin::default(), Vec::new(), 0);
        let mut runtime_folder = None;
        for token in Lexer::new(text) {
            if token.is_marker() {
                let mut parts = token.text.rsplitn(2, |byte| *byte == b'"');
                let (flags, start) = (parts.next().unwrap_or_default(), parts.next());
                let has = |flag: u8| start.is_some() && flags.contains(&flag);
                if has(b'1') {
                    let path = token.text.splitn(2, |byte| *byte == b'"').last().unwrap_or_default();
                    includers.push(origin);
                    inclusions += 1;
                    origin.inclusion = inclusions;
                    // A build system may name the toolkit's headers by another path.
                    if let Some(at) = memmem::find(path, b"/cuda_runtime.h\"").filter(|_| has(b'3')) {
                        runtime_folder.get_or_insert(&path[..=at]);
                    }
                    origin.is_toolkits =
                        [toolkit].into_iter().chain(runtime_folder).any(|folder| path.starts_with(folder));
                    origin.is_system |= has(b'3') || origin.is_toolkits;
                } else if has(b'2') {
                    origin = includers.pop().unwrap_or_default();
                }
                origin.is_silenced = has(b'3');
            } else if origin.is_system {
                tokens.add_system(&mut run, token, origin);
            } else {
                tokens.end_run(&mut run);
                tokens.list.push(token);
                tokens.origins.push(origin);
            }
        }
        tokens.end_run(&mut run);
        tokens.pair_brackets();
        for keyword in KEYWORDS.split_whitespace() {
            tokens.system_templates.remove(&name_of(keyword.as_bytes()));
        }
        tokens
    }

    fn add_system(&mut self, run: &mut SystemRun, token: Token, origin: Origin) {
        if token.gap == b'\n' {
            run.bytes.push(origin.is_silenced as u8);
        }
        token.write(&mut run.bytes);
        if !origin.is_toolkits {
            token.write(&mut self.libraries);
        }
        if run.open_brackets == 0 {
            // A template's name is among the words of its head that one of these follows.
            if run.is_in_template_head && matches!(token.text, b"(" | b"{" | b";" | b":" | b"=") {
                self.system_templates.extend(run.last_word);
            }
            run.is_in_template_head =
                token.text == b"template" || run.is_in_template_head && !matches!(token.text, b"{" | b";");
            run.last_word = token.name().filter(|_| run.is_in_template_head);
        }
        run.end = token.end;
        match (token.kind, token.text[0]) {
            (Kind::Word, _) => {
                let name = name_of(token.text);
                self.system_names.insert(name);
                if run.follows_namespace {
                    self.system_templates.insert(name);
                }
                run.follows_namespace = name == const { name_of(b"namespace") };
            }
            (Kind::Punctuation, b'(' | b'[' | b'{') => {
                (run.open_brackets, run.follows_namespace) = (run.open_brackets + 1, false);
            }
            (Kind::Punctuation, b')' | b']' | b'}') => {
                run.open_brackets -= 1;
                self.is_irregular |= run.open_brackets < 0;
            }
            _ => {}
        }
    }

    fn end_run(&mut self, run: &mut SystemRun) {
        if !run.bytes.is_empty() {
            let run = std::mem::take(run);
            self.is_irregular |= run.open_brackets != 0;
            self.system_digests.insert(self.list.len(), Digest::of(&run.bytes));
            self.list.push(Token { kind: Kind::SystemText, text: b"", gap: b'\n', end: run.end });
            self.origins.push(Origin { inclusion: u32::MAX, is_system: true, ..Origin::default() });
        }
    }

    fn pair_brackets(&mut self) {
        let (mut open, mut before) = (Vec::new(), &b""[..]);
        self.partners = vec![0; self.list.len()];
        for (position, token) in self.list.iter().enumerate() {
            match token.text {
                b"(" | b"[" | b"{" => open.push(position),
                b")" | b"]" | b"}" => match open.pop() {
                    Some(opening) => self.partners[opening] = position,
                    None => self.is_irregular = true,
                },
                // These digraphs are brackets too.
                b">" if token.gap == 0 && matches!(before, b"%" | b":") => self.is_irregular = true,
                _ => {}
            }
            before = token.text;
        }
        self.is_irregular |= !open.is_empty();
    }

    /// The text of the token at `position`, which is empty beyond the end.
    pub(crate) fn text(&self, position: usize) -> &'a [u8] {
        if position < self.list.len() { self.list[position].text } else { b"" }
    }

    pub(crate) fn name(&self, position: usize) -> Option<Name> {
        self.list.get(position)?.name()
    }

    /// Covers the tokens at these positions, and all about their origin that decides whether they draw a warning.
    pub(crate) fn digest(&self, positions: &mut dyn Iterator<Item = usize>) -> Digest {
        let mut bytes = Vec::new();
        for position in positions {
            let (token, origin) = (&self.list[position], self.origins[position]);
            bytes.push(u8::from(origin.inclusion == 0) << 1 | u8::from(origin.is_silenced));
            token.write(&mut bytes);
            if token.kind == Kind::SystemText {
                bytes.extend_from_slice(self.system_digests[&position].as_bytes());
            }
        }
        Digest::of(&bytes)
    }
}
