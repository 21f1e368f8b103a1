//! Takes clang's compile of HIP for one arch apart, from what its driver says that it would run.

use std::sync::Arc;

use kernelfan_engine::os::NULL_DEVICE;
use kernelfan_engine::path::file_name;

use super::opencl_amd_split::BITCODE;
use crate::toolchain::discover::clang::{Clang, DriverPlan};
use crate::toolchain::part_commands::{BackEnd, PartCommands};
use crate::toolchain::route::{DEPFILE, Word, in_scratch, words};
use crate::toolchain::{RouteOptions, Toolchains};

/// The precompiled header's name in the scratch folder.
pub(crate) const PRECOMPILED: &str = "headers.pch";
const LINKS: &str = "-mlink-builtin-bitcode";
/// The driver takes it from the environment, which may have changed since it was asked.
const EPOCH: &str = "-source-date-epoch";

/// Flags that are known to give the same bytes in stages, and how others that do start.
const PLAIN_FLAGS: [&str; 12] = [
    "-w",
    "-ffast-math",
    "-munsafe-fp-atomics",
    "-fgpu-flush-denormals-to-zero",
    "-mwavefrontsize64",
    "-mno-wavefrontsize64",
    "-mcumode",
    "-mno-cumode",
    "-fno-exceptions",
    "-fno-rtti",
    "-fno-strict-aliasing",
    "-fPIC",
];
const PLAIN_STARTS: [&str; 6] = ["-D", "-U", "-I", "-W", "-std=", "--gpu-max-threads-per-block="];

#[derive(Clone)]
pub(crate) struct PrecompiledSplit(Arc<DriverPlan>);

impl Toolchains {
    pub(super) fn precompiled_split(
        &self,
        clang: &Clang,
        options: &RouteOptions,
        command: &[Word],
    ) -> Option<PrecompiledSplit> {
        let is_plain = |flag: &String| {
            let passes_on = flag.starts_with("-W") && flag.contains(',');
            PLAIN_FLAGS.contains(&flag.as_str())
                || flag.len() > 2 && !passes_on && PLAIN_STARTS.iter().any(|start| flag.starts_with(start))
        };
        if options.opt_level == '0'
            || !options.flags.iter().all(is_plain)
            || !clang.compiles_in_stages()
            || self.is_wrapper(&clang.path)
        {
            return None;
        }
        let plan = self.ask_driver(clang, command).ok().filter(|plan| !plan.is_configured)?;
        let [compile, link] = &plan.calls[..] else { return None };
        let [.., option, object, _, _, _] = &compile[..] else { return None };
        (option == "-o" && compile.iter().any(|word| word == "-emit-obj") && link.contains(object))
            .then(|| PrecompiledSplit(plan.clone()))
    }
}

impl PrecompiledSplit {
    /// From C++20 on, clang takes a precompiled function's host and device overloads for two definitions of one.
    pub(crate) fn can_precompile(&self) -> bool {
        !self.0.calls[0].iter().any(|word| word.starts_with("-std=") && word.contains("++2"))
    }

    /// Precompiles the headers that clang adds to every source, and then `includes`. No source has a part in it.
    pub(crate) fn precompile(&self, includes: &[String], epoch: Option<&str>) -> Vec<Word> {
        let includes = includes.iter().flat_map(|name| ["-include", name]);
        words![
            ..self.front(false, epoch),
            ..includes,
            "-emit-pch",
            "-fno-pch-timestamp",
            // Otherwise every source instantiates the templates that these headers use, which is most of its time.
            "-fpch-instantiate-templates",
            "-o",
            Word::Output,
            "-x",
            "hip",
            NULL_DEVICE
        ]
    }

    /// From the source to bitcode that has the device libraries in it, and that no pass has touched.
    pub(crate) fn front_end(&self, is_precompiled: bool, epoch: Option<&str>) -> Vec<Word> {
        // Clang would check the header by its files' times. The cache has checked their contents.
        let header =
            is_precompiled.then(|| words!["-include-pch", in_scratch(PRECOMPILED), "-fno-validate-pch"]);
        words![
            ..self.front(true, epoch),
            ..header.unwrap_or_default(),
            "-main-file-name",
            Word::Derived(|names| file_name(names.source).into()),
            Word::Derived(|names| format!("-cuid={}", names.identity())),
            ..["-emit-llvm-bc", "-emit-llvm-uselists", "-disable-llvm-passes", "-o"],
            Word::Output,
            "-x",
            "hip",
            Word::Source
        ]
    }

    /// From that bitcode to the code object.
    pub(crate) fn back_end(&self) -> Vec<Vec<Word>> {
        let (BackEnd { clang, options, .. }, object) = (self.back_end_call(), in_scratch("source.o"));
        let compile = words![clang, "-cc1", ..options, "-o", &object, "-x", "ir", in_scratch(BITCODE)];
        vec![compile, self.0.link(&object.into())]
    }

    pub(crate) fn allows_parts(&self) -> bool {
        self.0.allows_parts()
    }

    pub(crate) fn part_commands(&self) -> PartCommands {
        let back_end = self.back_end_call();
        PartCommands {
            print: back_end.print(),
            compile: back_end.compile(Vec::new()),
            compile_with_cut: None,
            link: vec![self.0.link(&Word::Parts(&[]))],
        }
    }

    /// A pragma in the source can turn on any warning, and bitcode keeps no pragmas, so this reports all that it could.
    fn back_end_call(&self) -> BackEnd<'_> {
        let options = self.options(false).into_iter().filter(|word| *word != "-w" && !word.starts_with("-W"));
        let options = ["-Weverything"].into_iter().chain(options).chain(["-emit-obj"]).collect();
        BackEnd { clang: &self.0.programs[0], options, language: None }
    }

    fn front(&self, with_libraries: bool, epoch: Option<&str>) -> Vec<Word> {
        let (epoch, depfile) = (epoch.into_iter().flat_map(|epoch| [EPOCH, epoch]), in_scratch(DEPFILE));
        let tracking = ["-sys-header-deps", "-MT", "out", "-dependency-file", &depfile];
        words![
            &self.0.programs[0],
            "-cc1",
            Word::Defines(|define| format!("-D{define}")),
            ..self.options(with_libraries),
            ..epoch,
            ..tracking
        ]
    }

    /// The compile's arguments, without its action, input and output, and what comes from those.
    fn options(&self, with_libraries: bool) -> Vec<&str> {
        let call = &self.0.calls[0];
        let (mut words, mut options) = (call[2..call.len() - 5].iter(), Vec::new());
        while let Some(word) = words.next() {
            match word.as_str() {
                LINKS if !with_libraries => drop(words.next()),
                "-dumpdir" | "-main-file-name" | EPOCH => drop(words.next()),
                word if word == "-emit-obj" || word.starts_with("-cuid=") => {}
                word => options.push(word),
            }
        }
        options
    }
}
