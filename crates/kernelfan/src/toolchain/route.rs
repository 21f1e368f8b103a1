//! How one toolchain builds one language for one arch with one set of options, as plain data.

use std::collections::BTreeSet;
use std::sync::{Arc, OnceLock};

use kernelfan_engine::path::is_absolute;
use kernelfan_engine::{Digest, Files, Inputs, Key, Roots, SCRATCH, SearchPath, Uncacheable};

use super::discover::flags::header_paths;
use super::host_link::HostLink;
use super::{BitcodeSplit, DeviceLinking, DriverSplit, RouteRequest, SourcePositions, Toolchain};
use crate::graph::{DEPFILE, Tracking, in_scratch};
use crate::{Emit, Language, Problem};

/// One piece of a command: fixed text, or a placeholder that [`Bindings`] fill in for each kernel.
#[derive(Clone, Debug)]
pub(crate) enum Word {
    /// May hold [`SCRATCH`].
    Text(String),
    /// Serves only to learn what was read, so the reported command goes without it.
    Tracking(String),
    /// The words that choose the archs, which a strategy may replace.
    Archs(Vec<String>),
    Source,
    /// The kernel's defines, each spelled by this function.
    Defines(fn(&str) -> String),
    /// Computed by this function from the bindings.
    Derived(fn(&Bindings) -> String),
    Output,
    /// The outputs of the stage before. These words stand before each but the first.
    Parts(&'static [&'static str]),
    /// One argument of these words, with spaces between them.
    Joined(Vec<Word>),
}

impl Word {
    pub(crate) fn is(&self, text: &str) -> bool {
        matches!(self, Self::Text(own) if own == text)
    }
}

impl<T: Into<String>> From<T> for Word {
    fn from(text: T) -> Self {
        Self::Text(text.into())
    }
}

/// A list of [`Word`]s. `..` puts in all of a list.
macro_rules! words {
    (@$list:ident) => {};
    (@$list:ident ..$many:expr $(, $($rest:tt)*)?) => {
        $list.extend($many.into_iter().map(|word| $crate::toolchain::Word::from(word.to_owned())));
        $crate::toolchain::route::words!(@$list $($($rest)*)?);
    };
    (@$list:ident $one:expr $(, $($rest:tt)*)?) => {
        $list.extend([$crate::toolchain::Word::from($one)]);
        $crate::toolchain::route::words!(@$list $($($rest)*)?);
    };
    ($($all:tt)*) => {{
        let mut list: Vec<$crate::toolchain::Word> = Vec::new();
        $crate::toolchain::route::words!(@list $($all)*);
        list
    }};
}
pub(crate) use words;

/// The values of a command's placeholders, for one kernel.
#[derive(Clone, Copy, Default)]
pub(crate) struct Bindings<'a> {
    pub(crate) source: &'a str,
    pub(crate) defines: &'a [String],
    pub(crate) parts: &'a [String],
    pub(crate) output: &'a str,
    pub(crate) is_tracked: bool,
    /// What [`Route::symbol_seed`] gave.
    pub(crate) seed: Option<Digest>,
}

impl Bindings<'_> {
    /// Stands in where a compiler would hash an absolute path. It is equal in every checkout, and differs between
    /// sources and between variants.
    pub(crate) fn identity(&self) -> String {
        let key = Key::new("identity").part(self.source).list(self.defines);
        self.seed.into_iter().fold(key, Key::part).finish().to_string()[..16].into()
    }

    pub(crate) fn fill(&self, command: &[Word]) -> Vec<String> {
        let mut filled = Vec::with_capacity(command.len());
        for word in command {
            match word {
                Word::Text(text) => filled.push(text.clone()),
                Word::Tracking(text) => filled.extend(self.is_tracked.then(|| text.clone())),
                Word::Archs(words) => filled.extend_from_slice(words),
                Word::Source => filled.push(self.source.into()),
                Word::Defines(spell) => filled.extend(self.defines.iter().map(|define| spell(define))),
                Word::Derived(derive) => filled.push(derive(self)),
                Word::Output => filled.push(self.output.into()),
                Word::Parts(between) => {
                    for (position, part) in self.parts.iter().enumerate() {
                        filled.extend(between.iter().filter(|_| position > 0).map(|word| (*word).to_owned()));
                        filled.push(part.clone());
                    }
                }
                Word::Joined(words) => filled.push(self.fill(words).join(" ")),
            }
        }
        filled
    }
}

impl Tracking {
    pub(super) fn words(self) -> Vec<Word> {
        let file = if self == Self::Stdout { "-".into() } else { in_scratch(DEPFILE) };
        ["-MD", "-MT", "out", "-MF", &file].map(|word| Word::Tracking(word.into())).into()
    }
}

/// What a stage works on.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum StageInput {
    /// It runs once for each of the kernel's sources.
    Source(Tracking),
    /// It runs once, on all outputs of the stage before.
    Parts,
}

/// Plain commands that run as one step, with placeholders for what differs between kernels.
#[derive(Clone)]
pub(crate) struct Stage {
    pub(crate) input: StageInput,
    pub(crate) commands: Vec<Vec<Word>>,
    /// Of its output, unless it is the last stage, whose output is the unit's.
    pub(crate) extension: &'static str,
    /// It links libraries that are known only afterwards, from the depfile that it writes.
    pub(crate) lists_libraries: bool,
}

impl Stage {
    pub(crate) fn compile(tracking: Tracking, commands: Vec<Vec<Word>>) -> Self {
        Self { input: StageInput::Source(tracking), commands, extension: "bc", lists_libraries: false }
    }

    pub(crate) fn link(commands: Vec<Vec<Word>>) -> Self {
        Self { input: StageInput::Parts, ..Self::compile(Tracking::Scan, commands) }
    }

    /// The chain of this stage and then `link`, which may have no commands.
    pub(crate) fn then(self, link: Self) -> Vec<Self> {
        [self, link].into_iter().filter(|stage| !stage.commands.is_empty()).collect()
    }
}

/// Slower stages for the few sources that a route's usual ones cannot build. They run the same tools.
#[derive(Clone)]
pub(crate) struct Fallback {
    /// The usual stages print one of these for such a source.
    pub(crate) signs: &'static [&'static str],
    pub(crate) stages: Vec<Stage>,
    pub(crate) search: Arc<SearchPath>,
}

impl Fallback {
    pub(crate) fn is_called_for(&self, log: &str) -> bool {
        self.signs.iter().any(|sign| log.contains(sign))
    }
}

/// Other stages that write the bytes of a route's plain ones, and let more of the work come from the cache.
#[derive(Clone)]
pub(crate) enum Split {
    /// Clang's front end, and then its back end, keyed by the bitcode between them.
    Bitcode(Arc<BitcodeSplit>),
    /// The steps that the driver says it would run for the first command, with a branch for each arch.
    Driver(DriverSplit),
}

#[derive(Clone)]
pub(crate) struct Route {
    pub(crate) request: RouteRequest,
    pub(crate) toolchain: Toolchain,
    /// The plain commands, which users see and can repeat by hand. The first stage reads the sources.
    pub(crate) stages: Vec<Stage>,
    pub(crate) split: Option<Split>,
    pub(crate) fallback: Option<Fallback>,
    /// The programs that the stages run, and every other file that they read besides sources and headers.
    pub(crate) tools: Inputs,
    pub(crate) roots: Roots,
    /// The device libraries among the `tools`, to show to the user.
    pub(crate) libraries: Vec<String>,
    pub(crate) search: Arc<SearchPath>,
    /// The output holds the project's path in a form that a search of its bytes would not find.
    pub(crate) embeds_root: bool,
    /// What the user's flags, response files and config files have the output record.
    pub(crate) positions: SourcePositions,
    /// The manifest's libraries, if the output has a global symbol that must differ from other projects'.
    pub(crate) library_names: Vec<String>,
    /// Messages have their paths as the compiler wrote them.
    pub(crate) keeps_paths: bool,
    /// Why the stages may read files that cannot be known, so that no result is stored.
    pub(crate) uncacheable: Option<Uncacheable>,
    /// The user's flags may keep headers out of the depfile, so every `#include` counts.
    pub(crate) ignores_depfile: bool,
    /// Makes the last stage's driver pass one argument on to lld.
    pub(crate) linker_option: Option<&'static str>,
    /// The compiler takes `__DATE__` and `__TIME__` from `SOURCE_DATE_EPOCH`.
    pub(crate) obeys_epoch: bool,
    /// Lines of output that hold one of these are neither warnings nor errors.
    pub(crate) noise: &'static [&'static str],
    /// Under `share-ptx`, the versions of the older archs whose PTX may serve, the newest first.
    pub(crate) ptx_bases: Vec<String>,
    /// Set if the output is a host object.
    pub(crate) host_link: Option<HostLink>,
    /// The variables that the toolchain's `env` passes on.
    pub(crate) environment: Vec<(String, String)>,
    /// Refuses the sources and defines that would not reach the compiler as they are.
    pub(crate) check: fn(&[String], &[String]) -> Result<(), Problem>,
    /// Tells from a failed compile's log that the route is to blame, because it lacks what the source needs.
    pub(crate) lacking: fn(&str) -> Option<Problem>,
    /// Set by [`Route::finish`].
    pub(crate) digest: Digest,
    /// What [`Route::portable_digest`] has answered.
    pub(crate) portable: OnceLock<Digest>,
}

impl Route {
    pub(crate) fn new(
        request: &RouteRequest,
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
            keeps_paths: false,
            uncacheable: None,
            ignores_depfile: false,
            linker_option: None,
            obeys_epoch: false,
            noise: &[],
            host_link: None,
            ptx_bases: Vec::new(),
            environment: Vec::new(),
            check: |_, _| Ok(()),
            lacking: |_| None,
            digest: [0; 32].into(),
            portable: OnceLock::new(),
        }
    }

    /// Whether sources that can be split are compiled in parts, to other bytes than those of the plain stages.
    pub(crate) fn is_incremental(&self) -> bool {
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

    /// This route, in a project that builds libraries with these names.
    pub(crate) fn with_libraries<'a>(self, names: impl Iterator<Item = &'a String>) -> Self {
        if !self.exports_identity() {
            return self;
        }
        let names: BTreeSet<_> = names.cloned().collect();
        Self { library_names: names.into_iter().collect(), ..self }.finish()
    }

    /// What sets an object of `source` apart from others that may be linked with it and have the same path in their own
    /// project. A compiler would take the absolute path, but the bytes must be equal in every checkout.
    pub(crate) fn symbol_seed(&self, source: &str, files: &Files) -> Option<Digest> {
        let options = Some(&self.request.options).filter(|_| self.exports_identity())?;
        let far: Vec<_> = header_paths(&options.flags).into_iter().filter(|path| is_absolute(path)).collect();
        let flags = options.flags.iter().filter(|flag| !far.iter().any(|path| flag.contains(path)));
        let key = Key::new("symbol seed").list(files.content(source).file_digest()).list(&self.library_names);
        let key = key.list(flags).list(options.include.iter().filter(|folder| !is_absolute(folder)));
        Some(key.list(&options.std).part([options.opt_level as u8, options.debug.into()]).finish())
    }

    /// Adds commands to the last stage.
    pub(super) fn append(&mut self, commands: impl IntoIterator<Item = Vec<Word>>) {
        self.stages.last_mut().expect("a route has a stage").commands.extend(commands);
    }

    /// The words of all commands, with stand-ins for what differs between kernels.
    pub(crate) fn outline(&self) -> Vec<String> {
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

    /// Sets the digest, which covers all of the route that bears on an output.
    pub(crate) fn finish(self) -> Self {
        Self {
            digest: self.key(&Roots::default(), self.tools.digest()).finish(),
            portable: OnceLock::new(),
            ..self
        }
    }

    /// As the digest, but equal for a copy of the toolchain in another folder.
    pub(crate) fn portable_digest(&self, files: &Files) -> Digest {
        *self.portable.get_or_init(|| {
            // A path in the user's own flags is text, which may be meant to reach the output.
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
        Key::new(if self.is_incremental() { "route in parts 1" } else { "route 1" })
            .list(spelled(&self.outline()))
            .list(self.fallback.iter().flat_map(|fallback| spelled(&Self::outline_of(&fallback.stages))))
            .part(tools)
            .list(spelled(quoted))
            .list(spelled(angled))
            .part(preamble)
            .list(self.uncacheable.iter().map(ToString::to_string))
    }
}
