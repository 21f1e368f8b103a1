//! Chooses the C++ compiler that nvcc runs, and asks it where it looks for headers.

use std::path::Path;

use kernelfan_engine::os::{NULL_DEVICE, SYSTEM, System};
use kernelfan_engine::path::{file_name, parent};
use kernelfan_engine::{Key, Probe, SearchPath};
use kernelfan_model::{Cause, Problem, ToolKind};
use serde::{Deserialize, Serialize};

use super::programs::{is_launcher_link, variable};
use super::search_path::search_path;
use crate::argv::flags;
use crate::argv::flags::{ExpandedFlags, values};
use crate::argv::words::{Bindings, Word};
use crate::toolchains::WITHHELD;
use crate::{CompileOptions, HostTarget, Toolchains, words};

pub(crate) const CCBIN: [&str; 2] = ["-ccbin", "--compiler-bindir"];

pub(crate) struct HostCompiler {
    pub path: String,
    /// It writes code for this machine.
    pub(crate) is_native: bool,
}

/// What the host compiler adds to a plan.
#[derive(Clone, Serialize, Deserialize)]
pub struct HostFacts {
    pub programs: Vec<String>,
    pub files: Vec<String>,
    pub search: SearchPath,
    /// The user's flags, with those in their response files.
    pub flags: Vec<String>,
    /// The error message, if CUDA's headers reject its version.
    pub refusal: Option<String>,
}

impl Toolchains {
    pub(crate) fn host_compiler(&self, options: &CompileOptions) -> Result<HostCompiler, Problem> {
        let flagged = values(&options.flags, &CCBIN).pop();
        self.chosen_host_compiler(options.toolchain.as_deref(), flagged, HostTarget::of(options)?.as_ref())
    }

    /// The flags override the manifest, which overrides the variables. In a cross build, a variable that names a
    /// compiler for another machine is ignored, since it was probably set for native builds.
    pub(crate) fn chosen_host_compiler(
        &self,
        toolchain: Option<&str>,
        flagged: Option<&str>,
        target: Option<&HostTarget>,
    ) -> Result<HostCompiler, Problem> {
        let entry = self.entry(ToolKind::Nvcc, toolchain).and_then(|entry| entry.host_compiler.as_ref());
        let prepended =
            variable("NVCC_PREPEND_FLAGS").and_then(|flags| shlex::split(&flags)).unwrap_or_default();
        let named = [
            (flagged.map(String::from), "-ccbin in `flags`"),
            (entry.map(|name| name.value.clone()), "`host-compiler`"),
            (variable("NVCC_CCBIN"), "NVCC_CCBIN"),
            (variable("CUDAHOSTCXX"), "CUDAHOSTCXX"),
            (values(&prepended, &CCBIN).pop().map(String::from), "NVCC_PREPEND_FLAGS"),
        ];
        for (position, (name, origin)) in named.into_iter().enumerate() {
            let Some(name) = name else { continue };
            let missing = || {
                Problem::missing(
                    format!("the host compiler {name} was not found, or is not a program"),
                    format!("{origin} names it"),
                )
            };
            let path = self.find_host_compiler(&name).ok_or_else(missing)?;
            let machine = self.machine_of(&path);
            match target.filter(|target| !machine.starts_with(target.processor)) {
                None => {
                    return Ok(HostCompiler { path, is_native: machine.starts_with(std::env::consts::ARCH) });
                }
                Some(_) if position >= 2 => {}
                Some(target) => {
                    let message = format!(
                        "the host compiler {path} builds for {machine}, and not for {}",
                        target.triple
                    );
                    return Err(Problem::missing(
                        message,
                        format!("{origin} names it; leave that out, or name {}-g++", target.triple),
                    ));
                }
            }
        }
        let found = match target {
            Some(target) => self.which(&format!("{}-g++", target.triple)).ok_or_else(|| {
                Problem::missing(
                    format!("{0}-g++ is not installed, and host code for {0} needs it", target.triple),
                    target.install_hint(),
                )
            }),
            None if SYSTEM == System::Windows => self.microsoft_tool("cl"),
            None => self
                .conda_compiler(toolchain)
                .or_else(|| ["gcc", "g++", "clang++"].iter().find_map(|name| self.which(name)))
                .ok_or_else(|| {
                    Problem::missing(
                        "nvcc needs a host compiler, and there is no gcc, g++ or clang++",
                        "sudo apt-get install g++",
                    )
                }),
        };
        Ok(HostCompiler { path: found?, is_native: target.is_none() })
    }

    /// The g++ that conda installs beside nvcc. An active environment names it in a variable.
    fn conda_compiler(&self, toolchain: Option<&str>) -> Option<String> {
        let (nvcc, _) = self.nvccs(toolchain).ok()?.into_iter().next()?;
        self.which(&format!("{}/{}-conda-linux-gnu-c++", parent(&nvcc), std::env::consts::ARCH))
    }

    /// As for nvcc, `name` may be the folder that the compiler is in.
    fn find_host_compiler(&self, name: &str) -> Option<String> {
        let is_folder = self.engine.files().root().join(name).is_dir();
        let usual = if SYSTEM == System::Windows { "cl" } else { "gcc" };
        let path = self.which(&if is_folder { format!("{name}/{usual}") } else { name.into() })?;
        if is_launcher_link(Path::new(&path)) { self.which(file_name(&path)) } else { Some(path) }
    }

    fn machine_of(&self, compiler: &str) -> String {
        if SYSTEM == System::Windows {
            return std::env::consts::ARCH.into();
        }
        let ask = |probe: &mut Probe| {
            self.ask(probe, vec![compiler.into(), "-dumpmachine".into()])
                .map(|outcome| outcome.log.trim().to_owned())
        };
        (*self.probe(Key::new("machine").part(compiler), ask)).clone().unwrap_or_default()
    }

    /// Has `nvcc` preprocess an empty source with `host` and these `arguments`, of which `flags` are the user's.
    pub fn host_facts(
        &self,
        nvcc: &[Word],
        host: &str,
        arguments: &[Word],
        flags: &[String],
    ) -> Result<HostFacts, Problem> {
        if SYSTEM == System::Windows {
            return self.ask_msvc(nvcc, host, arguments, flags);
        }
        let facts = self.ask_host(nvcc, host, arguments, flags)?;
        let Some(refusal) = &facts.refusal else { return Ok(facts) };
        let stem = file_name(host).trim_end_matches(|char: char| char.is_ascii_digit() || char == '-');
        let stems = if stem.contains("-linux-") { vec![stem] } else { vec!["g++", "clang++"] };
        let mut installed: Vec<_> =
            stems.iter().flat_map(|stem| self.candidates(stem, &[]).to_vec()).collect();
        installed.sort_by_key(|other| (other.path.contains("clang"), std::cmp::Reverse(other.named_version)));
        let fits = installed.iter().find(|other| {
            self.ask_host(nvcc, &other.path, arguments, flags).is_ok_and(|facts| facts.refusal.is_none())
        });
        let hint = match fits {
            Some(other) => format!("{0} fits: set NVCC_CCBIN={0}, or `host-compiler` under [toolchains.nvcc]", other.path),
            None => "install an older g++, and name it in NVCC_CCBIN or as `host-compiler` under [toolchains.nvcc]".into(),
        };
        Err(Problem::missing(format!("the host compiler {host} is too new for this nvcc: {refusal}"), hint))
    }

    fn ask_host(
        &self,
        nvcc: &[Word],
        host: &str,
        arguments: &[Word],
        flags: &[String],
    ) -> Result<HostFacts, Problem> {
        let command = words![
            ..nvcc,
            "-ccbin",
            host,
            "-x",
            "cu",
            "-E",
            ..arguments,
            "-Xcompiler",
            "-v",
            "-v",
            NULL_DEVICE,
            "-o",
            NULL_DEVICE
        ];
        let command = Bindings::default().fill(&command);
        let facts = self.probe(Key::new("nvcc host").list(&command), |probe| {
            let given = ExpandedFlags::new(probe, flags);
            self.tools([&host.to_owned()], &[])?.iter().for_each(|file| probe.depend_on(&file.path));
            let log = self.ask(probe, command.clone())?.log;
            let preamble =
                ["stdc-predef.h", "cuda_runtime.h"].map(flags::include).concat() + &given.preamble();
            let Some(search) = search_path(probe, &log, preamble) else {
                probe.forget();
                let said = log.lines().filter(|line| !line.starts_with("#$")).collect::<Vec<_>>().join("\n");
                let problem = Problem::new(
                    Cause::Other,
                    format!("nvcc cannot run its host compiler {host} with these options: {said}"),
                );
                return Err(problem.with_hint(format!(
                    "check `flags` and `std`; nvcc also needs g++: sudo apt-get install g++. {WITHHELD}"
                )));
            };
            log.lines()
                .filter_map(|line| line.strip_prefix("#$ _HERE_="))
                .for_each(|bin| probe.depend_on(&format!("{bin}/nvcc.profile")));
            let passes = log.lines().filter(|line| line.starts_with(' ') && line.contains(" -E "));
            let assembler = self.ask(probe, vec![host.into(), "-print-prog-name=as".into()])?.log;
            let passes = passes
                .filter_map(|line| shlex::split(line)?.into_iter().next())
                .chain(self.which(assembler.trim()));
            let programs: Vec<_> = [host.to_owned()].into_iter().chain(passes).collect();
            programs.iter().for_each(|program| probe.depend_on(program));
            let refusal = log.lines().find_map(|line| {
                Some(
                    line.split_once("error: ")?
                        .1
                        .split_once("unsupported ")?
                        .1
                        .split_once("version! ")?
                        .1
                        .split('!')
                        .next()?
                        .into(),
                )
            });
            Ok(HostFacts {
                programs,
                search: SearchPath { is_gcc: true, ..search },
                files: given.files.into_iter().chain(self.tracing_for(&[host.into()])).collect(),
                flags: given.words,
                refusal,
            })
        });
        (*facts).clone()
    }
}
