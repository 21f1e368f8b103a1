//! Measures, prunes and checks the cache that a build would use.

use std::collections::BTreeMap;
use std::path::PathBuf;

use kernelfan_engine::Cache;
use kernelfan_model::{Counter, Verdict};
use serde::Serialize;

use crate::{Build, Error, Result, Role};

/// What a cache holds, and how often it has helped. It serializes as the JSON of `kernelfan cache stats`.
#[derive(Clone, Debug, Serialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub struct CacheStats {
    /// Where it is.
    #[serde(serialize_with = "as_lossy_text")]
    pub folder: PathBuf,
    /// Its size.
    pub bytes: u64,
    /// The size in bytes that builds keep it under.
    pub limit: u64,
    /// How many files it has.
    pub files: u64,
    /// How many compiles it has answered.
    pub hits: u64,
    /// How many compiles had to run, in whole or in part.
    pub misses: u64,
    /// How long the jobs took, when they did run, that the cache has since made unnecessary.
    pub seconds_saved: f64,
    /// The calls of the compiler launcher. Its hits and misses are also among those above.
    pub launcher: LauncherStats,
}

/// What became of the calls of `kernelfan COMPILER ARGS…`.
#[derive(Clone, Debug, Default, Serialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub struct LauncherStats {
    /// How many ran no job.
    pub hits: u64,
    /// How many ran some steps, and took others from the cache.
    pub partial_hits: u64,
    /// How many ran all steps.
    pub misses: u64,
    /// How many found an error in the source.
    pub failed: u64,
    /// How many of the partial hits and misses left no result for the whole call, by the reason.
    pub not_stored: BTreeMap<String, u64>,
    /// How many ran the plain compiler, by the reason.
    pub plain: BTreeMap<String, u64>,
    /// How many jobs they ran, by role.
    pub jobs: BTreeMap<Role, u64>,
}

/// What [`Build::prune_cache`] did.
#[derive(Clone, Debug, Serialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub struct CachePruning {
    /// How many files it deleted.
    pub removed_files: u64,
    /// Their size.
    pub removed_bytes: u64,
    /// The size that is left.
    pub bytes: u64,
}

/// What [`Build::verify_cache`] found.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct CacheCheck {
    /// How many files are intact.
    pub whole: u64,
    /// How many were damaged, and are now deleted.
    pub damaged: u64,
}

impl Build {
    /// Measures the cache.
    pub fn cache_stats(&self) -> Result<CacheStats> {
        let (folder, limit) = self.cache_location()?;
        let cache = Cache::new(&folder);
        let usage = cache.usage();
        let (hits, misses) = cache.index().counts();
        let (mut launcher, mut seconds_saved) = (LauncherStats::default(), 0.0);
        for (counter, count) in
            cache.counts().iter().filter_map(|(name, count)| Some((Counter::named(name)?, *count)))
        {
            match counter {
                Counter::Call(Verdict::Hit) => launcher.hits = count,
                Counter::Call(Verdict::PartialHit) => launcher.partial_hits = count,
                Counter::Call(Verdict::Miss) => launcher.misses = count,
                Counter::Call(Verdict::Failed) => launcher.failed = count,
                Counter::Call(Verdict::PassThrough(reason)) => {
                    launcher.plain.insert(reason.to_string(), count);
                }
                Counter::NotStored(reason) => drop(launcher.not_stored.insert(reason, count)),
                Counter::Job(role) => drop(launcher.jobs.insert(role, count)),
                Counter::SavedMilliseconds => seconds_saved = count as f64 / 1e3,
            }
        }
        let hits = hits.saturating_add(launcher.hits);
        let misses = misses.saturating_add(launcher.misses).saturating_add(launcher.partial_hits);
        Ok(CacheStats {
            folder,
            bytes: usage.bytes,
            limit,
            files: usage.files,
            hits,
            misses,
            seconds_saved,
            launcher,
        })
    }

    /// Sets the counts of [`Build::cache_stats`] to zero. No result is deleted.
    pub fn zero_cache_stats(&self) -> Result<()> {
        let (folder, _) = self.cache_location()?;
        Cache::new(&folder).zero_counts().map_err(|error| Error::io("reset the counts in", &folder, &error))
    }

    /// Deletes the least recently used results, down to `max_bytes` or else to the manifest's `cache-size`.
    pub fn prune_cache(&self, max_bytes: Option<u64>) -> Result<CachePruning> {
        let (folder, limit) = self.cache_location()?;
        let cache = Cache::new(&folder);
        let removed = cache.prune(max_bytes.unwrap_or(limit));
        Ok(CachePruning {
            removed_files: removed.files,
            removed_bytes: removed.bytes,
            bytes: cache.usage().bytes,
        })
    }

    /// Checks every file in the cache against its digest, and deletes the damaged ones.
    pub fn verify_cache(&self) -> Result<CacheCheck> {
        let (whole, damaged) = Cache::new(&self.cache_location()?.0).verify();
        Ok(CacheCheck { whole: whole.files, damaged: damaged.files })
    }
}

fn as_lossy_text<S: serde::Serializer>(path: &std::path::Path, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.collect_str(&path.display())
}
