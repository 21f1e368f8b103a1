//! Runs the steps that a compiler's driver lists for the plain command, each as a job of its own. Every arch's device
//! code is then compiled in parallel and cached alone, and the output has the plain command's bytes.

use kernelfan_engine::{Ending, Headers, Job, JobOrigin, Outcome, Placement, SCRATCH, Task, debug_log};

use super::Compile;
use super::chain::{self, ChainedJob, Storing};
use crate::inspect::info_lines;
use crate::toolchain::{
    DriverSplit, DriverStep, DriverSteps, Stage, StepInput, Tracking, in_scratch, is_relocatable,
};

impl Compile {
    /// `None` if the plain command has to run, because the steps are not understood or failed in an unexpected way.
    pub(super) async fn run_driver_steps(&self, split: &DriverSplit, task: &Task) -> Option<Outcome> {
        self.run_steps(split, task, true).await
    }

    /// The step that preprocesses the source for a lone arch. `None` if the steps are not understood.
    pub(super) async fn preprocess(&self, split: &DriverSplit, task: &Task) -> Option<Outcome> {
        let listed = match self.list_steps(split, task).await {
            Ok(listed) => listed,
            Err(failure) => return failure.map(|failure| *failure),
        };
        let step = listed.steps.iter().find(|step| step.input == StepInput::Source)?;
        Some(task.run_shared(&self.step_job(step, false).job).await)
    }

    /// The plain command, which writes into the scratch folder.
    fn driver_command(&self) -> Vec<String> {
        let output = in_scratch(&self.output_name());
        self.bindings(&self.sources[0], &output).fill(&self.route.stages[0].commands[0])
    }

    /// What all steps have in common.
    pub(super) fn step_template(&self) -> Job {
        Job { outputs: Vec::new(), ..self.job(&Stage::link(Vec::new()), "", &[], "") }
    }

    /// The error has an outcome if the driver could not answer, and none if its answer is not understood.
    pub(super) async fn list_steps(
        &self,
        split: &DriverSplit,
        task: &Task,
    ) -> Result<DriverSteps, Option<Box<Outcome>>> {
        if self.route.ignores_depfile || self.route.stages[0].lists_libraries {
            return Err(None);
        }
        let question = Job {
            name: "list steps",
            commands: vec![(split.question)(self.driver_command())],
            keeps_paths: true,
            placement: Placement::Here,
            ..self.step_template()
        };
        let (answer, source) = (task.run_shared(&question).await, &self.sources[0]);
        answer.succeeded().then(|| (split.read)(&answer.log, source, &self.route)).flatten().ok_or_else(
            || {
                debug_log!(
                    "the steps for {source} are not understood, so its plain command runs:\n{}",
                    answer.log
                );
                (answer.ending.is_final() || matches!(answer.ending, Ending::Killed(_)))
                    .then(|| answer.into())
            },
        )
    }

    async fn run_steps(&self, split: &DriverSplit, task: &Task, may_ignore_lines: bool) -> Option<Outcome> {
        let (stage, output) = (&self.route.stages[0], self.output_name());
        let listed = match self.list_steps(split, task).await {
            Ok(listed) => listed,
            Err(failure) => return failure.map(|failure| *failure),
        };
        // The file that the command writes, which is not the unit's output if further commands follow.
        let written = self.driver_command().pop()?;
        let written = written.strip_prefix(&format!("{SCRATCH}/"))?;
        let mut jobs: Vec<_> =
            listed.steps.iter().map(|step| self.step_job(step, may_ignore_lines)).collect();
        let last = jobs.last_mut()?;
        let position = last.provides.iter().position(|name| name == written)?;
        if stage.commands.len() > 1 {
            let job = self.job(
                &Stage { name: "assemble", ..Stage::link(stage.commands[1..].into()) },
                "",
                &[],
                &output,
            );
            jobs.push(ChainedJob {
                job,
                needs: vec![(written.into(), written.into())],
                provides: Vec::new(),
                storing: Storing::Exactly,
            });
        }
        let (position, is_stored): (_, Vec<_>) = (
            if stage.commands.len() > 1 { 0 } else { position },
            jobs.iter().map(|job| job.storing != Storing::Never).collect(),
        );
        let outcomes = chain::run(task, jobs).await;
        // The stubs that the host compiler reads have the line numbers of the text that cicc last ran on.
        let has_messages = |(step, outcome): (&DriverStep, &Option<Outcome>)| {
            step.input == StepInput::Headers
                && outcome.as_ref().is_some_and(|outcome| !outcome.log.is_empty())
        };
        if may_ignore_lines && listed.steps.iter().zip(&outcomes).any(has_messages) {
            return Box::pin(self.run_steps(split, task, false)).await;
        }
        let failed: Vec<_> = listed
            .steps
            .iter()
            .zip(&outcomes)
            .filter(|(_, outcome)| outcome.as_ref().is_some_and(|outcome| !outcome.succeeded()))
            .collect();
        let mut notes = String::new();
        if failed.iter().all(|(step, _)| !step.archs.is_empty()) {
            notes.extend(
                failed.iter().flat_map(|(step, _)| &step.archs).map(|arch| info_lines::failed_arch(arch)),
            );
        }
        // Preprocessing always runs, and does not make a unit count as built.
        let stored = outcomes.iter().zip(is_stored).filter_map(|(outcome, is_stored)| {
            outcome.as_ref().filter(|outcome| is_stored || !outcome.succeeded())
        });
        let origin = stored.map(|outcome| outcome.origin).max().unwrap_or(JobOrigin::Run);
        let last_origin = outcomes.last()?.as_ref().map(|last| last.origin);
        let mut outcome = chain::combine(outcomes);
        outcome.outputs = outcome.outputs.get(position).cloned().into_iter().collect();
        (outcome.log, outcome.origin) =
            (listed.messages + &outcome.log + &notes, origin.max(last_origin.unwrap_or(origin)));
        let mut seen = rustc_hash::FxHashSet::default();
        outcome.inputs.retain(|set| seen.insert(set.digest()));
        (!matches!(outcome.ending, Ending::Failed | Ending::BadOutput(_))).then_some(outcome)
    }

    pub(super) fn step_job(&self, step: &DriverStep, may_ignore_lines: bool) -> ChainedJob {
        let template = self.step_template();
        let headers = || self.headers(&self.sources[0], Tracking::Depfile);
        let job = Job {
            name: step.name,
            commands: vec![step.command.clone()],
            environment: [template.environment.clone(), step.environment.clone()].concat(),
            tools: step.tools.clone().unwrap_or_else(|| template.tools.clone()),
            is_relocatable: is_relocatable(&step.command[0]),
            outputs: step.outputs.iter().map(|file| file.own.clone()).collect(),
            headers: match step.input {
                StepInput::Nothing => None,
                StepInput::Source => Some(headers()),
                StepInput::Headers => Some(Headers { source: None, ..headers() }),
            },
            ..template
        };
        ChainedJob {
            job,
            needs: step.needs.iter().map(|file| (file.shared.clone(), file.own.clone())).collect(),
            provides: step.outputs.iter().map(|file| file.shared.clone()).collect(),
            storing: match step.is_stored {
                false => Storing::Never,
                true if step.ignores_lines && may_ignore_lines => Storing::WithoutLines,
                true => Storing::Exactly,
            },
        }
    }
}
