//! `kernelfan COMPILER ARGS…`: one call of a build system, run as cached jobs. It has no manifest and no out-dir.
//!
//! Internal to kernelfan: this API may change in any release.

#![allow(missing_docs, reason = "most items are public only for kernelfan's other crates")]

pub mod call;
pub mod history;
mod launch;
mod messages;
mod notes;
mod plan;
mod recheck;
mod run;
mod servers;

use std::ffi::OsString;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::PathBuf;
use std::sync::Arc;

use kernelfan_engine::{Cache, Remote, debug_log};
use kernelfan_model::{Counter, PassThrough, Verdict};

use self::call::{DISABLE, Declined, is_on};
use self::history::Journal;
use self::launch::Launch;

/// What is left for the caller of [`launch`] to do.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Launched {
    /// The outputs are written, unless the compile failed.
    Ended {
        /// What belongs on standard output.
        stdout: String,
        /// What belongs on standard error.
        stderr: String,
        /// The status to exit with.
        status: u8,
    },
    /// The plain command has to run.
    Declined,
}

/// What a launcher has in common with the builds of a manifest.
pub struct Settings {
    /// The cache's folder, and the limit on its size.
    pub cache: kernelfan_model::Result<(PathBuf, u64)>,
    /// Connects to the shared cache and the executor. It also gives a warning if one cannot be used.
    pub remote: fn() -> kernelfan_model::Result<(Remote, Option<String>)>,
    /// Identifies this build of kernelfan's code.
    pub code_digest: &'static str,
}

/// Does what the compiler's `command` would do in the current folder, if kernelfan can cache it.
pub fn launch(command: &[OsString], settings: &Settings) -> Launched {
    debug_log::start();
    let location =
        settings.cache.as_ref().inspect_err(|error| log::debug!("the plain compiler runs, because {error}"));
    let Some((folder, limit)) = location.ok().filter(|_| !is_on(DISABLE)) else { return Launched::Declined };
    let cache = Arc::new(Cache::new(folder));
    let mut launch = Launch::new(settings, &cache);
    let result = catch_unwind(AssertUnwindSafe(|| launch.run(command)));
    let result = result.unwrap_or_else(|_| Err(Declined::new(PassThrough::OwnFault, "it panicked")));
    let (mut record, saved) = launch.finish();
    if let Err(declined) = &result {
        log::debug!("the plain compiler runs, because {declined}");
        (record.verdict, record.detail) =
            (Verdict::PassThrough(declined.reason.clone()), declined.detail.chars().take(2000).collect());
    }
    log::debug!(
        "launched {command:?}: {}",
        serde_json::to_string(&record.verdict).unwrap_or_default().trim_matches('"')
    );

    let not_stored =
        (result.is_ok() && !record.detail.is_empty()).then(|| Counter::NotStored(record.detail.clone()));
    let jobs = record.jobs.iter().filter_map(|job| job.role).map(Counter::Job);
    let counters = [Counter::Call(record.verdict.clone())].into_iter().chain(not_stored).chain(jobs);
    let amounts =
        counters.map(|counter| (counter, 1)).chain([(Counter::SavedMilliseconds, saved.as_millis() as u64)]);
    let fault = cache.count(amounts.map(|(counter, amount)| (counter.name(), amount)).collect()).err();
    if !record.source.is_empty() {
        Journal(&cache).add(&record);
    }
    cache.enforce_size_limit(*limit);
    cache.fault().or(fault.map(|error| error.to_string()).as_deref()).inspect(|fault| log::debug!("{fault}"));
    result.unwrap_or(Launched::Declined)
}
