//! The interface to whatever runs a job: this machine, or workers on others.

use std::path::Path;
use std::pin::Pin;
use std::time::Duration;

use crate::{Exit, Input, Job};

/// A boxed future, which lets [`Executor`] and [`Store`](crate::Store) be trait objects.
pub type BoxFuture<'a, T> = Pin<Box<dyn Future<Output = T> + Send + 'a>>;

/// A request to run a job.
#[derive(Clone, Copy)]
pub struct Call<'a> {
    /// The job.
    pub job: &'a Job,
    /// The folder that relative paths start from.
    pub root: &'a Path,
    /// The variables that the tools get, besides those that say where things are on their machine.
    pub environment: &'a [(&'a str, &'a str)],
    /// The limit on all commands together.
    pub timeout: Duration,
    /// All that the job could read. Empty on this machine.
    pub inputs: &'a [Input],
}

/// The raw result of running a job.
pub struct RunOutput {
    /// The exit status of the last command that ran.
    pub exit: Exit,
    /// Standard output and error, bounded in length.
    pub log: String,
    /// The content of each of [`Job::results`].
    pub results: Vec<Option<Vec<u8>>>,
    /// What [`SCRATCH`](crate::SCRATCH) stood for.
    pub scratch: String,
    /// The peak memory of the largest process, in bytes.
    pub peak_memory: u64,
}

/// Why an executor has no result. The variant says which other jobs would fail for the same reason.
#[derive(Debug)]
pub enum Refusal {
    /// No other job. This one is meant to run on the client, which is not an error even if all compiles must be remote.
    Here,
    /// This job alone.
    Job(String),
    /// Every job with the same tools.
    Tools(String),
    /// Every job.
    All(String),
}

impl From<String> for Refusal {
    fn from(why: String) -> Self {
        Self::All(why)
    }
}

/// Runs jobs on other machines. Dropping the future ends the job.
pub trait Executor: Send + Sync {
    /// An error means that the executor failed, not the job.
    fn execute<'a>(&'a self, call: Call<'a>) -> BoxFuture<'a, Result<RunOutput, Refusal>>;

    /// Waits until the jobs that were dropped have been told to end.
    fn finish(&self) -> BoxFuture<'_, ()>;
}
