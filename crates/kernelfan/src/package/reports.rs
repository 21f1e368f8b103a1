//! Rejects reports that do not add up to one complete, successful build.

use std::collections::{BTreeMap, BTreeSet};

use crate::report::SHARDED_SELECTION;
use crate::{Error, ErrorKind, ReportRecord, Result, Status, UnitRecord};

pub(super) fn check(reports: &[ReportRecord]) -> Result<()> {
    let mut units = reports.iter().flat_map(|report| &report.units);
    if let Some(unit) = units.find(|unit| unit.incremental && unit.output.is_some()) {
        let message = format!(
            "{} for {} comes from an incremental build, which is not for shipping",
            unit.kernel, unit.target
        );
        return Err(Error::new(message).with_hint("build it again with `--incremental=false`"));
    }
    match failure(reports) {
        Some(failure) => {
            Err(Error::of_kind(ErrorKind::BuildFailed, format!("no package was written, because {failure}")))
        }
        None => check_together(reports),
    }
}

/// Why these results must not be shipped, if they must not.
fn failure(reports: &[ReportRecord]) -> Option<String> {
    // A unit that has a toolchain and no problem is skipped only when its build ended early.
    let all = || reports.iter().flat_map(|report| &report.units);
    let kept: BTreeSet<_> =
        all().filter(|unit| unit.output.is_some()).map(|unit| (&unit.source, &unit.target)).collect();
    let is_lacking = |unit: &&UnitRecord| {
        unit.status.is_failure()
            || unit.dropped && !kept.contains(&(&unit.source, &unit.target))
            || unit.status == Status::Skipped && unit.toolchain.is_some() && unit.problem.is_none()
    };
    let units = all().filter(is_lacking);
    let bundles =
        reports.iter().flat_map(|report| &report.bundles).filter(|bundle| bundle.status.is_failure());
    let mut names = (units.map(|unit| format!("{} for {}", unit.kernel, unit.target)))
        .chain(bundles.map(|bundle| format!("the bundle {}", bundle.kernel)));
    match (names.next(), names.count()) {
        (Some(first), 0) => Some(format!("{first} was not built")),
        (Some(first), more) => Some(format!("{first} and {more} more were not built")),
        _ if reports.iter().any(|report| report.interrupted) => Some("a build was interrupted".into()),
        _ => reports.iter().find_map(|report| Some(format!("a build failed: {}", report.error.as_ref()?))),
    }
}

/// Every shard must be there, each unit only once, and all must have been built from the same sources and settings.
fn check_together(reports: &[ReportRecord]) -> Result<()> {
    let mut settings = BTreeMap::new();
    for (subject, digest) in reports.iter().flat_map(|report| &report.settings) {
        if subject != SHARDED_SELECTION && *settings.entry(subject).or_insert(digest) != digest {
            let error = Error::new(format!("the reports come from builds with different {subject}"));
            return Err(error.with_hint("build all of them with the same defines, flags and other settings"));
        }
    }
    let shards: BTreeSet<_> = reports
        .iter()
        .filter_map(|report| Some((report.shard?, report.settings.get(SHARDED_SELECTION))))
        .collect();
    for &((_, count), selection) in &shards {
        let selections = |number| {
            shards.iter().filter(move |(shard, _)| *shard == (number, count)).map(|(_, other)| *other)
        };
        let fits = |other: Option<_>| selection.zip(other).is_none_or(|(one, other)| one == other);
        if let Some(number) = (1..=count).find(|&number| !selections(number).any(fits)) {
            return Err(Error::new(match selections(number).next() {
                None => format!("the report of shard {number}/{count} is missing"),
                Some(_) => format!("the shards come from builds with different {SHARDED_SELECTION}"),
            }));
        }
    }
    let (mut units, mut inputs) = (BTreeSet::new(), BTreeMap::new());
    for unit in reports.iter().flat_map(|report| &report.units) {
        if !units.insert((&unit.kernel, &unit.target)) {
            return Err(Error::new(format!("{} for {} is in two reports", unit.kernel, unit.target)));
        }
        for (path, digest) in &unit.inputs {
            if *inputs.entry(path).or_insert(digest) != digest {
                return Err(Error::new(format!("the reports come from different versions of {path}")));
            }
        }
    }
    Ok(())
}
