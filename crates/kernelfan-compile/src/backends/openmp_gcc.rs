//! C or C++ with OpenMP offload to an executable, with GCC.

use kernelfan_engine::os::{NULL_DEVICE, SystemCommand};
use kernelfan_engine::path::parent;
use kernelfan_engine::{Key, SearchPath};
use kernelfan_model::{Cause, Problem, ToolKind};
use serde::{Deserialize, Serialize};

use crate::argv::flags;
use crate::argv::flags::ExpandedFlags;
use crate::argv::words::{Bindings, Word};
use crate::discover::clang::front_end;
use crate::discover::search_path;
use crate::graph::{LINK_DEPFILE, Tracking, in_scratch};
use crate::plan::{CompilePlan, Stage};
use crate::toolchains::WITHHELD;
use crate::{CompileOptions, PlanRequest, Toolchain, Toolchains, words};

const INSTALL: &str = "sudo apt-get install gcc-12-offload-amdgcn, or the one for your GCC";

#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Gcc {
    pub path: String,
    pub version: String,
    /// The programs of the compiler, the linker and the offload compiler.
    programs: Vec<String>,
    /// What those read and no depfile lists, or would read if it were there.
    files: Vec<String>,
    /// Each arch that has a device runtime, by GCC's name for it, and that runtime's files.
    runtimes: Vec<(String, Vec<String>)>,
}

pub(super) fn plan(toolchains: &Toolchains, request: &PlanRequest) -> Result<CompilePlan, Problem> {
    let options = &*request.options;
    let processor = if &*request.arch().id == "gfx803" { "fiji" } else { &request.arch().id };
    let (gcc, why) = toolchains.gcc(options.toolchain.as_deref())?;
    let Some((_, runtime)) = gcc.runtimes.iter().find(|(name, _)| name == processor) else {
        let message = format!("GCC {} has no device runtime for {}", gcc.version, request.arch().id);
        return Err(Problem::unsupported(message, "clang may have one: set `toolchain = \"clang\"`"));
    };
    let offload = [
        "-fopenmp".into(),
        "-foffload=amdgcn-amdhsa".into(),
        format!("-foffload-options=amdgcn-amdhsa=-march={processor}"),
    ];
    let start = words![
        ..toolchains.without_folder(true)?,
        &gcc.path,
        format!("-O{}", options.opt_level),
        ..offload,
        ..options.debug.then_some("-g1")
    ];
    let seed = Word::Derived(|names| format!("-frandom-seed={}", names.identity()));
    let source =
        words![..&start, seed.clone(), ..front_end(options), ..Tracking::Depfile.words(), Word::Source];
    let compile = if processor == "fiji" {
        // GCC matches isa("fiji") only, and would silently pick the base function for isa("gfx803").
        let text = Word::Derived(|names| {
            in_scratch(if names.source.ends_with(".c") { "source.i" } else { "source.ii" })
        });
        let rename = r"/^ *# *pragma omp/s/\(isa *([^)]*\)\bgfx803\b/\1fiji/g";
        vec![
            words![..source, "-E", "-o", text.clone()],
            words![..toolchains.system_command(SystemCommand::edit_in_place(rename))?, text.clone()],
            words![..&start, seed, ..front_end(options), "-c", text, "-o", Word::Output],
        ]
    } else {
        vec![words![..source, "-c", "-o", Word::Output]]
    };
    let link = words![..&start, "-no-pie", "-foffload-options=-lm", ..link_inputs(options)];
    let (search, files) = search_path(toolchains, &gcc, options)?;
    let files = [files, libraries(toolchains, &gcc, options)?, gcc.files.clone()].concat();
    let toolchain =
        Toolchain { name: "gcc".into(), version: gcc.version.clone(), path: gcc.path.clone().into(), why };
    Ok(CompilePlan {
        libraries: runtime.clone(),
        obeys_epoch: true,
        ..CompilePlan::new(
            request,
            toolchain,
            stages(Stage::compile(Tracking::Depfile, compile), link),
            toolchains.tools(&gcc.programs, &[files, runtime.clone()].concat())?,
            search.into(),
        )
    })
}

/// Each source becomes an object, and the host's linker joins them.
pub(super) fn stages(compile: Stage, link: Vec<Word>) -> Vec<Stage> {
    Stage { extension: "o", ..compile }.then(Stage { lists_libraries: true, ..Stage::link(vec![link]) })
}

/// The end of an OpenMP link, which is the same for GCC and clang.
pub(crate) fn link_inputs(options: &CompileOptions) -> Vec<Word> {
    let listing = Word::Tracking(format!("-Wl,--dependency-file={}", in_scratch(LINK_DEPFILE)));
    words![
        listing,
        Word::Parts(&[]),
        ..&options.flags,
        ..options.has_cxx.then_some("-lstdc++"),
        "-lm",
        "-o",
        Word::Output
    ]
}

/// The libraries in the folders that the linker searches. Its depfile lists those that it read, but not a new one that
/// it would find first.
fn libraries(toolchains: &Toolchains, gcc: &Gcc, options: &CompileOptions) -> Result<Vec<String>, Problem> {
    let command = words![&gcc.path, "-###", "-fopenmp", "-no-pie", ..link_inputs(options)];
    let command =
        Bindings { parts: &[NULL_DEVICE.into()], output: NULL_DEVICE, ..Bindings::default() }.fill(&command);
    let found = toolchains.probe(Key::new("gcc libraries").list(&command), |probe| {
        ExpandedFlags::new(probe, &options.flags);
        let log = toolchains.ask(probe, command.clone())?.log;
        let link = log.lines().rfind(|line| line.starts_with(' ')).and_then(shlex::split).unwrap_or_default();
        // Given a response file, GCC hides the command's own libraries in another.
        let words = link.into_iter().chain(command.iter().cloned());
        let libraries = words.filter(|word| word.starts_with("-l") || word.starts_with("-L"));
        Ok(ExpandedFlags::new(probe, &[options.flags.clone(), libraries.collect()].concat()).files)
    });
    (*found).clone()
}

fn search_path(
    toolchains: &Toolchains,
    gcc: &Gcc,
    options: &CompileOptions,
) -> Result<(SearchPath, Vec<String>), Problem> {
    let language = if options.has_cxx { "c++" } else { "c" };
    let command = Bindings::default().fill(&words![
        &gcc.path,
        "-x",
        language,
        "-fopenmp",
        ..front_end(options),
        "-E",
        "-v",
        NULL_DEVICE
    ]);
    let found = toolchains.probe(Key::new("gcc search path").list(&command), |probe| {
        let given = ExpandedFlags::new(probe, &options.flags);
        let log = toolchains.ask(probe, command.clone())?.log;
        match search_path::search_path(probe, &log, flags::include("stdc-predef.h") + &given.preamble()) {
            Some(search) => Ok((search, given.files)),
            None => {
                probe.forget();
                let said = log.lines().filter(|line| line.contains("error")).collect::<Vec<_>>().join("\n");
                Err(Problem::new(Cause::Other, format!("GCC refuses these options: {said}"))
                    .with_hint(format!("check `flags` and `std`. {WITHHELD}")))
            }
        }
    });
    // C sources linked with C++ ones skip the C++ folders.
    (*found).clone().map(|(search, files)| {
        (SearchPath { is_gcc: true, is_unordered: options.has_cxx && options.is_linked, ..search }, files)
    })
}

impl Toolchains {
    /// The configured GCC, or else the first found that can offload to AMD, and why it was chosen.
    pub(crate) fn gcc(&self, name: Option<&str>) -> Result<(Gcc, String), Problem> {
        if let Some((path, why)) = self.configured(ToolKind::Gcc, name)? {
            return Ok((self.describe_gcc(&path)?, why));
        }
        let found = self.candidates("gcc", &[]).iter().find_map(|gcc| self.describe_gcc(&gcc.path).ok());
        let gcc = found.ok_or_else(|| Problem::missing("no GCC here can offload to AMD", INSTALL))?;
        Ok((gcc, "it is the first GCC found that can offload to AMD".into()))
    }

    fn describe_gcc(&self, path: &str) -> Result<Gcc, Problem> {
        let described = self.probe(Key::new("gcc").part(path), |probe| {
            let mut ask = |argument: &str| {
                self.ask(probe, vec![path.into(), argument.into()])
                    .map(|outcome| outcome.log.trim().to_owned())
            };
            let (version, machine, wrapper) =
                (ask("-dumpfullversion")?, ask("-dumpmachine")?, ask("-print-prog-name=lto-wrapper")?);
            let libraries = format!("{}/accel/amdgcn-amdhsa", parent(&ask("-print-libgcc-file-name")?));
            let (host, device) = (parent(&wrapper), format!("{}/accel/amdgcn-amdhsa", parent(&wrapper)));
            let major = version.split('.').next().unwrap_or_default();
            let driver = [&format!("-{major}"), ""]
                .iter()
                .find_map(|suffix| self.which(&format!("{machine}-accel-amdgcn-amdhsa-gcc{suffix}")));
            let (true, Some(driver)) = (probe.is_file(&format!("{device}/mkoffload")), driver) else {
                return Err(Problem::missing(format!("{path} cannot offload to AMD"), INSTALL));
            };
            let own = ["cc1", "cc1plus", "collect2", "lto-wrapper", "liblto_plugin.so"]
                .map(|name| format!("{host}/{name}"));
            let offload =
                ["mkoffload", "lto1", "collect2", "as", "ld"].map(|name| format!("{device}/{name}"));
            let mut programs: Vec<_> =
                own.into_iter().chain(offload).filter(|program| probe.is_file(program)).collect();
            programs.extend(
                ["as", "ld"].iter().filter_map(|name| self.which(name)).chain([path.into(), driver.clone()]),
            );

            let built = self.ask(probe, vec![driver, "-v".into()])?.log;
            let configured = built.split_whitespace().find_map(|option| option.strip_prefix("--with-arch="));
            let default = configured.unwrap_or(if major.parse().is_ok_and(|major: u32| major < 14) {
                "fiji"
            } else {
                "gfx900"
            });
            let others =
                probe.list(&libraries).into_iter().filter(|name| name.starts_with("gfx") || name == "fiji");
            let folders: Vec<_> = others
                .map(|name| (format!("{libraries}/{name}"), name))
                .chain([(libraries.clone(), default.into())])
                .collect();
            let mut runtimes = Vec::new();
            for (folder, name) in folders {
                let files = ["libgomp.a", "crt0.o", "libc.a", "libm.a", "libgcc.a"]
                    .map(|file| format!("{folder}/{file}"));
                runtimes.extend(probe.is_file(&files[0]).then(|| (name, files.into())));
            }
            let own = ["specs", "libgomp.spec", "crtoffloadtable.o"].map(|name| format!("{host}/{name}"));
            // The compiler that mkoffload starts also searches the working folder for its own files.
            let files = own.into_iter().chain(["specs".into(), format!("{machine}/{major}/specs")]).collect();
            Ok(Gcc { path: path.into(), version, programs, files, runtimes })
        });
        (*described).clone()
    }
}
