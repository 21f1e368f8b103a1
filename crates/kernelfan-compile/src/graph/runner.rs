//! Runs a graph of steps, each as soon as its inputs have been written. A step's keys cover the content of those
//! inputs, so work stops at the first step whose inputs have not changed.

use std::sync::Arc;

use futures_util::future::{join_all, select};
use kernelfan_engine::path::{file_name, parent};
use kernelfan_engine::{
    Blob, BoxFuture, Ending, Headers, Job, Key, Outcome, Placement, Roots, SearchPath, Task, Uncacheable,
};
use kernelfan_reach::Lowered;
use tokio::sync::SetOnce;

use super::path_hash::PathHash;
use super::{DEPFILE, LINK_DEPFILE, Reads, Step, StepFile, Stored, Tracking, views};

/// Runs the steps of one compile.
#[derive(Clone)]
pub struct Runner<'a> {
    pub task: &'a Task,
    /// What all of its jobs have in common.
    pub common: Job,
    /// Where its headers are found. Without depfiles here, every `#include` counts.
    pub headers: Headers,
    /// A failure leaves out all later steps, as in a driver. Otherwise only those that need its outputs are left out.
    pub fails_fast: bool,
    pub shortcut: Option<Shortcut>,
}

/// Gives the outcome of a step, whose inputs are all among its given files, for less work than its commands, if it can.
pub(crate) type Shortcut = Arc<dyn Fn(Step, &Task) -> BoxFuture<'_, Option<Outcome>> + Send + Sync>;

/// What an earlier run of a graph gave. A step keeps its outcome unless it is `outdated` or now gets other inputs.
#[derive(Default)]
pub(crate) struct Known<'a> {
    pub(crate) outcomes: &'a [Option<Outcome>],
    pub(crate) outdated: &'a [usize],
}

impl Known<'_> {
    fn outcome(&self, position: usize) -> Option<&Outcome> {
        self.outcomes.get(position)?.as_ref()
    }
}

/// The positions of the step that writes `input`, and of the file among its outputs.
pub fn writer_of(input: &StepFile, earlier: &[Step]) -> (usize, usize) {
    let output = |position: usize| Some((position, earlier[position].output_position(&input.id)?));
    (0..earlier.len()).rev().find_map(output).expect("an earlier step writes the file")
}

impl Runner<'_> {
    /// The outcome of each step, or none for one that was left out. Each step comes after those whose files it needs.
    pub(crate) async fn run_graph(&self, steps: &[Step], known: &Known<'_>) -> Vec<Option<Outcome>> {
        let mut tasks = Vec::<Task>::new();
        for (position, step) in steps.iter().enumerate() {
            let earlier = step.inputs.iter().map(|input| &tasks[writer_of(input, &steps[..position]).0]);
            tasks.push(self.task.for_step(&step.archs, &Vec::from_iter(earlier)));
        }
        let runners: Vec<_> = tasks.iter().map(|task| Runner { task, ..self.clone() }).collect();
        let outcomes: Vec<SetOnce<Option<Outcome>>> = steps.iter().map(|_| SetOnce::new()).collect();
        let run_when_ready = async |position: usize| {
            let (step, runner, mut is_cacheable) = (&steps[position], &runners[position], true);
            let (mut given, mut known_outcome) = (step.given.clone(), known.outcome(position));
            known_outcome.take_if(|_| known.outdated.contains(&position));
            for input in &step.inputs {
                let (earlier, output) = writer_of(input, &steps[..position]);
                let outcome = outcomes[earlier].wait().await.as_ref()?;
                let blob = outcome.outputs.get(output)?;
                given.push((input.name.clone(), blob.clone()));
                let known_blob = || Some(known.outcome(earlier)?.outputs.get(output)?.digest());
                known_outcome.take_if(|_| known_blob().is_some_and(|digest| digest != blob.digest()));
                // A source may name a file that only a later step reads, as with `.incbin`.
                is_cacheable &= matches!(outcome.uncacheable, None | Some(Uncacheable::Clock));
            }
            let job = runner.job(step, given);
            Some(match (known_outcome, &step.views) {
                (Some(outcome), _) => (outcome.clone(), None),
                _ if !is_cacheable => (runner.run_prepared(step, &job).await, None),
                (_, Some(views)) => Box::pin(views::run(runner, step, views, job, &outcomes)).await,
                (_, None) => (runner.run_job(step, job).await, None),
            })
        };
        let (run_when_ready, all) = (&run_when_ready, &outcomes);
        let run_and_record = |position: usize| async move {
            let (outcome, viewer) = run_when_ready(position).await.unzip();
            let _ = all[position].set(outcome.clone());
            if let Some((viewer, outcome)) = viewer.flatten().zip(outcome) {
                viewer.store_like_lead(&outcome).await;
            }
        };
        // A driver reports the first failure in its own order, so the steps before that must end first.
        let has_failed = |outcome: &Option<Outcome>| {
            self.fails_fast && outcome.as_ref().is_some_and(|outcome| !outcome.succeeded())
        };
        let first_failure = async {
            for outcome in all {
                if has_failed(outcome.wait().await) {
                    return;
                }
            }
            std::future::pending().await
        };
        select(join_all((0..steps.len()).map(run_and_record)), Box::pin(first_failure)).await;
        let mut outcomes: Vec<_> =
            outcomes.into_iter().map(|outcome| outcome.into_inner().flatten()).collect();
        let left_out = outcomes.iter().position(has_failed).map_or(steps.len(), |position| position + 1);
        outcomes[left_out..].fill(None);
        outcomes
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
        if step.stored == Stored::Never {
            return self.task.run_shared(&job).await;
        }
        let ptx = job.given.first().filter(|_| step.role == kernelfan_engine::Role::Assemble);
        if let Some(hash) = ptx.and_then(|(_, ptx)| PathHash::in_ptx(ptx.bytes())) {
            let given = job.given.iter().map(|(name, blob)| (name.clone(), hash.hidden_in(blob))).collect();
            let key = step.salted(self.task.key_of(&Job { given, ..job.clone() }).await);
            let produce = Box::pin(async { hash.hide(self.task.run(&job).await) });
            return hash.restore(self.task.cached(key, produce).await);
        }
        let mut loose = None;
        if step.stored == Stored::ByHostCode {
            let job = job.clone();
            let code = self.task.compute(move |_| views::host_code_key(job)).await;
            loose = code.map(|code| self.task.key_of_this_version("host code").part(code).finish());
        }
        let may_store = |outcome: &Outcome| match step.stored {
            Stored::ByHostCode
                if outcome.outputs.iter().any(|blob| Lowered::has_numbered_name(blob.bytes())) =>
            {
                false
            }
            Stored::ByHostCode | Stored::IfSilent => outcome.is_silent(),
            _ => true,
        };
        let key = step.salted(match loose {
            Some(key) => key,
            None => self.task.key_of(&job).await,
        });
        let produce = Box::pin(async {
            if let Some(shortcut) = &self.shortcut
                && let Some(outcome) =
                    shortcut(Step { given: job.given.clone(), ..step.clone() }, self.task).await
            {
                return outcome;
            }
            self.run_prepared(step, &job).await
        });
        match step.stored {
            Stored::ForAll => self.task.cached_once(key, produce).await,
            _ => self.task.cached_if(key, &Roots::default(), produce, may_store).await,
        }
    }

    async fn run_prepared(&self, step: &Step, job: &Job) -> Outcome {
        let Some(prepare) = step.prepare else { return self.task.run(job).await };
        let given = job.given.clone();
        match self.task.compute(move |_| prepare(&given)).await {
            Some(given) => self.task.run(&Job { given, ..job.clone() }).await,
            None => Outcome::bare(Ending::Failed),
        }
    }

    pub(crate) fn job(&self, step: &Step, given: Vec<(String, Blob)>) -> Job {
        let common = self.common.clone();
        Job {
            role: step.role,
            commands: step.commands.clone(),
            environment: [&common.environment[..], &step.environment].concat(),
            tools: step.tools.clone().unwrap_or(common.tools),
            outputs: step.outputs.iter().map(|file| file.name.clone()).collect(),
            headers: self.headers(&step.reads, &given),
            given,
            stdout: matches!(step.reads, Reads::Source(_, Tracking::Stdout))
                .then(|| DEPFILE.into())
                .or(common.stdout),
            embeds_root: common.embeds_root && step.may_embed_root,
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
        Some(failed) => {
            Outcome { origin: failed.origin, status: failed.status, ..Outcome::bare(failed.ending.clone()) }
        }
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
