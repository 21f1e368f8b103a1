//! Runs a graph of steps, each as soon as its inputs have been written. A step's keys cover the content of those
//! inputs, so work stops at the first step whose inputs have not changed.

use futures_util::future::{join_all, select};
use kernelfan_engine::path::{file_name, parent};
use kernelfan_engine::{
    Blob, BoxFuture, Digest, Headers, Job, Key, Outcome, Placement, Roots, SearchPath, Task,
};
use memchr::memmem;
use tokio::sync::{Notify, SetOnce};

use super::normalized_key::NormalizedKeys;
use super::step::{Condition, View};
use super::{DEPFILE, LINK_DEPFILE, Reads, Step, Tracking};

/// Runs the steps of one compile.
pub struct Runner<'a> {
    pub task: &'a Task,
    /// What all of its jobs have in common.
    pub common: Job,
    /// Where its headers are found. Without depfiles here, every `#include` counts.
    pub headers: Headers,
    /// The first failure ends the other steps. Otherwise only those that need its outputs are left out.
    pub fails_fast: bool,
}

/// A [`super::CacheKey`] for one job.
struct ResolvedKey {
    digest: Digest,
    store_if: Condition,
    /// Set if the key lacks the source's path. An output that holds this text depends on it.
    path_hash: Option<Vec<u8>>,
}

impl ResolvedKey {
    fn may_store(&self, outcome: &Outcome) -> bool {
        let has_path = |hash| outcome.outputs.iter().any(|blob| memmem::find(blob.bytes(), hash).is_some());
        (self.store_if == Condition::Always || outcome.log.is_empty())
            && !self.path_hash.as_deref().is_some_and(has_path)
    }
}

impl Runner<'_> {
    /// The outcome of each step, or none for one that was left out. Each step comes after those whose files it needs.
    pub(crate) async fn run_graph(&self, steps: &[Step]) -> Vec<Option<Outcome>> {
        let outcomes: Vec<SetOnce<Option<Outcome>>> = steps.iter().map(|_| SetOnce::new()).collect();
        let run_when_ready = async |position: usize| {
            let (step, mut is_cacheable) = (&steps[position], true);
            let mut given = step.given.clone();
            for input in &step.inputs {
                let output = |earlier: usize| Some((earlier, steps[earlier].output_position(&input.id)?));
                let (earlier, output) =
                    (0..position).rev().find_map(output).expect("an earlier step writes the file");
                let outcome = outcomes[earlier].wait().await.as_ref()?;
                given.push((input.name.clone(), outcome.outputs.get(output)?.clone()));
                // A source may name a file that only a later step reads, as with `.incbin`.
                is_cacheable &= outcome.is_reusable();
            }
            let job = self.job(step, given);
            Some(if is_cacheable { self.run_job(step, job).await } else { self.task.run(&job).await })
        };
        let (run_when_ready, all, failure) = (&run_when_ready, &outcomes, &Notify::new());
        let run_and_record = |position: usize| async move {
            let outcome = run_when_ready(position).await;
            if self.fails_fast && outcome.as_ref().is_some_and(|outcome| !outcome.succeeded()) {
                failure.notify_one();
            }
            all[position].set(outcome).is_ok()
        };
        select(join_all((0..steps.len()).map(run_and_record)), Box::pin(failure.notified())).await;
        outcomes.into_iter().map(|outcome| outcome.into_inner().flatten()).collect()
    }

    /// Runs a graph of one step.
    pub async fn run(&self, step: &Step) -> Outcome {
        self.run_job(step, self.job(step, step.given.clone())).await
    }

    /// Covers all of `step` but the content of its source and headers.
    pub fn key(&self, step: &Step) -> Key {
        self.job(step, step.given.clone()).key()
    }

    async fn run_job(&self, step: &Step, job: Job) -> Outcome {
        if step.keys.is_empty() {
            return self.task.run_shared(&job).await;
        }
        let keys = self.resolve_keys(step, &job).await;
        self.look_up_or_run(&keys, &job).await
    }

    fn look_up_or_run<'b>(&'b self, keys: &'b [ResolvedKey], job: &'b Job) -> BoxFuture<'b, Outcome> {
        Box::pin(async move {
            let Some((key, stricter)) = keys.split_first() else { return self.task.run(job).await };
            let produce = async {
                let outcome = self.look_up_or_run(stricter, job).await;
                // The host's stubs name the source in their line marks, which reach no output but messages.
                if key.path_hash.is_some() { outcome.without_root() } else { outcome }
            };
            self.task
                .cached_if(key.digest, &Roots::default(), produce, |outcome| key.may_store(outcome))
                .await
        })
    }

    /// A view that does not apply to the job's inputs is left out.
    async fn resolve_keys(&self, step: &Step, job: &Job) -> Vec<ResolvedKey> {
        let (exact, mut normalized) = (self.task.key_of(job).await, None);
        if !step.keys.iter().all(|key| key.is_exact()) {
            let job = job.clone();
            normalized = self.task.compute(move |_| NormalizedKeys::of(&job)).await;
        }
        let resolve = |key: &super::CacheKey| {
            let (digest, path_hash) = match key.view {
                View::Exact => (exact, None),
                View::WithoutLines => (normalized.as_ref()?.without_lines, None),
                View::WithoutPaths => {
                    normalized.as_ref()?.without_paths.clone().map(|(digest, hash)| (digest, Some(hash)))?
                }
            };
            let salted = |salt| Key::new("salted").part(digest).part(salt).finish();
            Some(ResolvedKey {
                digest: step.key_salt.as_ref().map_or(digest, salted),
                store_if: key.store_if,
                path_hash,
            })
        };
        step.keys.iter().filter_map(resolve).collect()
    }

    fn job(&self, step: &Step, given: Vec<(String, Blob)>) -> Job {
        let common = self.common.clone();
        Job {
            role: step.role,
            commands: step.commands.clone(),
            environment: [&common.environment[..], &step.environment].concat(),
            tools: step.tools.clone().unwrap_or(common.tools),
            outputs: step.outputs.iter().map(|file| file.name.clone()).collect(),
            headers: self.headers(&step.reads, &given),
            given,
            stdout: matches!(step.reads, Reads::Source(_, Tracking::Stdout)).then(|| DEPFILE.into()),
            listing: step.lists_libraries.then(|| LINK_DEPFILE.into()),
            // A driver's list of steps is of no use without its paths.
            keeps_paths: common.keeps_paths || step.role == kernelfan_engine::Role::ListSteps,
            placement: if step.is_local { Placement::Here } else { common.placement },
            is_relocatable: step.commands.iter().all(|command| is_relocatable(&command[0])),
            classify: step.classify,
            ..common
        }
    }

    fn headers(&self, reads: &Reads, given: &[(String, Blob)]) -> Option<Headers> {
        let (common, search) = (self.headers.clone(), || (*self.headers.search).clone());
        Some(match reads {
            Reads::Nothing => return None,
            Reads::Source(source, Tracking::Scan) => {
                let angled = [&[parent(source).into()], &common.search.angled[..]].concat();
                let search = SearchPath { angled, ..search() }.into();
                Headers { source: Some(source.clone()), search, depfiles: Vec::new(), ..common }
            }
            Reads::Source(source, _) => Headers { source: Some(source.clone()), ..common },
            Reads::IncludesOfInputs => {
                Headers { generated: given.iter().map(|(_, blob)| blob.clone()).collect(), ..common }
            }
            Reads::Headers(names) => {
                let mut search = search();
                search.preamble.extend(names.iter().map(|name| format!("#include \"{name}\"\n")));
                Headers { search: search.into(), ..common }
            }
        })
    }
}

/// The outcome of a whole graph: the last step's outputs or the worst failure, with what all steps read and printed.
pub fn combine(outcomes: Vec<Option<Outcome>>) -> Outcome {
    let mut outcomes: Vec<_> = outcomes.into_iter().flatten().collect();
    // A failure that must not be stored outranks an error in the source, which may be.
    let failed =
        outcomes.iter().filter(|outcome| !outcome.succeeded()).min_by_key(|outcome| outcome.is_reusable());
    let last = match failed {
        Some(failed) => Outcome { origin: failed.origin, ..Outcome::bare(failed.ending.clone()) },
        None => outcomes.pop().expect("a graph has a step"),
    };
    let (mut outcome, mut seen) =
        (outcomes.iter().rev().fold(last, Outcome::after), rustc_hash::FxHashSet::default());
    outcome.inputs.retain(|set| seen.insert(set.digest()));
    outcome
}

/// Whether `program` finds all that it reads by its arguments or from its own place. GCC and nvcc have paths built in,
/// and ocloc loads libraries by name.
fn is_relocatable(program: &str) -> bool {
    let starts = ["clang", "amdclang", "lld", "ld.lld", "llvm-", "spirv-val", "cicc", "ptxas", "fatbinary"];
    starts.iter().any(|start| file_name(program).starts_with(start))
}
