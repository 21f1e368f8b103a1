//! Where the system keeps programs and shared libraries, and the programs of its own that jobs rely on.

use std::env;

/// Prefixes that hold the system itself, and so are no toolchain's own folder.
pub(crate) const SYSTEM_PREFIXES: [&str; 3] = ["/", "/usr", "/usr/local"];
/// These only say where programs and libraries are. They are passed on to jobs, and the files that they lead to are
/// in the key in their place.
pub(crate) const LOCATING_VARIABLES: [&str; 2] = ["PATH", "LD_LIBRARY_PATH"];
/// Has glibc's malloc ask for huge pages. Compilers then take fewer page faults, and write the same bytes.
pub(crate) const COMPILER_TUNING: (&str, &str) = ("GLIBC_TUNABLES", "glibc.malloc.hugetlb=1");
/// Where the system's own programs are when `PATH` leaves them out.
pub const FALLBACK_PROGRAM_FOLDERS: [&str; 2] = ["/usr/bin", "/bin"];
/// Where pip puts packages, below an environment's folder.
pub const PYTHON_PACKAGES: &str = "lib/python3*/site-packages";
/// The file that changes when a shared library is installed or removed.
pub const LIBRARY_INDEX: &str = "/etc/ld.so.cache";
/// A name for a process's working folder that is the same in every checkout.
pub const WORKING_FOLDER_ALIAS: &str = "/proc/self/cwd";

/// The absolute folders on `PATH`.
pub fn program_folders() -> Vec<String> {
    folders_in(LOCATING_VARIABLES[0])
}

/// The absolute folders in which the loader looks for shared libraries before it asks the system.
pub fn library_folders() -> Vec<String> {
    folders_in(LOCATING_VARIABLES[1])
}

fn folders_in(variable: &str) -> Vec<String> {
    let value = env::var_os(variable).unwrap_or_default();
    let folders = env::split_paths(&value).filter(|folder| folder.is_absolute());
    folders.filter_map(|folder| folder.components().as_path().to_str().map(Into::into)).collect()
}

/// A call of one of the system's programs. The caller finds `program`, and adds the last arguments.
pub struct SystemCommand {
    /// The name to look for.
    pub program: &'static str,
    /// The first arguments.
    pub arguments: Vec<String>,
}

impl SystemCommand {
    /// Applies substitutions, written as `s/old/new/`, to the file that is named next.
    pub fn edit_in_place(script: &str) -> Self {
        Self { program: "sed", arguments: vec!["-i".into(), script.into()] }
    }

    /// Runs the command that follows so that it takes [`WORKING_FOLDER_ALIAS`] for its folder's name.
    pub fn hide_working_folder() -> Self {
        Self { program: "env", arguments: vec![format!("PWD={WORKING_FOLDER_ALIAS}")] }
    }

    /// Prints the shared libraries of the program that is named next, for [`listed_libraries`].
    pub fn list_libraries() -> Self {
        Self { program: "ldd", arguments: Vec::new() }
    }
}

/// Each library in the output of [`SystemCommand::list_libraries`]: its name, and its path if it was found.
pub fn listed_libraries(output: &str) -> impl Iterator<Item = (&str, Option<&str>)> {
    let lines = output.lines().filter_map(|line| line.trim().split_once(" => "));
    lines.map(|(name, rest)| (name, rest.rsplit_once(" (").map(|(path, _)| path)))
}

/// The program and arguments that have the system's shell run `line`, and stop at the first command that fails.
pub fn shell_words(line: &str) -> [&str; 3] {
    ["sh", "-ec", line]
}

/// The line that these words have a shell run, if they do.
pub fn shell_line(words: &[String]) -> Option<&str> {
    let [shell, options, line] = words else { return None };
    (shell.ends_with("sh") && options.starts_with('-') && options.ends_with('c')).then_some(line)
}

/// A command that has the system's shell run `line`.
pub fn shell_command(line: &str) -> std::process::Command {
    let mut shell = std::process::Command::new("sh");
    shell.args(["-c", line]);
    shell
}
