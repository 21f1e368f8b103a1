//! This machine's compilers, and the choice of one for each language and arch. A toolchain may probe its tools. It
//! never compiles a kernel, caches or prints.

use std::path::PathBuf;
use std::sync::Arc;

use kernelfan_engine::os::SystemCommand;
use kernelfan_engine::path::{is_bare_name, spell};
use kernelfan_engine::{Engine, Inputs, Key, Probe};
use kernelfan_model::{Cause, Problem, ToolKind, ToolchainEntry, Vendor};

use crate::argv::user_flags;
use crate::backends::opencl_nvidia;
use crate::discover::environments::Environments;
use crate::discover::{clang, cuda_toolkit, programs, rocm, system_hints};
use crate::{CompilePlan, PlanRequest, Word, backends, words};

/// A compiler, or a set of libraries for one.
#[derive(Clone, Debug, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
#[non_exhaustive]
pub struct Toolchain {
    /// `clang`, `nvcc`, `ocloc` or `gcc`; for libraries, `device-libs` or `libclc`.
    pub name: String,
    /// The version that it reports; for libraries, the version of the LLVM that built them.
    pub version: String,
    /// Where it is.
    pub path: PathBuf,
    /// Why it was chosen. Empty in a list of all that were found.
    pub why: String,
}

impl Toolchain {
    #[doc(hidden)]
    pub fn new(name: &str, version: &str, path: &str) -> Self {
        Self { name: name.into(), version: version.into(), path: path.into(), why: String::new() }
    }
}

/// This machine's compilers, as the manifest and the environment configure them.
pub struct Toolchains {
    pub engine: Arc<Engine>,
    pub entries: Arc<[ToolchainEntry]>,
    pub(crate) environments: Arc<Environments>,
    /// The variables that the `env` of the entries in use passes on.
    pub environment: Vec<(String, String)>,
}

/// Ends the hint for a tool whose probe failed.
pub(crate) const WITHHELD: &str = "kernelfan withholds the environment from compilers, so if this one needs a variable, list it in `env` under [toolchains.NAME]";

fn environment_of<'a>(entries: impl Iterator<Item = &'a ToolchainEntry>) -> Vec<(String, String)> {
    let names: std::collections::BTreeSet<_> = entries.flat_map(|entry| &entry.env).collect();
    names.into_iter().filter_map(|name| Some((name.clone(), std::env::var(name).ok()?))).collect()
}

impl Toolchains {
    pub fn new(engine: Arc<Engine>, entries: &[ToolchainEntry]) -> Self {
        Self {
            environments: Environments::of(engine.files().root()).into(),
            engine,
            entries: entries.into(),
            environment: environment_of(entries.iter()),
        }
    }

    /// For a build system's call, which names its own compiler and has these variables.
    pub fn for_variables(engine: Arc<Engine>, environment: Vec<(String, String)>) -> Self {
        Self { engine, entries: Arc::default(), environments: Arc::default(), environment }
    }

    /// These toolchains, with only the variables of those that are used for `request`.
    pub(crate) fn narrowed_to(&self, request: &PlanRequest) -> Self {
        let kinds = request
            .options
            .language
            .tools(request.arch().vendor)
            .iter()
            .copied()
            .chain(self.chosen_kind(request));
        let entries = kinds.filter_map(|kind| self.entry(kind, request.options.toolchain.as_deref()));
        Self {
            engine: self.engine.clone(),
            entries: self.entries.clone(),
            environments: self.environments.clone(),
            environment: environment_of(entries),
        }
    }

    /// The engine's `probe`, for an answer that may depend on the variables which are passed on.
    pub fn probe<T>(&self, key: Key, ask: impl FnOnce(&mut Probe) -> T) -> Arc<T>
    where
        T: serde::Serialize + serde::de::DeserializeOwned + Send + Sync + 'static,
    {
        self.engine.probe(key.list(self.environment.iter().flat_map(|(name, value)| [name, value])), ask)
    }

    pub fn plan(&self, request: &PlanRequest) -> Result<CompilePlan, Problem> {
        let request = user_flags::without_depfile_flags(request);
        let own = self.narrowed_to(&request);
        // A variable may hold flags too, as NVCC_APPEND_FLAGS does.
        let passed = own.environment.iter().flat_map(|(_, value)| shlex::split(value).unwrap_or_default());
        let flags: Vec<_> = request.options.flags.iter().cloned().chain(passed).collect();
        let plan = own.flag_inputs(&flags).and_then(|inputs| {
            let mut plan = CompilePlan { environment: own.environment.clone(), ..own.choose_plan(&request)? };
            inputs.apply(&mut plan, self);
            let traced = own
                .tracing_for([&spell(&plan.toolchain.path)])
                .map(|fact| self.engine.files().content(&fact));
            if let Some(fact) = traced {
                plan.tools = Inputs::new(plan.tools.iter().cloned().chain([fact]).collect());
            }
            Ok(plan.finish())
        });
        // A compiler that could not be checked for lack of resources seems to be missing, so another may
        // have been chosen instead.
        match self.engine.files().shortage() {
            Some(fault) => Err(Problem::new(Cause::Other, fault)
                .with_hint("raise the limit on open files (`ulimit -n`), or lower -j")),
            None => plan.map_err(|problem| system_hints::adapted(problem, &request)),
        }
    }

    pub(crate) fn choose_plan(&self, request: &PlanRequest) -> Result<CompilePlan, Problem> {
        let (language, arch) = (request.options.language, request.arch());
        let kinds = language.tools(arch.vendor);
        if kinds.is_empty() {
            let message = format!("{} source cannot be built for {}", language.name(), arch.id);
            return Err(Problem::unsupported(message, "take the target out of the kernel's `targets`"));
        }
        let name = request.options.toolchain.as_deref();
        let kind = self.chosen_kind(request);
        let is_able = |kind| kinds.contains(&kind) || language.row().other_compiler == Some(kind);
        if let Some((name, kind)) = name.zip(kind).filter(|(_, kind)| !is_able(*kind)) {
            let message = format!(
                "the toolchain `{name}` is {}, which does not build {} for {}",
                kind.name(),
                language.name(),
                arch.id
            );
            return Err(Problem::unsupported(
                message,
                "set `toolchain` in an [[override]] that selects only what it can build",
            ));
        }
        backends::of(language, arch.vendor).expect("each vendor in the table of languages has a plan")(
            self, request,
        )
    }

    /// The kind of the toolchain that the `toolchain` setting names.
    pub(crate) fn chosen_kind(&self, request: &PlanRequest) -> Option<ToolKind> {
        let name = request.options.toolchain.as_deref()?;
        ToolKind::named(name).or_else(|| Some(self.entries.iter().find(|entry| entry.name == name)?.kind))
    }

    /// The vendor whose compiler lists `processor`, if any here does.
    pub fn vendor_listing(&self, processor: &str) -> Option<Vendor> {
        self.names().find_map(|name| {
            let amd = || self.all_clangs(name).any(|clang| self.clang_knows(&clang, rocm::TRIPLE, processor));
            let nvidia = || self.all_toolkits(name).any(|toolkit| toolkit.knows(processor));
            let intel = || {
                self.ocloc(name)
                    .is_ok_and(|(ocloc, _)| ocloc.devices.iter().any(|device| device == processor))
            };
            // Clang also lists code names and `generic`, which are no archs.
            (processor.starts_with("gfx") && amd())
                .then_some(Vendor::Amd)
                .or_else(|| nvidia().then_some(Vendor::Nvidia))
                .or_else(|| intel().then_some(Vendor::Intel))
        })
    }

    /// What the first CUDA toolkit builds.
    pub fn nvidia_processors(&self) -> Option<Vec<String>> {
        self.all_toolkits(None).next().map(|toolkit| toolkit.processors)
    }

    /// Every compiler and library set that is configured or found.
    pub fn found(&self) -> Vec<Toolchain> {
        let built_by = |name: &str, path: &str, major: u32| Toolchain {
            name: name.into(),
            version: format!("LLVM {major}"),
            path: path.into(),
            why: String::new(),
        };
        let mut all = Vec::new();
        for name in self.names() {
            all.extend(self.all_clangs(name).map(|clang| clang.toolchain("")));
            let sets = self.device_libraries(name).unwrap_or_default();
            all.extend(sets.iter().map(|set| built_by("device-libs", &set.folder, set.producer)));
            all.extend(opencl_nvidia::libclc(self).map(|(path, major)| built_by("libclc", &path, major)));
            all.extend(self.all_toolkits(name).map(|toolkit| toolkit.toolchain("")));
            all.extend(self.ocloc(name).map(|(_, toolchain)| Toolchain { why: String::new(), ..toolchain }));
            all.extend(self.gcc(name).map(|(gcc, _)| Toolchain {
                name: "gcc".into(),
                version: gcc.version,
                path: gcc.path.into(),
                why: String::new(),
            }));
        }
        all.extend(crate::vulkan::found(self));
        let mut seen = rustc_hash::FxHashSet::default();
        all.retain(|toolchain| seen.insert(toolchain.path.clone()));
        all
    }

    pub fn names(&self) -> impl Iterator<Item = Option<&str>> {
        [None].into_iter().chain(self.entries.iter().map(|entry| Some(entry.name.as_str())))
    }

    pub(crate) fn all_clangs(&self, name: Option<&str>) -> impl Iterator<Item = clang::Clang> {
        self.clangs(name, 0, None)
            .unwrap_or_default()
            .into_iter()
            .filter_map(|(path, _)| self.clang(&path).ok())
    }

    pub(crate) fn all_toolkits(&self, name: Option<&str>) -> impl Iterator<Item = cuda_toolkit::Toolkit> {
        let host = self.chosen_host_compiler(name, None, None).ok().map(|host| host.path);
        self.nvccs(name)
            .unwrap_or_default()
            .into_iter()
            .filter_map(move |(path, _)| self.toolkit(&path, host.as_deref()).ok())
    }

    /// The entry that `name` picks if it is of this kind, or else the kind's own.
    pub fn entry(&self, kind: ToolKind, name: Option<&str>) -> Option<&ToolchainEntry> {
        let named = |name: &str| self.entries.iter().find(|entry| entry.kind == kind && entry.name == name);
        name.and_then(named).or_else(|| named(kind.name()))
    }

    /// The program that the environment or the manifest names, and which of them it is.
    pub(crate) fn configured(
        &self,
        kind: ToolKind,
        name: Option<&str>,
    ) -> Result<Option<(String, String)>, Problem> {
        let entry = self.entry(kind, name);
        let variable = kind.own_variable();
        let from_variable = programs::variable(&variable)
            .filter(|_| entry.is_none_or(|entry| entry.name == kind.name() || entry.path.is_none()));
        let absolute = |path: String| {
            if is_bare_name(&path) { path } else { std::path::absolute(&path).map_or(path, spell) }
        };
        let from_entry =
            || entry.and_then(|entry| Some((entry.path.clone()?, format!("[toolchains.{}]", entry.name))));
        let Some((program, origin)) =
            from_variable.map(|path| (absolute(path), variable)).or_else(from_entry)
        else {
            return Ok(None);
        };
        let missing = || {
            Problem::missing(
                format!("{program} was not found, or is not a program"),
                format!("{origin} names it"),
            )
        };
        Ok(Some((self.which(&program).ok_or_else(missing)?, format!("{origin} names it"))))
    }

    /// A command prefix that makes a tool which records its working folder see the same name in every checkout.
    pub(crate) fn without_folder(&self, is_needed: bool) -> Result<Vec<Word>, Problem> {
        let hiding = SystemCommand::hide_working_folder().filter(|_| is_needed);
        hiding.map_or(Ok(Vec::new()), |command| self.system_command(command))
    }

    pub(crate) fn system_command(&self, command: SystemCommand) -> Result<Vec<Word>, Problem> {
        Ok(words![self.system_program(command.program)?, ..command.arguments])
    }
}
