//! Reads PTX text: its target, its entries and what they need to launch. Other figures exist only once it is assembled.

use crate::{Argument, Damage, Function};

const KIND: &str = "PTX";
/// The most bytes of static shared memory, for an arch without the suffix `a`.
const MOST_SHARED: u32 = 48 * 1024;

pub(crate) fn functions(bytes: &[u8], arch: &str) -> Result<Vec<Function>, Damage> {
    let text = String::from_utf8_lossy(bytes);
    let mut tokens = Tokens(&text);
    if tokens.next() != Some(".version") {
        return Err(Damage::WrongKind(KIND));
    }
    let (Some(".target"), Some(target)) = (tokens.nth(1), tokens.next()) else {
        return Err(Damage::Broken("header"));
    };
    let found = target.replacen("sm_", "compute_", 1);
    if found != arch {
        return Err(Damage::wrong_arch(found, arch));
    }

    let broken = Damage::Broken("functions");
    let mut functions = Vec::new();
    let mut depth = 0_usize;
    // An entry whose body is yet to come.
    let mut entry = None;
    // The bytes of shared memory that the body of the last entry has declared, while it is being read.
    let mut shared = None;
    while let Some(token) = tokens.next() {
        match token {
            ".entry" => {
                let named = Function::named(tokens.next().ok_or(broken.clone())?);
                entry = Some(Function { arguments: arguments(tokens.clone()), ..named })
            }
            ".reqntid" => entry.iter_mut().for_each(|entry| entry.workgroup = dimensions(tokens.clone())),
            ".shared" => {
                shared = shared.map(|sum: u32| sum.saturating_add(array_bytes(tokens.clone()).unwrap_or(0)))
            }
            // A pragma may stand before a body, and its semicolon ends no declaration.
            ".pragma" => _ = tokens.find(|&token| token == ";"),
            ";" => entry = None,
            "{" => {
                shared = if depth == 0 { entry.as_ref().map(|_| 0) } else { shared };
                functions.extend(entry.take());
                depth += 1;
            }
            "}" => {
                depth = depth.checked_sub(1).ok_or(broken.clone())?;
                // The sum leaves out what is declared outside the body, so it is reported only if it
                // already exceeds the limit.
                let excess =
                    shared.take_if(|_| depth == 0).filter(|&sum| sum > MOST_SHARED && !arch.ends_with('a'));
                if let Some((bytes, function)) = excess.zip(functions.last_mut()) {
                    (function.shared, function.available_shared) = (Some(bytes), Some(MOST_SHARED));
                }
            }
            _ => {}
        }
    }
    if depth == 0 && entry.is_none() { Ok(functions) } else { Err(broken) }
}

pub(crate) fn version(bytes: &[u8]) -> Option<String> {
    const HEADER: usize = 4096;
    let text = String::from_utf8_lossy(&bytes[..bytes.len().min(HEADER)]);
    let mut tokens = Tokens(&text);
    (tokens.next()? == ".version").then(|| tokens.next().map(Into::into))?
}

/// Reads `(.param .u64 a, .param .align 8 .b8 b[24])`. Each lies at the next multiple of its alignment.
fn arguments(mut tokens: Tokens) -> Option<Vec<Argument>> {
    tokens.next().filter(|token| *token == "(")?;
    let tokens: Vec<_> = tokens.take_while(|token| ![")", "{", ";", ".entry"].contains(token)).collect();
    let (mut arguments, mut end) = (Vec::new(), 0u32);
    for words in tokens.split(|token| *token == ",").filter(|words| !words.is_empty()) {
        let after =
            |word| words.windows(2).find(|pair| pair[0] == word).and_then(|pair| pair[1].parse::<u32>().ok());
        let (type_name, bits) = words
            .iter()
            .find_map(|word| Some((word.strip_prefix('.')?, word.get(2..)?.parse::<u32>().ok()?)))?;
        // A pointer's alignment is that of what it points at.
        let alignment = after(".align").filter(|_| !words.contains(&".ptr")).unwrap_or(bits / 8);
        let (size, offset) =
            ((bits / 8).checked_mul(after("[").unwrap_or(1))?, end.checked_next_multiple_of(alignment)?);
        end = offset.checked_add(size)?;
        let kind =
            [(".shared", "shared"), (".ptr", "pointer")].into_iter().find(|(word, _)| words.contains(word));
        let (type_name, kind) = (Some(type_name.into()), kind.map(|(_, kind)| kind.into()));
        arguments.push(Argument { name: None, type_name, kind, size: Some(size), offset: Some(offset) });
    }
    Some(arguments)
}

/// Reads `64, 32`, where a missing dimension is 1.
fn dimensions(mut tokens: Tokens) -> Option<[u32; 3]> {
    let mut sizes = [1; 3];
    for size in &mut sizes {
        *size = tokens.next()?.parse().ok()?;
        if tokens.next() != Some(",") {
            break;
        }
    }
    Some(sizes)
}

/// Reads `.align 4 .b8 name[256]`, which is how compilers declare any array.
fn array_bytes(tokens: Tokens) -> Option<u32> {
    match tokens.take(6).collect::<Vec<_>>()[..] {
        [".align", _, ".b8", _, "[", bytes] => bytes.parse().ok(),
        _ => None,
    }
}

/// Words and single punctuation marks, without comments and strings.
#[derive(Clone)]
struct Tokens<'a>(&'a str);

impl<'a> Iterator for Tokens<'a> {
    type Item = &'a str;

    fn next(&mut self) -> Option<&'a str> {
        loop {
            let text = self.0.trim_start();
            let skipped = [("//", "\n"), ("/*", "*/"), ("\"", "\"")].into_iter().find_map(|(open, close)| {
                Some(text.strip_prefix(open)?.split_once(close).map_or("", |(_, rest)| rest))
            });
            if let Some(rest) = skipped {
                self.0 = rest;
                continue;
            }
            let word = text.find(|c: char| !c.is_ascii_alphanumeric() && !"_$%.".contains(c));
            let length = word.unwrap_or(text.len()).max(text.chars().next()?.len_utf8());
            let (token, rest) = text.split_at_checked(length)?;
            self.0 = rest;
            return Some(token);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const PTX: &str = "// .entry commented {\n.version 8.0\n.target sm_90a, debug\n.file 1 \"{.cu\"\n\
                       .extern .entry declared();\n.visible .entry f(.param .u64 p)\n{ { ret; } }\n";

    #[test]
    fn lists_the_entries_that_have_a_body() {
        let argument =
            Argument { type_name: Some("u64".into()), size: Some(8), offset: Some(0), ..Argument::default() };
        let expected = Function { arguments: Some(vec![argument]), ..Function::named("f") };
        assert_eq!(functions(PTX.as_bytes(), "compute_90a"), Ok(vec![expected]));
    }

    #[test]
    fn refuses_another_target_and_half_a_body() {
        assert_eq!(
            functions(PTX.as_bytes(), "compute_90"),
            Err(Damage::wrong_arch("compute_90a", "compute_90"))
        );
        assert!(functions(&PTX.as_bytes()[..PTX.len() - 2], "compute_90a").is_err());
    }
}
