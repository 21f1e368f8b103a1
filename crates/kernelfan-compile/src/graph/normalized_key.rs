//! Keys a job by its preprocessed text without line numbers, so that a new comment or blank line compiles nothing, and
//! by that text without paths, so that another checkout does not either. `__LINE__` and `__FILE__` have been expanded by
//! then, and so still count.

use kernelfan_engine::{Blob, Digest, Job, Key};
use memchr::memmem;

/// cicc gets the source's path after these options, and a hash of it at the start of the module's id.
const PATH_OPTIONS: [&str; 2] = ["--orig_src_file_name", "--orig_src_path_name"];
const PATH_HASH: std::ops::Range<usize> = 1..9;

pub(super) struct NormalizedKeys {
    pub(super) without_lines: Digest,
    /// With the hash that shows whether an output holds the path.
    pub(super) without_paths: Option<(Digest, Vec<u8>)>,
}

impl NormalizedKeys {
    /// `None` if the job has no preprocessed text, or one whose line numbers may reach its output.
    pub(super) fn of(job: &Job) -> Option<Self> {
        let (position, (_, text)) =
            job.given.iter().enumerate().find(|(_, (name, _))| name.ends_with(".ii"))?;
        let (text, paths) = without_lines(text.bytes())?;
        let mut job = job.clone();
        let asks_for_path = memmem::find(&text, b"__builtin_FILE").is_some();
        job.given[position].1 = Blob::new(text);
        let without_lines = Key::new("without lines 2").part(job.key().finish()).list(paths).finish();

        let module = job.given.iter().position(|(name, _)| name.ends_with(".module_id"));
        let hash =
            module.and_then(|module| Some(job.given.remove(module).1.bytes().get(PATH_HASH)?.to_vec()));
        let command = &mut job.commands[0];
        for position in 1..command.len() {
            if PATH_OPTIONS.contains(&&*command[position - 1]) {
                command[position].clear();
            }
        }
        let hash =
            hash.filter(|hash| !asks_for_path && !job.embeds_root && hash.iter().all(u8::is_ascii_hexdigit));
        let key = || Key::new("without paths").part(job.key().finish()).finish();
        Some(Self { without_lines, without_paths: hash.map(|hash| (key(), hash)) })
    }
}

/// `text` without blank lines, and with a mark only where the file or its kind changes; and the path of each mark.
/// `None` if the text can ask for its own line numbers, or has a raw string, in which blank lines count.
fn without_lines(text: &[u8]) -> Option<(Vec<u8>, Vec<&[u8]>)> {
    let has = |word: &str| memmem::find(text, word.as_bytes()).is_some();
    let is_raw = |at: usize| {
        let word = text[..at].rsplit(|byte| !byte.is_ascii_alphanumeric() && *byte != b'_').next();
        matches!(word, Some(b"" | b"L" | b"u" | b"U" | b"u8"))
    };
    if ["__builtin_LINE", "__builtin_COLUMN", "__builtin_source_location"].into_iter().any(has)
        || memmem::find_iter(text, b"R\"").any(is_raw)
    {
        return None;
    }
    let (mut kept, mut place, mut written) = (Vec::with_capacity(text.len()), (&b""[..], false), None);
    let mut paths = Vec::new();
    for line in text.split(|byte| *byte == b'\n').filter(|line| !line.trim_ascii().is_empty()) {
        let marker = line.strip_prefix(b"# ").filter(|rest| rest.first().is_some_and(u8::is_ascii_digit));
        if let Some((start, end)) = marker.and(memchr::memchr(b'"', line).zip(memchr::memrchr(b'"', line))) {
            // The flag 3 marks a system header, in which warnings are silenced.
            place = (&line[start..=end], line[end..].contains(&b'3'));
            continue;
        }
        if written.replace(place) != Some(place) {
            kept.extend(if place.1 { b"# 3\n" } else { b"# 0\n" });
            paths.push(place.0);
        }
        kept.extend_from_slice(line);
        kept.push(b'\n');
    }
    Some((kept, paths))
}

#[cfg(test)]
mod tests {
    use super::without_lines;

    #[test]
    fn only_line_numbers_and_blank_lines_are_left_out() {
        let text = |text: &'static str| without_lines(text.as_bytes());
        let plain = text("# 1 \"a.h\" 1\nint a;\nint b;\n");
        assert_eq!(text("# 9 \"a.h\" 1\n\nint a;\n# 40 \"a.h\"\n  \nint b;\n"), plain);
        assert_eq!(text("# 1 \"b.h\" 1\nint a;\nint b;\n").unwrap().0, plain.clone().unwrap().0);
        for other in [
            "# 1 \"b.h\" 1\nint a;\nint b;\n",
            "# 1 \"a.h\" 1\nint a;\n# 2 \"a.h\" 3\nint b;\n",
            "# 1 \"a.h\" 1\nint a; int b;\n",
        ] {
            assert!(text(other).is_some() && text(other) != plain, "{other}");
        }
        assert_eq!([text("int a = __builtin_LINE();"), text("auto a = u8R\"(\n\n)\";")], [None, None]);
        assert!(text("puts(\"ERROR\");").is_some());
    }
}
