//! Where a build's time and memory went, worked out from the records of its compiles.

pub(crate) mod records;
pub(crate) mod trace;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use kernelfan::JobRecord;
use kernelfan::internal::Verdict;
use kernelfan::internal::history::CompileRecord;
use serde::Serialize;

use crate::render::table::Table;
use crate::render::terminal::{counted, duration, size};

/// The next job gets its slot a moment before the end of the last is noted, so this much overlap shares a lane.
const OVERLAP: f64 = 0.01;

#[derive(Serialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) struct Profile<'a> {
    version: u32,
    #[serde(skip)]
    records: &'a [CompileRecord],
    /// From the first compile's start to the last one's end.
    pub(crate) seconds: f64,
    job_seconds: f64,
    sources: Vec<Share>,
    archs: Vec<Share>,
    steps: Vec<Share>,
    critical_path: Vec<Job<'a>>,
    pub(crate) jobs: Vec<Job<'a>>,
}

/// The jobs of one source, arch or kind of step.
#[derive(Default, Serialize)]
#[serde(rename_all = "kebab-case")]
struct Share {
    name: String,
    jobs: usize,
    seconds: f64,
    peak_memory: u64,
    /// For an arch, the time of the jobs that no other arch needs.
    #[serde(skip_serializing_if = "Option::is_none")]
    seconds_saved_without: Option<f64>,
}

#[derive(Clone, Serialize)]
pub(crate) struct Job<'a> {
    pub(crate) source: String,
    /// The position of its compile.
    #[serde(skip)]
    pub(crate) compile: usize,
    /// No two jobs of one lane run at once.
    pub(crate) lane: usize,
    /// Its start counts from the build's.
    #[serde(flatten)]
    pub(crate) job: JobRecord,
    #[serde(skip)]
    pub(crate) verdict: &'a Verdict,
}

impl Job<'_> {
    pub(crate) fn step(&self) -> String {
        self.job.role.map_or("job".into(), |role| role.to_string())
    }

    pub(crate) fn label(&self) -> String {
        format!("{} {} {}", self.source, self.step(), self.job.archs.join(" ")).trim_end().into()
    }
}

impl<'a> Profile<'a> {
    pub(crate) fn of(records: &'a [CompileRecord]) -> Self {
        let began = records.iter().map(|record| record.start).reduce(f64::min).unwrap_or_default();
        let (names, mut jobs) = (source_names(records), Vec::new());
        for (compile, record) in records.iter().enumerate() {
            for mut job in record.jobs.iter().cloned() {
                job.start += record.start - began;
                jobs.push(Job {
                    source: names[compile].clone(),
                    compile,
                    lane: 0,
                    job,
                    verdict: &record.verdict,
                });
            }
        }
        jobs.sort_by(|one, other| one.job.start.total_cmp(&other.job.start));
        let mut lane_ends = Vec::new();
        for Job { lane, job, .. } in &mut jobs {
            *lane = lane_ends
                .iter()
                .position(|end| *end <= job.start + OVERLAP.min(job.seconds / 2.0))
                .unwrap_or(lane_ends.len());
            lane_ends.resize(lane_ends.len().max(*lane + 1), 0.0);
            lane_ends[*lane] = job.start + job.seconds;
        }
        let chain = |record: &CompileRecord| {
            record.jobs.iter().filter(|job| job.critical).map(|job| job.seconds).sum::<f64>()
        };
        let longest =
            (0..records.len()).max_by(|one, other| chain(&records[*one]).total_cmp(&chain(&records[*other])));
        let mut archs = shares(&jobs, |job| job.job.archs.clone());
        for arch in &mut archs {
            let own = jobs.iter().filter(|job| job.job.archs == [&*arch.name]);
            arch.seconds_saved_without = Some(own.fold(0.0, |sum, job| sum + job.job.seconds));
        }
        Self {
            version: 1,
            records,
            seconds: records.iter().map(|record| record.end() - began).fold(0.0, f64::max),
            job_seconds: jobs.iter().fold(0.0, |sum, job| sum + job.job.seconds),
            sources: shares(&jobs, |job| vec![job.source.clone()]),
            archs,
            steps: shares(&jobs, |job| vec![job.step()]),
            critical_path: jobs
                .iter()
                .filter(|job| Some(job.compile) == longest && job.job.critical)
                .cloned()
                .collect(),
            jobs,
        }
    }

    pub(crate) fn summary(&self) -> String {
        let count = |is_kind: fn(&Verdict) -> bool| {
            self.records.iter().filter(|record| is_kind(&record.verdict)).count()
        };
        let kinds = [
            (count(|verdict| *verdict == Verdict::Hit), "from the cache"),
            (count(|verdict| *verdict == Verdict::PartialHit), "partly from the cache"),
            (count(|verdict| *verdict == Verdict::Failed), "failed"),
            (count(|verdict| matches!(verdict, Verdict::PassThrough(_))), "passed through and not timed"),
        ];
        let kinds: String = kinds
            .iter()
            .filter(|(count, _)| *count > 0)
            .map(|(count, kind)| format!(", {count} {kind}"))
            .collect();
        let (compiles, jobs) = (counted(self.records.len(), "compile"), counted(self.jobs.len(), "job"));
        format!(
            "{compiles} in {}{kinds}. {jobs} took {} together.",
            duration(self.seconds),
            duration(self.job_seconds)
        )
    }

    /// Each table with its title. That of the sources has only the `top` slowest.
    pub(crate) fn tables(&self, top: usize) -> Vec<(String, Table)> {
        let percent = |seconds: f64| format!("{:.0}%", 100.0 * seconds / self.job_seconds);
        let memory = |bytes| if bytes > 0 { size(bytes) } else { String::new() };
        let table = |name: &str, shares: &[Share]| {
            let saves =
                shares.first().and_then(|share| share.seconds_saved_without).map(|_| "dropping it saves");
            let mut table = Table::new(&Vec::from_iter(
                [name, "jobs", "time", "share", "peak memory"].into_iter().chain(saves),
            ));
            for Share { name, jobs, seconds, peak_memory, seconds_saved_without } in shares {
                let saved =
                    seconds_saved_without.map(|saved| format!("{} ({})", duration(saved), percent(saved)));
                table.push(
                    [
                        name.clone(),
                        jobs.to_string(),
                        duration(*seconds),
                        percent(*seconds),
                        memory(*peak_memory),
                    ]
                    .into_iter()
                    .chain(saved),
                );
            }
            table
        };
        let mut path = Table::new(&["step", "arch", "time", "peak memory"]);
        for job in &self.critical_path {
            path.push([
                job.step(),
                job.job.archs.join(" "),
                duration(job.job.seconds),
                memory(job.job.peak_memory),
            ]);
        }
        let length = duration(self.critical_path.iter().map(|job| job.job.seconds).sum());
        let sources = &self.sources[..top.min(self.sources.len())];
        let of_sources = match sources.len() < self.sources.len() {
            true => format!("The slowest {} of {} sources", sources.len(), self.sources.len()),
            false => "Sources".into(),
        };
        let critical = self
            .critical_path
            .first()
            .map(|job| format!("Critical path: {} takes {length} however many cores there are", job.source));
        let tables = [
            (sources.first().map(|_| of_sources), table("source", sources)),
            (self.archs.first().map(|_| "Archs".into()), table("arch", &self.archs)),
            (self.steps.first().map(|_| "Steps".into()), table("step", &self.steps)),
            (critical, path),
        ];
        tables.into_iter().filter_map(|(title, table)| Some((title?, table))).collect()
    }
}

/// The slowest first. A job counts for each of its `names`.
fn shares(jobs: &[Job], names: fn(&Job) -> Vec<String>) -> Vec<Share> {
    let mut shares = BTreeMap::<String, Share>::new();
    for (name, Job { job, .. }) in
        jobs.iter().flat_map(|job| names(job).into_iter().map(move |name| (name, job)))
    {
        let share = shares.entry(name.clone()).or_insert(Share { name, ..Share::default() });
        (share.jobs, share.seconds) = (share.jobs + 1, share.seconds + job.seconds);
        share.peak_memory = share.peak_memory.max(job.peak_memory);
    }
    let mut shares: Vec<_> = shares.into_values().collect();
    shares.sort_by(|one, other| other.seconds.total_cmp(&one.seconds));
    shares
}

/// For each compile, the shortest end of its source's path that tells it from the other sources.
fn source_names(records: &[CompileRecord]) -> Vec<String> {
    let mut namesakes = BTreeMap::<_, std::collections::BTreeSet<PathBuf>>::new();
    for path in records.iter().map(CompileRecord::source_path) {
        namesakes.entry(path.file_name().unwrap_or_default().to_owned()).or_default().insert(path);
    }
    let name = |record: &CompileRecord| {
        let path = record.source_path();
        let (steps, others): (Vec<_>, _) =
            (path.iter().collect(), &namesakes[path.file_name().unwrap_or_default()]);
        let is_unique = |end: &PathBuf| others.iter().all(|other| *other == path || !other.ends_with(end));
        let end = (0..steps.len()).rev().map(|start| steps[start..].iter().collect()).find(is_unique);
        kernelfan_engine::path::spell(end.as_deref().unwrap_or(Path::new(&record.source)))
    };
    records.iter().map(name).collect()
}
