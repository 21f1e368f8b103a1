//! A build's jobs in Chrome's trace event format, which Perfetto opens.

use serde_json::json;

use super::{Job, Profile};

/// Every trace starts with this, which identifies one that kernelfan wrote.
pub(crate) const START: &str = r#"{"otherData":{"writer":"kernelfan"}"#;

pub(crate) fn document(profile: &Profile) -> String {
    let microseconds = |seconds: f64| (seconds * 1e6) as u64;
    // A viewer takes two events of a lane that overlap for one inside the other, so each ends before the next starts.
    let mut next_starts = std::collections::HashMap::new();
    let event = |job: &Job| {
        let start = microseconds(job.job.start);
        let end = microseconds(job.job.start + job.job.seconds)
            .min(next_starts.insert(job.lane, start).unwrap_or(u64::MAX));
        json!({
            "name": job.label(), "cat": job.step(), "ph": "X", "pid": 1, "tid": job.lane + 1, "ts": start, "dur": end - start,
            "args": { "source": job.source, "archs": job.job.archs, "peak-memory": job.job.peak_memory },
        })
    };
    let mut events: Vec<_> = profile.jobs.iter().rev().map(event).collect();
    events.reverse();
    format!("{START},\"traceEvents\":{}}}\n", json!(events))
}
