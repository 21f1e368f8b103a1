//! Compiles HIP in stages that give the plain command's bytes for less work. Most of a small compile is the parsing of the
//! runtime's headers, so those are precompiled once for all sources. The back end is keyed by the front end's bitcode,
//! so an edit that changes no code stops there.

use std::sync::Arc;

use kernelfan_engine::{Digest, Ending, Headers, Input, Inputs, Job, Key, Outcome, SearchPath, Task};
use memchr::memmem;

use super::leading_includes::LeadingIncludes;
use super::{Compile, incremental};
use crate::Diagnostic;
use crate::toolchain::{BITCODE, PRECOMPILED, PrecompiledSplit, Stage, Tracking};

impl Compile {
    /// `None` if the plain command has to run: to be sure of the result, or for its own messages.
    pub(super) async fn run_precompiled(&self, split: &PrecompiledSplit, task: &Task) -> Option<Outcome> {
        let front = match self.run_front_end(split, self.may_precompile, task).await {
            // The plain command would give other bytes than the parts do.
            None if self.route.is_incremental() => self.run_front_end(split, false, task).await?,
            front => front?,
        };
        if front.ending == Ending::Rejected || front.ending.is_final() {
            return Some(front);
        }
        // A doubt may be about a file that only the back end reads, as with `.incbin`.
        let bitcode = front.outputs.first().filter(|_| front.is_reusable())?;
        if self.route.is_incremental()
            && let Some(linked) =
                incremental::run(self, &split.part_commands(), bitcode, &|| Box::pin(async { None }), task)
                    .await
        {
            return Some(Outcome { origin: linked.origin, ..linked.after(&front) });
        }
        if task.rechecks() {
            return None;
        }
        let back = self.job(
            &Stage { name: "back end", ..Stage::link(split.back_end()) },
            "",
            &[],
            &self.output_name(),
        );
        let back = task.run_remembered(&Job { given: vec![(BITCODE.into(), bitcode.clone())], ..back }).await;
        // The back end alone cannot point at the source.
        (back.succeeded() && back.log.is_empty() || back.ending.is_final())
            .then(|| Outcome { origin: back.origin, ..back.after(&front) })
    }

    /// An outcome whose output is bitcode with the device libraries in it.
    pub(super) async fn run_front_end(
        &self,
        split: &PrecompiledSplit,
        may_precompile: bool,
        task: &Task,
    ) -> Option<Outcome> {
        let source = &self.sources[0];
        let read_leading = || {
            let source = source.clone();
            task.compute(move |files| Arc::new(LeadingIncludes::of(files.root(), &source)))
        };
        let leading = read_leading().await;
        let header = if may_precompile && split.can_precompile() {
            self.precompile(split, &leading, task).await
        } else {
            None
        };
        let front =
            Stage::compile(Tracking::Depfile, vec![split.front_end(header.is_some(), task.files().epoch())]);
        let mut job = Job { name: "front end", ..self.job(&front, source, &[], BITCODE) };
        let Some(header) = header else { return Some(task.run(&job).await) };
        job.given.push((PRECOMPILED.into(), header.outputs[0].clone()));
        let front = task.run(&job).await;
        // A message about a precompiled file would not say how the source came to include it.
        let is_precompiled = |line: &str| {
            header
                .inputs
                .iter()
                .flat_map(|set| set.iter())
                .any(|input| !input.path.is_in_project() && line.contains(&*input.path))
        };
        // Clang has errors that only a precompiled header causes, so only the plain command may refuse a source.
        let is_own = front.ending != Ending::Rejected
            && Diagnostic::parse(&front.log)
                .iter()
                .all(|message| !message.to_string().lines().any(is_precompiled));
        // The source may have been edited between the look at its first lines and the compile.
        (is_own && read_leading().await == leading).then(|| front.after(&header.without_root()))
    }

    /// The precompiled header, if it is sure to mean what the source's own includes would.
    async fn precompile(
        &self,
        split: &PrecompiledSplit,
        leading: &Arc<LeadingIncludes>,
        task: &Task,
    ) -> Option<Outcome> {
        let stage =
            Stage::compile(Tracking::Depfile, vec![split.precompile(&leading.names, task.files().epoch())]);
        let job = self.job(&stage, "", &[], PRECOMPILED);
        let headers = job.headers.clone()?;
        let includes = leading.names.iter().map(|name| format!("#include \"{name}\"\n"));
        let search = SearchPath {
            preamble: headers.search.preamble.clone() + &includes.collect::<String>(),
            ..(*headers.search).clone()
        };
        let headers = Some(Headers { source: None, search: search.into(), ..headers });
        let outcome = task.run_remembered(&Job { name: "precompile", headers, ..job }).await;
        if !outcome.succeeded() || !outcome.is_reusable() || !outcome.log.is_empty() {
            return None;
        }
        let read =
            outcome.inputs.iter().flat_map(|set| set.iter()).filter(|input| input.file_digest().is_some());
        let read: Vec<_> = read.cloned().collect();
        // A header of the project's may be meant to be read twice, and `-include` finds it sooner than `<…>` does.
        if read.iter().any(|input| input.path.is_in_project()) {
            return None;
        }
        let key = Key::new("guards").list(outcome.inputs.iter().map(Inputs::digest)).list(&leading.guards);
        let guards = leading.guards.clone();
        let look = task.compute(move |_| without_guards(&read, &guards));
        let is_sound = leading.guards.is_empty() || task.remembered(key.finish(), look).await.succeeded();
        is_sound.then_some(outcome)
    }
}

/// Succeeds if none of the `headers` names one of the `guards`, which a precompiled header does not see.
fn without_guards(headers: &[Input], guards: &[String]) -> Outcome {
    let verdict = |header: &Input| match std::fs::read(&*header.path) {
        Ok(text) if Some(Digest::of(&text)) == header.file_digest() => guards
            .iter()
            .any(|guard| memmem::find(&text, guard.as_bytes()).is_some())
            .then_some(Ending::Rejected),
        _ => Some(Ending::Failed),
    };
    Outcome::bare(headers.iter().find_map(verdict).unwrap_or(Ending::Succeeded))
}
