//! A manifest's build as the same records that the launcher writes.

use std::collections::BTreeMap;

use kernelfan::internal::Verdict;
use kernelfan::internal::history::{CompileRecord, Journal};
use kernelfan::{Build, Report, Unit};
use kernelfan_engine::Cache;

use crate::args::GlobalOptions;

/// A record for each compile that ran a job, with the position of its first unit.
pub(crate) fn of_report(report: &Report) -> Vec<(usize, CompileRecord)> {
    // The units of one compile all list its jobs.
    let mut compiles = BTreeMap::<_, Vec<(usize, &Unit)>>::new();
    for (position, unit) in report.units().iter().enumerate() {
        if let Some(job) = unit.jobs().first() {
            compiles.entry([job.start.to_bits(), job.seconds.to_bits()]).or_default().push((position, unit));
        }
    }
    let (now, seconds) = (CompileRecord::new(None), report.elapsed().as_secs_f64());
    let record = |units: Vec<(usize, &Unit)>| {
        let (position, unit) = units[0];
        let mut jobs = unit.jobs().to_vec();
        if units.iter().all(|(_, other)| other.target().arch() == unit.target().arch()) {
            jobs.iter_mut().for_each(|job| job.archs = vec![unit.target().arch().to_string()]);
        }
        let record = CompileRecord {
            build: Some(format!("{}-{}", std::process::id(), now.start)),
            start: now.start - seconds,
            seconds,
            folder: report.folder().to_string_lossy().into(),
            source: unit.source().to_string_lossy().into(),
            output: format!("{} for {}", unit.kernel(), unit.target().name()),
            verdict: if unit.status().is_failure() { Verdict::Failed } else { Verdict::Miss },
            jobs,
            is_of_manifest: true,
            ..now.clone()
        };
        (position, record)
    };
    compiles.into_values().map(record).collect()
}

/// Leaves the records where `kernelfan profile` finds them.
pub(crate) fn keep(options: &GlobalOptions, build: &Build, report: &Report) {
    if let Some((folder, _)) = build.cache_location().ok().filter(|_| !options.no_cache) {
        let cache = Cache::new(&folder);
        of_report(report).iter().for_each(|(_, record)| Journal(&cache).add(record));
    }
}
