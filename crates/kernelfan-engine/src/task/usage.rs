//! The jobs that a task ran, and which of them it could not have done sooner with more cores.

use std::sync::Arc;
use std::time::{Duration, Instant};

use serde::{Deserialize, Serialize};

use crate::Role;

/// The time and memory that a task's processes used.
#[derive(Clone, Default)]
pub struct Usage {
    /// In the order in which they ended.
    pub(super) jobs: Vec<JobSpan>,
    /// The number of steps so far.
    pub(super) steps: usize,
}

/// One run of a job.
#[derive(Clone)]
pub(super) struct JobSpan {
    pub(super) role: Role,
    pub(super) step: Option<Arc<StepPlace>>,
    pub(super) start: Instant,
    pub(super) length: Duration,
    pub(super) peak_memory: u64,
}

/// Where in a graph a job belongs. The jobs of one step run one after another.
pub(super) struct StepPlace {
    pub(super) number: usize,
    pub(super) archs: Vec<Arc<str>>,
    /// The numbers of the steps that must end before its jobs do, with its own.
    pub(super) follows: Vec<usize>,
}

/// One job that ran.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub struct JobRecord {
    /// What it did. An older report may not say.
    #[serde(default)]
    pub role: Option<Role>,
    /// Seconds from the build's start to the job's.
    pub start: f64,
    /// How long it ran.
    pub seconds: f64,
    /// The archs whose device code it worked on, if the compile has a branch for each.
    #[serde(default)]
    pub archs: Vec<String>,
    /// The peak memory of its largest process, in bytes. It is zero for a job on another machine.
    #[serde(default)]
    pub peak_memory: u64,
    /// It is in the compile's longest chain of jobs that wait for one another.
    #[serde(default)]
    pub critical: bool,
}

impl Usage {
    /// Whether no job ran.
    pub fn is_empty(&self) -> bool {
        self.jobs.is_empty()
    }

    /// The time of all jobs together.
    pub fn time(&self) -> Duration {
        self.jobs.iter().map(|job| job.length).sum()
    }

    /// The peak memory of the largest process, in bytes.
    pub fn peak_memory(&self) -> u64 {
        self.jobs.iter().map(|job| job.peak_memory).max().unwrap_or(0)
    }

    /// Each job, with its start counted from `began`.
    pub fn records(&self, began: Instant) -> Vec<JobRecord> {
        let critical = self.longest_chain();
        let record = |(position, job): (usize, &JobSpan)| JobRecord {
            role: Some(job.role),
            start: job.start.saturating_duration_since(began).as_secs_f64(),
            seconds: job.length.as_secs_f64(),
            archs: job.step.iter().flat_map(|step| &step.archs).map(|arch| arch.to_string()).collect(),
            peak_memory: job.peak_memory,
            critical: critical.contains(&position),
        };
        self.jobs.iter().enumerate().map(record).collect()
    }

    fn longest_chain(&self) -> Vec<usize> {
        // For each job, this has the length of the longest chain that ends with it, and the job before it there.
        let mut chains: Vec<(Duration, Option<usize>)> = Vec::new();
        for job in &self.jobs {
            let before =
                (0..chains.len()).filter(|at| job.waited_for(&self.jobs[*at])).max_by_key(|at| chains[*at].0);
            chains.push((before.map_or(job.length, |at| chains[at].0 + job.length), before));
        }
        let last = (0..chains.len()).max_by_key(|at| chains[*at].0);
        std::iter::successors(last, |at| chains[*at].1).collect()
    }
}

impl JobSpan {
    fn waited_for(&self, earlier: &Self) -> bool {
        let steps = self.step.as_ref().zip(earlier.step.as_ref());
        earlier.start + earlier.length <= self.start
            && steps.is_none_or(|(own, other)| own.follows.contains(&other.number))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_job_that_only_waited_for_a_core_is_not_on_the_critical_path() {
        let began = Instant::now();
        let job = |(follows, start, length): (&[usize], u64, u64)| JobSpan {
            role: Role::Compile,
            step: follows
                .last()
                .map(|&number| StepPlace { number, archs: Vec::new(), follows: follows.into() }.into()),
            start: began + Duration::from_secs(start),
            length: Duration::from_secs(length),
            peak_memory: 0,
        };
        let jobs = [(&[][..], 0, 1), (&[1], 1, 5), (&[2], 6, 2), (&[1, 2, 3], 8, 1)].map(job).into();
        let critical: Vec<_> =
            Usage { jobs, steps: 3 }.records(began).iter().map(|job| job.critical).collect();
        assert_eq!(critical, [true, true, false, true]);
    }
}
