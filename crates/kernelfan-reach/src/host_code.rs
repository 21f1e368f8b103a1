//! Reads the C++ that cudafe++ and cicc write for the host's compiler.

use kernelfan_cache::Digest;

use crate::lexer::{Kind, Lexer};
use crate::lowered::Speller;
use crate::text::POSITION_BUILT_INS;

/// cudafe++ defines this macro with the module's id, which may differ in each run.
const UNNAMED_NAMESPACE: &[u8] = b"_NV_ANON_NAMESPACE";

/// Covers what the host's compiler makes code of: not line numbers, and not the bodies of device functions, which
/// cudafe++ leaves in `#if 0`. `None` if the code can ask for its own line numbers.
pub fn host_code(files: &[&[u8]]) -> Option<Digest> {
    let (mut speller, mut code, mut id_definitions) = (Speller::new(b""), Vec::new(), Vec::new());
    // This counts the conditions that are open inside of an `#if 0`, with that one.
    let (mut skipped, mut uses_id, mut is_silenced) = (0usize, false, false);
    for token in files.iter().flat_map(|text| Lexer::new(text)) {
        let is_directive = token.kind == Kind::Directive;
        match token.text.trim_ascii_end() {
            [b'#', b'i', b'f', ..] if is_directive && skipped > 0 => skipped += 1,
            b"#if 0" if is_directive => skipped = 1,
            b"#endif" if is_directive && skipped > 0 => skipped -= 1,
            [b'#', b'e', b'l', ..] if is_directive && skipped == 1 => return None,
            _ if skipped > 0 => {}
            // The flag 3 silences warnings, until a marker names a file again.
            text if token.is_marker() => {
                let flags = text.iter().rposition(|byte| *byte == b'"').map(|quote| &text[quote..]);
                is_silenced = flags.map_or(is_silenced, |flags| flags.contains(&b'3'));
            }
            text if text
                .strip_prefix(b"#define ")
                .is_some_and(|rest| rest.starts_with(UNNAMED_NAMESPACE)) =>
            {
                id_definitions.extend_from_slice(text);
            }
            text if POSITION_BUILT_INS.iter().any(|name| text == name.as_bytes()) => return None,
            text => {
                uses_id |= text == UNNAMED_NAMESPACE;
                code.push(u8::from(is_silenced));
                speller.write(&token, &mut code);
            }
        }
    }
    code.extend(id_definitions.iter().filter(|_| uses_id));
    Some(Digest::of(&code))
}

#[cfg(test)]
mod tests {
    #[test]
    fn only_what_the_hosts_compiler_skips_is_left_out() {
        let digest = |text: &str| super::host_code(&[text.as_bytes()]);
        let id = |id: u8| format!("#define _NV_ANON_NAMESPACE _GLOBAL__N_{id}\n");
        let plain = digest(&format!("{}# 1 \"a\"\nint f(int __T1);\n#if 0\n{{ }}\n#endif\n", id(1)));
        assert_eq!(
            digest(&format!("{}# 9 \"b\"\nint f(int __T7);\n#if 0\n#if 0\n#endif\nx\n#endif\n", id(2))),
            plain
        );
        assert_ne!(digest("# 1 \"a\" 3\n# 2\nint f(int __T1);"), plain);
        assert_ne!(digest("#if 0\n#endif\nint f(int __T1);;"), plain);
        let [first, second] =
            [1, 2].map(|number| digest(&format!("{}namespace _NV_ANON_NAMESPACE {{}}", id(number))));
        assert_ne!(first, second);
        assert_eq!([digest("int a = __builtin_LINE();"), digest("#if 0\n#else\n#endif")], [None, None]);
    }
}
