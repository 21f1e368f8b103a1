//! Finds the clangs on this machine, and asks their drivers what a command would do.

use std::collections::BTreeSet;
use std::sync::Arc;

use kernelfan_engine::os::NULL_DEVICE;
use kernelfan_engine::path::{RealPath, file_name, parent, spell};
use kernelfan_engine::{Inputs, Key, Probe, Roots, SCRATCH, SearchPath};
use kernelfan_model::{Cause, Problem, ToolKind};
use serde::{Deserialize, Serialize};

use super::environments::{CLANG_FOLDERS, Installed, PINNED, below, own_amd_tools, rocm_prefix};
use super::programs::{Candidate, leading_number};
use super::search_path::search_path;
use crate::argv::flags::{ExpandedFlags, is_for_one_pass, values};
use crate::argv::user_flags::FlagInputs;
use crate::argv::words::{Bindings, Word};
use crate::graph::{Tracking, in_scratch};
use crate::plan::{CompilePlan, Stage};
use crate::toolchains::WITHHELD;
use crate::{CompileOptions, PlanRequest, Toolchain, Toolchains, words};

pub(crate) const INSTALL: &str = "sudo apt-get install clang-19 lld-19 llvm-19";
/// Older versions are tried only when no other works.
pub(crate) const OLDEST_TESTED: u32 = 19;
const OBEYS_EPOCH_FROM: u32 = 16;
/// clang-linker-wrapper runs these, which the driver does not list.
const WRAPPED_PROGRAMS: [&str; 4] = ["clang", "lld", "ld.lld", "clang-offload-bundler"];
const HEADER_FOLDER_OPTIONS: [&str; 4] = ["-I", "-isystem", "-iquote", "-idirafter"];

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Clang {
    pub path: String,
    pub version: String,
    pub(crate) major: u32,
    /// Where the real program and LLVM's other tools are.
    pub bin: String,
}

impl Clang {
    /// Whether it is known to write the same bytes when its front end and back end run apart. Clang 15 does not.
    pub(crate) fn compiles_in_stages(&self) -> bool {
        self.major >= OLDEST_TESTED
    }

    pub fn toolchain(&self, why: impl Into<String>) -> Toolchain {
        Toolchain {
            name: "clang".into(),
            version: self.version.clone(),
            path: self.path.clone().into(),
            why: why.into(),
        }
    }
}

/// What the driver would run for some arguments.
#[derive(Default, Serialize, Deserialize)]
pub(crate) struct DriverCalls {
    pub programs: Vec<String>,
    /// Each program, as the driver names it, and its arguments.
    pub(crate) calls: Vec<Vec<String>>,
    /// A config file adds to the arguments, or the driver warns of them.
    pub(crate) is_configured: bool,
    files: Vec<String>,
    /// The files that the flags in its config files refer to.
    configured: FlagInputs,
    /// The device libraries, in the order in which they are linked.
    pub libraries: Vec<String>,
    preamble: String,
    /// An option such as `-Xarch_host` is among the arguments, or in a response or config file.
    has_options_for_one_pass: bool,
}

/// The arguments that every clang plan starts with.
pub(crate) fn common(options: &CompileOptions) -> Vec<Word> {
    words![format!("-O{}", options.opt_level), "-ffile-compilation-dir=.", "-fno-crash-diagnostics"]
}

/// The arguments that say how to read a source, with the user's own flags last.
pub(crate) fn front_end(options: &CompileOptions) -> Vec<Word> {
    let dialect = options.language.row().std_option;
    let (std, include) = (
        options.std.iter().map(|std| format!("{dialect}={std}")),
        options.include.iter().map(|folder| format!("-I{folder}")),
    );
    words![..std, ..include, Word::Defines(|define| format!("-D{define}")), ..&options.flags]
}

/// How clang would read another compiler's source. Of the user's flags, only the preprocessor's are sure to suit it.
pub(crate) fn as_clang(request: &PlanRequest, search: &SearchPath) -> Vec<Word> {
    let mut options = (*request.options).clone();
    options.flags.retain(|flag| {
        flag.len() > 2 && ["-D", "-U", "-I", "-cl-"].iter().any(|start| flag.starts_with(start))
    });
    let cuda_headers =
        search.angled.iter().find(|folder| std::path::Path::new(folder).join("cuda_runtime.h").is_file());
    let toolkit = cuda_headers.map(|folder| format!("--cuda-path={folder}/.."));
    let dialect = words![..options.language.row().editor_flags, ..toolkit];
    words!["clang", ..dialect, ..front_end(&options), "-c", Word::Source]
}

pub(crate) fn line_tables(options: &CompileOptions) -> Option<&'static str> {
    options.debug.then_some("-gline-tables-only")
}

/// Unoptimized bitcode, for a later link.
pub(crate) const RAW_BITCODE: [&str; 4] = ["-c", "-emit-llvm", "-Xclang", "-disable-llvm-passes"];
/// Links all parts into the first one before any is optimized.
pub(crate) const LINKED_PARTS: Word = Word::Parts(&["-Xclang", "-mlink-bitcode-file", "-Xclang"]);

/// The major version of the clang that wrote some bitcode, or 0. No older one can read it.
pub(crate) fn producer(bitcode: &[u8]) -> u32 {
    const MARK: &[u8] = b"clang version ";
    let after = memchr::memmem::find(bitcode, MARK)
        .map(|at| bitcode[at + MARK.len()..].iter().take(3).map(|&byte| char::from(byte)));
    after.and_then(|digits| leading_number(&digits.collect::<String>())).unwrap_or(0)
}

impl Toolchains {
    /// The configured clang, or else all that are found, each with the reason why it would be chosen.
    /// They go from version `oldest` up, so that installing a newer one changes no output, and then down.
    /// The one `beside` the device libraries in use comes first.
    pub(crate) fn clangs(
        &self,
        name: Option<&str>,
        oldest: u32,
        beside: Option<&str>,
    ) -> Result<Vec<(String, String)>, Problem> {
        if let Some(configured) = self.configured(ToolKind::Clang, name)? {
            return Ok(vec![configured]);
        }
        let rocm = rocm_prefix();
        let prefixes = rocm.iter().map(|(prefix, _)| prefix.clone()).chain(self.environments.amd());
        let installed = Installed::here();
        let mut more = below(prefixes.chain(installed.rocm), &CLANG_FOLDERS);
        more.extend(below(installed.llvm.into_iter().chain(own_amd_tools()), &["bin"]));
        let mut found = (*self.candidates("clang", &more)).clone();
        let is_rocms = |clang: &Candidate| {
            let folders = below(rocm.iter().map(|(prefix, _)| prefix.clone()), &CLANG_FOLDERS);
            // Under `ROCM_PATH=/usr`, the system's clangs keep their usual order.
            folders.iter().any(|folder| folder == parent(&clang.path) && folder != "/usr/bin")
        };
        let oldest = oldest.max(OLDEST_TESTED);
        found.sort_by_cached_key(|clang| {
            let major =
                clang.named_version.or_else(|| Some(self.clang(&clang.path).ok()?.major)).unwrap_or(0);
            (
                !is_rocms(clang),
                !self.is_pinned(&clang.path),
                major < oldest,
                !clang.is_default,
                major.abs_diff(oldest),
            )
        });
        if let Some(path) = beside {
            found.retain(|clang| clang.path != path);
            found.insert(0, Candidate { path: path.into(), named_version: None, is_default: false });
        }
        if found.is_empty() {
            return Err(Problem::missing(
                "clang is not installed",
                format!("{INSTALL} rocm-device-libs, or set KERNELFAN_CLANG"),
            ));
        }
        let why = |clang: &Candidate| match &rocm {
            Some((_, variable)) if is_rocms(clang) => format!("it is in {variable}"),
            _ if self.is_pinned(&clang.path) => PINNED.into(),
            _ if beside == Some(&clang.path) => "it lies beside the device libraries".into(),
            _ if clang.is_default => "it is the `clang` on PATH".into(),
            _ => "it can build this, and clang 19 or the closest to it is preferred".into(),
        };
        Ok(found.iter().map(|clang| (clang.path.clone(), why(clang))).collect())
    }

    /// The first clang that `check` accepts, or else the newest one's problem.
    pub(crate) fn choose_clang(
        &self,
        name: Option<&str>,
        oldest: u32,
        beside: Option<&str>,
        check: impl Fn(&Clang) -> Result<(), Problem>,
    ) -> Result<(Clang, String), Problem> {
        let mut refusal: Option<(u32, Problem)> = None;
        for (path, why) in self.clangs(name, oldest, beside)? {
            let (major, problem) = match self.clang(&path).map(|clang| (check(&clang), clang)) {
                Ok((Ok(()), clang)) => return Ok((clang, why)),
                Ok((Err(problem), clang)) => (clang.major, problem),
                Err(problem) => (0, problem),
            };
            refusal = refusal.filter(|(newest, _)| *newest > major).or(Some((major, problem)));
        }
        Err(refusal.expect("there is at least one clang").1)
    }

    pub fn clang(&self, path: &str) -> Result<Clang, Problem> {
        let described = self.probe(Key::new("clang").part(path), |probe| {
            let log = self.ask(probe, vec![path.into(), "--version".into()])?.log;
            let version =
                log.split_once("clang version ").and_then(|(_, rest)| rest.split_whitespace().next());
            let Some((version, major)) =
                version.and_then(|version| Some((version.into(), leading_number(version)?)))
            else {
                probe.forget();
                let said = log.lines().next().unwrap_or("nothing");
                return Err(Problem::missing(
                    format!("{path} is not a working clang: its --version says {said}"),
                    format!("{INSTALL}. {WITHHELD}"),
                ));
            };
            let named =
                log.lines().find_map(|line| line.strip_prefix("InstalledDir: ")).unwrap_or(parent(path));
            // Older versions name the folder of the link that they were called by.
            let real = std::path::Path::new(named)
                .join(file_name(path))
                .real_path()
                .ok()
                .filter(|_| major < OLDEST_TESTED);
            let bin = real.map_or_else(|| spell(named), |real| parent(&spell(real)).into());
            Ok(Clang { path: path.into(), version, major, bin })
        });
        (*described).clone()
    }

    /// Whether `clang` lists `processor` for the architecture in `triple`.
    pub(crate) fn clang_knows(&self, clang: &Clang, triple: &str, processor: &str) -> bool {
        let listed = self.probe(Key::new("processors").part(&clang.path).part(triple), |probe| {
            let command = [&clang.path, &format!("--target={triple}"), "-nogpulib", "--print-supported-cpus"];
            let log = self
                .ask(probe, command.map(Into::into).into())
                .map(|outcome| outcome.log)
                .unwrap_or_default();
            log.lines()
                .filter_map(|line| Some(line.strip_prefix('\t')?.trim().to_owned()))
                .collect::<Vec<_>>()
        });
        listed.iter().any(|name| name == processor)
    }

    /// A plan that compiles with `compile` and then, unless it is empty, links with `link`. Both are clang commands.
    /// `dialect` is enough of `compile` to give the same search path, without what differs by arch.
    pub fn clang_plan(
        &self,
        request: &PlanRequest,
        (clang, why): &(Clang, String),
        dialect: &[Word],
        tracking: Tracking,
        compile: Vec<Word>,
        link: Vec<Word>,
    ) -> Result<CompilePlan, Problem> {
        let driver = [&compile, &link]
            .into_iter()
            .filter(|command| !command.is_empty())
            .map(|command| self.ask_driver(clang, command));
        let driver = driver.collect::<Result<Vec<_>, _>>()?;
        let programs = || driver.iter().flat_map(|driver| &driver.programs);
        let has_wrapper = programs().any(|program| file_name(program).starts_with("clang-linker-wrapper"));
        let wrapped = WRAPPED_PROGRAMS.iter().filter(|_| has_wrapper);
        let wrapped: Vec<_> = wrapped
            .filter_map(|name| self.which(&format!("{}/{name}", clang.bin)).or_else(|| self.which(name)))
            .collect();
        let programs = programs().chain(&wrapped).chain([&clang.path]);
        let tools =
            self.tools(programs, &driver.iter().flat_map(|driver| driver.files.clone()).collect::<Vec<_>>())?;
        let mut search =
            SearchPath { preamble: driver[0].preamble.clone(), ..self.clang_search_path(dialect)? };
        if driver[0].has_options_for_one_pass {
            // The host and each arch may then search other folders, in another order, than the
            // one pass that was probed.
            let named = driver[0].calls.iter().flat_map(|call| values(call, &HEADER_FOLDER_OPTIONS));
            let new: BTreeSet<_> =
                named.map(spell).filter(|folder| !search.angled.contains(folder)).collect();
            search.angled.extend(new);
            search.is_unordered = true;
        }
        let link = Stage::link([link].into_iter().filter(|command| !command.is_empty()).collect());
        let links_with_lld = driver
            .last()
            .and_then(|driver| driver.calls.iter().find(|call| file_name(&call[0]).contains("lld")))
            .is_some();
        let is_offloading = driver
            .last()
            .is_some_and(|driver| driver.calls.iter().flatten().any(|word| word == "-fcuda-is-device"));
        let mut plan = CompilePlan {
            linker_option: links_with_lld.then_some(if is_offloading {
                "-Xoffload-linker"
            } else {
                "-Xlinker"
            }),
            roots: roots_of(clang, driver.iter().flat_map(|driver| &driver.libraries).next()),
            libraries: driver.iter().flat_map(|driver| driver.libraries.clone()).collect(),
            has_several_passes: driver[0]
                .calls
                .iter()
                .filter(|call| call.iter().any(|word| word == "-cc1"))
                .count()
                > 1,
            obeys_epoch: clang.major >= OBEYS_EPOCH_FROM,
            ..CompilePlan::new(
                request,
                clang.toolchain(why),
                Stage::compile(tracking, vec![compile]).then(link),
                tools,
                search.into(),
            )
        };
        driver.iter().for_each(|driver| driver.configured.apply(&mut plan, self));
        Ok(plan)
    }

    pub(crate) fn clang_search_path(&self, dialect: &[Word]) -> Result<SearchPath, Problem> {
        let command = Bindings::default().fill(&words![..dialect, "-E", "-v", NULL_DEVICE]);
        let path = self.probe(Key::new("search path").list(&command), |probe| {
            ExpandedFlags::new(probe, &command[1..]);
            let log = self.ask(probe, command.clone())?.log;
            depend_on_configuration(probe, &log)?;
            search_path(probe, &log, String::new()).ok_or_else(|| refusal(probe, &log))
        });
        (*path).clone()
    }

    /// Adds `programs` to a plan's tools.
    pub fn with_programs(&self, tools: &Inputs, programs: &[String]) -> Result<Inputs, Problem> {
        self.tools(programs, &tools.iter().map(|tool| tool.path.to_string()).collect::<Vec<_>>())
    }

    /// The driver has its own rules for libraries and linkers, and they differ by version, so it is asked.
    pub(crate) fn ask_driver(&self, clang: &Clang, command: &[Word]) -> Result<Arc<DriverCalls>, Problem> {
        let (output, parts) = (in_scratch("out"), [NULL_DEVICE.to_owned()]);
        let mut command =
            Bindings { source: NULL_DEVICE, parts: &parts, output: &output, ..Bindings::default() }
                .fill(command);
        command.extend(["-###".into(), "-v".into()]);
        let driver = self.probe(Key::new("driver").list(&command), |probe| {
            let given = ExpandedFlags::new(probe, &command[1..]);
            // The driver replaces an `-include` with a precompiled header if it finds one next to that file.
            for header in values(&given.pieces(), &["-include", "--include"]) {
                probe.is_file(&format!("{header}.pch"));
                probe.is_file(&format!("{header}.gch"));
            }
            let log = self.ask(probe, command.clone())?.log;
            probe.depend_on(&clang.bin);
            let mut calls: Vec<_> =
                log.lines().filter(|line| line.starts_with(" \"")).filter_map(shlex::split).collect();
            // `-v` was added only for this probe, and is no part of the real call.
            calls.iter_mut().for_each(|call| call.retain(|word| word != "-v"));
            if calls.is_empty() || log.lines().any(|line| !line.starts_with(' ') && line.contains("error: "))
            {
                return Err(refusal(probe, &log));
            }
            let configured = depend_on_configuration(probe, &log)?;
            let mut driver = DriverCalls {
                has_options_for_one_pass: configured.is_for_one_pass || is_for_one_pass(&given.words),
                files: given.files,
                configured,
                ..DriverCalls::default()
            };
            for call in &calls {
                let Some(program) = self.which(&call[0]) else {
                    probe.forget();
                    let message =
                        format!("clang {} needs {}, which is not installed", clang.version, call[0]);
                    return Err(Problem::missing(
                        message,
                        format!("sudo apt-get install lld-{0} clang-tools-{0}", clang.major),
                    ));
                };
                driver.programs.push(program);
                // The driver's own names for the input and its temporary files are not project files.
                let is_own = |position: usize| {
                    position > 0 && matches!(call[position - 1].as_str(), "-o" | "-main-file-name")
                };
                let arguments: Vec<_> = (1..call.len())
                    .filter(|&position| !is_own(position))
                    .map(|position| call[position].clone())
                    .collect();
                let expanded = ExpandedFlags::new(probe, &arguments);
                driver.preamble += &expanded.preamble();
                driver.files.extend(expanded.files);
                let linked = call.windows(2).filter(|pair| {
                    matches!(pair[0].as_str(), "-mlink-builtin-bitcode" | "-mlink-bitcode-file")
                });
                let new: Vec<_> = linked
                    .map(|pair| spell(&pair[1]))
                    .filter(|library| !driver.libraries.contains(library))
                    .collect();
                driver.libraries.extend(new);
            }
            // HIP's version decides which headers the driver adds.
            let hip = log
                .lines()
                .filter_map(|line| line.strip_prefix("Found HIP installation: ")?.rsplit_once(", "));
            driver.files.extend(hip.flat_map(|(folder, _)| {
                ["share/hip/version", "bin/.hipVersion"].map(|file| format!("{folder}/{file}"))
            }));
            driver.files.retain(|file| !file.contains(SCRATCH));
            let is_configured = log.contains("Configuration file: ") || log.contains("warning: ");
            Ok(Arc::new(DriverCalls { calls, is_configured, ..driver }))
        });
        (*driver).clone()
    }
}

/// ROCm has its headers and programs outside the folder of its clang, and device libraries may lie anywhere.
fn roots_of(clang: &Clang, library: Option<&String>) -> Roots {
    let llvm = parent(&clang.bin);
    let around = llvm.strip_suffix("/lib/llvm").or(llvm.strip_suffix("/llvm"));
    let named = rocm_prefix().map(|(prefix, _)| prefix);
    let others =
        [("rocm", named.as_deref().or(around)), ("libraries", library.map(|library| parent(library)))];
    let others = others.into_iter().filter_map(|(name, folder)| Some((name, folder?)));
    others.fold(Roots::default().with("clang", llvm), |roots, (name, folder)| roots.with(name, folder))
}

/// Makes the probe's result depend on the config files that `-v` names, and on the folders where new
/// ones would be picked up.
fn depend_on_configuration(probe: &mut Probe, log: &str) -> Result<FlagInputs, Problem> {
    let mut flags = Vec::new();
    for (label, path) in log.lines().filter_map(|line| line.split_once(": ")) {
        match label {
            "Configuration file" => flags.push(format!("@{path}")),
            "Found candidate GCC installation" => probe.depend_on(parent(&spell(path))),
            "InstalledDir" | "System configuration file directory" | "User configuration file directory" => {
                probe.depend_on(path)
            }
            _ => {}
        }
    }
    FlagInputs::of(probe, &flags)
}

fn refusal(probe: &mut Probe, log: &str) -> Problem {
    probe.forget();
    let mut errors: Vec<_> = log.lines().filter_map(|line| Some(line.split_once("error: ")?.1)).collect();
    errors.dedup();
    let said = if errors.is_empty() { log.trim().into() } else { errors.join("\n") };
    Problem::new(Cause::Other, format!("clang refuses these options: {said}"))
        .with_hint(format!("check `flags` and `std`. {WITHHELD}"))
}
