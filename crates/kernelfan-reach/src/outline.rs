//! Names the declarations in which two versions of a file differ, to explain a compile to its user. No key depends on
//! this, so it reads a file as it was written, with its macros, and guesses at names.

use std::collections::BTreeMap;

use crate::lexer::{Kind, Lexer, Token};
use crate::syntax::is_class_key;

/// In the order of the `new` text, and then those that it no longer has.
pub fn changed_declarations(old: &[u8], new: &[u8]) -> Vec<String> {
    let [old, new] = [old, new].map(outline);
    let edited =
        new.iter().filter(|(name, (_, code))| old.get(*name).is_none_or(|(_, before)| before != code));
    let edited = edited.map(|(name, (place, _))| {
        (*place, format!("{name}{}", if old.contains_key(name) { "" } else { " (new)" }))
    });
    let removed = old
        .keys()
        .filter(|name| !new.contains_key(*name))
        .map(|name| (usize::MAX, format!("{name} (removed)")));
    let mut all: Vec<_> = edited.chain(removed).collect();
    all.sort();
    all.into_iter().map(|(_, name)| name).collect()
}

/// For each name, where it is first declared and the tokens of all its declarations.
fn outline(text: &[u8]) -> BTreeMap<String, (usize, Vec<u8>)> {
    let text = String::from_utf8_lossy(text).replace("\r\n", "\n").replace("\\\n", " ");
    let is_comment = |token: &Token| token.text.starts_with(b"//") || token.text.starts_with(b"/*");
    let (mut all, mut tokens, mut depth) = (BTreeMap::<_, (usize, Vec<u8>)>::new(), Vec::new(), 0usize);
    let mut lexer = Lexer::new(text.trim_start_matches('\u{feff}').as_bytes())
        .filter(|token| !is_comment(token))
        .peekable();
    while let Some(token) = lexer.next() {
        tokens.push(token);
        let opens_scope = tokens.iter().take(2).any(|token| token.text == b"namespace")
            || tokens.len() == 3 && tokens[0].text == b"extern";
        match token.text {
            b"{" if depth == 0 && opens_scope => tokens.clear(),
            b"}" if depth == 0 => tokens.clear(),
            b"{" | b"(" | b"[" => depth += 1,
            b"}" | b")" | b"]" => depth = depth.saturating_sub(1),
            _ => {}
        }
        // A type or an initialiser goes on after its braces.
        let goes_on = tokens.first().is_some_and(|first| first.text == b"typedef")
            || lexer.peek().is_some_and(|next| matches!(next.text, b";" | b"," | b"{"));
        let is_directive = token.kind == Kind::Directive && tokens.len() == 1;
        if depth == 0
            && !tokens.is_empty()
            && (is_directive || token.text == b";" || token.text == b"}" && !goes_on)
        {
            let (_, code) = all.entry(name_of(&tokens)).or_insert((token.end, Vec::new()));
            tokens.drain(..).for_each(|token| code.extend([token.text, b" "].concat()));
        }
    }
    all
}

fn name_of(tokens: &[Token]) -> String {
    let text = |token: &Token| String::from_utf8_lossy(token.text).into_owned();
    if tokens[0].kind == Kind::Directive {
        let words: Vec<_> = Lexer::new(&tokens[0].text[1..]).take(2).map(|word| text(&word)).collect();
        return match &words[..] {
            [directive, name] if directive == "define" => format!("the macro {name}"),
            _ => format!("`{}`", text(&tokens[0]).trim()),
        };
    }
    let (mut name, mut depth) = (None::<&Token>, 0usize);
    for (position, token) in tokens.iter().enumerate() {
        // Attributes and the macros that stand for them have names such as `__launch_bounds__` and `API`.
        let is_attribute =
            |word: &Token| word.text.starts_with(b"__") || !word.text.iter().any(u8::is_ascii_lowercase);
        match token.text {
            b"(" if depth == 0 && name.is_some_and(|word| !is_attribute(word)) => break,
            b"{" | b"=" | b"[" if depth == 0 && name.is_some() && tokens[0].text != b"typedef" => break,
            b":" if depth == 0
                && tokens[..position].iter().any(|word| is_class_key(word.text))
                && tokens[position - 1].text != b":"
                && tokens.get(position + 1).is_some_and(|next| next.text != b":") =>
            {
                break;
            }
            b"(" | b"<" | b"{" | b"[" => depth += 1,
            b")" | b">" | b"}" | b"]" => depth = depth.saturating_sub(1),
            _ if depth == 0 && token.kind == Kind::Word && token.text != b"final" => name = Some(token),
            _ => {}
        }
    }
    name.map_or("a declaration".into(), text)
}

#[cfg(test)]
mod tests {
    #[test]
    fn an_edit_is_named_by_its_declaration() {
        let text = "#define MAX(a) \\\n  (a + 1)\nnamespace a::b { extern \"C\" {
            API(2) struct tensor *make(int n = 3);
            template <class T, int N = 4> struct box final : base<T> { int size = 5; };
            typedef struct { int x[6]; } pair;
            template <int N> __launch_bounds__(N) __global__ void scale(float *v) { if (*v < 1e3) { *v = 7; } }
            static const int table[] = {8};
            // 9
            } }";
        let changed = |old: &str, new: &str| {
            super::changed_declarations(text.as_bytes(), text.replacen(old, new, 1).as_bytes()).join(", ")
        };
        let names = ["1", "2", "3", "4", "5", "6", "7", "8", "9"].map(|digit| changed(digit, "0"));
        assert_eq!(names, ["the macro MAX", "make", "make", "box", "box", "pair", "scale", "table", ""]);
        assert_eq!(changed("*make", "*create"), "create (new), make (removed)");
    }
}
