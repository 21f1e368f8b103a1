//! Spells out a route's stages for one kernel: as jobs to run, and as commands for the user to repeat.

use kernelfan_engine::path::parent;
use kernelfan_engine::{Headers, Job, Placement, SCRATCH, SearchPath};

use super::Compile;
use super::chain::{ChainedJob, Storing};
use crate::toolchain::{
    Bindings, DEPFILE, LINK_DEPFILE, Stage, StageInput, Tracking, classify, define_directive, extension,
    in_scratch, is_relocatable,
};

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
    pub(crate) fn commands(&self, output: &str) -> Vec<Vec<String>> {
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

    pub(super) fn plain_jobs(&self) -> Vec<ChainedJob> {
        let chained = |StageRun { stage, source, parts, part }| {
            // Without its position in the name, a source's result also serves kernels that link it elsewhere.
            let output =
                part.as_ref().map_or_else(|| self.output_name(), |_| format!("part.{}", stage.extension));
            ChainedJob {
                job: self.job(stage, source, &parts, &output),
                needs: parts.into_iter().map(|name| (name.clone(), name)).collect(),
                provides: part.into_iter().collect(),
                // The result of a lone stage is stored as the compile's own.
                storing: if self.route.stages.len() > 1 { Storing::Exactly } else { Storing::Never },
            }
        };
        self.stage_runs().into_iter().map(chained).collect()
    }

    /// The job that runs `stage` on `source` or on `parts`, and writes `output` in its scratch folder.
    pub(super) fn job(&self, stage: &Stage, source: &str, parts: &[String], output: &str) -> Job {
        let route = &self.route;
        let (parts, path) = (in_scratch_all(parts), in_scratch(output));
        let bindings = Bindings { parts: &parts, is_tracked: true, ..self.bindings(source, &path) };
        let commands: Vec<_> = stage.commands.iter().map(|command| bindings.fill(command)).collect();
        // A host linker says only afterwards which libraries it read, so its route's jobs stay on this machine.
        let is_listed = route.stages.iter().all(|stage| !stage.lists_libraries);
        Job {
            roots: route.roots.clone(),
            environment: route.environment.clone(),
            outputs: vec![output.into()],
            headers: match stage.input {
                StageInput::Source(tracking) => Some(self.headers(source, tracking)),
                StageInput::Parts => None,
            },
            stdout: (stage.input == StageInput::Source(Tracking::Stdout)).then(|| DEPFILE.into()),
            listing: stage.lists_libraries.then(|| LINK_DEPFILE.into()),
            embeds_root: route.embeds_root,
            keeps_paths: route.keeps_paths,
            doubt: route.doubt.clone(),
            placement: if is_listed { Placement::Anywhere } else { Placement::Unlisted },
            is_relocatable: commands.iter().all(|command| is_relocatable(&command[0])),
            ..Job::new(stage.name, commands, route.tools.clone(), classify::compile)
        }
    }

    /// nvcc tells a file's kind by its extension.
    pub(super) fn output_name(&self) -> String {
        let (archs, emit) = (&self.route.request.archs, self.route.request.options.emit);
        let of_call = if emit == crate::Emit::Ptx { ".ptx" } else { ".o" };
        format!("out{}", archs.first().map_or(of_call, |arch| extension(emit, arch)))
    }

    fn stage_runs(&self) -> Vec<StageRun<'_>> {
        let (mut runs, mut parts) = (Vec::<StageRun>::new(), Vec::new());
        for (position, stage) in self.route.stages.iter().enumerate() {
            let sources = match stage.input {
                StageInput::Source(_) => self.sources.iter().map(String::as_str).collect(),
                StageInput::Parts => vec![""],
            };
            let (first, is_last) = (runs.len(), position + 1 == self.route.stages.len());
            for source in sources {
                let part = (!is_last).then(|| format!("part{}.{}", runs.len(), stage.extension));
                runs.push(StageRun { stage, source, parts: parts.clone(), part });
            }
            parts = runs[first..].iter().filter_map(|run| run.part.clone()).collect();
        }
        runs
    }

    pub(super) fn headers(&self, source: &str, tracking: Tracking) -> Headers {
        let (mut search, mut depfiles) = (self.route.search.clone(), vec![DEPFILE.into()]);
        if tracking == Tracking::Scan {
            let angled = [&[parent(source).into()], &search.angled[..]].concat();
            search = SearchPath { angled, ..(*search).clone() }.into();
        }
        if tracking == Tracking::Scan || self.route.ignores_depfile {
            depfiles.clear();
        }
        let defines = self.defines.iter().map(|define| define_directive(define)).collect();
        Headers {
            source: Some(source.into()),
            generated: Vec::new(),
            search,
            defines,
            depfiles,
            obeys_epoch: self.route.obeys_epoch,
        }
    }
}

fn in_scratch_all(names: &[String]) -> Vec<String> {
    names.iter().map(|name| in_scratch(name)).collect()
}
