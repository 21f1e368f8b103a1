//! Runs stages that feed each other, each as soon as the files that it needs have been written.
//! A stage's key covers the content of those files, so work stops at the first stage whose input has not changed.

use kernelfan_engine::{Blob, Job, Outcome, Task, join_all};
use tokio::sync::SetOnce;

use super::lineless::{self, is_silent, remembered_if};

/// A stage, spelled out for one kernel.
pub(super) struct ChainedJob {
    pub(super) job: Job,
    /// The files of earlier jobs that it is given: each under the name that its job provides, and in this job's scratch folder.
    pub(super) needs: Vec<(String, String)>,
    /// The names under which later jobs know the job's outputs.
    pub(super) provides: Vec<String>,
    pub(super) storing: Storing,
}

/// How a job's result is kept.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Storing {
    /// Not at all, as that would cost more than running the job again.
    Never,
    Exactly,
    /// Only if it printed nothing, since its messages quote files that its key lacks.
    #[cfg_attr(not(feature = "launcher"), expect(dead_code))]
    IfSilent,
    /// Also under a key without the line numbers of its preprocessed text.
    WithoutLines,
}

/// The outcome of each job. One that needs a file of a job that failed has none; the other branches go on.
pub(super) async fn run(task: &Task, jobs: Vec<ChainedJob>) -> Vec<Option<Outcome>> {
    run_telling(task, jobs, &|_| ()).await
}

/// The same, which tells of each outcome at once.
pub(super) async fn run_telling(
    task: &Task,
    jobs: Vec<ChainedJob>,
    tell: &(dyn Fn(&Outcome) + Sync),
) -> Vec<Option<Outcome>> {
    let outcomes: Vec<SetOnce<Option<Outcome>>> = jobs.iter().map(|_| SetOnce::new()).collect();
    let run_one = async |position: usize| {
        let ChainedJob { job, needs, storing, .. } = &jobs[position];
        let (mut given, mut is_sure) = (Vec::<(String, Blob)>::new(), true);
        for (name, own_name) in needs {
            let output =
                |earlier: usize| Some((earlier, jobs[earlier].provides.iter().position(|own| own == name)?));
            let (earlier, output) =
                (0..position).rev().find_map(output).expect("an earlier job provides the file");
            let outcome = outcomes[earlier].wait().await.as_ref()?;
            given.push((own_name.clone(), outcome.outputs.get(output)?.clone()));
            // A source may name a file that only a later stage reads, as with `.incbin`.
            is_sure &= outcome.is_reusable();
        }
        let mut job = Job { given, ..job.clone() };
        if let Some(headers) = job.headers.as_mut().filter(|headers| headers.source.is_none()) {
            headers.generated = job.given.iter().map(|(_, blob)| blob.clone()).collect();
        }
        let outcome = match storing {
            _ if !is_sure => task.run(&job).await,
            Storing::Never => task.run_shared(&job).await,
            Storing::Exactly => task.run_remembered(&job).await,
            Storing::IfSilent => {
                remembered_if(task, task.key_of(&job).await, task.run(&job), is_silent).await
            }
            Storing::WithoutLines => lineless::run_remembered(task, job).await,
        };
        tell(&outcome);
        Some(outcome)
    };
    let (run_one, all) = (&run_one, &outcomes);
    join_all(
        (0..jobs.len()).map(|position| async move { all[position].set(run_one(position).await).is_ok() }),
    )
    .await;
    outcomes.into_iter().map(|outcome| outcome.into_inner().flatten()).collect()
}

/// The outcome of a whole chain: the last job's outputs or the worst failure, with what all jobs read and printed.
pub(super) fn combine(outcomes: Vec<Option<Outcome>>) -> Outcome {
    let mut outcomes: Vec<_> = outcomes.into_iter().flatten().collect();
    // A failure that must not be stored outranks an error in the source, which may be.
    let failed =
        outcomes.iter().filter(|outcome| !outcome.succeeded()).min_by_key(|outcome| outcome.is_reusable());
    let last = match failed {
        Some(failed) => Outcome { origin: failed.origin, ..Outcome::bare(failed.ending.clone()) },
        None => outcomes.pop().expect("a chain has a job"),
    };
    outcomes.iter().rev().fold(last, Outcome::after)
}
