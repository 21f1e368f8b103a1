//! Finds programs, and all the files that make up each one.

use std::env;
use std::io::Read;
use std::path::Path;
use std::sync::Arc;

use kernelfan_engine::os::{self, SystemCommand, is_executable, library_folders, program_folders};
use kernelfan_engine::path::{self, RealPath, file_name, is_bare_name, parent};
use kernelfan_engine::{Inputs, Job, Key, Outcome, Probe, Role, SCRATCH, Stamp, TRACED};
use kernelfan_model::Problem;
use serde::{Deserialize, Serialize};

use crate::Toolchains;
use crate::graph::classify;

/// Libraries that compilers load, but that do not affect their output.
const IRRELEVANT_LIBRARIES: [&str; 16] = [
    "libc.",
    "libdl.",
    "libpthread.",
    "librt.",
    "libgcc_s.",
    "libffi.",
    "libedit.",
    "libtinfo.",
    "libncurses",
    "libbsd.",
    "libmd.",
    "libxml2.",
    "libicu",
    "liblzma.",
    "libz3.",
    "ld-linux",
];
/// The magic bytes of a program on Linux, Windows and macOS. Any other file is a script.
const BINARY_STARTS: [&[u8]; 4] = [b"\x7fELF", b"MZ", b"\xcf\xfa\xed\xfe", b"\xca\xfe\xba\xbe"];
/// The drivers of clang, GCC, nvcc, ocloc and the shader compilers each hold one of these, and a program that only calls them does not.
/// GCC's is a message, since a text that it copies may be stored in pieces, as in Ubuntu's GCC 13.
const DRIVER_MARKS: [&str; 7] = [
    "CCC_OVERRIDE_OPTIONS",
    "Using built-in specs",
    "Cuda compiler driver",
    "oclocInvoke",
    "Usage: glslc",
    "Usage: glslang",
    "libdxcompiler",
];
/// Microsoft's compiler, and the program with which ROCm starts the clang beside it.
const DRIVER_NAMES: [&str; 2] = ["cl", "amdllvm"];

/// A program that was found.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Candidate {
    pub path: String,
    /// The major version that its name or folder gives.
    pub(crate) named_version: Option<u32>,
    /// It is what the bare name runs in a shell.
    pub(crate) is_default: bool,
}

pub fn variable(name: &str) -> Option<String> {
    env::var(name).ok().filter(|value| !value.is_empty())
}

pub(crate) fn leading_number(text: &str) -> Option<u32> {
    text.split(|char: char| !char.is_ascii_digit()).next()?.parse().ok()
}

/// The folders that `pattern` names, where a `*` stands for a part of one path component. Higher versions come first.
pub fn folders(probe: &mut Probe, pattern: &str) -> Vec<String> {
    let Some((before, after)) = pattern.split_once('*') else {
        return probe.is_folder(pattern).then(|| pattern.into()).into_iter().collect();
    };
    let (folder, start) = (parent(before), file_name(before));
    let (end, after) = after.split_at(after.find(std::path::is_separator).unwrap_or(after.len()));
    let mut names = probe.list(folder);
    names.retain(|name| name.starts_with(start) && name.ends_with(end));
    let version = |name: &String| {
        name.split(|char: char| !char.is_ascii_digit()).filter_map(leading_number).collect::<Vec<_>>()
    };
    names.sort_by_key(|name| (name != start, std::cmp::Reverse(version(name))));
    names.iter().flat_map(|name| folders(probe, &format!("{folder}/{name}{after}"))).collect()
}

/// Users put links with compilers' names on PATH that lead to a launcher. Each would put a second cache under ours.
pub fn is_launcher_link(path: &Path) -> bool {
    let names = ["kernelfan", "ccache", "sccache", "distcc"];
    let own = || Stamp::of(&env::current_exe().ok()?);
    path.real_path().is_ok_and(|real| names.iter().any(|name| real.ends_with(os::program_file(name))))
        || Stamp::of(path).is_some_and(|file| own().is_some_and(|own| own.is_same_file(file)))
}

impl Toolchains {
    /// Every program called `stem` or `stem-N` on PATH and in the `more` folders, each once.
    pub(crate) fn candidates(&self, stem: &str, more: &[String]) -> Arc<Vec<Candidate>> {
        self.probe(Key::new("candidates").part(stem).list(more), |probe| {
            let on_path = program_folders();
            let others: Vec<_> = more.iter().flat_map(|pattern| folders(probe, pattern)).collect();
            let (mut found, mut real_paths) = (Vec::<Candidate>::new(), Vec::new());
            for folder in on_path.iter().chain(&others) {
                for file in probe.list(folder) {
                    let name = os::program_name(&file);
                    let version =
                        name.strip_prefix(stem).and_then(|rest| rest.strip_prefix('-')?.parse().ok());
                    let path = format!("{folder}/{file}");
                    if (name != stem && version.is_none()) || !probe.is_file(&path) || !is_executable(&path) {
                        continue;
                    }
                    let real = Path::new(&path).real_path().unwrap_or_default();
                    if real_paths.contains(&real) || is_launcher_link(&real) {
                        continue;
                    }
                    real_paths.push(real);
                    let is_default = name == stem
                        && on_path.contains(folder)
                        && !found.iter().any(|other| other.is_default);
                    let named_version = version.or_else(|| leading_number(folder.split_once("llvm-")?.1));
                    found.push(Candidate { path, named_version, is_default });
                }
            }
            found
        })
    }

    /// The program `name` in the project's pixi environment, or else as [`Toolchains::which`] finds it.
    pub(crate) fn pinned_or_on_path(&self, name: &str) -> Option<String> {
        let pinned = self.environments.pinned.as_ref();
        pinned.and_then(|prefix| self.which(&format!("{prefix}/bin/{name}"))).or_else(|| self.which(name))
    }

    /// Whether `path` lies in the project's pixi environment.
    pub(crate) fn is_pinned(&self, path: &str) -> bool {
        self.environments.pinned.as_ref().is_some_and(|prefix| path.starts_with(prefix))
    }

    /// The program that a shell would run for `name`, or else the system's.
    pub fn which(&self, name: &str) -> Option<String> {
        let name = &os::program_file(name);
        if !is_bare_name(name) {
            let path = self.engine.files().root().join(name).components().collect::<std::path::PathBuf>();
            return path.to_str().filter(|path| is_executable(path)).map(path::spell);
        }
        let found = self.probe(Key::new("which").part(name), |probe| {
            let folders = program_folders().into_iter().chain(os::fallback_program_folders());
            folders
                .map(|folder| format!("{folder}/{name}"))
                .find(|path| probe.is_file(path) && is_executable(path) && !is_launcher_link(path.as_ref()))
        });
        (*found).clone()
    }

    /// One of the programs that every system is expected to have.
    pub(crate) fn system_program(&self, name: &str) -> Result<String, Problem> {
        self.which(name).ok_or_else(|| {
            Problem::missing(format!("`{name}` is not installed"), "install it, or put it on PATH")
        })
    }

    /// The `programs`, the libraries that they load, and the further `files`, by content.
    pub fn tools<'a>(
        &self,
        programs: impl IntoIterator<Item = &'a String>,
        files: &[String],
    ) -> Result<Inputs, Problem> {
        let mut all = files.to_vec();
        for program in programs {
            all.extend_from_slice(&self.program_files(program)?);
        }
        Ok(self.engine.files().contents(&all))
    }

    /// Whether `compiler` is a script, or any other program that is not known to be a compiler's own driver.
    /// A wrapper may read any file and any variable.
    pub fn is_wrapper(&self, compiler: &str) -> bool {
        *self.probe(Key::new("is wrapper").part(compiler), |probe| {
            let real = path::spell(Path::new(compiler).real_path().unwrap_or_default());
            let Some(bytes) = probe.read(compiler) else { return false };
            let is_marked =
                DRIVER_MARKS.iter().any(|mark| memchr::memmem::find(&bytes, mark.as_bytes()).is_some());
            !(is_binary(&bytes) && (is_marked || DRIVER_NAMES.contains(&os::program_name(file_name(&real)))))
        })
    }

    /// The marker to add to a job's tools so that it is traced, if any of these `compilers` is a wrapper.
    pub(crate) fn tracing_for<'a>(&self, compilers: impl IntoIterator<Item = &'a String>) -> Option<String> {
        compilers.into_iter().any(|compiler| self.is_wrapper(compiler)).then(|| TRACED.into())
    }

    /// Runs a compiler to ask it something.
    pub fn ask(&self, probe: &mut Probe, command: Vec<String>) -> Result<Outcome, Problem> {
        let host = command.windows(2).filter(|pair| pair[0] == "-ccbin").map(|pair| &pair[1]);
        let traced = self.tracing_for([&command[0]].into_iter().chain(host));
        let tools = self.tools(&command[..1], traced.as_slice()).inspect_err(|_| probe.forget())?;
        let job = Job::new(Role::Probe, vec![command], tools, classify::answer);
        let outcome = run_probe_job(probe, Job { environment: self.environment.clone(), ..job });
        match classify::problem_of(&outcome.ending) {
            Some(problem) if !outcome.is_reusable() => Err(problem),
            _ => Ok(outcome),
        }
    }

    fn program_files(&self, program: &str) -> Result<Arc<Vec<String>>, Problem> {
        let lister =
            SystemCommand::list_libraries().map(|lister| self.system_program(lister.program)).transpose()?;
        Ok(self.probe(Key::new("parts").part(program), |probe| {
            probe.depend_on(program);
            let mut start = [0; 4];
            let file = std::fs::File::open(self.engine.files().root().join(program));
            let _ = file.and_then(|mut file| file.read_exact(&mut start));
            let others = if is_binary(&start) {
                loaded_by(probe, lister.as_deref(), program)
            } else {
                vec![TRACED.into()]
            };
            [vec![program.into()], others].concat()
        }))
    }
}

fn is_binary(file: &[u8]) -> bool {
    BINARY_STARTS.iter().any(|start| file.starts_with(start))
}

/// The project's path is normally removed from messages. A toolchain inside the project needs it
/// kept, to be recognized.
fn run_probe_job(probe: &mut Probe, job: Job) -> Outcome {
    let project = path::join(&path::spell(probe.engine().files().root()), "");
    let keeps_paths = job.commands[0].iter().any(|word| word.contains(&project));
    let mut outcome = probe.run(Job { keeps_paths, ..job });
    for scratch in path::spellings(&path::join(SCRATCH, "")) {
        outcome.log = outcome.log.replace(&scratch, "");
    }
    outcome
}

fn loaded_by(probe: &mut Probe, lister: Option<&str>, program: &str) -> Vec<String> {
    let real = path::spell(Path::new(program).real_path().unwrap_or_default());
    let (listed, beside) = match lister {
        Some(lister) => {
            let command = vec![lister.into(), program.into()];
            let job = Job::new(Role::Probe, vec![command], Inputs::default(), classify::answer);
            let log = run_probe_job(probe, job).log;
            let listed = os::listed_libraries(&log).map(|(name, path)| (name.into(), path.map(Into::into)));
            (listed.collect(), format!("{}/lib", parent(parent(&real))))
        }
        None => (os::imported_libraries(program), parent(&real).into()),
    };
    os::LIBRARY_INDEX.inspect(|index| probe.depend_on(index));
    let mut libraries = Vec::new();
    for (name, path) in listed {
        if IRRELEVANT_LIBRARIES.iter().any(|library| name.contains(library)) {
            continue;
        }
        // A new copy in any of these would be loaded instead.
        for folder in library_folders().iter().chain([&beside]) {
            probe.is_file(&format!("{folder}/{name}"));
        }
        libraries.extend(path);
    }
    libraries
}
