//! Where the system keeps programs and shared libraries, and its shell.

use std::borrow::Cow;
use std::process::Command;

use crate::os::programs::folders_in;

/// Prefixes that hold the system itself, and so are no toolchain's own folder.
pub(crate) const SYSTEM_PREFIXES: &[&str] = &["/", "/usr", "/usr/local"];
/// These only say where programs and libraries are. They are passed on to jobs, and the key has the files that are
/// found through them instead of their values.
pub(crate) const LOCATING_VARIABLES: [&str; 2] = ["PATH", "LD_LIBRARY_PATH"];
/// Where pip puts packages, below an environment's folder.
pub const PYTHON_PACKAGES: &str = "lib/python3*/site-packages";
/// The file that changes when a shared library is installed or removed.
pub const LIBRARY_INDEX: Option<&str> = Some("/etc/ld.so.cache");

/// Where the system's own programs are when `PATH` leaves them out.
pub fn fallback_program_folders() -> Vec<String> {
    vec!["/usr/bin".into(), "/bin".into()]
}

/// The absolute folders in which the loader looks for shared libraries before it asks the system.
pub fn library_folders() -> Vec<String> {
    folders_in(LOCATING_VARIABLES[1])
}

/// The file that a command means by `program`.
pub fn program_file(program: &str) -> String {
    program.into()
}

/// Undoes [`program_file`].
pub fn program_name(file: &str) -> &str {
    file
}

/// The shared libraries of `program`, as [`listed_libraries`](crate::os::listed_libraries) gives them. On macOS they
/// are not known.
pub fn imported_libraries(_program: &str) -> Vec<(String, Option<String>)> {
    Vec::new()
}

/// The path of a program of Visual Studio's, and the folders of the headers that go with it.
pub fn microsoft_tool(_name: &str) -> Option<(String, Vec<String>)> {
    None
}

/// The program and arguments that have the system's shell run `line`, and stop at the first command that fails.
pub fn shell_words(line: &str) -> [&str; 3] {
    ["sh", "-ec", line]
}

/// A command that has the system's shell run `line`.
pub fn shell_command(line: &str) -> Command {
    let mut shell = Command::new("sh");
    shell.args(["-c", line]);
    shell
}

/// `word` as one argument for that shell.
pub fn quoted(word: &str) -> Cow<'_, str> {
    shlex::try_quote(word).unwrap_or(word.into())
}
