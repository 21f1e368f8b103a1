//! Escapes user text so that GitHub's runner does not interpret it as workflow commands.
//!
//! The runner takes `::` after a line's leading space for a command, and also `##[` anywhere in a line. A carriage
//! return ends a line too. Its comparisons can ignore non-printing characters, so the ones here do the same.

use std::borrow::Cow;
use std::sync::LazyLock;

/// Whether this process runs in a step of GitHub Actions.
pub(crate) fn is_github_actions() -> bool {
    static ARE_READ: LazyLock<bool> =
        LazyLock::new(|| std::env::var_os("GITHUB_ACTIONS").is_some_and(|value| value == "true"));
    *ARE_READ
}

/// Under GitHub Actions, puts `| ` before each line that starts with `::`, and a space into each `##[`.
pub(crate) fn escape_text(text: &str) -> Cow<'_, str> {
    if !is_github_actions() {
        return text.into();
    }
    let inert = |line: &str| {
        // A style can stand before or inside a command, and may be stripped on the way to the runner.
        let plain = anstream::adapter::strip_str(line).to_string();
        let is_command =
            |line: &str| line.chars().filter(|&char| char != ' ' && counts(char)).take(2).eq([':'; 2]);
        let mark = if is_command(&plain) || is_command(line) { "| " } else { "" };
        let spaced = replace_brackets(&plain, " [");
        if spaced == plain {
            mark.to_owned() + &replace_brackets(line, " [")
        } else {
            mark.to_owned() + &spaced
        }
    };
    text.split_inclusive(['\n', '\r']).map(inert).collect::<String>().into()
}

/// Under GitHub Actions, spells `##[` with an escape. The JSON means the same, and none of its lines starts with `::`.
pub(crate) fn escape_json(json: String) -> String {
    if is_github_actions() { replace_brackets(&json, "\\u005b") } else { json }
}

/// Replaces the bracket of each `##[`.
fn replace_brackets(text: &str, replacement: &str) -> String {
    let (mut result, mut hashes) = (String::with_capacity(text.len()), 0);
    for char in text.chars() {
        if char == '[' && hashes >= 2 {
            result += replacement
        } else {
            result.push(char)
        }
        if counts(char) {
            hashes = if char == '#' { hashes + 1 } else { 0 };
        }
    }
    result
}

/// Whether the runner is sure not to ignore this character.
fn counts(char: char) -> bool {
    char == ' ' || char.is_ascii_graphic()
}
