//! Serves a call from its last result if only the words of comments have changed since. No line has moved then, so not
//! even the preprocessor need run.

use kernelfan_compile::{Compile, SourcePositions};
use kernelfan_engine::{Digest, Files, Input, Inputs, Outcome, PathState, Task};
use memchr::memmem;

use crate::history::is_users;

/// With these in an option or a pragma, clang warns of what comments say.
const READING_COMMENTS: [&str; 2] = ["-Wdocumentation", "-Weverything"];

/// Each of the user's files, with the digest of its code.
type Code = Vec<(String, Digest)>;

/// What `produce` would give. `key` covers all of the call but the content of its files.
pub(crate) async fn unless_reworded(
    compile: &Compile,
    key: Digest,
    task: &Task,
    produce: impl Future<Output = Outcome>,
) -> Outcome {
    let plan = &compile.plan;
    let options =
        [plan.outline().concat(), plan.environment.iter().map(|(_, value)| &**value).collect()].concat();
    // Debug information may have a checksum of each file.
    if plan.positions != SourcePositions::None || reads_comments(options.as_bytes()) {
        return produce.await;
    }
    if let Some(stored) = task.look_up(key).await
        && let Some(outcome) = task.compute(move |files| with_present_files(stored, files)).await
    {
        return outcome;
    }
    let outcome = produce.await;
    if outcome.succeeded() && outcome.is_silent() {
        let (own, source) = (outcome.clone(), compile.sources[0].clone());
        if let Some(general) = task.compute(move |files| without_users_files(own, &source, files)).await {
            task.store(key, &general).await;
        }
    }
    outcome
}

/// This outcome, with the user's files moved from its inputs to its metadata.
fn without_users_files(mut outcome: Outcome, source: &str, files: &Files) -> Option<Outcome> {
    let (mut users, mut others) = (vec![files.content(source)], Vec::new());
    for input in outcome.inputs.iter().flat_map(|set| set.iter()) {
        if is_users(input) { users.push(input.clone()) } else { others.push(input.clone()) }
    }
    let with_code = |input: &Input| {
        let (content, code) = read(&input.path, files)?;
        (input.file_digest() == Some(content)).then(|| (input.path.to_string(), code))
    };
    let code: Code = Inputs::new(users).iter().map(with_code).collect::<Option<_>>()?;
    outcome.inputs = vec![Inputs::new(others)];
    let own = std::mem::take(&mut outcome.metadata);
    Some(outcome.with_metadata(&(code, own)))
}

/// The reverse, if each of those files still has the same code.
fn with_present_files(mut stored: Outcome, files: &Files) -> Option<Outcome> {
    let present = |(path, code): &(String, Digest)| {
        let (content, _) = read(path, files).filter(|(_, now)| now == code)?;
        Some(files.content(path)).filter(|input| input.state == PathState::Content(content))
    };
    let (code, metadata) = Some(stored.metadata::<(Code, Vec<u8>)>()).filter(|(code, _)| !code.is_empty())?;
    stored.inputs.push(Inputs::new(code.iter().map(present).collect::<Option<_>>()?));
    Some(Outcome { metadata, ..stored })
}

/// The digests of a file and of its code.
fn read(path: &str, files: &Files) -> Option<(Digest, Digest)> {
    let text = std::fs::read(files.root().join(path)).ok().filter(|text| !reads_comments(text))?;
    Some((Digest::of(&text), Digest::of(without_comments(&text).as_deref().unwrap_or(&text))))
}

fn reads_comments(text: &[u8]) -> bool {
    READING_COMMENTS.iter().any(|option| has(text, option))
}

/// GCC takes a comment with such words for a sign that a `case` is meant to run into the next.
fn marks_fall_through(text: &[u8]) -> bool {
    let text = text.to_ascii_lowercase();
    memmem::find_iter(&text, b"fall").any(|at| {
        let gap = text[at + 4..].iter().take_while(|byte| b"s \t-".contains(byte)).count();
        text[at + 4 + gap..].starts_with(b"thr")
    })
}

fn has(text: &[u8], part: &str) -> bool {
    memmem::find(text, part.as_bytes()).is_some()
}

/// `text` without the words of those comments that every compiler surely ignores. Each line stays, and so does each
/// column with code in it. `None` if a raw string, a trigraph or a joined line could make any of that uncertain,
/// or if a comment may speak to the compiler.
fn without_comments(text: &[u8]) -> Option<Vec<u8>> {
    let starts_raw_string =
        |at: usize| at == 0 || !text[at - 1].is_ascii_uppercase() || matches!(text[at - 1], b'L' | b'U');
    if memmem::find_iter(text, b"R\"").any(starts_raw_string) || has(text, "??/") || marks_fall_through(text)
    {
        return None;
    }
    let (mut kept, mut is_in_block, mut is_joined) = (Vec::with_capacity(text.len()), false, false);
    for whole in text.split_inclusive(|byte| *byte == b'\n') {
        let line = whole.trim_ascii_end();
        let follows_joint = std::mem::replace(&mut is_joined, line.ends_with(b"\\"));
        // Only here is a comment's start sure to be one.
        let code = line.iter().take_while(|byte| !matches!(byte, b'"' | b'\'' | b'#' | b'/' | b'\r')).count();
        let words = match &line[code..] {
            _ if is_in_block => 0,
            [b'/', b'/', ..] if !follows_joint => code + 2,
            [b'/', b'*', ..] if !follows_joint => {
                is_in_block = true;
                code + 2
            }
            _ => line.len(),
        };
        if is_in_block && is_joined {
            return None;
        }
        let (ends_block, rest) = (has(&line[words..], "*/"), &line[words..]);
        is_in_block &= !ends_block;
        // Compilers warn of a nested comment, and of some bytes beyond ASCII.
        let is_plain = rest.iter().all(|byte| matches!(byte, b' '..=b'~' | b'\t'))
            && !has(rest, "/*")
            && !has(rest, "??");
        let end = if is_plain && !ends_block && !is_joined { words } else { line.len() };
        kept.extend_from_slice(&line[..end]);
        kept.extend_from_slice(&whole[line.len()..]);
    }
    Some(kept)
}

#[cfg(test)]
mod tests {
    #[test]
    fn only_words_that_every_compiler_ignores_are_left_out() {
        let code = |text: &str, word| super::without_comments(text.replace('@', word).as_bytes());
        for text in ["// @\n", "int a; // it's @\r\n", "/* @\n * @\n */ int a;", "#if 0\n/*\n@\n*/\n#endif"] {
            assert!(code(text, "one").is_some() && code(text, "one") == code(text, "another"), "{text}");
        }
        for text in [
            "puts(\"// @\");",
            "#include <a//@>",
            "/* @ */ int column;",
            "/* a */ @",
            "/* a\n*/\n@",
            "/* a // */ @",
            "/* a *\\\n/\n@",
            "// a\r@",
            "// /* @",
            "// Falls through @",
            "// \u{202e} @",
            "puts(\"\\\n// @\");",
            "puts(\"\\\n/*\");\n@",
            "R\"(\n// @\n)\"",
            "\"/*\"\n@",
        ] {
            assert!(code(text, "one").is_none() || code(text, "one") != code(text, "two"), "{text}");
        }
        assert_ne!(code("// @\nint a;", "one"), code("// @\nint a;", "two\n// lines"));
    }
}
