//! One compile: a plan applied to a kernel's sources. It runs as graphs of steps, and what comes back is checked.
//! Knows no out-dir, and no other compile.

#[cfg(feature = "launcher")]
mod called;
mod notes;
#[cfg(feature = "launcher")]
mod nvcc_depfile;
mod output;
mod steps;
pub(crate) mod strategies;

use std::sync::Arc;

use kernelfan_engine::os::NULL_DEVICE;
use kernelfan_engine::{Digest, Ending, Files, Inputs, KEY_VERSION, Key, SCRATCH, Task, debug_log};

pub(crate) use self::notes::{Compiled, Notes};
use crate::toolchain::{Bindings, Route, as_clang};

#[derive(Clone)]
pub(crate) struct Compile {
    pub(crate) route: Arc<Route>,
    pub(crate) sources: Arc<[String]>,
    pub(crate) defines: Arc<[String]>,
    /// What [`Route::symbol_seed`] gave for the first source.
    pub(crate) seed: Option<Digest>,
    /// False in a sweep, where each variant would need a precompiled header of its own and use it once.
    pub(crate) may_precompile: bool,
}

impl Compile {
    /// Covers all but the content of the sources and their headers.
    pub(crate) fn key(&self) -> Digest {
        Key::new("recipe 1")
            .part(self.route.digest)
            .list(&*self.sources)
            .list(&*self.defines)
            .list(self.seed)
            .finish()
    }

    /// The key in the cache, under which the sets of headers that these sources read are listed. It leaves out where
    /// the toolchain lies, so it goes with the route's `roots`.
    pub(crate) fn cache_key(&self, files: &Files) -> Digest {
        let sources = Inputs::new(self.sources.iter().map(|source| files.content(source)).collect());
        let key = Key::new("compile").part(KEY_VERSION).part(self.route.portable_digest(files));
        let key =
            key.list(&*self.sources).list(&*self.defines).list(self.seed).part(sources.digest()).finish();
        debug_log!(
            "key {key} is the compile of {:?} with the defines {:?}\n    commands: {}\n    search path: {:?}{}",
            self.sources,
            self.defines,
            self.route.outline().join(" "),
            self.route.search,
            debug_log::facts([&sources, &self.route.tools], &self.route.roots)
        );
        key
    }

    /// Clang's own command, or for another compiler what clang needs to read the source as that one does.
    pub(crate) fn editor_command(&self, source: &str) -> Vec<String> {
        let route = &self.route;
        let names = self.bindings(source, NULL_DEVICE);
        let command = match route.toolchain.name.as_str() {
            "clang" => names.fill(&route.stages[0].commands[0]),
            _ => names.fill(&as_clang(&route.request, &route.search)),
        };
        command.iter().map(|word| word.replace(SCRATCH, ".")).collect()
    }

    /// The stored result, or else a new one, which is then stored.
    pub(crate) async fn result(self: Arc<Self>, task: &Task) -> Compiled {
        let compile = self.clone();
        let key = task.compute(move |files| compile.cache_key(files)).await;
        let produce = Box::pin(async { self.clone().run(task).await.into() });
        task.remembered_if(key, &self.route.roots, produce, |_| true).await.into()
    }

    async fn run(self: Arc<Self>, task: &Task) -> Compiled {
        let Compiled { mut outcome, notes } = self.run_strategies(task).await;
        let is_wanted = |line: &&str| !self.route.noise.iter().any(|noise| line.contains(noise));
        outcome.log = outcome.log.split_inclusive('\n').filter(is_wanted).collect();
        let check = move |files: &Files| {
            if let Some(Err(damage)) =
                outcome.outputs.first().map(|output| self.functions(output.bytes(), &outcome.log, &notes))
            {
                (outcome.ending, outcome.outputs) = (Ending::BadOutput(damage.to_string()), Vec::new());
            }
            outcome.inputs.extend(self.toolchain_pins(&outcome, files));
            Compiled { outcome, notes }
        };
        task.compute(check).await
    }

    /// The same compile, on the stages of the plan's fallback.
    pub(crate) fn fallback(&self) -> Option<Self> {
        let fallback = self.route.fallback.clone()?;
        Some(self.with_plan(Route {
            stages: fallback.stages,
            search: fallback.search,
            ..(*self.route).clone()
        }))
    }

    pub(crate) fn with_plan(&self, plan: Route) -> Self {
        Self { route: plan.into(), ..self.clone() }
    }

    fn bindings<'a>(&'a self, source: &'a str, output: &'a str) -> Bindings<'a> {
        Bindings { source, defines: &self.defines, output, seed: self.seed, ..Bindings::default() }
    }
}
