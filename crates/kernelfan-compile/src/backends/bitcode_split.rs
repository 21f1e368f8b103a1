//! Clang's compile for one AMD arch, as a front end that writes bitcode and a back end that reads it.

use std::sync::Arc;

use kernelfan_engine::Inputs;
use kernelfan_engine::os::NULL_DEVICE;
use kernelfan_engine::path::file_name;
use kernelfan_model::Language;

use crate::argv::cc1_call::{Cc1Call, EPOCH, LINK_LIBRARY, OPTIONS_WITH_VALUE};
use crate::argv::words::Word;
use crate::discover::clang::Clang;
use crate::graph::{DEPFILE, in_scratch};
use crate::{CompileOptions, Toolchains, words};

/// The names of the files that pass between the steps.
pub(crate) const BITCODE: &str = "source.bc";
pub(crate) const LIBRARY: &str = "library.bc";
pub(crate) const PRECOMPILED: &str = "headers.pch";
pub(crate) const PART: &str = "part.ll";
const OBJECT: &str = "source.o";

/// Has clang describe each function's stack, which the code object does only for kernels. It changes no byte.
pub(crate) const DESCRIBE_FRAMES: &str = "-Rpass-analysis=stack-frame-layout";
/// Makes functions other than kernels private, so that several parts can each have a copy.
const INTERNALIZE: &str = "-amdgpu-internalize-symbols";
const RAW_BITCODE: [&str; 3] = ["-emit-llvm-bc", "-emit-llvm-uselists", "-disable-llvm-passes"];

/// The user's flags that are known to give the plain command's bytes in a split, for one language.
pub(crate) struct SplitFlags {
    pub whole: &'static [&'static str],
    pub starts: &'static [&'static str],
    /// Clang applies these to library functions and to its code generator only when its input is a source.
    pub(crate) needing_source: &'static [&'static str],
    /// The plain command has the kernel's defines after this word, or else first.
    pub(crate) last_own_define: Option<&'static str>,
}

impl SplitFlags {
    /// Whether each of `flags` is in one of the `lists`.
    pub(crate) fn allow(lists: &[&Self], flags: &[String]) -> bool {
        let starts = || lists.iter().flat_map(|list| list.starts);
        let mut flags = flags.iter().map(String::as_str);
        while let Some(flag) = flags.next() {
            let is_allowed = match flag {
                _ if OPTIONS_WITH_VALUE.contains(&flag) => {
                    starts().any(|start| *start == flag) && flags.next().is_some()
                }
                _ if lists
                    .iter()
                    .any(|list| list.whole.contains(&flag) || list.needing_source.contains(&flag)) =>
                {
                    true
                }
                _ if flag.starts_with("-W") && flag.contains(',') => false,
                _ => flag.len() > 2 && starts().any(|start| flag.starts_with(start)),
            };
            if !is_allowed {
                return false;
            }
        }
        true
    }
}

pub struct BitcodeSplit {
    call: Cc1Call,
    /// Where the kernel's defines go among the call's options, unless they are there already.
    defines_position: Option<usize>,
    /// HIP's front end links the device libraries. OpenCL's leaves them to the back end, which can link just the
    /// functions that it needs.
    links_early: bool,
    /// The files that the user's `-include` flags name.
    pub(crate) forced_headers: Vec<String>,
    /// The path of llvm-extract, and the inputs that cover both it and the library.
    pub(crate) extractor: Option<(String, Inputs)>,
    /// Only [`Self::back_end_from_source`] gives the plain command's bytes.
    pub(crate) needs_source: bool,
}

impl Toolchains {
    pub(crate) fn bitcode_split(
        &self,
        clang: &Clang,
        options: &CompileOptions,
        flags: &SplitFlags,
        command: &[Word],
    ) -> Option<Arc<BitcodeSplit>> {
        // Without optimization, the order in which functions are linked shows in the output.
        if options.opt_level == '0'
            || !SplitFlags::allow(&[flags], &options.flags)
            || !clang.compiles_in_stages()
            || self.is_wrapper(&clang.path)
        {
            return None;
        }
        let driver = self.ask_driver(clang, command).ok().filter(|driver| !driver.is_configured)?;
        // The driver finds a precompiled header by itself, beside the file of an `-include`.
        let call = Cc1Call::parse(&driver).filter(|call| !call.has("-include-pch"))?;
        let links_early = options.language == Language::Hip;
        let library =
            call.libraries.first().filter(|library| !links_early && library.ends_with("/opencl.bc"));
        let extractor = library.and_then(|library| {
            let program = self.which(&format!("{}/llvm-extract", clang.bin))?;
            Some((program.clone(), self.tools([&program], std::slice::from_ref(library)).ok()?))
        });
        let last_own = call.options.iter().position(|word| Some(&**word) == flags.last_own_define);
        let forced = call.options.windows(2).filter(|pair| !links_early && pair[0] == "-include");
        Some(Arc::new(BitcodeSplit {
            defines_position: Some(last_own.map_or(0, |last| last + 1)),
            links_early,
            forced_headers: forced.map(|pair| pair[1].clone()).collect(),
            extractor,
            needs_source: options.flags.iter().any(|flag| flags.needing_source.contains(&flag.as_str())),
            call,
        }))
    }
}

impl BitcodeSplit {
    /// For one of the passes that the driver lists for a HIP host object.
    pub(crate) fn of_pass(command: &[String]) -> Option<Self> {
        let (mut call, _) = Cc1Call::of_compile(&command[0], command)?;
        // Only debug information and coverage record this folder, and a pass with either is not split.
        call.options.retain(|word| !word.starts_with("-f") || !word.contains("-compilation-dir="));
        let forced_headers = Vec::new();
        Some(Self {
            call,
            defines_position: None,
            links_early: true,
            forced_headers,
            extractor: None,
            needs_source: false,
        })
    }

    /// The folders of the `-I` options.
    pub(crate) fn include_folders(&self) -> impl Iterator<Item = &String> {
        self.call.options.windows(2).filter(|pair| pair[0] == "-I").map(|pair| &pair[1])
    }

    /// The one library that is so large that linking only a part of it saves time.
    pub(crate) fn library(&self) -> &str {
        &self.call.libraries[0]
    }

    /// From C++20 on, clang takes a precompiled function's host and device overloads for two definitions of one.
    pub(crate) fn can_precompile(&self) -> bool {
        let is_new = |word: &String| word.starts_with("-std=") && word.contains("++2");
        self.call.language == "hip" && !self.call.options.iter().any(is_new)
    }

    pub(crate) fn allows_parts(&self) -> bool {
        self.call.has(INTERNALIZE)
    }

    /// Precompiles the headers that clang adds to every source, and then `includes`. The result does
    /// not depend on any source.
    pub(crate) fn precompile(&self, includes: &[String], epoch: Option<&str>) -> Vec<Word> {
        words![
            ..self.preprocessing(epoch),
            ..includes.iter().flat_map(|name| ["-include", name]),
            "-emit-pch",
            "-fno-pch-timestamp",
            // Otherwise every source instantiates the templates that these headers use, which is most of its time. Host
            // code calls many of those, and would then have its functions and strings in another order.
            ..self.call.has("-fcuda-is-device").then_some("-fpch-instantiate-templates"),
            "-o",
            Word::Output,
            ..["-x", &self.call.language, NULL_DEVICE]
        ]
    }

    /// Compiles the source to unoptimized bitcode.
    pub(crate) fn front_end(&self, is_precompiled: bool, epoch: Option<&str>) -> Vec<Word> {
        let header = is_precompiled.then(with_header);
        let libraries = if self.links_early { self.libraries(false) } else { Vec::new() };
        self.read_source(
            epoch,
            words![..libraries, ..header.unwrap_or_default(), ..RAW_BITCODE, "-o", Word::Output],
        )
    }

    /// Compiles the source to an object, with a precompiled header.
    pub(crate) fn whole_with_header(&self, epoch: Option<&str>) -> Vec<Word> {
        self.read_source(epoch, words!["-emit-obj", ..with_header(), "-o", Word::Output])
    }

    /// Compiles the front end's bitcode to the code object. With `is_extract`, the functions extracted into [`LIBRARY`]
    /// replace the first library.
    pub(crate) fn back_end(&self, is_extract: bool) -> Vec<Vec<Word>> {
        let object = Word::from(in_scratch(OBJECT));
        vec![self.compile_bitcode(is_extract, object.clone()), self.call.link(&object)]
    }

    /// The same without the link.
    pub(crate) fn compile_bitcode(&self, is_extract: bool, object: Word) -> Vec<Word> {
        let start = self.reading_bitcode("-emit-obj", |option| !OPTIONS_WITH_VALUE.contains(&option));
        words![..start, ..self.late_libraries(is_extract), "-o", object, "-x", "ir", in_scratch(BITCODE)]
    }

    /// The plain command's two steps. With `is_extract`, they link only the functions extracted from the library.
    pub(crate) fn back_end_from_source(&self, is_extract: bool, epoch: Option<&str>) -> Vec<Vec<Word>> {
        let object = in_scratch(OBJECT);
        let compile =
            self.read_source(epoch, words!["-emit-obj", ..self.libraries(is_extract), "-o", &object]);
        vec![compile, self.call.link(&object.into())]
    }

    /// From the front end's bitcode to LLVM's assembly.
    pub(crate) fn print_bitcode(&self) -> Vec<Vec<Word>> {
        vec![self.convert("-emit-llvm", BITCODE, Word::Output)]
    }

    /// From [`PART`] to an object.
    pub(crate) fn compile_part(&self, is_extract: bool) -> Vec<Vec<Word>> {
        let rest = words![DESCRIBE_FRAMES, "-o", Word::Output];
        let libraries = self.late_libraries(is_extract);
        if !self.needs_source {
            let start = self.reading_bitcode("-emit-obj", |_| true);
            return vec![words![..start, ..rest, ..libraries, "-x", "ir", in_scratch(PART)]];
        }
        // The part is linked into an empty source, which must read no header and has no use for macros.
        let is_wanted =
            |option: &str| !["-include", "-D", "-U", "-finclude-default-header"].contains(&option);
        let (start, bitcode) = (self.reading_bitcode("-emit-obj", is_wanted), in_scratch("part.bc"));
        let empty = ["-Wno-empty-translation-unit", "-x", &self.call.language, NULL_DEVICE];
        vec![
            self.convert("-emit-llvm-bc", PART, (&bitcode).into()),
            words![..start, ..rest, "-mlink-bitcode-file", &bitcode, ..libraries, ..empty],
        ]
    }

    pub(crate) fn link_parts(&self) -> Vec<Vec<Word>> {
        vec![self.call.link(&Word::Parts(&[]))]
    }

    fn convert(&self, action: &str, input: &str, output: Word) -> Vec<Word> {
        let start = self.reading_bitcode(action, |_| true);
        words![..start, "-disable-llvm-passes", "-o", output, "-x", "ir", in_scratch(input)]
    }

    /// A pragma in the source can turn on any warning or make it an error, and bitcode keeps no pragmas. So a step that
    /// reads bitcode enables all warnings, and its result is used only if it prints none.
    fn reading_bitcode(&self, action: &str, is_wanted: impl Fn(&str) -> bool) -> Vec<Word> {
        let options = self
            .call
            .options_where(|option| option != "-w" && !option.starts_with("-W") && is_wanted(option));
        words![&self.call.clang, "-cc1", "-Weverything", ..options, action]
    }

    fn preprocessing(&self, epoch: Option<&str>) -> Vec<Word> {
        let (own, rest) = self.call.options.split_at(self.defines_position.unwrap_or(0));
        words![
            &self.call.clang,
            "-cc1",
            ..own,
            ..self.defines_position.map(|_| Word::Defines(|define| format!("-D{define}"))),
            ..rest,
            ..epoch.into_iter().flat_map(|epoch| [EPOCH, epoch]),
            ..["-sys-header-deps", "-MT", "out", "-dependency-file"],
            in_scratch(DEPFILE)
        ]
    }

    fn read_source(&self, epoch: Option<&str>, more: Vec<Word>) -> Vec<Word> {
        words![
            ..self.preprocessing(epoch),
            "-main-file-name",
            Word::Derived(|names| file_name(names.source).into()),
            ..&self.call.of_source,
            ..more,
            ..["-x", &self.call.language],
            Word::Source
        ]
    }

    fn late_libraries(&self, is_extract: bool) -> Vec<Word> {
        if self.links_early { Vec::new() } else { self.libraries(is_extract) }
    }

    fn libraries(&self, is_extract: bool) -> Vec<Word> {
        let (extract, libraries) = (in_scratch(LIBRARY), self.call.libraries.iter().enumerate());
        let paths =
            libraries.map(|(position, library)| if is_extract && position == 0 { &extract } else { library });
        words![..paths.flat_map(|path| [LINK_LIBRARY, path])]
    }
}

/// Clang would check the header by its files' times. The cache has checked their contents.
fn with_header() -> Vec<Word> {
    words!["-include-pch", in_scratch(PRECOMPILED), "-fno-validate-pch"]
}
