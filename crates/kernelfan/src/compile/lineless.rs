//! Keys a job by its preprocessed text without line numbers, so that a new comment or blank line compiles nothing, and
//! by that text without paths, so that another checkout does not either. `__LINE__` and `__FILE__` have been expanded by
//! then, and so still count.

use kernelfan_engine::{Blob, Digest, Job, Key, Outcome, Task};
use memchr::memmem;

/// Keeps an outcome out of the cache under one key, and is no doubt to those who get it.
const NOT_FOR_THIS_KEY: &str = "it does not hold under this key";
/// cicc gets the source's path after these options, and a hash of it at the start of the module's id.
const PATH_OPTIONS: [&str; 2] = ["--orig_src_file_name", "--orig_src_path_name"];
const PATH_HASH: std::ops::Range<usize> = 1..9;

pub(super) async fn run_remembered(task: &Task, job: Job) -> Outcome {
    let own = job.clone();
    let Some(keys) = task.compute(move |_| LooseKeys::of(&own)).await else {
        return task.run_remembered(&job).await;
    };
    let without_lines = remembered_if(task, keys.without_lines, task.run_remembered(&job), is_silent);
    let Some((key, hash)) = keys.without_paths else { return without_lines.await };
    let lacks_hash = |blob: &Blob| memmem::find(blob.bytes(), &hash).is_none();
    // The host's stubs name the source in their line marks, which reach no output but messages.
    let anywhere = async { without_lines.await.without_root() };
    remembered_if(task, key, anywhere, |outcome| is_silent(outcome) && outcome.outputs.iter().all(lacks_hash))
        .await
}

/// Messages have line numbers and paths, so only a run without any may serve other texts.
pub(super) fn is_silent(outcome: &Outcome) -> bool {
    outcome.log.is_empty()
}

/// As [`Task::remembered`], but an outcome is stored and shared under `key` only if it `holds` there.
pub(super) async fn remembered_if(
    task: &Task,
    key: Digest,
    produce: impl Future<Output = Outcome>,
    holds: impl Fn(&Outcome) -> bool,
) -> Outcome {
    let mut produce = Some(Box::pin(produce));
    let marked = async {
        let outcome = produce.take().expect("this runs once").await;
        let is_unfit = outcome.is_reusable() && !holds(&outcome);
        Outcome { doubt: outcome.doubt.or(is_unfit.then(|| NOT_FOR_THIS_KEY.into())), ..outcome }
    };
    let outcome = task.remembered(key, marked).await;
    match produce {
        _ if outcome.doubt.as_deref() != Some(NOT_FOR_THIS_KEY) => outcome,
        // It is that of another task, which asked for the same key at the same time.
        Some(own) => own.await,
        None => Outcome { doubt: None, ..outcome },
    }
}

struct LooseKeys {
    without_lines: Digest,
    /// With the hash that shows whether an output holds the path.
    without_paths: Option<(Digest, Vec<u8>)>,
}

impl LooseKeys {
    fn of(job: &Job) -> Option<Self> {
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
