//! Takes clang's compile of OpenCL C for AMD apart, from what its driver says that it would run.

use kernelfan_engine::Inputs;
use kernelfan_engine::path::file_name;

use super::opencl_amd::HIDE_PRINTF;
use crate::toolchain::discover::clang::{Clang, DriverPlan};
use crate::toolchain::part_commands::{BackEnd, PartCommands};
use crate::toolchain::route::{DEPFILE, Word, in_scratch, words};
use crate::toolchain::{RouteOptions, Toolchains};

/// The names of the files that pass between the stages.
pub(crate) const BITCODE: &str = "source.bc";
pub(crate) const LIBRARY: &str = "library.bc";
const OBJECT: &str = "source.o";
const LINKS: &str = "-mlink-builtin-bitcode";
/// The driver takes it from the environment, which may have changed since it was asked.
const EPOCH: &str = "-source-date-epoch";

/// Flags that are known to give the same bytes in stages.
const PLAIN_FLAGS: [&str; 8] = [
    "-w",
    "-mwavefrontsize64",
    "-mno-wavefrontsize64",
    "-mcumode",
    "-mno-cumode",
    "-cl-denorms-are-zero",
    "-cl-fp32-correctly-rounded-divide-sqrt",
    "-cl-single-precision-constant",
];
const PLAIN_STARTS: [&str; 6] = ["-D", "-I", "-U", "-W", "-cl-std=", "-include"];
/// The next word is the value of these.
const PLAIN_PAIRS: [&str; 4] = ["-D", "-I", "-U", "-include"];
/// Clang applies these to library functions and to its code generator only when its input is a source.
const MATH_FLAGS: [&str; 17] = [
    "-cl-fast-relaxed-math",
    "-cl-finite-math-only",
    "-cl-mad-enable",
    "-cl-no-signed-zeros",
    "-cl-unsafe-math-optimizations",
    "-fapprox-func",
    "-fassociative-math",
    "-ffast-math",
    "-ffinite-math-only",
    "-ffp-contract=fast",
    "-ffp-contract=off",
    "-ffp-contract=on",
    "-fno-honor-infinities",
    "-fno-honor-nans",
    "-fno-signed-zeros",
    "-freciprocal-math",
    "-funsafe-math-optimizations",
];

/// All that the stages are made from. They are spelled out only for a compile that has to run.
#[derive(Clone)]
pub(crate) struct BitcodeSplit {
    plan: std::sync::Arc<DriverPlan>,
    /// llvm-extract, and its files with the library's.
    pub(crate) extractor: Option<(String, Inputs)>,
    /// Only [`Self::back_end_from_source`] gives the plain command's bytes.
    pub(crate) needs_source: bool,
}

fn are_known(flags: &[String]) -> bool {
    let mut flags = flags.iter().map(String::as_str);
    while let Some(flag) = flags.next() {
        let is_known = match flag {
            _ if PLAIN_PAIRS.contains(&flag) => flags.next().is_some(),
            _ if PLAIN_FLAGS.contains(&flag) || MATH_FLAGS.contains(&flag) => true,
            _ if flag.starts_with("-W") && flag.contains(',') => false,
            _ => flag.len() > 2 && PLAIN_STARTS.iter().any(|start| flag.starts_with(start)),
        };
        if !is_known {
            return false;
        }
    }
    true
}

impl Toolchains {
    pub(crate) fn bitcode_split(
        &self,
        clang: &Clang,
        options: &RouteOptions,
        command: &[Word],
    ) -> Option<BitcodeSplit> {
        // Without optimization, the order in which functions are linked shows in the output.
        if options.is_linked
            || options.opt_level == '0'
            || !are_known(&options.flags)
            || !clang.compiles_in_stages()
            || self.is_wrapper(&clang.path)
        {
            return None;
        }
        let plan = self.ask_driver(clang, command).ok().filter(|plan| !plan.is_configured)?;
        let [compile, link] = &plan.calls[..] else { return None };
        let (object, has) =
            (&compile[compile.len().checked_sub(4)?], |word: &str| compile.iter().any(|own| own == word));
        if compile[compile.len() - 5] != "-o" || !has("-emit-obj") || !link.contains(object) {
            return None;
        }
        // The driver finds a precompiled header by itself, beside the file of an `-include`.
        if has("-include-pch") {
            return None;
        }
        let library = plan.libraries.first().filter(|library| library.ends_with("/opencl.bc"));
        let extractor = self.which(&format!("{}/llvm-extract", clang.bin)).zip(library);
        let extractor = extractor.and_then(|(program, library)| {
            Some((program.clone(), self.tools([&program], std::slice::from_ref(library)).ok()?))
        });
        let needs_source = options.flags.iter().any(|flag| MATH_FLAGS.contains(&flag.as_str()));
        Some(BitcodeSplit { plan, extractor, needs_source })
    }
}

impl BitcodeSplit {
    /// The one library that is so large that linking only a part of it saves time.
    pub(crate) fn library(&self) -> &str {
        &self.plan.libraries[0]
    }

    /// The files that `-include` names.
    pub(crate) fn forced_headers(&self) -> impl Iterator<Item = &String> {
        self.plan.calls[0].windows(2).filter(|pair| pair[0] == "-include").map(|pair| &pair[1])
    }

    /// From the source to bitcode that no pass has touched.
    pub(crate) fn front_end(&self, epoch: Option<&str>) -> Vec<Word> {
        let raw = ["-emit-llvm-bc", "-emit-llvm-uselists", "-disable-llvm-passes"];
        let mut command = self.read_source(epoch, words![..raw, "-o", Word::Output]);
        command.retain(|word| !word.is("-emit-obj"));
        command
    }

    /// From that bitcode to the code object. With `is_cut`, [`LIBRARY`] stands in for the first library.
    pub(crate) fn back_end(&self, is_cut: bool) -> [Vec<Word>; 2] {
        let object = in_scratch(OBJECT);
        let compile = words![
            &self.plan.programs[0],
            "-cc1",
            ..self.with_every_warning(),
            ..self.libraries(is_cut),
            ..["-o", &object, "-x", "ir"],
            in_scratch(BITCODE)
        ];
        [compile, self.plan.link(&object.into())]
    }

    /// The plain command's two steps, which may link the cut library.
    pub(crate) fn back_end_from_source(&self, is_cut: bool, epoch: Option<&str>) -> [Vec<Word>; 2] {
        let object = in_scratch(OBJECT);
        [
            self.read_source(epoch, words![..self.libraries(is_cut), "-o", &object]),
            self.plan.link(&object.into()),
        ]
    }

    pub(crate) fn allows_parts(&self) -> bool {
        self.plan.allows_parts()
    }

    pub(crate) fn part_commands(&self) -> PartCommands {
        let back_end = BackEnd {
            clang: &self.plan.programs[0],
            options: self.with_every_warning(),
            language: self.needs_source.then_some("cl"),
        };
        PartCommands {
            print: back_end.print(),
            compile: back_end.compile(self.libraries(false)),
            compile_with_cut: Some(back_end.compile(self.libraries(true))),
            link: vec![self.plan.link(&Word::Parts(&[]))],
        }
    }

    fn read_source(&self, epoch: Option<&str>, more: Vec<Word>) -> Vec<Word> {
        let options = self.options();
        // As in the plain command, the kernel's defines follow the route's own and come before the user's flags.
        let (own, rest) =
            options.split_at(options.iter().position(|word| *word == HIDE_PRINTF).map_or(0, |last| last + 1));
        let name = Word::Derived(|names| file_name(names.source).into());
        words![
            &self.plan.programs[0],
            "-cc1",
            ..own,
            Word::Defines(|define| format!("-D{define}")),
            ..rest,
            ..epoch.into_iter().flat_map(|epoch| [EPOCH, epoch]),
            "-main-file-name",
            name,
            ..["-sys-header-deps", "-MT", "out", "-dependency-file"],
            in_scratch(DEPFILE),
            ..more,
            ..["-x", "cl"],
            Word::Source
        ]
    }

    fn libraries(&self, is_cut: bool) -> Vec<Word> {
        let cut = in_scratch(LIBRARY);
        let libraries = self.plan.libraries.iter().enumerate();
        let linked = libraries
            .flat_map(|(position, library)| [LINKS, if is_cut && position == 0 { &cut } else { library }]);
        words![..linked]
    }

    /// A pragma in the source can turn on any warning or make it an error, and bitcode keeps no pragmas. So the back
    /// end reports all that it could, and its result counts only if it says nothing.
    fn with_every_warning(&self) -> Vec<&str> {
        let (mut words, mut options) = (self.options().into_iter(), vec!["-Weverything"]);
        while let Some(word) = words.next() {
            match word {
                _ if PLAIN_PAIRS.contains(&word) => options.extend([word].into_iter().chain(words.next())),
                _ if word == "-w" || word.starts_with("-W") => {}
                _ => options.push(word),
            }
        }
        options
    }

    /// The compile's arguments, without libraries, input, output and the names that come from those.
    fn options(&self) -> Vec<&str> {
        let call = &self.plan.calls[0];
        let (mut words, mut options) = (call[2..call.len() - 5].iter(), Vec::new());
        while let Some(word) = words.next() {
            match word.as_str() {
                LINKS | "-dumpdir" | "-main-file-name" | EPOCH => drop(words.next()),
                word => options.push(word),
            }
        }
        options
    }
}
