//! A tiny project made from strings, and what a run of `kernelfan` in it gave.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Output, Stdio};
use std::time::{Duration, Instant};

use serde_json::Value;
use tempfile::TempDir;

use super::tools::{
    clang, device_libraries, from_conda_forge, installed, llvm, newer_libraries, system_path,
};

pub(crate) const BINARY: &str = env!("CARGO_BIN_EXE_kernelfan");
/// Stores `VALUE`, which a test defines in some way.
pub(crate) const KERNEL: &str = "__kernel void k(__global int *out) { *out = VALUE; }\n";
pub(crate) const PLAIN: &str = "__kernel void k(__global int *out) { *out = 1; }\n";

/// Most of a small compile is the parsing of the header that the compiler forces on it, which it looks for in the working
/// folder first. So a project with CUDA or HIP gets small ones there, except under `--extended`.
const LIGHT_HEADERS: [(&str, &str); 2] = [
    ("cuda_runtime.h", include_str!("../fixtures/light/cuda_runtime.h")),
    (
        "__clang_hip_runtime_wrapper.h",
        concat!(
            "#include \"",
            env!("CARGO_MANIFEST_DIR"),
            "/../../tests/fixtures/light/hip/hip_runtime.h\"\n"
        ),
    ),
];

pub(crate) struct Project {
    /// Holds the project, and beside it the cache and the tests' own files.
    home: TempDir,
    pub(crate) root: PathBuf,
    variables: Vec<(String, String)>,
    /// Its builds start from the warm cache.
    is_warm: bool,
    has_light_headers: bool,
}

impl Project {
    pub(crate) fn new(files: &[(&str, &str)]) -> Self {
        let project = Self { is_warm: true, ..Self::with_empty_cache(files) };
        super::warm_cache::copy_to(&project.beside("cache"));
        project
    }

    /// For a test of the cache's own files, or of how toolchains are found and examined.
    pub(crate) fn cold(self) -> Self {
        fs::remove_dir_all(self.beside("cache")).unwrap();
        Self { is_warm: false, ..self }
    }

    /// For a test of the vendors' own headers, or with a source that needs more than the light ones have.
    pub(crate) fn with_real_headers(self) -> Self {
        LIGHT_HEADERS.iter().for_each(|(name, _)| drop(fs::remove_file(self.path(name))));
        Self { has_light_headers: false, ..self }
    }

    pub(super) fn with_empty_cache(files: &[(&str, &str)]) -> Self {
        let home = tempfile::tempdir().unwrap();
        let (root, has_light_headers) = (home.path().join("project"), !super::is_extended());
        let project = Self { root, home, variables: Vec::new(), is_warm: false, has_light_headers };
        fs::create_dir(&project.root).unwrap();
        fs::create_dir(project.beside("tmp")).unwrap();
        files.iter().for_each(|(path, text)| project.write(path, text));
        project
    }

    /// `k.cl` with this text, for gfx900, with more top-level settings.
    pub(crate) fn with_kernel(source: &str, settings: &str) -> Self {
        Self::new(&[("targets.toml", &manifest(settings)), ("k.cl", source)])
    }

    pub(crate) fn set_variable(&mut self, name: &str, value: impl AsRef<Path>) {
        self.variables.push((name.into(), value.as_ref().display().to_string()));
    }

    pub(crate) fn path(&self, path: &str) -> PathBuf {
        self.root.join(path)
    }

    pub(crate) fn beside(&self, name: &str) -> PathBuf {
        self.home.path().join(name)
    }

    pub(crate) fn write(&self, path: &str, text: impl AsRef<[u8]>) {
        fs::create_dir_all(self.path(path).parent().unwrap()).unwrap();
        fs::write(self.path(path), text).unwrap();
        if self.has_light_headers && (path.ends_with(".cu") || path.ends_with(".hip")) {
            let missing = LIGHT_HEADERS.iter().filter(|(name, _)| !self.path(name).exists());
            missing.for_each(|(name, header)| self.write(name, header));
        }
    }

    pub(crate) fn read(&self, path: &str) -> String {
        fs::read_to_string(self.path(path)).unwrap()
    }

    pub(crate) fn remove(&self, path: &str) {
        fs::remove_file(self.path(path)).unwrap();
    }

    pub(crate) fn edit(&self, path: &str, old: &str, new: &str) {
        assert!(self.read(path).contains(old), "{path} has no {old}");
        self.write(path, self.read(path).replace(old, new));
    }

    #[cfg(unix)]
    pub(crate) fn link(&self, path: &str, target: &str) {
        let _ = fs::remove_file(self.path(path));
        std::os::unix::fs::symlink(target, self.path(path)).unwrap();
    }

    /// Runs a shell command in the project's folder.
    pub(crate) fn shell(&self, script: &str) -> String {
        super::tools::output_of(self.program("sh").args(["-ec", script]))
    }

    /// Puts a script before clang that logs each compile of a kernel and then runs `script`.
    /// There `$HERE` is a folder for notes, `$OUT` the output, and `real` the compile itself.
    pub(crate) fn script_compiler(&mut self, script: &str) {
        let (path, here, clang) = (self.beside("compiler"), self.home.path().display(), clang());
        let text = format!(
            "#!/bin/sh\nHERE={here}\ncase \"$*\" in *.cl\\ -o\\ *) ;; *) exec {clang} \"$@\";; esac\n\
             for OUT; do :; done\necho \"$*\" >> $HERE/compiles\nreal() {{ {clang} \"$@\"; }}\n{script}\nreal \"$@\"\n"
        );
        // Written by a child, since a file that this process has open for writing cannot be run.
        fs::write(self.beside("compiler.text"), text).unwrap();
        self.shell("cp ../compiler.text ../compiler");
        kernelfan_engine::os::make_executable(&path).unwrap();
        self.set_variable("KERNELFAN_CLANG", path);
    }

    /// The arguments of each compile since the last call, under `script_compiler`.
    pub(crate) fn take_compiles(&self) -> Vec<String> {
        let compiles = self.notes("compiles");
        let _ = fs::remove_file(self.beside("compiles"));
        compiles
    }

    /// The lines of a file that a scripted compiler writes.
    pub(crate) fn notes(&self, name: &str) -> Vec<String> {
        fs::read_to_string(self.beside(name)).unwrap_or_default().lines().map(Into::into).collect()
    }

    /// Any program, in the environment that kernelfan gets.
    pub(crate) fn program(&self, program: impl AsRef<Path>) -> Command {
        let mut command = Command::new(program.as_ref());
        command.current_dir(&self.root).env_clear().stdin(Stdio::null());
        if cfg!(target_os = "linux") {
            command.env("PATH", format!("{}:{}", system_path(), installed("cuda/bin").display()));
            // For the tests' shell commands.
            command.envs([
                ("TEST_LLVM19", llvm(19)),
                ("TEST_LLVM22", llvm(22)),
                ("TEST_BITCODE", device_libraries()),
            ]);
            command.envs(from_conda_forge().map(|_| ("HIP_DEVICE_LIB_PATH", newer_libraries())));
        } else {
            let passed = ["SystemRoot", "ComSpec", "PATH", "KERNELFAN_CLANG", "HIP_DEVICE_LIB_PATH"];
            command.envs(passed.iter().filter_map(|name| Some((name, std::env::var_os(name)?))));
            command.env("TMP", self.beside("tmp"));
        }
        command.env("HOME", self.home.path()).env("TMPDIR", self.beside("tmp")).env("KERNELFAN", BINARY);
        command.env("KERNELFAN_CACHE_DIR", self.beside("cache")).envs(self.variables.iter().cloned());
        command
    }

    pub(crate) fn command(&self, arguments: &[&str]) -> Command {
        let mut command = self.program(BINARY);
        command.args(arguments);
        command
    }

    pub(crate) fn spawn(&self, arguments: &[&str]) -> Child {
        self.command(arguments).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap()
    }

    pub(crate) fn run(&self, arguments: &[&str]) -> Run {
        self.command(arguments).output().unwrap().into()
    }

    /// `kernelfan build`, with its report.
    pub(crate) fn build(&self, arguments: &[&str]) -> Run {
        let path = self.beside("report.json");
        let _ = fs::remove_file(&path);
        let run = self.run(&[&["build", "--report", path.to_str().unwrap()], arguments].concat());
        Run {
            report: fs::read(path).map_or(Value::Null, |json| serde_json::from_slice(&json).unwrap()),
            ..run
        }
    }

    /// A build that must succeed.
    #[track_caller]
    pub(crate) fn built(&self) -> Run {
        self.build(&[]).exits(0)
    }

    pub(crate) fn outputs(&self) -> BTreeMap<String, Vec<u8>> {
        files_in(&self.path("target/kernels"))
    }

    /// What a build gives that knows nothing of this project.
    pub(crate) fn clean_outputs(&self) -> BTreeMap<String, Vec<u8>> {
        let out_dir = tempfile::tempdir().unwrap();
        let (cache, mut build) = (tempfile::tempdir().unwrap(), self.command(&["build", "--out-dir"]));
        build.arg(out_dir.path());
        let has_own = |name: &str| self.variables.iter().any(|(own, _)| own.starts_with(name));
        if self.is_warm && !has_own("KERNELFAN_REMOTE_CACHE") {
            super::warm_cache::copy_to(cache.path());
            build.env("KERNELFAN_CACHE_DIR", cache.path());
        } else {
            build.arg("--no-cache");
        }
        let run = Run::from(build.output().unwrap());
        assert!(run.code < 2, "{}", run.text);
        files_in(out_dir.path())
    }

    /// After `change`, a build gives other bytes, the same as a clean one, and `explain` names `input`.
    #[track_caller]
    pub(crate) fn assert_rebuilds(&self, input: &str, change: impl FnOnce()) -> Run {
        self.build(&[]);
        let before = self.outputs();
        change();
        self.run(&["explain"]).exits(0).says("would rebuild").says(input);
        let run = self.built();
        assert!(self.outputs() != before, "the change of {input} made no difference:\n{}", run.text);
        assert!(self.outputs() == self.clean_outputs(), "stale after the change of {input}:\n{}", run.text);
        run
    }
}

pub(crate) fn manifest(settings: &str) -> String {
    let targets = if settings.contains("targets =") { "" } else { "targets = [\"gfx900\"]" };
    format!("{targets}\n{settings}\n[[kernel]]\nsource = \"*.cl\"\n")
}

/// Without kernelfan's own notes.
pub(crate) fn files_in(folder: &Path) -> BTreeMap<String, Vec<u8>> {
    let entries =
        walkdir::WalkDir::new(folder).into_iter().filter_entry(|entry| entry.file_name() != ".kernelfan");
    let files = entries.flatten().filter(|entry| entry.file_type().is_file());
    files
        .filter_map(|file| {
            Some((
                kernelfan_engine::path::spell(file.path().strip_prefix(folder).ok()?),
                fs::read(file.path()).ok()?,
            ))
        })
        .collect()
}

#[track_caller]
pub(crate) fn wait_until(what: &str, mut is_so: impl FnMut() -> bool) {
    let start = Instant::now();
    while !is_so() {
        assert!(start.elapsed() < Duration::from_secs(60), "waited in vain until {what}");
        std::thread::sleep(Duration::from_millis(10));
    }
}

#[cfg(unix)]
pub(crate) fn signal(child: &Child, signal: i32) {
    // SAFETY: the child is ours, and has not been waited for.
    assert_eq!(unsafe { libc::kill(child.id() as i32, signal) }, 0);
}

/// Whether a process that a script noted is still at work.
pub(crate) fn is_running(pid: &str) -> bool {
    fs::read_to_string(format!("/proc/{pid}/stat")).is_ok_and(|stat| !stat.contains(") Z "))
}

pub(crate) struct Run {
    pub(crate) code: i32,
    pub(crate) stdout: String,
    /// Standard output, then standard error.
    pub(crate) text: String,
    pub(crate) report: Value,
}

impl From<Output> for Run {
    fn from(output: Output) -> Self {
        let stdout = String::from_utf8_lossy(&output.stdout).into_owned();
        let text = stdout.clone() + &String::from_utf8_lossy(&output.stderr);
        assert!(!text.contains("panicked at"), "{text}");
        Self { code: output.status.code().unwrap_or(-1), stdout, text, report: Value::Null }
    }
}

impl Run {
    #[track_caller]
    pub(crate) fn exits(self, code: i32) -> Self {
        assert_eq!(self.code, code, "{}", self.text);
        self
    }

    #[track_caller]
    pub(crate) fn says(self, words: &str) -> Self {
        assert!(self.text.contains(words), "expected `{words}` in:\n{}", self.text);
        self
    }

    #[track_caller]
    pub(crate) fn says_times(self, words: &str, times: usize) -> Self {
        assert_eq!(self.text.matches(words).count(), times, "`{words}` in:\n{}", self.text);
        self
    }

    #[track_caller]
    pub(crate) fn compiles(self, count: u64) -> Self {
        assert_eq!(self.report["compiles"], count, "{}\n{:?}", self.text, self.column("reason"));
        self
    }

    pub(crate) fn json(&self) -> Value {
        serde_json::from_str(&self.stdout).unwrap_or_else(|error| panic!("{error} in:\n{}", self.text))
    }

    pub(crate) fn units(&self) -> &[Value] {
        self.report["units"].as_array().unwrap_or_else(|| panic!("no report:\n{}", self.text))
    }

    /// How many jobs of this role the build ran. The units of one compile all list its jobs.
    pub(crate) fn jobs(&self, role: &str) -> usize {
        let role = serde_json::from_value::<kernelfan::Role>(role.into()).unwrap().to_string();
        let jobs = self.units().iter().flat_map(|unit| unit["jobs"].as_array().unwrap());
        jobs.filter(|job| job["role"] == role).map(Value::to_string).collect::<BTreeSet<_>>().len()
    }

    /// One text field of every unit.
    pub(crate) fn column(&self, field: &str) -> Vec<&str> {
        self.units().iter().map(|unit| unit[field].as_str().unwrap_or("null")).collect()
    }

    /// Each unit's plain commands, run by hand, write the bytes that the build did.
    #[track_caller]
    pub(crate) fn assert_commands_reproduce(&self, project: &Project) {
        Self::assert_reproduce(self.units(), project);
    }

    /// The same for a host object, whose units all have one command.
    #[track_caller]
    pub(crate) fn assert_first_command_reproduces(&self, project: &Project) {
        assert!(self.units()[0]["output"].is_string());
        Self::assert_reproduce(&self.units()[..1], project);
    }

    #[track_caller]
    fn assert_reproduce(units: &[Value], project: &Project) {
        for unit in units.iter().filter(|unit| unit["output"].is_string()) {
            let path = project.path(unit["output"].as_str().unwrap());
            let built = fs::read(&path).unwrap();
            fs::remove_file(&path).unwrap();
            for command in unit["commands"].as_array().unwrap_or(&vec![unit["command"].clone()]) {
                let words = strings(command);
                super::tools::output_of(project.program(words[0]).args(&words[1..]));
            }
            assert!(fs::read(&path).unwrap() == built, "other bytes from the command of {unit:#}");
        }
    }
}

pub(crate) fn strings(list: &Value) -> Vec<&str> {
    list.as_array().unwrap().iter().map(|item| item.as_str().unwrap()).collect()
}
