//! Fills in a plan's commands for one kernel: as steps to run, and as plain commands for the user to repeat.

use kernelfan_engine::path::parent;
use kernelfan_engine::{Blob, Headers, Job, Outcome, Placement, Role, SCRATCH, STDOUT, Task};

use super::Compile;
use crate::graph::{DEPFILE, Known, Reads, Runner, Step, StepFile, Tracking, classify, combine, in_scratch};
use crate::{Bindings, Stage, StageInput, Word, define_directive, extension};

/// One run of a stage.
struct StageRun<'a> {
    stage: &'a Stage,
    /// Empty unless the stage reads a source.
    source: &'a str,
    parts: Vec<String>,
    /// The name under which the next stage knows its output. The last stage has none.
    part: Option<String>,
}

impl Compile {
    /// The plain commands that write the same bytes to `output`, with other files beside it.
    pub fn commands(&self, output: &str) -> Vec<Vec<String>> {
        let mut commands = Vec::new();
        for StageRun { stage, source, parts, part } in self.stage_runs() {
            let (parts, part) = (in_scratch_all(&parts), part.as_deref().map(in_scratch));
            let own_output = part.as_deref().unwrap_or(output);
            let bindings = Bindings { parts: &parts, ..self.bindings(source, own_output) };
            commands.extend(stage.commands.iter().map(|command| bindings.fill(command)));
        }
        for word in commands.iter_mut().flatten().filter(|word| word.contains(SCRATCH)) {
            *word = word.replace(SCRATCH, parent(output));
        }
        commands
    }

    /// Runs the plain commands, with a step for each stage and source.
    pub(crate) async fn run_plain(&self, task: &Task) -> Outcome {
        let step = |StageRun { stage, source, parts, part }| {
            // Without its position in the name, a source's result can be reused by kernels that link it elsewhere.
            let name =
                part.as_ref().map_or_else(|| self.output_name(), |_| format!("part.{}", stage.extension));
            let (role, reads) = match stage.input {
                StageInput::Source(tracking) => (Role::Compile, Reads::Source(source.into(), tracking)),
                StageInput::Parts => (Role::Link, Reads::Nothing),
            };
            let step = Step {
                reads,
                inputs: parts.iter().map(|part| StepFile::named(part)).collect(),
                lists_libraries: stage.lists_libraries,
                outputs: vec![StepFile { id: part.unwrap_or_else(|| name.clone()), name: name.clone() }],
                ..Step::new(role, self.fill(&stage.commands, source, &parts, &name))
            };
            // The result of the only stage is stored as the compile's own.
            if self.plan.stages.len() > 1 { step } else { step.unstored() }
        };
        let steps: Vec<_> = self.stage_runs().into_iter().map(step).collect();
        combine(self.runner(task).run_graph(&steps, &Known::default()).await)
    }

    /// A step that reads no source and writes `output`.
    pub fn step(&self, role: Role, commands: &[Vec<Word>], output: &str) -> Step {
        self.step_on(role, commands, Vec::new(), output)
    }

    /// The same for one whose commands' [`Word::Parts`] are the `given` files.
    pub(crate) fn step_on(
        &self,
        role: Role,
        commands: &[Vec<Word>],
        given: Vec<(String, Blob)>,
        output: &str,
    ) -> Step {
        let parts: Vec<_> = given.iter().map(|(name, _)| name.clone()).collect();
        let commands = self.fill(commands, "", &parts, output);
        Step { given, outputs: vec![StepFile::named(output)], ..Step::new(role, commands) }
    }

    /// A step that reads the compile's one source, lists its headers in a depfile, and writes `output`.
    pub fn source_step(&self, role: Role, commands: &[Vec<Word>], output: &str) -> Step {
        Step {
            reads: Reads::Source(self.sources[0].clone(), Tracking::Depfile),
            outputs: vec![StepFile::named(output)],
            ..Step::new(role, self.fill(commands, &self.sources[0], &[], output))
        }
    }

    pub fn runner<'a>(&self, task: &'a Task) -> Runner<'a> {
        let plan = &self.plan;
        // A host linker says only afterwards which libraries it read, so its plan's jobs stay on this machine.
        let is_listed = plan.stages.iter().all(|stage| !stage.lists_libraries);
        let common = Job {
            roots: plan.roots.clone(),
            environment: plan.environment.clone(),
            embeds_root: plan.embeds_root,
            keeps_paths: plan.is_for_launcher,
            stdout: plan.is_for_launcher.then(|| STDOUT.into()),
            uncacheable: plan.uncacheable.clone(),
            placement: if is_listed { Placement::Anywhere } else { Placement::Unlisted },
            ..Job::new(Role::Compile, Vec::new(), plan.tools.clone(), classify::compile)
        };
        let headers = Headers {
            source: None,
            generated: Vec::new(),
            search: plan.search.clone(),
            defines: self.defines.iter().map(|define| define_directive(define)).collect(),
            depfiles: (!plan.ignores_depfile).then(|| DEPFILE.into()).into_iter().collect(),
            obeys_epoch: plan.obeys_epoch,
        };
        Runner { task, common, headers, fails_fast: false, shortcut: None }
    }

    /// `parts` and `output` are names in the scratch folder.
    fn fill(&self, commands: &[Vec<Word>], source: &str, parts: &[String], output: &str) -> Vec<Vec<String>> {
        let (parts, output) = (in_scratch_all(parts), in_scratch(output));
        let bindings = Bindings { parts: &parts, is_tracked: true, ..self.bindings(source, &output) };
        commands.iter().map(|command| bindings.fill(command)).collect()
    }

    /// nvcc tells a file's kind by its extension.
    pub fn output_name(&self) -> String {
        let (archs, emit) = (&self.plan.request.archs, self.plan.request.options.emit);
        let of_call = if emit == kernelfan_model::Emit::Ptx { ".ptx" } else { ".o" };
        format!("out{}", archs.first().map_or(of_call, |arch| extension(&self.plan.request.options, arch)))
    }

    fn stage_runs(&self) -> Vec<StageRun<'_>> {
        let (mut runs, mut parts) = (Vec::<StageRun>::new(), Vec::new());
        for (position, stage) in self.plan.stages.iter().enumerate() {
            let sources = match stage.input {
                StageInput::Source(_) => self.sources.iter().map(String::as_str).collect(),
                StageInput::Parts => vec![""],
            };
            let (first, is_last) = (runs.len(), position + 1 == self.plan.stages.len());
            for source in sources {
                let part = (!is_last).then(|| format!("part{}.{}", runs.len(), stage.extension));
                runs.push(StageRun { stage, source, parts: parts.clone(), part });
            }
            parts = runs[first..].iter().filter_map(|run| run.part.clone()).collect();
        }
        runs
    }
}

fn in_scratch_all(names: &[String]) -> Vec<String> {
    names.iter().map(|name| in_scratch(name)).collect()
}
