//! OpenCL C to a binary for an Intel GPU, with ocloc.

use kernelfan_engine::os::library_folders;
use kernelfan_engine::path::{RealPath, file_name, parent};
use kernelfan_engine::{Blob, Inputs, Job, Key, Probe, Role, SCRATCH, SearchPath};
use kernelfan_model::{Cause, Problem, ToolKind};
use serde::{Deserialize, Serialize};

use crate::argv::flags::ExpandedFlags;
use crate::argv::words::{Bindings, Word};
use crate::graph::{Tracking, classify, in_scratch};
use crate::plan::{CompilePlan, Stage};
use crate::toolchains::WITHHELD;
use crate::{CompileOptions, PlanRequest, Toolchain, Toolchains, words};

const INSTALL: &str = "sudo apt-get install intel-opencl-icd (on later releases, intel-ocloc)";
/// The compiler itself, which ocloc loads when it runs.
const LOADED: [&str; 3] = ["libigc.so.", "libigdfcl.so.", "libopencl-clang"];
/// The compiler takes further options from this file, if there is one.
const DEBUG_OPTIONS: &str = "/tmp/IntelIGC/debugFlags/Options.txt";
/// Its -q would hide warnings and errors along with these.
const NOISE: &[&str] = &[
    "Build succeeded.",
    "Build failed with error code",
    "Command was:",
    "Compilation from IR",
    "Linker execution has succeeded",
];

#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Ocloc {
    path: String,
    version: String,
    pub devices: Vec<String>,
    loaded: Vec<String>,
    /// Whether it adds `.bin` to the name of its output, as releases do from 23.30 on.
    adds_extension: bool,
}

pub(super) fn plan(toolchains: &Toolchains, request: &PlanRequest) -> Result<CompilePlan, Problem> {
    let (options, device) = (&*request.options, &*request.arch().id);
    let (ocloc, toolchain) = toolchains.ocloc(options.toolchain.as_deref())?;
    if !ocloc.devices.iter().any(|known| known == device) {
        return Err(Problem::unsupported(
            format!("ocloc {} does not know {device}", ocloc.version),
            "install the ocloc of a newer release of Intel's compute runtime, or for Gen8 to Gen11 of its \
             legacy one, and set KERNELFAN_OCLOC to it. `kernelfan targets intel` shows what this one builds",
        ));
    }
    let start =
        words![..toolchains.without_folder(options.debug)?, &ocloc.path, "compile", "-device", device];
    let folder = Word::Derived(|names| parent(names.output).into());
    let output = |name: fn(&Bindings) -> String| {
        words!["-out_dir", folder.clone(), "-output", Word::Derived(name), "-output_no_suffix"]
    };
    let name: fn(&Bindings) -> String = match ocloc.adds_extension {
        true => |names| file_name(names.output).strip_suffix(".bin").unwrap_or(names.output).into(),
        false => |names| file_name(names.output).into(),
    };
    let binary = words!["--format", "zebin", ..output(name)];
    let source = words![..&start, "-file", Word::Source, "-options", Word::Joined(build_options(options))];
    let (compile, link) = if options.is_linked {
        let joined = in_scratch("joined.bc");
        let join = words![
            &ocloc.path,
            "link",
            "-file",
            Word::Parts(&["-file"]),
            "-out_format",
            "LLVM_BC",
            "-out",
            &joined
        ];
        let finish = words![
            ..&start,
            "-file",
            joined,
            "-llvm_input",
            "-options",
            Word::Joined(code_options(options)),
            ..binary
        ];
        (
            words![
                ..source,
                "-spv_only",
                ..output(|names| file_name(names.output).trim_end_matches(".spv").into())
            ],
            vec![join, finish],
        )
    } else {
        (words![..source, ..binary], Vec::new())
    };
    let given = toolchains.probe(Key::new("ocloc flags").list(&options.flags), |probe| {
        let given = ExpandedFlags::new(probe, &options.flags);
        let words: Vec<_> = given.pieces();
        let folder = |(position, word): (usize, &String)| {
            if word == "-I" {
                words.get(position + 1).cloned()
            } else {
                word.strip_prefix("-I").map(Into::into)
            }
        };
        (words.iter().enumerate().filter_map(folder).collect::<Vec<_>>(), given.preamble(), given.files)
    });
    let (flagged, preamble, files) = (*given).clone();
    let built_in = [".", "/usr/local/include", "include", "/usr/include"].map(Into::into).into();
    let search = SearchPath {
        angled: [options.include.clone(), flagged, built_in].concat(),
        is_unordered: true,
        preamble,
        ..SearchPath::default()
    };
    let tools = toolchains
        .tools(ocloc.loaded.iter().chain([&ocloc.path]), &[files, vec![DEBUG_OPTIONS.into()]].concat())?;
    let compile = Stage { extension: "spv", ..Stage::compile(Tracking::Scan, vec![compile]) };
    Ok(CompilePlan {
        noise: NOISE,
        check: check_quotes,
        ..CompilePlan::new(request, toolchain, compile.then(Stage::link(link)), tools, search.into())
    })
}

/// ocloc takes all options as one argument, and splits it again. It supports no escapes.
fn quoted(text: &str) -> String {
    if text.contains([' ', '\t']) { format!("\"{text}\"") } else { text.into() }
}

fn check_quotes(sources: &[String], defines: &[String]) -> Result<(), Problem> {
    let Some(text) = sources.iter().chain(defines).find(|text| text.contains('"')) else { return Ok(()) };
    Err(Problem::new(Cause::Other, format!("ocloc would drop the double quotes in {text}"))
        .with_hint("a header can define such a macro"))
}

fn build_options(options: &CompileOptions) -> Vec<Word> {
    // Without these, ocloc calls the source `1` in its messages, and does not look for headers beside it.
    let source =
        Word::Derived(|names| format!("-s {} -I {}", quoted(names.source), quoted(parent(names.source))));
    let define = |text: &str| match text.split_once('=') {
        Some((name, value)) => format!("-D {}={}", name.replace(' ', ""), quoted(value)),
        None => format!("-D {text}"),
    };
    let include = options.include.iter().map(|folder| format!("-I {}", quoted(folder)));
    words![
        source,
        ..options.std.iter().map(|std| format!("-cl-std={std}")),
        ..include,
        Word::Defines(define),
        ..code_options(options)
    ]
}

fn code_options(options: &CompileOptions) -> Vec<Word> {
    words![
        ..(options.opt_level == '0').then_some("-cl-opt-disable"),
        ..options.debug.then_some("-gline-tables-only"),
        ..options.flags.iter().map(|flag| if flag.contains('"') { flag.clone() } else { quoted(flag) })
    ]
}

impl Toolchains {
    /// Older releases have no option that prints their version, so this needs a test compile.
    fn adds_extension(&self, probe: &mut Probe, ocloc: &str, tools: Inputs, device: &str) -> bool {
        let (source, binary) = (in_scratch("trial.cl"), in_scratch("trial.bin"));
        let compile = [ocloc, "compile", "-device", device, "-file", &source, "--format", "zebin"];
        let compile =
            [&compile[..], &["-out_dir", SCRATCH, "-output", "trial", "-output_no_suffix"]].concat();
        let commands = [compile, vec![ocloc, "validate", "-file", &binary]];
        let commands = commands.map(|words| words.into_iter().map(Into::into).collect());
        let trial = Job {
            given: vec![("trial.cl".into(), Blob::new(b"kernel void k(global int *p) { *p = 0; }".into()))],
            environment: self.environment.clone(),
            ..Job::new(Role::Probe, commands.into(), tools, classify::answer)
        };
        probe.run(trial).succeeded()
    }

    pub(crate) fn ocloc(&self, name: Option<&str>) -> Result<(Ocloc, Toolchain), Problem> {
        let found = || Some((self.pinned_or_on_path("ocloc")?, "it is the `ocloc` on PATH".into()));
        let (path, why) = self
            .configured(ToolKind::Ocloc, name)?
            .or_else(found)
            .ok_or_else(|| Problem::missing("ocloc is not installed", INSTALL))?;
        let described = self.probe(Key::new("ocloc").part(&path), |probe| {
            let help = self.ask(probe, vec![path.clone(), "compile".into(), "--help".into()])?.log;
            let lists = help.lines().filter_map(|line| Some(line.split_once("can be: ")?.1));
            let devices = lists
                .flat_map(|list| list.split(','))
                .map(str::trim)
                .filter(|name| !name.is_empty() && !name.contains(' '));
            let own = self.tools([&path], &[])?;
            let beside = own
                .iter()
                .filter(|file| file.path.contains("libocloc"))
                .map(|file| parent(&file.path).to_owned());
            let mut loaded = Vec::new();
            for folder in library_folders().into_iter().chain(["/usr/local/lib".into()]).chain(beside) {
                let names = probe
                    .list(&folder)
                    .into_iter()
                    .filter(|name| LOADED.iter().any(|start| name.starts_with(start)));
                loaded.extend(
                    names
                        .filter(|name| name.matches('.').count() == 2)
                        .map(|name| format!("{folder}/{name}")),
                );
            }
            let Some(compiler) = loaded.iter().find(|library| library.contains(LOADED[0])) else {
                return Err(Problem::missing(
                    format!("{path} needs libigc, which was not found"),
                    format!("{INSTALL}. {WITHHELD}"),
                ));
            };
            // `ocloc query` would write its answer to a file in the project.
            let real = std::path::Path::new(compiler).real_path().unwrap_or_default();
            let version =
                format!("(IGC {})", real.to_string_lossy().split_once(LOADED[0]).unwrap_or_default().1);
            let devices: Vec<String> = devices.map(Into::into).collect();
            let adds_extension =
                devices.first().is_some_and(|device| self.adds_extension(probe, &path, own, device));
            Ok(Ocloc { path: path.clone(), version, devices, loaded, adds_extension })
        });
        let ocloc = (*described).clone()?;
        let toolchain =
            Toolchain { name: "ocloc".into(), version: ocloc.version.clone(), path: path.into(), why };
        Ok((ocloc, toolchain))
    }
}
