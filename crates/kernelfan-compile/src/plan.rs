//! How one toolchain builds one language for one arch with one set of options, as plain data.

use std::collections::BTreeSet;
use std::sync::{Arc, OnceLock};

use kernelfan_engine::path::is_absolute;
use kernelfan_engine::{Digest, Files, Inputs, Key, Roots, SCRATCH, SearchPath, Uncacheable};
use kernelfan_model::{Cudart, Emit, Language, Problem};

use crate::argv::flags::header_paths;
use crate::argv::words::{Bindings, Word};
use crate::graph::{Step, Tracking};
use crate::{BitcodeSplit, DeviceLinking, PlanRequest, SourcePositions, Toolchain};

/// What a stage works on.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum StageInput {
    /// It runs once for each of the kernel's sources.
    Source(Tracking),
    /// It runs once, on all outputs of the stage before.
    Parts,
}

/// Plain commands that run as one step, with placeholders for what differs between kernels.
#[derive(Clone)]
pub struct Stage {
    pub(crate) input: StageInput,
    pub commands: Vec<Vec<Word>>,
    /// The extension of its output. The last stage does not use it, because its output is the unit's.
    pub extension: &'static str,
    /// It links libraries that are known only afterwards, from the depfile that it writes.
    pub(crate) lists_libraries: bool,
}

impl Stage {
    pub fn compile(tracking: Tracking, commands: Vec<Vec<Word>>) -> Self {
        Self { input: StageInput::Source(tracking), commands, extension: "bc", lists_libraries: false }
    }

    pub fn link(commands: Vec<Vec<Word>>) -> Self {
        Self { input: StageInput::Parts, ..Self::compile(Tracking::Scan, commands) }
    }

    /// The chain of this stage and then `link`, which may have no commands.
    pub fn then(self, link: Self) -> Vec<Self> {
        [self, link].into_iter().filter(|stage| !stage.commands.is_empty()).collect()
    }
}

/// Slower stages for the few sources that a plan's usual ones cannot build. They run the same tools.
#[derive(Clone)]
pub struct Fallback {
    /// The usual stages print one of these for such a source.
    pub(crate) signs: &'static [&'static str],
    pub stages: Vec<Stage>,
    pub search: Arc<SearchPath>,
}

impl Fallback {
    pub(crate) fn is_called_for(&self, log: &str) -> bool {
        self.signs.iter().any(|sign| log.contains(sign))
    }
}

/// Alternative stages that write the same bytes as a plan's plain ones, and let more of the work come from the cache.
#[derive(Clone)]
pub enum Split {
    /// Clang's front end, and then its back end, keyed by the bitcode between them.
    Bitcode(Arc<BitcodeSplit>),
    /// The steps that the driver says it would run for the first command, with a branch for each arch.
    Driver(DriverSplit),
    /// A shader's module, keyed by what is reached of its text, and for an AMD target the driver's figures.
    Shader(Option<Arc<crate::vulkan::Figures>>),
}

/// How to get the list of steps from one compiler driver.
#[derive(Clone)]
pub struct DriverSplit {
    /// Turns the plain command into one that prints the steps and runs none.
    pub question: fn(Vec<String>) -> Vec<String>,
    /// Parses that command's output for a source.
    pub read: fn(answer: &str, source: &str, &CompilePlan) -> Option<DriverSteps>,
}

pub struct DriverSteps {
    /// One of them writes the command's output, under its own name.
    pub steps: Vec<Step>,
    /// The driver's own warnings.
    pub messages: String,
    /// Each of clang's passes over the source may run with a precompiled header, and as a front end and a back end.
    pub splits_passes: bool,
}

/// How a plan's host objects are linked.
#[derive(Clone)]
pub struct HostLink {
    /// Starts the command that links a shared library.
    pub(crate) linker: Vec<Word>,
    /// Links the device code of relocatable objects, which are its parts, for the plan's archs.
    pub(crate) device_link: Vec<Word>,
    /// The programs that `device_link` may run, beyond the plan's tools.
    pub(crate) device_linkers: Vec<String>,
    /// Its output holds the objects' host code too, and so takes their place.
    pub(crate) replaces_objects: bool,
    /// Where the runtime's libraries are.
    pub folders: Result<Vec<String>, Problem>,
    /// The runtime's libraries, in the order in which they are linked.
    pub runtime: fn(Cudart, DeviceLinking) -> Vec<&'static str>,
}

#[derive(Clone)]
pub struct CompilePlan {
    pub request: PlanRequest,
    pub toolchain: Toolchain,
    /// The plain commands, which users see and can repeat by hand. The first stage reads the sources.
    pub stages: Vec<Stage>,
    pub split: Option<Split>,
    pub fallback: Option<Fallback>,
    /// The programs that the stages run, and every other file that they read besides sources and headers.
    pub tools: Inputs,
    pub roots: Roots,
    /// The device libraries among the `tools`, to show to the user.
    pub libraries: Vec<String>,
    pub search: Arc<SearchPath>,
    /// The output holds the project's path in a form that a search of its bytes would not find.
    pub embeds_root: bool,
    /// The source positions that the user's flags, response files and config files make the output record.
    pub positions: SourcePositions,
    /// The manifest's libraries, if the output has a global symbol that must differ from other projects'.
    pub library_names: Vec<String>,
    /// What changes the figures and not the output.
    pub figure_settings: Vec<String>,
    /// Messages stay as the compiler wrote them, with their paths and each on its own stream.
    pub is_for_launcher: bool,
    /// The plain command reads a source more than once, and each pass overwrites the depfile of the one before.
    pub has_several_passes: bool,
    /// Why the stages may read files that cannot be known, so that no result is stored.
    pub uncacheable: Option<Uncacheable>,
    /// The user's flags may keep headers out of the depfile, so every `#include` counts.
    pub ignores_depfile: bool,
    /// Makes the last stage's driver pass one argument on to lld.
    pub linker_option: Option<&'static str>,
    /// The compiler takes `__DATE__` and `__TIME__` from `SOURCE_DATE_EPOCH`.
    pub obeys_epoch: bool,
    /// Output lines that contain one of these are neither warnings nor errors.
    pub noise: &'static [&'static str],
    /// Under `share-ptx`, the versions of the older archs whose PTX may be reused, the newest first.
    pub ptx_bases: Vec<String>,
    /// Set if the output is a host object.
    pub host_link: Option<HostLink>,
    /// The variables that the toolchain's `env` passes on.
    pub environment: Vec<(String, String)>,
    /// Refuses the sources and defines that would not reach the compiler as they are.
    pub check: fn(&[String], &[String]) -> Result<(), Problem>,
    /// Tells from a failed compile's log that the cause is no mistake in the source, such as a built-in that this plan lacks.
    pub diagnose: fn(&str) -> Option<Problem>,
    /// Set by [`CompilePlan::finish`].
    pub digest: Digest,
    /// The cached result of [`CompilePlan::portable_digest`].
    pub portable: OnceLock<Digest>,
}

impl CompilePlan {
    pub fn new(
        request: &PlanRequest,
        toolchain: Toolchain,
        stages: Vec<Stage>,
        tools: Inputs,
        search: Arc<SearchPath>,
    ) -> Self {
        Self {
            request: request.clone(),
            toolchain,
            stages,
            split: None,
            fallback: None,
            tools,
            roots: Roots::default(),
            libraries: Vec::new(),
            search,
            embeds_root: false,
            positions: SourcePositions::None,
            library_names: Vec::new(),
            figure_settings: Vec::new(),
            is_for_launcher: false,
            has_several_passes: false,
            uncacheable: None,
            ignores_depfile: false,
            linker_option: None,
            obeys_epoch: false,
            noise: &[],
            host_link: None,
            ptx_bases: Vec::new(),
            environment: Vec::new(),
            check: |_, _| Ok(()),
            diagnose: |_| None,
            digest: [0; 32].into(),
            portable: OnceLock::new(),
        }
    }

    /// Whether sources that can be split are compiled in parts, to other bytes than those of the plain stages.
    pub fn is_incremental(&self) -> bool {
        self.request.options.incremental
            && matches!(&self.split, Some(Split::Bitcode(split)) if split.allows_parts())
    }

    /// This plan, with `words` as the [`Word::Archs`] of its first command.
    pub(crate) fn with_archs(&self, words: Vec<String>) -> Self {
        let mut plan = self.clone();
        let archs = plan.stages[0].commands[0].iter_mut().find(|word| matches!(word, Word::Archs(_)));
        *archs.expect("the command names its archs") = Word::Archs(words);
        plan
    }

    /// Whether the output is a host object with a global symbol that is named after [`Bindings::identity`].
    fn exports_identity(&self) -> bool {
        let options = &self.request.options;
        options.emit == Emit::Object
            && (options.language == Language::Hip || options.device_linking().0 != DeviceLinking::None)
    }

    /// This plan, in a project that builds libraries with these names.
    pub fn with_libraries<'a>(self, names: impl Iterator<Item = &'a String>) -> Self {
        if !self.exports_identity() {
            return self;
        }
        let names: BTreeSet<_> = names.cloned().collect();
        Self { library_names: names.into_iter().collect(), ..self }.finish()
    }

    /// A seed that distinguishes an object of `source` from others that may be linked with it and have the same path in
    /// their own project. A compiler would take the absolute path, but the bytes must be equal in every checkout.
    pub fn symbol_seed(&self, source: &str, files: &Files) -> Option<Digest> {
        let options = Some(&self.request.options).filter(|_| self.exports_identity())?;
        let far: Vec<_> = header_paths(&options.flags).into_iter().filter(|path| is_absolute(path)).collect();
        let flags = options.flags.iter().filter(|flag| !far.iter().any(|path| flag.contains(path)));
        let key = Key::new("symbol seed").list(files.content(source).file_digest()).list(&self.library_names);
        let key = key.list(flags).list(options.include.iter().filter(|folder| !is_absolute(folder)));
        Some(key.list(&options.std).part([options.opt_level as u8, options.debug.into()]).finish())
    }

    /// Adds commands to the last stage.
    pub fn append(&mut self, commands: impl IntoIterator<Item = Vec<Word>>) {
        self.stages.last_mut().expect("a plan has a stage").commands.extend(commands);
    }

    /// The words of all commands, with placeholders for what differs between kernels.
    pub fn outline(&self) -> Vec<String> {
        // A value may be a secret, and the outline is stored and shown.
        let hidden = |(name, value): &(String, String)| {
            format!("${name} ({})", &Digest::of(value.as_bytes()).to_string()[..16])
        };
        let sharing = (!self.ptx_bases.is_empty()).then(|| "share-ptx".to_owned());
        let libraries = self.library_names.iter().map(|name| format!("(library {name})"));
        self.environment
            .iter()
            .map(hidden)
            .chain(sharing)
            .chain(libraries)
            .chain(self.figure_settings.iter().map(|setting| format!("(figures for {setting})")))
            .chain(Self::outline_of(&self.stages))
            .collect()
    }

    fn outline_of(stages: &[Stage]) -> Vec<String> {
        let names = Bindings { source: "SOURCE", output: "OUTPUT", ..Bindings::default() };
        stages
            .iter()
            .flat_map(|stage| &stage.commands)
            .flat_map(|command| names.fill(command))
            .map(|word| word.replace(SCRATCH, "TMP"))
            .collect()
    }

    /// Sets the digest, which covers everything in the plan that affects an output.
    pub fn finish(self) -> Self {
        Self {
            digest: self.key(&Roots::default(), self.tools.digest()).finish(),
            portable: OnceLock::new(),
            ..self
        }
    }

    /// As the digest, but equal for a copy of the toolchain in another folder.
    pub(crate) fn portable_digest(&self, files: &Files) -> Digest {
        *self.portable.get_or_init(|| {
            // A path in the user's own flags is kept literally, because it may be meant to appear in the output.
            let key = self.key(&self.roots, self.roots.portable_digest(&self.tools, files));
            key.list(&self.request.options.flags).finish()
        })
    }

    /// Whether outputs may depend on the toolchain's folder in a way that a search of their bytes would not find.
    pub(crate) fn hides_paths(&self) -> bool {
        let options = &self.request.options;
        self.embeds_root
            || options.debug
            || self.positions != SourcePositions::None
            || options.emit == Emit::Object && options.device_linking().0 != DeviceLinking::None
            || self.stages.iter().any(|stage| stage.lists_libraries)
    }

    fn key(&self, roots: &Roots, tools: Digest) -> Key {
        let SearchPath { quoted, angled, preamble, .. } = &*self.search;
        let spelled =
            |words: &[String]| words.iter().map(|word| roots.portable(word).into_owned()).collect::<Vec<_>>();
        Key::new(if self.is_incremental() { "plan in parts 1" } else { "plan 1" })
            .list(spelled(&self.outline()))
            .list(self.fallback.iter().flat_map(|fallback| spelled(&Self::outline_of(&fallback.stages))))
            .part(tools)
            .list(spelled(quoted))
            .list(spelled(angled))
            .part(preamble)
            .list(self.uncacheable.iter().map(ToString::to_string))
    }
}
