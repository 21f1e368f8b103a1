//! A job as plain data, and its outcome.

use std::sync::Arc;
use std::time::Duration;

use kernelfan_cache::{Address, Cache, Digest, Key};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::{Headers, Inputs, Role, Roots, Uncacheable};

/// In an argument, stands for the job's private folder. No real argument can hold a NUL.
pub const SCRATCH: &str = "\0";

/// As [`Job::stdout`], this name makes standard output a part of the job's [`Outcome`].
pub const STDOUT: &str = "standard.out";

/// Commands that run one after another in the project's folder, until one fails.
#[derive(Clone)]
pub struct Job {
    /// What it does.
    pub role: Role,
    /// The folders of its toolchains.
    pub roots: Roots,
    /// Each is a program, by its absolute path, and its arguments.
    pub commands: Vec<Vec<String>>,
    /// Variables for the commands, beyond the few that every job gets. Their values are in the key.
    pub environment: Vec<(String, String)>,
    /// The files of the programs and what they load.
    pub tools: Inputs,
    /// Results of earlier jobs, put in the scratch folder under these names.
    pub given: Vec<(String, Blob)>,
    /// Names in the scratch folder that must exist afterwards.
    pub outputs: Vec<String>,
    /// Set if it runs in this folder inside its scratch folder, and not in the project's. It is empty or ends in a
    /// slash. The given files may then be programs, and a missing output is named in the job's [`Ending`].
    pub working_folder: Option<String>,
    /// Set if the job compiles a source.
    pub headers: Option<Headers>,
    /// A depfile in the scratch folder that lists further files read, such as a linker's.
    pub listing: Option<String>,
    /// A name in the scratch folder that takes standard output, in place of the log.
    pub stdout: Option<String>,
    /// The outputs hold the project's path in a form that a search would not find.
    pub embeds_root: bool,
    /// The project's path stays in the log, and the scratch folder is [`SCRATCH`] there.
    pub keeps_paths: bool,
    /// Why it may read files that cannot be known, so that its result must not be stored.
    pub uncacheable: Option<Uncacheable>,
    /// Where it may run.
    pub placement: Placement,
    /// Its programs work from any folder, and read nothing that the job does not list. So they can be sent to a worker.
    pub is_relocatable: bool,
    /// Classifies a failure from the command's exit status and output.
    pub classify: fn(Exit, &str) -> Ending,
}

/// Whether a job may go to another machine.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Placement {
    /// It is specific to this machine, or too small to be worth sending.
    Here,
    /// All that it reads can be listed beforehand.
    Anywhere,
    /// It is a compile whose inputs cannot be listed beforehand. It runs here, or fails if all compiles must be remote.
    Unlisted,
}

impl Job {
    /// A job with no files to read or write.
    pub fn new(
        role: Role,
        commands: Vec<Vec<String>>,
        tools: Inputs,
        classify: fn(Exit, &str) -> Ending,
    ) -> Self {
        let (given, outputs) = (Vec::new(), Vec::new());
        Self {
            role,
            roots: Roots::default(),
            commands,
            tools,
            given,
            outputs,
            working_folder: None,
            headers: None,
            listing: None,
            stdout: None,
            embeds_root: false,
            keeps_paths: false,
            environment: Vec::new(),
            uncacheable: None,
            placement: Placement::Here,
            is_relocatable: false,
            classify,
        }
    }

    /// All names in the scratch folder that are read back: the outputs, the depfiles, the listing and [`STDOUT`].
    pub fn results(&self) -> impl Iterator<Item = &String> {
        let depfiles = self.headers.iter().flat_map(|headers| &headers.depfiles);
        let stdout = self.stdout.iter().filter(|name| *name == STDOUT);
        self.outputs.iter().chain(depfiles).chain(&self.listing).chain(stdout)
    }

    /// Covers all that is known before the job runs, except its source's content.
    pub fn key(&self) -> Key {
        let key = self
            .commands
            .iter()
            .fold(Key::new("job").part(crate::KEY_VERSION).part(self.tools.digest()), Key::list);
        let key = if self.keeps_paths { key.part("keeps paths") } else { key };
        self.given.iter().fold(
            key.list(&self.outputs).list(self.environment.iter().flat_map(|(name, value)| [name, value])),
            |key, (name, blob)| key.part(name).part(blob.digest()),
        )
    }
}

/// Bytes and their digest.
#[derive(Clone)]
pub struct Blob {
    pub(crate) digest: Digest,
    pub(crate) bytes: Arc<Vec<u8>>,
}

impl std::fmt::Debug for Blob {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.digest.fmt(f)
    }
}

impl Blob {
    /// Hashes `bytes`.
    pub fn new(bytes: Vec<u8>) -> Self {
        Self { digest: Digest::of(&bytes), bytes: bytes.into() }
    }

    /// The object with this digest, if `cache` has it.
    pub fn stored(cache: &Cache, digest: Digest) -> Option<Self> {
        Some(Self { digest, bytes: cache.get(Address::Object(digest))?.into() })
    }

    /// The digest of the bytes.
    pub fn digest(&self) -> Digest {
        self.digest
    }

    /// The bytes.
    pub fn bytes(&self) -> &[u8] {
        &self.bytes
    }
}

/// How a process ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Exit {
    /// It exited with this code.
    Code(i32),
    /// It was killed by this signal.
    Signal(i32),
    /// It was stopped at the time limit.
    TimedOut,
}

/// How a job ended. Only the first two variants are ever cached.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Ending {
    /// It wrote its outputs.
    Succeeded,
    /// It found an error in the source, and would find it again.
    CompileError,
    /// It failed for a reason that its inputs may not explain.
    Failed,
    /// The tool crashed.
    Crashed,
    /// The tool, or one of its child processes, got this signal.
    Killed(String),
    /// It ran past the time limit.
    TimedOut,
    /// It claimed success, but its output is missing or wrong, as this says.
    BadOutput(String),
    /// It could not be run, for this reason.
    NotRun(String),
    /// The build was stopped.
    Cancelled,
}

impl Ending {
    /// Whether it is pointless to try other commands for the same work.
    pub fn is_final(&self) -> bool {
        matches!(self, Self::Cancelled | Self::TimedOut | Self::NotRun(_))
    }
}

/// Where a result came from.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum JobOrigin {
    /// This machine's cache.
    Cache,
    /// The cache that machines share.
    SharedCache,
    /// A process on another machine.
    RemoteRun,
    /// A process on this machine.
    Run,
}

impl JobOrigin {
    /// Whether a process ran for it in this build.
    pub fn is_run(self) -> bool {
        self >= Self::RemoteRun
    }
}

/// The result of a job, or of several that feed one another.
#[derive(Clone)]
pub struct Outcome {
    /// How it ended.
    pub ending: Ending,
    /// What the tools printed.
    pub log: String,
    /// What they printed to standard output, if the job kept that apart.
    pub stdout: String,
    /// The exit status of the command that failed, if it exited.
    pub status: u8,
    /// How long its jobs took when they ran, which is what a hit saves.
    pub cost: Duration,
    /// One for each of the job's outputs, if it succeeded.
    pub outputs: Vec<Blob>,
    /// What it read besides its tools.
    pub inputs: Vec<Inputs>,
    /// Why equal inputs might not give this result again.
    pub uncacheable: Option<Uncacheable>,
    /// What [`Outcome::with_metadata`] has encoded.
    pub metadata: Vec<u8>,
    /// Where it came from.
    pub origin: JobOrigin,
    /// A recheck found a different result in the cache for the same inputs.
    pub differs_from_cache: bool,
}

impl Outcome {
    /// An outcome without outputs or inputs.
    pub fn bare(ending: Ending) -> Self {
        Self {
            ending,
            log: String::new(),
            stdout: String::new(),
            status: 0,
            cost: Duration::ZERO,
            outputs: Vec::new(),
            inputs: Vec::new(),
            uncacheable: None,
            metadata: Vec::new(),
            origin: JobOrigin::Run,
            differs_from_cache: false,
        }
    }

    /// An outcome that serves only to store `value`. It has an empty output, since a shared cache takes none without.
    pub fn only(value: &impl Serialize) -> Self {
        Self { outputs: vec![Blob::new(Vec::new())], ..Self::bare(Ending::Succeeded) }.with_metadata(value)
    }

    /// This outcome with a value that is stored with it.
    #[must_use]
    pub fn with_metadata(self, value: &impl Serialize) -> Self {
        Self { metadata: crate::record::encode(value), ..self }
    }

    /// The value of [`Outcome::with_metadata`], or the default if it has none.
    pub fn metadata<T: DeserializeOwned + Default>(&self) -> T {
        rmp_serde::from_slice(&self.metadata).unwrap_or_default()
    }

    /// Whether it may be stored and used again while its inputs are unchanged.
    pub fn is_reusable(&self) -> bool {
        self.uncacheable.is_none() && matches!(self.ending, Ending::Succeeded | Ending::CompileError)
    }

    /// Whether the tools printed nothing.
    pub fn is_silent(&self) -> bool {
        self.log.is_empty() && self.stdout.is_empty()
    }

    /// Whether it has its outputs.
    pub fn succeeded(&self) -> bool {
        self.ending == Ending::Succeeded
    }

    /// Whether this run shows that `earlier` is not what the same inputs give. A crash or a timeout shows nothing.
    pub(crate) fn contradicts(&self, earlier: &Self) -> bool {
        matches!(self.ending, Ending::Succeeded | Ending::CompileError)
            && (self.ending != earlier.ending
                || !self.outputs.iter().map(Blob::digest).eq(earlier.outputs.iter().map(Blob::digest)))
    }

    /// This outcome without its dependence on the project's path, for one whose outputs only feed a later job. The
    /// later job then determines whether that path appears in its own outputs.
    #[must_use]
    pub fn without_root(mut self) -> Self {
        self.inputs.retain(|set| !set.iter().all(|input| *input.path == *crate::input::ROOT));
        self
    }

    /// This outcome, depending also on all that `earlier` depends on, and with its log first.
    #[must_use]
    pub fn after(mut self, earlier: &Self) -> Self {
        self.log.insert_str(0, &earlier.log);
        self.stdout.insert_str(0, &earlier.stdout);
        self.cost += earlier.cost;
        self.inputs.splice(0..0, earlier.inputs.iter().cloned());
        self.uncacheable = earlier.uncacheable.clone().or(self.uncacheable);
        self.origin = self.origin.max(earlier.origin);
        self
    }
}
