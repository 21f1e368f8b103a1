//! One run of a job, on this machine or another.

use std::pin::pin;
use std::sync::atomic::AtomicU32;
use std::time::Instant;

use futures_util::FutureExt;
use futures_util::future::{Either, pending, select};

use super::Task;
use super::conclusion::{self, Attempt};
use super::usage::JobSpan;
use crate::accesses::Accesses;
use crate::headers::{Dependencies, Walk};
use crate::input::TRACED;
use crate::machine::offload;
use crate::os::FileTime;
use crate::slots::Slot;
use crate::workers::Workers;
use crate::{
    Call, Input, Inputs, Job, JobOrigin, Need, Outcome, Placement, Refusal, RunOutput, Uncacheable,
    debug_log, local,
};

/// When a job began, by both clocks.
#[derive(Clone, Copy)]
struct Started {
    file_time: FileTime,
    instant: Instant,
}

impl Task {
    /// Takes whichever slot is free first, local or remote. A job that a worker cannot run falls back to this machine.
    pub(super) async fn attempt(&self, job: &Job, need: Need, not_before: FileTime) -> Attempt {
        let Some(workers) = self.engine.workers.as_ref().filter(|workers| {
            // A job is traced only on this machine.
            let is_listed = job.placement == Placement::Anywhere && !job.tools.needs_tracing();
            is_listed || workers.is_only && job.placement != Placement::Here
        }) else {
            return self.run_here(job, None, need, not_before).await;
        };
        let local = if workers.is_only {
            pending().left_future()
        } else {
            self.engine.machine.slot(need).right_future()
        };
        let first = match select(pin!(local), pin!(workers.acquire(job))).await {
            Either::Left((slot, _)) => Either::Left(slot),
            Either::Right((slot, _)) => Either::Right(slot),
        };
        // The other wait has ended by now, so it keeps no place in a queue.
        let remote_slot = match first {
            Either::Left(slot) => return self.run_here(job, Some(slot), need, not_before).await,
            Either::Right(slot) => slot,
        };
        let attempt = match remote_slot {
            Ok(_slot) => Box::pin(self.run_remotely(job, workers, not_before))
                .await
                .map_err(|refusal| workers.note(job, refusal)),
            Err(why) => Err(Some(why)),
        };
        match attempt {
            Ok(attempt) => attempt,
            Err(Some(why)) if workers.is_only => Attempt::not_run(why),
            Err(_) => self.run_here(job, None, need, not_before).await,
        }
    }

    /// No first build knows how much memory a job will take. One that outgrows the room which older jobs leave it is
    /// ended before the system runs out, and waits for more room.
    async fn run_here(
        &self,
        job: &Job,
        mut held: Option<Slot>,
        mut need: Need,
        not_before: FileTime,
    ) -> Attempt {
        loop {
            let mut slot = match held.take() {
                Some(slot) => slot,
                None => self.engine.machine.slot(need).await,
            };
            if job.headers.as_ref().is_some_and(|headers| headers.depfiles.is_empty()) {
                // Only a scan before the run can show that a header which is missing afterwards was
                // missing during the run too.
                self.scan(job).await;
            }
            let started = self.begin(job, "here", not_before).await;
            let (environment, process) = (self.environment(job), AtomicU32::new(0));
            let run = Box::pin(local::execute(self.call(job, &environment, &[]), &process));
            let ended = match select(run, Box::pin(slot.outgrown_by(&process))).await {
                Either::Left((output, _)) => Ok(output),
                Either::Right((resident, _)) => Err(resident),
            };
            drop(slot);
            match ended {
                Ok(Ok((output, accesses))) => return self.conclude(job, output, accesses, started).await,
                Ok(Err(fault)) => return Attempt::not_run(fault),
                Err(resident) => {
                    log::debug!(
                        "job `{}` makes room for older ones, since it has grown to {resident} bytes",
                        job.role
                    );
                    need.memory = need.memory.max(resident).saturating_mul(3) / 2;
                }
            }
        }
    }

    /// The worker gets every file that the source could include, under any condition.
    async fn run_remotely(
        &self,
        job: &Job,
        workers: &Workers,
        not_before: FileTime,
    ) -> Result<Attempt, Refusal> {
        let started = self.begin(job, "remotely", not_before).await;
        let found = self.scan(job).await;
        let uncacheable = found.uncacheable.clone().or(found.reads_clock.then_some(Uncacheable::Clock));
        if let Some(why) = uncacheable.map(|why| why.to_string()).or((job.placement != Placement::Anywhere)
            .then(|| "what it reads cannot be listed beforehand".into()))
        {
            return Err(Refusal::Job(why));
        }
        let listed = Inputs::new(
            found
                .inputs(self.files(), &job.roots)
                .iter()
                .chain([&job.tools])
                .flat_map(|set| set.iter().cloned())
                .filter(|input| *input.path != *TRACED)
                .collect(),
        );
        log::debug!("remote: execute `{}` with {} inputs", job.role, listed.len());
        let output = workers.executor.execute(self.call(job, &self.environment(job), &listed)).await;
        let output =
            output.inspect_err(|refusal| log::debug!("remote: `{}` was refused: {refusal:?}", job.role))?;
        let accesses = job.tools.needs_tracing().then(Accesses::untraced);
        let Attempt { outcome, retry_from } = self.conclude(job, output, accesses, started).await;
        let is_unlisted = |input: &&Input| {
            input.file_digest().is_some()
                && listed.binary_search_by(|other| other.path.cmp(&input.path)).is_err()
        };
        if let Some(input) = outcome
            .inputs
            .iter()
            .flat_map(|set| set.iter())
            .find(is_unlisted)
            .filter(|_| retry_from.is_none())
        {
            return Err(Refusal::Job(format!("it read {}, which no scan foresaw", input.path)));
        }
        Ok(Attempt { outcome: Outcome { origin: JobOrigin::RemoteRun, ..outcome }, retry_from })
    }

    async fn begin(&self, job: &Job, place: &str, not_before: FileTime) -> Started {
        not_before.reached().await;
        let started = Started { file_time: FileTime::now(), instant: Instant::now() };
        self.compiled.lock().unwrap().extend(job.headers.clone().map(|headers| (started.file_time, headers)));
        log::debug!(
            "job `{}` starts {place}{}",
            job.role,
            job.commands.iter().map(|words| format!("\n    $ {}", words.join(" "))).collect::<String>()
        );
        (self.on_start)();
        started
    }

    fn environment<'a>(&'a self, job: &'a Job) -> Vec<(&'a str, &'a str)> {
        [("LC_ALL", "C")]
            .into_iter()
            .chain(self.files().epoch().map(|epoch| ("SOURCE_DATE_EPOCH", epoch)))
            .chain(job.environment.iter().map(|(name, value)| (name.as_str(), value.as_str())))
            .collect()
    }

    fn call<'a>(&'a self, job: &'a Job, environment: &'a [(&str, &str)], inputs: &'a [Input]) -> Call<'a> {
        Call { job, root: self.files().root(), environment, timeout: self.timeout, inputs }
    }

    async fn conclude(
        &self,
        job: &Job,
        output: RunOutput,
        accesses: Option<Accesses>,
        started: Started,
    ) -> Attempt {
        let elapsed = started.instant.elapsed();
        self.usage.lock().unwrap().jobs.push(JobSpan {
            role: job.role,
            step: self.step.clone(),
            start: started.instant,
            length: elapsed,
            peak_memory: output.peak_memory,
        });
        let (engine, own_job) = (self.engine.clone(), job.clone());
        let mut attempt =
            offload(move || conclusion::of(&engine, &own_job, output, accesses, started.file_time)).await;
        attempt.outcome.cost = elapsed;
        let Outcome { ending, uncacheable, inputs, .. } = &attempt.outcome;
        log::debug!(
            "job `{}` ended after {elapsed:.3?}: {ending:?}{}{}",
            job.role,
            uncacheable.as_ref().map(|why| format!(", not to be stored because {why}")).unwrap_or_default(),
            debug_log::facts(inputs, &job.roots)
        );
        attempt
    }

    /// Every file that the job's source could include, under any condition.
    async fn scan(&self, job: &Job) -> Dependencies {
        let (engine, Some(headers)) = (self.engine.clone(), job.headers.clone()) else {
            return Dependencies::default();
        };
        offload(move || Walk::run(&engine.files, &engine.machine.scans, &headers, None)).await
    }
}
