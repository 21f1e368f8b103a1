//! All that differs between operating systems: processes, signals, file identity, memory, file modes, and the
//! system's own programs. No other module names a system call or a system's tool.
//!
//! `unix` and `windows` each give the same names, and the files beside them hold what both share.

mod files;
mod programs;
mod stamp;
mod temporary;
#[cfg(unix)]
mod unix;
#[cfg(windows)]
mod windows;

pub use files::replace_file;
pub use programs::{
    Signal, SystemCommand, WORKING_FOLDER_ALIAS, listed_libraries, program_folders, shell_line,
};
pub use stamp::Stamp;
pub(crate) use stamp::{FileIdentity, FileTime};
pub(crate) use system::files::is_resource_exhaustion;
pub use system::files::{
    LONGEST_PATH, NULL_DEVICE, OpenFolder, create_new, file_name_error, is_executable, is_open_stream,
    make_executable, open_file_limit, set_folder_time, symlink, user_cache_folder,
};
pub use system::process::{ProcessGroup, ancestors, boot_id, end_children_with_this_process, exec_program};
pub(crate) use system::process::{host_name, is_suspended, job_command, run};
pub use system::programs::{
    LIBRARY_INDEX, PYTHON_PACKAGES, fallback_program_folders, imported_libraries, library_folders,
    microsoft_tool, program_file, program_name, quoted, shell_command, shell_words,
};
pub(crate) use system::programs::{LOCATING_VARIABLES, SYSTEM_PREFIXES};
pub use system::signals::SIGNALS;
#[cfg(feature = "signals")]
pub use system::signals::on_termination;
pub(crate) use system::{memory, scratch_folder, set_held_tokens};
pub use temporary::{TemporaryFolder, exit_at_once, uninterrupted};
#[cfg(unix)]
use unix as system;
#[cfg(windows)]
use windows as system;

/// The systems that toolchains are laid out for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum System {
    /// Also any other Unix.
    Linux,
    /// No GPU vendor has a compiler for it.
    MacOs,
    /// It has drive letters and two kinds of slash, and ignores letter case.
    Windows,
}

/// The one that this process runs on.
pub const SYSTEM: System = match () {
    _ if cfg!(windows) => System::Windows,
    _ if cfg!(target_os = "macos") => System::MacOs,
    _ => System::Linux,
};
