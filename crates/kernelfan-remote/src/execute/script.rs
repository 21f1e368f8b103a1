//! Writes the part of the worker's script that differs between jobs. `worker.sh` is the rest.

use std::borrow::Cow;
use std::collections::HashMap;
use std::fs;
use std::path::Path;
use std::sync::{Mutex, PoisonError};

use kernelfan_engine::{Digest, Input, Key, PathState, SCRATCH};

use super::SCRATCH_FOLDER;
use super::hashes::Sha256Cache;

pub(super) const PATH: &str = "/usr/local/bin:/usr/bin:/bin";
/// Files of this size and more are hashed once on each worker, and then known by a stamp (see [`WorkerStamps`]).
/// Smaller ones are hashed in every action: each job reads other headers, so their stamp would seldom recur.
const STAMPED_SIZE: i64 = 1 << 20;
const MAX_STAMPS: usize = 1024;

/// Makes `text` one word for the shell.
pub(super) fn quote(text: &str) -> Result<Cow<'_, str>, String> {
    shlex::try_quote(text).map_err(|error| format!("cannot pass {text:?} to the worker's shell: {error}"))
}

/// A script that runs the job's commands until one fails, and prints the last exit status.
/// It is called with the log's path as `$1`.
pub(super) fn commands(
    commands: &[Vec<String>],
    stdout: Option<&str>,
    environment: &[(String, String)],
) -> Result<String, String> {
    let variables = quote_all(environment.iter().map(|(name, value)| format!("{name}={value}")))?;
    let stdout = match stdout {
        Some(name) => format!(">>{}", quote(&format!("{SCRATCH_FOLDER}/{name}"))?),
        None => String::new(),
    };
    let mut script = String::new();
    for words in commands {
        // `env` would take a program with `=` in its path for a variable, so `nice` starts such a program.
        let starter =
            if words.first().is_some_and(|program| program.contains('=')) { "nice -n 0" } else { "" };
        let words = quote_all(words.iter().map(|word| word.replace(SCRATCH, SCRATCH_FOLDER)))?;
        // The subshell keeps the shell's own message about a signal out of the log.
        script += &format!(
            "(exec env -i {variables} PATH={PATH} TMPDIR={SCRATCH_FOLDER} {starter} {words} >>\"$1\" 2>&1 {stdout}) &&\n"
        );
    }
    Ok(script + ":\necho $?\n")
}

fn quote_all(words: impl Iterator<Item = String>) -> Result<String, String> {
    let quoted = words.map(|word| quote(&word).map(Cow::into_owned));
    Ok(quoted.collect::<Result<Vec<_>, _>>()?.join(" "))
}

/// What must be true on the worker of each input that is not sent to it.
#[derive(Default)]
pub(super) struct Checks {
    tests: String,
    pub(super) small: Checksums,
    pub(super) large: Checksums,
}

#[derive(Default)]
pub(super) struct Checksums {
    /// The lines that `sha256sum -c` reads.
    pub(super) list: String,
    /// The same paths, quoted for the shell.
    words: String,
}

impl Checks {
    pub(super) fn add(&mut self, input: &Input, hashes: &Sha256Cache) -> Result<(), String> {
        let (path, word) = (Path::new(&*input.path), quote(&input.path)?);
        let test = match input.state {
            PathState::Unreadable => return Err(format!("{} cannot be read", input.path)),
            PathState::Absent => format!("absent {word}\n"),
            PathState::Exists => format!("present {word}\n"),
            PathState::Folder => format!("folder {word}\n"),
            PathState::Content(digest) => match hashes.of(path, digest)? {
                None => format!("listing {word} {}\n", quote(&names_in(path, digest)?.join("\n"))?),
                Some(sum) => {
                    let sums = if sum.size_bytes < STAMPED_SIZE { &mut self.small } else { &mut self.large };
                    let name = input.path.replace('\\', r"\\").replace('\n', r"\n").replace('\r', r"\r");
                    let mark = if name == *input.path { "" } else { "\\" };
                    sums.list += &format!("{mark}{}  {name}\n", sum.hash);
                    sums.words += &format!(" {word}");
                    return Ok(());
                }
            },
        };
        self.tests += &test;
        Ok(())
    }

    /// A digest of the large files' paths and contents, which identifies the toolchain.
    pub(super) fn toolchain(&self) -> Digest {
        Digest::of(self.large.list.as_bytes())
    }

    /// Defines the shell functions `tests`, `small` and `large`, which `worker.sh` calls.
    pub(super) fn functions(&self) -> String {
        let Self { tests, small, large } = self;
        format!(
            "tests() {{\n{tests}:\n}}\nsmall() {{ \"$1\"{}; }}\nlarge() {{ \"$1\"{}; }}\n",
            small.words, large.words
        )
    }
}

fn names_in(folder: &Path, expected: Digest) -> Result<Vec<String>, String> {
    let entries = fs::read_dir(folder).into_iter().flatten().flatten();
    let mut names: Vec<_> = entries.filter_map(|entry| entry.file_name().into_string().ok()).collect();
    names.sort_unstable();
    let is_same = Key::new("folder").list(&names).finish() == expected;
    is_same.then_some(names).ok_or_else(|| format!("{} changed during the build", folder.display()))
}

/// Spares a worker from hashing the compiler for every job. A worker's stamp is a digest of its boot ID and of
/// the large files' inodes and times. For each toolchain, this holds the stamps of the workers that have hashed
/// it and found it equal to ours, and a worker that meets its own stamp in an action does not hash again.
///
/// The client stores them, since a sandbox keeps no state and anyone can write to a worker's `/tmp`.
#[derive(Default)]
pub(super) struct WorkerStamps(Mutex<HashMap<Digest, Vec<String>>>);

impl WorkerStamps {
    pub(super) fn of(&self, toolchain: Digest) -> String {
        let all = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        all.get(&toolchain).map(|stamps| stamps.join(" ")).unwrap_or_default()
    }

    pub(super) fn learn(&self, toolchain: Digest, stamp: &str) {
        let mut all = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        let stamps = all.entry(toolchain).or_default();
        let is_digest = stamp.len() == 64 && stamp.bytes().all(|byte| byte.is_ascii_hexdigit());
        if is_digest && !stamps.iter().any(|known| known == stamp) {
            stamps.insert(0, stamp.into());
            stamps.truncate(MAX_STAMPS);
        }
    }
}
