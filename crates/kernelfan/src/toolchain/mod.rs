//! Chooses a toolchain for each language and arch, and describes its commands as a [`Route`].
//! A toolchain may ask its tools questions. It never compiles a kernel, caches or prints.

mod bitcode_split;
mod bundlers;
#[cfg(feature = "launcher")]
pub(crate) mod call;
mod cc1_call;
mod discover;
mod driver_split;
mod generator;
mod host_link;
mod route;
mod routes;
mod source_positions;
mod system_hints;
mod user_flags;

use std::path::PathBuf;
use std::sync::Arc;

pub(crate) use bitcode_split::{BITCODE, BitcodeSplit, DESCRIBE_FRAMES, LIBRARY, PART, PRECOMPILED};
pub(crate) use bundlers::{BundleKind, BundleMember, check_bundle};
pub(crate) use discover::clang::as_clang;
use discover::environments::Environments;
pub(crate) use discover::flags::{define as define_directive, header_paths};
use discover::{clang, cuda_toolkit, programs, rocm};
pub(crate) use driver_split::{DriverSplit, DriverSteps};
pub(crate) use host_link::{HostTarget, Linking};
use kernelfan_engine::os::SystemCommand;
use kernelfan_engine::path::{is_bare_name, spell};
use kernelfan_engine::{Engine, Inputs, Key, Probe};
pub(crate) use route::{Bindings, Route, Split, Stage, StageInput, Word};
#[cfg(feature = "launcher")]
pub(crate) use routes::called::route as route_of_call;
use routes::opencl_nvidia;
use source_positions::SourcePositions;

use crate::manifest::ToolchainEntry;
use crate::model::{Arch, HostFormat, ToolKind};
use crate::{Cause, Emit, Language, Problem, Vendor};

/// A compiler, or a set of libraries for one.
#[derive(Clone, Debug, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
#[non_exhaustive]
pub struct Toolchain {
    /// `clang`, `nvcc`, `ocloc` or `gcc`; for libraries, `device-libs` or `libclc`.
    pub name: String,
    /// As it reports it; for libraries, the LLVM that built them.
    pub version: String,
    /// Where it is.
    pub path: PathBuf,
    /// Why it was chosen. Empty in a list of all that were found.
    pub why: String,
}

/// The settings that shape a route. Defines are not among them, so that variants share one.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct RouteOptions {
    pub(crate) language: Language,
    pub(crate) emit: Emit,
    pub(crate) is_linked: bool,
    /// An OpenMP program has a C++ source.
    pub(crate) has_cxx: bool,
    pub(crate) include: Vec<String>,
    pub(crate) flags: Vec<String>,
    pub(crate) std: Option<String>,
    pub(crate) opt_level: char,
    pub(crate) debug: bool,
    pub(crate) strip_unused: bool,
    pub(crate) incremental: bool,
    pub(crate) code_object_version: Option<u8>,
    pub(crate) toolchain: Option<String>,
    pub(crate) has_own_arch_list: bool,
    pub(crate) shares_ptx: bool,
    /// The triple of the machine that runs a host object, if one was asked for.
    pub(crate) host_target: Option<String>,
}

/// Whether device code is linked across sources, as the compilers' own flags ask for it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum DeviceLinking {
    None,
    Relocatable,
    /// Each source stops at nvcc's intermediate form, and the link optimizes them together.
    Optimized,
}

impl RouteOptions {
    /// For a command that has all of its options already.
    #[cfg(feature = "launcher")]
    fn bare(language: Language, emit: Emit) -> Self {
        Self {
            language,
            emit,
            is_linked: false,
            has_cxx: false,
            include: Vec::new(),
            flags: Vec::new(),
            std: None,
            opt_level: '0',
            debug: false,
            strip_unused: false,
            incremental: false,
            code_object_version: None,
            toolchain: None,
            has_own_arch_list: false,
            shares_ptx: false,
            host_target: None,
        }
    }

    /// Also gives the flags without those that say so.
    pub(crate) fn device_linking(&self) -> (DeviceLinking, Vec<String>) {
        let (mut is_relocatable, mut is_optimized, mut others) = (false, false, Vec::new());
        let mut flags = self.flags.iter();
        while let Some(flag) = flags.next() {
            match flag.split_once('=').unwrap_or((flag, "")) {
                ("-rdc" | "--relocatable-device-code", "") => {
                    is_relocatable = flags.next().is_some_and(|value| value == "true")
                }
                ("-rdc" | "--relocatable-device-code", value @ ("true" | "false")) => {
                    is_relocatable = value == "true"
                }
                ("-dc" | "--device-c" | "-fgpu-rdc", "") => is_relocatable = true,
                ("-fno-gpu-rdc", "") => is_relocatable = false,
                ("-dlto" | "--dlink-time-opt", "") => is_optimized = true,
                _ => others.push(flag.clone()),
            }
        }
        let linking = if is_relocatable { DeviceLinking::Relocatable } else { DeviceLinking::None };
        (if is_optimized { DeviceLinking::Optimized } else { linking }, others)
    }

    pub(crate) fn host_format(&self) -> HostFormat {
        HostFormat::of(self.host_target.as_deref())
    }

    /// Whether `std` or a flag asks for OpenCL C 2.0 or later, or for C++ for OpenCL.
    fn is_opencl_2(&self) -> bool {
        let flagged = self.flags.iter().rev().find_map(|flag| flag.strip_prefix("-cl-std="));
        let std = flagged.or(self.std.as_deref()).unwrap_or("CL").to_ascii_uppercase();
        std != "CL" && !std.starts_with("CL1")
    }
}

/// What a route is wanted for.
#[derive(Clone, Debug)]
pub(crate) struct RouteRequest {
    pub(crate) options: Arc<RouteOptions>,
    /// One arch, or for a host object all that it holds. A build system's call has none, as only its compiler reads them.
    pub(crate) archs: Vec<Arch>,
}

impl RouteRequest {
    pub(crate) fn arch(&self) -> &Arch {
        &self.archs[0]
    }
}

pub(crate) fn extension(emit: Emit, arch: &Arch) -> &'static str {
    match arch.vendor {
        _ if emit == Emit::Executable => "",
        _ if emit == Emit::Object => HostFormat::of(None).object_extension(),
        Vendor::Amd => ".hsaco",
        Vendor::Nvidia if arch.is_ptx() => ".ptx",
        Vendor::Nvidia => ".cubin",
        Vendor::Intel => ".bin",
        Vendor::Khronos => ".spv",
    }
}

/// This machine's compilers, as the manifest and the environment configure them.
pub(crate) struct Toolchains {
    engine: Arc<Engine>,
    entries: Arc<[ToolchainEntry]>,
    environments: Arc<Environments>,
    /// The variables that the `env` of the entries in use passes on.
    environment: Vec<(String, String)>,
}

/// Ends the hint for a tool that failed to answer a question.
const WITHHELD: &str = "kernelfan withholds the environment from compilers, so if this one needs a variable, list it in `env` under [toolchains.NAME]";

fn environment_of<'a>(entries: impl Iterator<Item = &'a ToolchainEntry>) -> Vec<(String, String)> {
    let names: std::collections::BTreeSet<_> = entries.flat_map(|entry| &entry.env).collect();
    names.into_iter().filter_map(|name| Some((name.clone(), std::env::var(name).ok()?))).collect()
}

impl Toolchains {
    pub(crate) fn new(engine: Arc<Engine>, entries: &[ToolchainEntry]) -> Self {
        Self {
            environments: Environments::of(engine.files().root()).into(),
            engine,
            entries: entries.into(),
            environment: environment_of(entries.iter()),
        }
    }

    /// These toolchains, with only the variables of those that have a part in `request`.
    fn narrowed_to(&self, request: &RouteRequest) -> Self {
        let kinds = request.options.language.tools(request.arch().vendor);
        let entries = kinds.iter().filter_map(|kind| self.entry(*kind, request.options.toolchain.as_deref()));
        Self {
            engine: self.engine.clone(),
            entries: self.entries.clone(),
            environments: self.environments.clone(),
            environment: environment_of(entries),
        }
    }

    /// The engine's `probe`, for an answer that may depend on the variables which are passed on.
    pub(crate) fn probe<T>(&self, key: Key, ask: impl FnOnce(&mut Probe) -> T) -> Arc<T>
    where
        T: serde::Serialize + serde::de::DeserializeOwned + Send + Sync + 'static,
    {
        self.engine.probe(key.list(self.environment.iter().flat_map(|(name, value)| [name, value])), ask)
    }

    pub(crate) fn route(&self, request: &RouteRequest) -> Result<Route, Problem> {
        let request = user_flags::without_depfile_flags(request);
        let own = self.narrowed_to(&request);
        // A variable may hold flags too, as NVCC_APPEND_FLAGS does.
        let passed = own.environment.iter().flat_map(|(_, value)| shlex::split(value).unwrap_or_default());
        let flags: Vec<_> = request.options.flags.iter().cloned().chain(passed).collect();
        let route = own.flag_inputs(&flags).and_then(|inputs| {
            let mut route = Route { environment: own.environment.clone(), ..own.choose_route(&request)? };
            inputs.apply(&mut route, self);
            let traced = own
                .tracing_for([&spell(&route.toolchain.path)])
                .map(|fact| self.engine.files().content(&fact));
            if let Some(fact) = traced {
                route.tools = Inputs::new(route.tools.iter().cloned().chain([fact]).collect());
            }
            Ok(route.finish())
        });
        // A compiler that could not be looked at seems to be missing, and another may have been chosen in its place.
        match self.engine.files().shortage() {
            Some(fault) => Err(Problem::new(Cause::Other, fault)
                .with_hint("raise the limit on open files (`ulimit -n`), or lower -j")),
            None => route.map_err(|problem| system_hints::adapted(problem, &request)),
        }
    }

    fn choose_route(&self, request: &RouteRequest) -> Result<Route, Problem> {
        let (language, arch) = (request.options.language, request.arch());
        let kinds = language.tools(arch.vendor);
        if kinds.is_empty() {
            let message = format!("{} source cannot be built for {}", language.name(), arch.id);
            return Err(Problem::unsupported(message, "take the target out of the kernel's `targets`"));
        }
        let name = request.options.toolchain.as_deref();
        let kind = self.chosen_kind(request);
        if let Some((name, kind)) = name.zip(kind).filter(|(_, kind)| !kinds.contains(kind)) {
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
        routes::of(language, arch.vendor).expect("each vendor in the table of languages has a route")(
            self, request,
        )
    }

    /// The kind of the toolchain that the `toolchain` setting names.
    fn chosen_kind(&self, request: &RouteRequest) -> Option<ToolKind> {
        let name = request.options.toolchain.as_deref()?;
        ToolKind::named(name).or_else(|| Some(self.entries.iter().find(|entry| entry.name == name)?.kind))
    }

    /// The vendor whose compiler lists `processor`, if any here does.
    pub(crate) fn vendor_listing(&self, processor: &str) -> Option<Vendor> {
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
    pub(crate) fn nvidia_processors(&self) -> Option<Vec<String>> {
        self.all_toolkits(None).next().map(|toolkit| toolkit.processors)
    }

    /// Every compiler and library set that is configured or found.
    pub(crate) fn found(&self) -> Vec<Toolchain> {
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
        let mut seen = rustc_hash::FxHashSet::default();
        all.retain(|toolchain| seen.insert(toolchain.path.clone()));
        all
    }

    fn names(&self) -> impl Iterator<Item = Option<&str>> {
        [None].into_iter().chain(self.entries.iter().map(|entry| Some(entry.name.as_str())))
    }

    fn all_clangs(&self, name: Option<&str>) -> impl Iterator<Item = clang::Clang> {
        self.clangs(name, 0, None)
            .unwrap_or_default()
            .into_iter()
            .filter_map(|(path, _)| self.clang(&path).ok())
    }

    fn all_toolkits(&self, name: Option<&str>) -> impl Iterator<Item = cuda_toolkit::Toolkit> {
        let host = self.chosen_host_compiler(name, None, None).ok().map(|host| host.path);
        self.nvccs(name)
            .unwrap_or_default()
            .into_iter()
            .filter_map(move |(path, _)| self.toolkit(&path, host.as_deref()).ok())
    }

    /// The entry that `name` picks if it is of this kind, or else the kind's own.
    fn entry(&self, kind: ToolKind, name: Option<&str>) -> Option<&ToolchainEntry> {
        let named = |name: &str| self.entries.iter().find(|entry| entry.kind == kind && entry.name == name);
        name.and_then(named).or_else(|| named(kind.name()))
    }

    /// The program that the environment or the manifest names, and which of them it is.
    fn configured(&self, kind: ToolKind, name: Option<&str>) -> Result<Option<(String, String)>, Problem> {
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

    /// Starts a command so that a tool which records its folder takes the same name in every checkout.
    fn without_folder(&self, is_needed: bool) -> Result<Vec<Word>, Problem> {
        let hiding = SystemCommand::hide_working_folder().filter(|_| is_needed);
        hiding.map_or(Ok(Vec::new()), |command| self.system_command(command))
    }

    fn system_command(&self, command: SystemCommand) -> Result<Vec<Word>, Problem> {
        Ok(route::words![self.system_program(command.program)?, ..command.arguments])
    }
}
