//! The files that a traced job used. A wrapper or a generator may read anything, so its inputs are observed.

#![cfg_attr(
    not(all(target_os = "linux", any(target_arch = "x86_64", target_arch = "aarch64"))),
    expect(dead_code, reason = "this system cannot trace")
)]

use std::path::{Path, PathBuf};

use rustc_hash::FxHashMap;

use crate::headers::Dependencies;
use crate::os::{FileTime, Stamp};
use crate::path::{self, RealPath};
use crate::{Files, PathState, TraceGap, Uncacheable};

/// Files below these folders describe the machine's current state, and are never the same twice.
const PSEUDO_FOLDERS: [&str; 3] = ["/proc", "/sys", "/dev"];

#[derive(Default)]
pub(crate) struct Accesses {
    paths: FxHashMap<PathBuf, Access>,
    pub(crate) gap: Option<TraceGap>,
}

struct Access {
    /// What was there when the job first looked.
    stamp: Option<Stamp>,
    is_opened: bool,
}

impl Accesses {
    pub(crate) fn untraced() -> Self {
        Self { gap: Some(TraceGap::NotPermitted), ..Self::default() }
    }

    pub(crate) fn has(&self, path: &Path) -> bool {
        self.paths.contains_key(path)
    }

    /// Notes that the job is about to open the absolute `path`, or to stat it.
    pub(crate) fn note(&mut self, path: &Path, is_opened: bool) {
        let is_pseudo = PSEUDO_FOLDERS.iter().any(|folder| path.starts_with(folder));
        if !is_pseudo || path.starts_with("/dev/shm") {
            let first = || Access { stamp: Stamp::of(path), is_opened };
            self.paths.entry(path.into()).or_insert_with(first).is_opened |= is_opened;
        }
    }

    /// Adds the accesses of the job's next command.
    pub(crate) fn extend(&mut self, later: Self) {
        self.gap = self.gap.or(later.gap);
        for (path, Access { stamp, is_opened }) in later.paths {
            self.paths.entry(path).or_insert(Access { stamp, is_opened }).is_opened |= is_opened;
        }
    }

    /// Leaves out the job's own folder, which must still exist.
    pub(crate) fn remove_below(&mut self, scratch: &Path) {
        let real = scratch.real_path().unwrap_or_else(|_| scratch.into());
        self.paths.retain(|path, access| {
            let is_own = |own: &Path| path.starts_with(own) || !access.is_opened && own.starts_with(path);
            !is_own(scratch) && !is_own(&real)
        });
    }

    /// What the result of a job that began at `start` depends on.
    pub(crate) fn dependencies(&self, files: &Files, start: FileTime) -> Dependencies {
        let mut found = Dependencies::default();
        found.uncacheable = self.gap.map(Uncacheable::Untraced);
        for (path, access) in &self.paths {
            if !access.is_opened && files.root().starts_with(path) {
                continue;
            }
            let Some(name) = path.strip_prefix(files.root()).unwrap_or(path).to_str() else {
                found.uncacheable = Some(Uncacheable::Unexaminable(path.display().to_string()));
                continue;
            };
            let seen = files.look_again(&if name.is_empty() { ".".into() } else { path::join("", name) });
            // A file's content counts even if only its time was asked for, as Python does to validate its bytecode.
            let is_read = seen.presence == PathState::Exists || seen.stamp.is_some() && access.is_opened;
            let is_steady = if is_read {
                seen.stamp == access.stamp
            } else {
                seen.stamp.is_some() == access.stamp.is_some()
            };
            if !is_steady || files.changed_since(start, [&*seen].into_iter()).is_some() {
                found.uncacheable = Some(Uncacheable::ChangedDuringRun(seen.path.to_string()));
            }
            found.paths.entry(seen.path.clone()).or_insert((seen, false)).1 |= is_read;
        }
        found
    }
}
