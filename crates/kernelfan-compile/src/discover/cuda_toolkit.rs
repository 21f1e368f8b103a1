//! Finds CUDA toolkits, and turns PTX into the output that a target asks for.

use std::path::Path;

use kernelfan_engine::os::{NULL_DEVICE, SystemCommand, program_file};
use kernelfan_engine::path::{file_name, is_bare_name, parent, spell};
use kernelfan_engine::{Key, SearchPath};
use kernelfan_model::{Arch, Problem, ToolKind};
use serde::{Deserialize, Serialize};

use super::environments::{Installed, PINNED, below};
use super::programs::{Candidate, variable};
use crate::argv::words::Word;
use crate::graph::in_scratch;
use crate::toolchains::WITHHELD;
use crate::{CompileOptions, PlanRequest, Toolchain, Toolchains, words};

const INSTALL: &str = "install NVIDIA's CUDA toolkit (no GPU or driver is needed), and put nvcc on PATH or set CUDA_PATH. \
     `kernelfan init --pixi` sets one up for this project, without root";

#[derive(Clone, Serialize, Deserialize)]
pub struct Toolkit {
    pub nvcc: String,
    pub(crate) version: String,
    pub(crate) processors: Vec<String>,
    /// Where nvcc looks for the programs that it calls.
    folders: Vec<String>,
    pub profile: String,
    pub libdevice: String,
    pub(crate) library_folders: Vec<String>,
    /// The folder below `targets` that has the headers, in a toolkit that is laid out so.
    pub(crate) target_folder: Option<String>,
    /// It has `--frandom-seed`, which came with CUDA 12.9.
    pub(crate) takes_seed: bool,
}

impl Toolkit {
    pub fn toolchain(&self, why: impl Into<String>) -> Toolchain {
        Toolchain {
            name: "nvcc".into(),
            version: self.version.clone(),
            path: self.nvcc.clone().into(),
            why: why.into(),
        }
    }

    /// The toolkit's own folder, above `bin`.
    pub fn folder(&self) -> &str {
        parent(parent(&self.profile))
    }

    /// The host code that nvcc generates includes these, and its depfile leaves them out.
    pub fn unlisted_headers(&self, search: &SearchPath) -> Vec<String> {
        let folders = search.angled.iter().filter(|folder| folder.starts_with(self.folder()));
        let names = ["crt/host_runtime.h", "crt/storage_class.h", "fatbinary_section.h"];
        folders.flat_map(|folder| names.map(|name| format!("{folder}/{name}"))).collect()
    }

    /// The optimizer that nvlink loads.
    pub(crate) fn optimizer(&self) -> String {
        format!("{}/lib64/libnvvm.so", parent(parent(&self.libdevice)))
    }

    /// NVIDIA's wheels have the optimizer, but not where their nvlink looks for it.
    pub(crate) fn check_optimizer(&self) -> Result<(), Problem> {
        let (wanted, in_wheel) = (self.optimizer(), format!("{}/lib/libnvvm.so.4", self.folder()));
        if Path::new(&wanted).exists() || !Path::new(&in_wheel).exists() {
            return Ok(());
        }
        let hint = format!("mkdir -p {} && ln -s {in_wheel} {wanted}", parent(&wanted));
        Err(Problem::missing("to link sources, nvlink needs a file that CUDA's wheels put elsewhere", hint))
    }

    pub(crate) fn knows(&self, processor: &str) -> bool {
        self.processors.iter().any(|known| known == processor)
    }

    pub fn program(&self, name: &str) -> Result<String, Problem> {
        let found = self
            .folders
            .iter()
            .map(|folder| program_file(&format!("{folder}/{name}")))
            .find(|path| Path::new(path).is_file());
        found.ok_or_else(|| {
            Problem::missing(format!("the CUDA toolkit of {} has no {name}", self.nvcc), INSTALL)
        })
    }
}

/// Where the commands of a plan write PTX: straight to the output if that is what the target is.
pub(crate) fn ptx_file(arch: &Arch) -> Word {
    if arch.is_ptx() { Word::Output } else { in_scratch("code.ptx").into() }
}

/// The compiler in a command such as `ccache nvcc -w`. CMake's users may name clang there, which is not
/// part of a CUDA toolkit.
fn nvcc_in(command: &str) -> Option<String> {
    let words = if Path::new(command).is_file() { vec![command.into()] } else { shlex::split(command)? };
    let program =
        words.into_iter().find(|word| !["ccache", "sccache", "distcc"].contains(&file_name(word)))?;
    match program {
        _ if file_name(&program).contains("clang") => None,
        _ if is_bare_name(&program) => Some(program),
        _ => Some(std::path::absolute(program).map(spell).ok()?),
    }
}

/// How to get a toolkit for an arch that the current one does not support.
fn other_toolkit(arch: &Arch) -> String {
    let release = match arch.rank().unwrap_or_default().0 {
        ..50 => "CUDA 11.8 is the last for these GPUs",
        50..75 | 101 => "CUDA 12.9 is the last for these GPUs",
        _ => "these GPUs need a newer CUDA toolkit",
    };
    format!(
        "{release}. Install that too, and set CUDA_PATH to its folder, or add it under [toolchains] and pick it with `toolchain`"
    )
}

impl Toolchains {
    /// The configured nvcc, or else all that are found, each with the reason why it would be chosen.
    pub fn nvccs(&self, name: Option<&str>) -> Result<Vec<(String, String)>, Problem> {
        if let Some(configured) = self.configured(ToolKind::Nvcc, name)? {
            return Ok(vec![configured]);
        }
        for name in ["CUDACXX", "NVCC"] {
            let Some(program) = variable(name).and_then(|command| nvcc_in(&command)) else { continue };
            let why = format!("{name} names it");
            let missing = || Problem::missing(format!("{program} was not found, or is not a program"), &why);
            return Ok(vec![(self.which(&program).ok_or_else(missing)?, why)]);
        }
        for name in ["CUDA_PATH", "CUDA_HOME"] {
            if let Some(nvcc) = variable(name).and_then(|prefix| self.which(&format!("{prefix}/bin/nvcc"))) {
                return Ok(vec![(nvcc, format!("it is in {name}"))]);
            }
        }
        let prefixes = [self.environments.conda(), self.environments.wheels("nvidia/cu1*")].concat();
        let more = below(prefixes.into_iter().chain(Installed::here().cuda), &["bin"]);
        let mut found = (*self.candidates("nvcc", &more)).clone();
        found.sort_by_key(|nvcc| !self.is_pinned(&nvcc.path));
        if found.is_empty() {
            return Err(Problem::missing("nvcc is not installed", INSTALL));
        }
        let why = |nvcc: &Candidate| match nvcc.is_default {
            _ if self.is_pinned(&nvcc.path) => PINNED,
            true => "it is the `nvcc` on PATH",
            false => "it is the first nvcc found that can",
        };
        Ok(found.iter().map(|nvcc| (nvcc.path.clone(), why(nvcc).into())).collect())
    }

    /// The first toolkit that knows all of the request's archs, and why it was chosen.
    pub(crate) fn choose_toolkit(&self, request: &PlanRequest) -> Result<(Toolkit, String), Problem> {
        // nvcc prints nothing without a host compiler, and with a cross compiler it looks in other folders.
        let native = CompileOptions { host_target: None, ..(*request.options).clone() };
        let host = self
            .host_compiler(&native)
            .ok()
            .filter(|host| host.is_native || request.options.host_target.is_none());
        let mut refusal = None;
        for (path, why) in self.nvccs(request.options.toolchain.as_deref())? {
            let problem = match self.toolkit(&path, host.as_ref().map(|host| host.path.as_str())) {
                Ok(toolkit) => match request.archs.iter().find(|arch| !toolkit.knows(&arch.processor())) {
                    None => return Ok((toolkit, why)),
                    Some(arch) => Problem::unsupported(
                        format!("CUDA {} does not know {}", toolkit.version, arch.id),
                        other_toolkit(arch),
                    ),
                },
                Err(problem) => problem,
            };
            refusal = refusal.or(Some(problem));
        }
        Err(refusal.expect("there is at least one nvcc"))
    }

    pub fn toolkit(&self, nvcc: &str, host_compiler: Option<&str>) -> Result<Toolkit, Problem> {
        let described = self.probe(Key::new("nvcc").part(nvcc).list(host_compiler), |probe| {
            let mut ask = |arguments: &[&str]| {
                self.ask(probe, [nvcc].iter().chain(arguments).map(|word| (*word).into()).collect())
                    .map(|outcome| outcome.log)
            };
            let chosen = host_compiler.map_or(Vec::new(), |path| vec!["-ccbin", path]);
            let (about, listed, help, dry_run) = (
                ask(&["--version"])?,
                ask(&["--list-gpu-code"])?,
                ask(&["--help"])?,
                ask(&[&["--dryrun", "-x", "cu", "-E", NULL_DEVICE], &chosen[..]].concat())?,
            );
            let setting = |name: &str| {
                dry_run
                    .lines()
                    .rev()
                    .find_map(|line| line.strip_prefix("#$ ")?.strip_prefix(name)?.strip_prefix('='))
            };
            let version = about.split_once(", V").and_then(|(_, rest)| rest.split_whitespace().next());
            let (Some(version), Some(here)) = (version, setting("_HERE_")) else {
                probe.forget();
                return Err(Problem::missing(
                    format!("{nvcc} is not a working nvcc: {}", dry_run.trim()),
                    format!("{INSTALL}. It needs a host compiler too: sudo apt-get install g++. {WITHHELD}"),
                ));
            };
            let here = &spell(here);
            let profile = format!("{here}/nvcc.profile");
            probe.depend_on(&profile);
            let on_path = std::env::split_paths(setting("PATH").unwrap_or(here)).map(spell);
            let folders = setting("CICC_PATH").map(spell).into_iter().chain(on_path);
            let bitcode = setting("NVVMIR_LIBRARY_DIR")
                .map_or_else(|| format!("{}/nvvm/libdevice", parent(here)), spell);
            let libraries = setting("LIBRARIES").and_then(shlex::split).unwrap_or_default();
            Ok(Toolkit {
                nvcc: nvcc.into(),
                version: version.into(),
                processors: listed.lines().map(Into::into).collect(),
                folders: folders.collect(),
                profile,
                target_folder: setting("_TARGET_DIR_")
                    .and_then(|folder| folder.strip_prefix("targets/"))
                    .map(Into::into),
                takes_seed: help.contains("--frandom-seed"),
                libdevice: format!("{bitcode}/libdevice.10.bc"),
                library_folders: libraries
                    .iter()
                    .filter_map(|word| word.strip_prefix("-L").or(word.strip_prefix("/LIBPATH:")))
                    .filter(|folder| !folder.ends_with("stubs"))
                    // NVIDIA's wheels have `lib` where their profile says `lib64`.
                    .map(|folder| {
                        if probe.is_folder(folder) { folder } else { folder.trim_end_matches("64") }.into()
                    })
                    .collect(),
            })
        });
        (*described).clone()
    }

    /// The commands that follow one which wrote `ptx_file`. `assemble` is ptxas, or nvcc with what makes it call ptxas.
    pub(crate) fn finish_ptx(
        &self,
        request: &PlanRequest,
        has_lines: bool,
        assemble: Vec<Word>,
    ) -> Result<Vec<Vec<Word>>, Problem> {
        let arch = request.arch();
        let real = format!("sm_{}", arch.version());
        // Link-time optimization and clang drop the suffix. Unless it is given a time, ptxas records each source's.
        let suffix = (real != arch.processor()).then(|| format!(r"s/^\.target sm_[0-9af]*/.target {real}/"));
        let times = has_lines.then(|| r#"s/^\(\s*\.file\s.*"\)\s*$/\1, 1, 1/"#.to_owned());
        let script = suffix.into_iter().chain(times).collect::<Vec<_>>().join(";");
        let edit = if script.is_empty() {
            None
        } else {
            Some(words![..self.system_command(SystemCommand::edit_in_place(&script))?, ptx_file(arch)])
        };
        // PTX is assembled too: only that finds a call of a function that nothing defines.
        let cubin = if arch.is_ptx() { in_scratch("check.cubin").into() } else { Word::Output };
        let assemble = words![
            ..assemble,
            format!("-arch={real}"),
            ..has_lines.then_some("-lineinfo"),
            ptx_file(arch),
            "-o",
            cubin
        ];
        Ok(edit.into_iter().chain([assemble]).collect())
    }
}
