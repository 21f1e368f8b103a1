//! The system's own programs that jobs rely on.

use std::env;

use super::{SYSTEM, System, program_name};
use crate::path::{file_name, spell};

/// A name for a process's working folder that is the same in every checkout.
pub const WORKING_FOLDER_ALIAS: &str = "/proc/self/cwd";

/// A signal, or on Windows an exception, that ends a process.
pub struct Signal {
    /// Its number in an exit status.
    pub number: i32,
    /// Such as `SIGKILL`.
    pub name: &'static str,
    /// The words in which a compiler's driver reports it for one of its children.
    pub description: &'static str,
    /// Whether it indicates a bug in the process itself.
    pub is_fault: bool,
}

pub(super) const fn signal(
    number: i32,
    name: &'static str,
    description: &'static str,
    is_fault: bool,
) -> Signal {
    Signal { number, name, description, is_fault }
}

/// The absolute folders on `PATH`.
pub fn program_folders() -> Vec<String> {
    folders_in("PATH")
}

pub(super) fn folders_in(variable: &str) -> Vec<String> {
    let value = env::var_os(variable).unwrap_or_default();
    let folders = env::split_paths(&value).filter(|folder| folder.is_absolute());
    folders.filter_map(|folder| folder.components().as_path().to_str().map(spell)).collect()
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

    /// Runs the command that follows so that it takes [`WORKING_FOLDER_ALIAS`] for its folder's name. Only Linux can.
    pub fn hide_working_folder() -> Option<Self> {
        let arguments = vec![format!("PWD={WORKING_FOLDER_ALIAS}")];
        (SYSTEM == System::Linux).then_some(Self { program: "env", arguments })
    }

    /// Prints the shared libraries of the program that is named next, for [`listed_libraries`]. A system without
    /// such a program has [`imported_libraries`](super::imported_libraries).
    pub fn list_libraries() -> Option<Self> {
        (SYSTEM == System::Linux).then_some(Self { program: "ldd", arguments: Vec::new() })
    }
}

/// Each library in the output of [`SystemCommand::list_libraries`]: its name, and its path if it was found.
pub fn listed_libraries(output: &str) -> impl Iterator<Item = (&str, Option<&str>)> {
    let lines = output.lines().filter_map(|line| line.trim().split_once(" => "));
    lines.map(|(name, rest)| (name, rest.rsplit_once(" (").map(|(path, _)| path)))
}

/// The command line that these words pass to a shell, if they call one.
pub fn shell_line(words: &[String]) -> Option<&str> {
    let [shell, options, line] = words else { return None };
    let is_posix = program_name(shell).ends_with("sh") && options.starts_with('-') && options.ends_with('c');
    (is_posix || is_cmd(shell) && options.eq_ignore_ascii_case("/c")).then_some(line)
}

pub(super) fn is_cmd(program: &str) -> bool {
    program_name(file_name(program)).eq_ignore_ascii_case("cmd")
}
