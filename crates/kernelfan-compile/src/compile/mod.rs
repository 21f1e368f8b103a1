//! One compile: a plan applied to a kernel's sources. It runs as graphs of steps, and its output is checked.

mod notes;
mod output;
mod steps;

use std::sync::Arc;

use kernelfan_engine::os::NULL_DEVICE;
use kernelfan_engine::{Digest, Ending, Files, Inputs, KEY_VERSION, Key, SCRATCH, Task, debug_log};

pub use self::notes::{Compiled, Notes};
use crate::{Bindings, CompilePlan, as_clang};

#[derive(Clone)]
pub struct Compile {
    pub plan: Arc<CompilePlan>,
    pub sources: Arc<[String]>,
    pub defines: Arc<[String]>,
    /// What [`CompilePlan::symbol_seed`] gave for the first source.
    pub seed: Option<Digest>,
    /// False in a sweep, where each variant would need a precompiled header of its own and use it once.
    pub may_precompile: bool,
}

impl Compile {
    /// A key that covers everything except the content of the sources and their headers.
    pub fn key(&self) -> Digest {
        Key::new("recipe 1")
            .part(self.plan.digest)
            .list(&*self.sources)
            .list(&*self.defines)
            .list(self.seed)
            .finish()
    }

    /// The key in the cache, under which the sets of headers that these sources read are listed. It leaves out the
    /// toolchain's location, so it must be used together with the plan's `roots`.
    pub fn cache_key(&self, files: &Files) -> Digest {
        let sources = Inputs::new(self.sources.iter().map(|source| files.content(source)).collect());
        let key = Key::new("compile").part(KEY_VERSION).part(self.plan.portable_digest(files));
        let key =
            key.list(&*self.sources).list(&*self.defines).list(self.seed).part(sources.digest()).finish();
        log::debug!(
            "key {key} is the compile of {:?} with the defines {:?}\n    commands: {}\n    search path: {:?}{}",
            self.sources,
            self.defines,
            self.plan.outline().join(" "),
            self.plan.search,
            debug_log::facts([&sources, &self.plan.tools], &self.plan.roots)
        );
        key
    }

    /// Clang's own command, or for another compiler what clang needs to read the source as that one does.
    pub fn editor_command(&self, source: &str) -> Vec<String> {
        let plan = &self.plan;
        let names = self.bindings(source, NULL_DEVICE);
        let command = match plan.toolchain.name.as_str() {
            "clang" => names.fill(&plan.stages[0].commands[0]),
            _ => names.fill(&as_clang(&plan.request, &plan.search)),
        };
        command.iter().map(|word| word.replace(SCRATCH, ".")).collect()
    }

    /// The stored result, or else a new one, which is then stored.
    pub async fn result(self: Arc<Self>, task: &Task) -> Compiled {
        let compile = self.clone();
        let key = task.compute(move |files| compile.cache_key(files)).await;
        let produce = Box::pin(async { self.clone().run(task).await.into() });
        let compiled = Compiled::from(task.cached_if(key, &self.plan.roots, produce, |_| true).await);
        if compiled.outcome.differs_from_cache {
            let shared = compiled.notes.ptx_base.as_ref().map(|version| self.with_ptx_of(version));
            Box::pin(shared.as_ref().unwrap_or(&self).replace_stored_steps(task)).await;
        }
        compiled
    }

    async fn run(self: Arc<Self>, task: &Task) -> Compiled {
        let Compiled { mut outcome, notes } = self.run_strategies(task).await;
        let is_wanted = |line: &&str| !self.plan.noise.iter().any(|noise| line.contains(noise));
        outcome.log = outcome.log.split_inclusive('\n').filter(is_wanted).collect();
        let check = move |files: &Files| {
            if let Some(Err(damage)) =
                outcome.outputs.first().map(|output| self.functions(output.bytes(), &outcome.log, &notes))
            {
                (outcome.ending, outcome.outputs) = (Ending::BadOutput(damage.to_string()), Vec::new());
            }
            outcome.inputs.extend(self.toolchain_location_inputs(&outcome, files));
            Compiled { outcome, notes }
        };
        task.compute(check).await
    }

    /// The same compile, on the stages of the plan's fallback.
    pub fn fallback(&self) -> Option<Self> {
        let fallback = self.plan.fallback.clone()?;
        Some(self.with_plan(CompilePlan {
            stages: fallback.stages,
            search: fallback.search,
            ..(*self.plan).clone()
        }))
    }

    pub fn with_plan(&self, plan: CompilePlan) -> Self {
        Self { plan: plan.into(), ..self.clone() }
    }

    pub fn bindings<'a>(&'a self, source: &'a str, output: &'a str) -> Bindings<'a> {
        Bindings { source, defines: &self.defines, output, seed: self.seed, ..Bindings::default() }
    }
}
