//! Measures, prunes and checks the cache that a build would use.

use std::collections::BTreeMap;
use std::path::PathBuf;

use kernelfan_engine::Cache;
use kernelfan_model::LaunchCounter;
use serde::Serialize;

use crate::{Build, Result, Role};

/// What a cache holds, and how often it has helped. It serializes as the JSON of `kernelfan cache stats`.
#[derive(Clone, Debug, Serialize)]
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
    /// How many compiles had to run.
    pub misses: u64,
    /// The calls of the compiler launcher. Its hits and misses are also among those above.
    pub launcher: LauncherStats,
}

/// What became of the calls of `kernelfan COMPILER ARGS…`.
#[derive(Clone, Debug, Default, Serialize)]
#[non_exhaustive]
pub struct LauncherStats {
    /// How many compiled no device code.
    pub hits: u64,
    /// How many did.
    pub misses: u64,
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
        let mut launcher = LauncherStats::default();
        for (name, count) in cache.counts() {
            match serde_json::from_str(&name) {
                Ok(LaunchCounter::Hit) => launcher.hits = count,
                Ok(LaunchCounter::Miss) => launcher.misses = count,
                Ok(LaunchCounter::PassThrough(reason)) => {
                    launcher.plain.extend([(reason.to_string(), count)])
                }
                Ok(LaunchCounter::Job(role)) => launcher.jobs.extend([(role, count)]),
                // Another release has counted this.
                Err(_) => {}
            }
        }
        let (hits, misses) = (hits.saturating_add(launcher.hits), misses.saturating_add(launcher.misses));
        Ok(CacheStats { folder, bytes: usage.bytes, limit, files: usage.files, hits, misses, launcher })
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
