//! Reads a command line that was written for Windows, where a backslash is part of a path.

use std::path::Path;

/// Whether an entry of a database with this folder and command comes from Windows.
pub(crate) fn is_from_windows(folder: &str, command: &str) -> bool {
    let has_drive = folder.get(1..2) == Some(":");
    let mut start = command.split_whitespace().take_while(|word| !word.starts_with('-'));
    has_drive
        || folder.starts_with(r"\\")
        || start.any(|word| word.trim_end_matches('"').to_lowercase().ends_with(".exe"))
}

/// Splits `line` as a C program's start-up does: backslashes escape only where a quote follows them.
pub(crate) fn split(line: &str) -> Vec<String> {
    let (mut words, mut word) = (Vec::new(), None::<String>);
    let (mut chars, mut is_quoted) = (line.chars().peekable(), false);
    while let Some(char) = chars.next() {
        if char.is_whitespace() && !is_quoted {
            words.extend(word.take());
            continue;
        }
        let word = word.get_or_insert_default();
        match char {
            '\\' => {
                let count = 1 + std::iter::from_fn(|| chars.next_if_eq(&'\\')).count();
                let escapes = chars.peek() == Some(&'"');
                word.push_str(&"\\".repeat(if escapes { count / 2 } else { count }));
                word.extend(chars.next_if(|_| escapes && count % 2 == 1));
            }
            '"' if is_quoted && chars.next_if_eq(&'"').is_some() => word.push('"'),
            '"' => is_quoted = !is_quoted,
            _ => word.push(char),
        }
    }
    words.into_iter().chain(word).collect()
}

/// `words` with their response files filled in, and with forward slashes, which every system takes.
pub(crate) fn normalize(words: Vec<String>, folder: &Path) -> Vec<String> {
    const OPTIONS_FILE: [&str; 2] = ["--options-file", "-optf"];
    let mut expanded = Vec::<String>::new();
    for word in words {
        let is_value = expanded.last().is_some_and(|last| OPTIONS_FILE.contains(&&**last));
        let joined = word.split_once('=').filter(|(option, _)| OPTIONS_FILE.contains(option));
        let name = is_value.then_some(&*word).or(word.strip_prefix('@')).or(joined.map(|(_, name)| name));
        let path = name.map(|name| folder.join(name.replace('\\', "/"))).filter(|path| path.is_file());
        match path.and_then(|path| std::fs::read_to_string(path).ok()) {
            Some(text) => {
                expanded.truncate(expanded.len() - usize::from(is_value));
                expanded.extend(split(text.trim_start_matches('\u{feff}')));
            }
            None => expanded.push(word),
        }
    }
    let mut follows_define = false;
    for word in &mut expanded {
        if !std::mem::replace(&mut follows_define, word == "-D") && !word.starts_with("-D") {
            *word = word.replace('\\', "/");
        }
    }
    expanded
}

#[cfg(test)]
mod tests {
    #[test]
    fn backslashes_stay_unless_a_quote_follows() {
        let words = super::split(r#""C:\Program Files\nvcc.exe" -DS=\"a\" -I"inc\\" "" src\k.cu"#);
        assert_eq!(words, [r"C:\Program Files\nvcc.exe", "-DS=\"a\"", r"-Iinc\", "", r"src\k.cu"]);
    }
}
