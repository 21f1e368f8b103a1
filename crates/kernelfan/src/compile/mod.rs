//! One compile: a route applied to a kernel's sources. It turns the route's stages into jobs, and checks what comes back.
//! Knows no out-dir, and no other compile.

#[cfg(feature = "launcher")]
mod called;
mod callee_spills;
mod chain;
mod driven;
mod fallback;
mod incremental;
mod leading_includes;
mod lineless;
#[cfg(feature = "launcher")]
mod nvcc_depfile;
mod output;
mod parts;
mod plain;
mod precompiled;
mod shared_ptx;
mod staged;

use std::sync::Arc;

use kernelfan_engine::os::NULL_DEVICE;
use kernelfan_engine::{Digest, Ending, Files, Inputs, KEY_VERSION, Key, Outcome, SCRATCH, Task, debug_log};

use crate::inspect::info_lines;
use crate::toolchain::{Bindings, Route, Split, as_clang};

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
    pub(crate) async fn result(self: Arc<Self>, task: &Task) -> Outcome {
        let compile = self.clone();
        let key = task.compute(move |files| compile.cache_key(files)).await;
        task.remembered_portably(key, &self.route.roots, Box::pin(self.clone().run(task))).await
    }

    async fn run(self: Arc<Self>, task: &Task) -> Outcome {
        let mut outcome = match self.run_unoptimized(task).await {
            Some(outcome) => outcome,
            None if self.route.ptx_bases.is_empty() => self.run_stages(task).await,
            None => self.run_with_shared_ptx(task).await,
        };
        let noise = self.route.noise;
        if !noise.is_empty() {
            let is_wanted = |line: &&str| !noise.iter().any(|noise| line.contains(noise));
            outcome.log = outcome.log.split_inclusive('\n').filter(is_wanted).collect();
        }
        let check = move |files: &Files| {
            if let Some(Err(damage)) =
                outcome.outputs.first().map(|output| self.functions(output.bytes(), &outcome.log))
            {
                (outcome.ending, outcome.outputs) = (Ending::BadOutput(damage.to_string()), Vec::new());
            }
            outcome.inputs.extend(self.toolchain_pins(&outcome, files));
            outcome
        };
        task.compute(check).await
    }

    async fn run_stages(&self, task: &Task) -> Outcome {
        // Parts decide the bytes, so a recheck makes them too.
        let split =
            match self.route.split.as_ref().filter(|_| !task.rechecks() || self.route.is_incremental()) {
                Some(Split::Bitcode(split)) => staged::run(self, split, task).await,
                Some(Split::Precompiled(split)) => self.run_precompiled(split, task).await,
                Some(Split::Driver(split)) => self.run_driver_steps(split, task).await,
                None => None,
            };
        let mut outcome = match split {
            Some(outcome) if info_lines::is_in_parts(&outcome.log) => return outcome,
            Some(outcome) => outcome,
            None => self.run_plain(task).await,
        };
        let fallback = self.fall_back(&mut outcome, task).await;
        fallback.as_ref().unwrap_or(self).with_callee_spills(outcome, task).await
    }

    async fn run_plain(&self, task: &Task) -> Outcome {
        chain::combine(chain::run(task, self.plain_jobs()).await)
    }

    fn bindings<'a>(&'a self, source: &'a str, output: &'a str) -> Bindings<'a> {
        Bindings { source, defines: &self.defines, output, seed: self.seed, ..Bindings::default() }
    }

    fn on_route(&self, route: Route) -> Self {
        Self {
            route: route.into(),
            sources: self.sources.clone(),
            defines: self.defines.clone(),
            seed: self.seed,
            may_precompile: self.may_precompile,
        }
    }
}
