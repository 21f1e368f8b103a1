//! Passes arguments in a file when they are too long for a command line.

use std::io;

use crate::os::program_name;
use crate::path::file_name;

/// Windows takes 32,767 characters. The rest is for the arguments that a driver adds for its children.
const LONGEST_LINE: usize = 24_000;

/// The arguments of the command `words`, or ones that name a new file in `scratch` that holds them.
pub(super) fn fitted(words: &[String], scratch: &str) -> io::Result<Vec<String>> {
    let mut arguments = words[1..].to_vec();
    if words.iter().map(|word| quoted(word).len() + 1).sum::<usize>() <= LONGEST_LINE {
        return Ok(arguments);
    }
    let (program, path) = (program_name(file_name(&words[0])), format!("{scratch}/arguments.rsp"));
    // This one chooses clang's mode, so it stays in front.
    let moved = arguments.split_off(usize::from(arguments[0] == "-cc1"));
    // Clang reads such a file as GCC does, also on Windows.
    let is_clang = program.contains("clang") && !program.contains("offload") || !arguments.is_empty();
    let for_clang = |word: &str| format!("\"{}\"", word.replace('\\', r"\\").replace('"', "\\\""));
    let lines: Vec<_> =
        moved.iter().map(|word| if is_clang { for_clang(word) } else { quoted(word) }).collect();
    std::fs::write(&path, lines.join("\n"))?;
    arguments.extend(if program == "nvcc" {
        vec!["--options-file".into(), path]
    } else {
        vec![format!("@{path}")]
    });
    Ok(arguments)
}

/// `word` in double quotes, as a C program's start-up reads it: backslashes are doubled only before a quote.
pub(super) fn quoted(word: &str) -> String {
    let doubled = |piece: &str| format!("{piece}{}", &piece[piece.trim_end_matches('\\').len()..]);
    format!("\"{}\"", word.split('"').map(doubled).collect::<Vec<_>>().join("\\\""))
}

#[cfg(test)]
mod tests {
    #[test]
    fn only_backslashes_before_a_quote_are_doubled() {
        assert_eq!(super::quoted(r#"a\b "c\" d\"#), r#""a\b \"c\\\" d\\""#);
    }
}
