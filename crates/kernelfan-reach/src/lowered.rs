//! Reads the C that cicc's front end writes for one arch, with templates instantiated and every name resolved.
//!
//! It is the compiler's own word on which functions are compiled, in which order, and what each name in them means.
//! But it omits some attributes, such as `__maxnreg__`, and the sign of a NaN. So it serves as a key only together with
//! [`crate::Text::compiled_part`].

use kernelfan_cache::{Digest, Key};
use memchr::memmem;
use rustc_hash::{FxHashMap, FxHashSet};

use crate::lexer::{Kind, Lexer, Name, Token, name_of};
use crate::syntax::is_class_key;

/// The front end makes up names that start like this, and go on with a line number or a count over the whole text.
const NUMBERED: [&[u8]; 3] = [b"__cuda_local_var_", b"__T", b"__C"];

/// The device code of one text for one arch.
pub struct Lowered {
    /// Covers the code, without line numbers, the module's id, and what no kernel uses.
    pub code: Digest,
    /// Covers the names of all functions in order, even of those that only host code uses.
    pub functions: Digest,
    /// The identifiers in the code, and those that its mangled names are made of.
    pub names: Vec<Name>,
}

/// A top-level declaration.
struct Item<'t, 'a> {
    tokens: &'t [Token<'a>],
    /// It is left out unless one of these is used. With none, it always counts.
    declares: Vec<Name>,
}

impl Lowered {
    /// Reads a `.cudafe1.gpu` file. nvcc puts the module's id into the names of static functions.
    pub fn parse(text: &[u8], module_id: &[u8]) -> Self {
        let is_wanted = |token: &Token| token.kind != Kind::Directive || token.text.starts_with(b"#pragma");
        let tokens: Vec<_> = Lexer::new(text).filter(is_wanted).collect();
        let (mut items, mut known, mut rest) = (Vec::new(), FxHashSet::default(), &tokens[..]);
        let (mut speller, mut functions) = (Speller::new(module_id), Vec::new());
        while !rest.is_empty() {
            let tokens;
            (tokens, rest) = rest.split_at(item_length(rest));
            if let Some(name) = function_name(tokens).filter(|_| tokens[tokens.len() - 1].text == b"}") {
                speller.write_without_id(name.text, &mut functions);
            }
            // This precedes each member function, used or not.
            if !matches!(tokens, [_, _, Token { text: b"\".align 2\"", .. }, _, _]) {
                items.push(Item { tokens, declares: declared_if_optional(tokens, &known) });
            }
            known.extend(tokens.iter().filter_map(Token::name));
        }
        let (mut code, mut words) = (Vec::new(), FxHashSet::default());
        for token in used(&items).flat_map(|item| item.tokens) {
            speller.write(token, &mut code);
            words.extend((token.kind == Kind::Word).then_some(token.text));
        }
        let names: FxHashSet<_> = words.into_iter().flat_map(source_names).collect();
        let functions = Key::new("functions").part(functions).finish();
        Self { code: Digest::of(&code), functions, names: names.into_iter().collect() }
    }

    /// Whether a compiler's output has one of the front end's numbered names, and so depends on the whole text.
    pub fn has_numbered_name(output: &[u8]) -> bool {
        let starts_name =
            |at: usize| at == 0 || !output[at - 1].is_ascii_alphanumeric() && output[at - 1] != b'_';
        let is_numbered = |at: usize| starts_name(at) && after_numbers(&output[at..]).is_some();
        NUMBERED.iter().any(|start| memmem::find_iter(output, start).any(is_numbered))
    }
}

fn is_type(tokens: &[Token]) -> bool {
    tokens[0].text == b"typedef" || is_class_key(tokens[0].text)
}

fn item_length(tokens: &[Token]) -> usize {
    let (mut depth, mut may_be_function) = (0isize, !is_type(tokens));
    let is_last = |token: &Token| {
        match token.text {
            b"(" | b"[" | b"{" => depth += 1,
            b")" | b"]" | b"}" => depth -= 1,
            b"=" if depth == 0 => may_be_function = false,
            _ => {}
        }
        depth == 0 && (token.text == b";" || token.text == b"}" && may_be_function)
    };
    if tokens[0].kind == Kind::Directive {
        1
    } else {
        tokens.iter().position(is_last).map_or(tokens.len(), |at| at + 1)
    }
}

fn function_name<'t, 'a>(tokens: &'t [Token<'a>]) -> Option<&'t Token<'a>> {
    tokens.iter().take(3).find(|token| token.text == b"___device__")?;
    let mut depth = 0;
    for three in tokens.windows(3) {
        match (three[0].text, three[1].text) {
            (b"(", _) => depth += 1,
            (b")", _) => depth -= 1,
            (b"___device__" | b"__attribute__", _) => {}
            (_, b"(") if depth == 0 => return Some(&three[0]).filter(|_| three[2].text != b"*"),
            _ => {}
        }
    }
    None
}

/// The names of a type, a prototype or an inline function, none of which has any effect unless it is used.
fn declared_if_optional(tokens: &[Token], known: &FxHashSet<Name>) -> Vec<Name> {
    let names = || tokens.iter().filter_map(Token::name);
    let head = || tokens.iter().take_while(|token| token.text != b"{");
    match tokens[0].text {
        // C declares a name before its use, so this finds it in any declarator.
        b"typedef" => names().filter(|name| !known.contains(name)).collect(),
        b"enum" => names().skip(1).collect(),
        b"struct" | b"union" => {
            head().last().into_iter().chain(tokens.get(1)).filter_map(Token::name).collect()
        }
        _ if head().any(|token| matches!(token.text, b"__inline__" | b";")) => {
            function_name(tokens).and_then(Token::name).into_iter().collect()
        }
        _ => Vec::new(),
    }
}

fn used<'i, 't, 'a>(items: &'i [Item<'t, 'a>]) -> impl Iterator<Item = &'i Item<'t, 'a>> {
    let mut declaring = FxHashMap::<Name, Vec<usize>>::default();
    for (position, item) in items.iter().enumerate() {
        item.declares.iter().for_each(|name| declaring.entry(*name).or_default().push(position));
    }
    let mut is_used = vec![false; items.len()];
    let mut waiting: Vec<_> = (0..items.len()).filter(|at| items[*at].declares.is_empty()).collect();
    while let Some(position) = waiting.pop() {
        if !std::mem::replace(&mut is_used[position], true) {
            let names = items[position].tokens.iter().filter_map(Token::name);
            waiting.extend(names.filter_map(|name| declaring.remove(&name)).flatten());
        }
    }
    items.iter().zip(is_used).filter_map(|(item, is_used)| is_used.then_some(item))
}

/// The rest of a numbered name, which is the variable's name in the source if it has one.
fn after_numbers(word: &[u8]) -> Option<&[u8]> {
    let rest = NUMBERED.iter().find_map(|start| word.strip_prefix(*start))?;
    rest.first().filter(|byte| byte.is_ascii_digit())?;
    Some(&rest[rest.iter().take_while(|byte| byte.is_ascii_digit() || **byte == b'_').count()..])
}

/// A mangled name has each identifier after its length. Other digits give some that are none, which does no harm.
fn source_names(word: &[u8]) -> Vec<Name> {
    let piece = |start: usize| {
        let digits = word[start..].iter().take_while(|byte| byte.is_ascii_digit()).count();
        let length: usize = str::from_utf8(&word[start..start + digits]).ok()?.parse().ok()?;
        word[start + digits..].get(..length).map(name_of)
    };
    let starts = (0..word.len()).filter(|at| word[*at].is_ascii_digit());
    starts.filter_map(piece).chain([name_of(word)]).collect()
}

/// Writes tokens in a form that does not depend on where they stood in the source.
pub(crate) struct Speller<'a> {
    /// Each numbered name, with the order in which it first appeared.
    numbers: FxHashMap<&'a [u8], usize>,
    /// The namespaces that are named after the module, as they are mangled.
    namespaces: [Vec<u8>; 2],
}

impl<'a> Speller<'a> {
    pub(crate) fn new(module_id: &[u8]) -> Self {
        let mangled = |start: &str| {
            [format!("{}{start}", start.len() + module_id.len()).as_bytes(), module_id].concat()
        };
        Self { numbers: FxHashMap::default(), namespaces: ["_INTERNAL", "_GLOBAL__N_"].map(mangled) }
    }

    pub(crate) fn write(&mut self, token: &Token<'a>, bytes: &mut Vec<u8>) {
        if token.kind != Kind::Word {
            return Token { gap: token.gap.min(1), ..*token }.write(bytes);
        }
        let Some(rest) = after_numbers(token.text) else { return self.write_without_id(token.text, bytes) };
        let next = self.numbers.len();
        bytes.push(2);
        bytes.extend(self.numbers.entry(token.text).or_insert(next).to_le_bytes());
        bytes.extend_from_slice(rest);
    }

    fn write_without_id(&self, mut word: &[u8], bytes: &mut Vec<u8>) {
        bytes.push(b' ');
        let found = |word: &[u8], kind: usize| {
            let namespace = Some(&self.namespaces[kind]).filter(|namespace| namespace.len() < word.len())?;
            Some((memmem::find(word, namespace)?, kind))
        };
        while let Some((at, kind)) = found(word, 0).into_iter().chain(found(word, 1)).min() {
            bytes.extend_from_slice(&word[..at]);
            bytes.push(3 + kind as u8);
            word = &word[at + self.namespaces[kind].len()..];
        }
        bytes.extend_from_slice(word);
    }
}
