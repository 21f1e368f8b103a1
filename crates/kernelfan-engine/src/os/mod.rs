//! All that differs between operating systems: processes, signals, file identity, memory, file modes, and the
//! system's own programs. No other module names a system call or a Unix tool. Today there is only the Unix side.

mod files;
mod guardian;
pub(crate) mod memory;
mod process;
mod programs;
mod signals;
mod stamp;
mod temporary;

pub(crate) use files::is_shortage;
pub use files::{
    NULL_DEVICE, create_new, is_executable, is_open_stream, make_executable, open_file_limit, replace_file,
    symlink,
};
pub(crate) use guardian::{owe_tokens, scratch_folder};
pub use process::{ProcessGroup, become_program};
pub(crate) use process::{host_name, is_suspended, run};
pub(crate) use programs::{COMPILER_TUNING, LOCATING_VARIABLES, SYSTEM_PREFIXES};
pub use programs::{
    FALLBACK_PROGRAM_FOLDERS, LIBRARY_INDEX, PYTHON_PACKAGES, SystemCommand, WORKING_FOLDER_ALIAS,
    library_folders, listed_libraries, program_folders, shell_command, shell_line, shell_words,
};
#[cfg(feature = "signals")]
pub use signals::on_termination;
pub use signals::{SIGNALS, Signal};
pub use stamp::Stamp;
pub(crate) use stamp::{FileIdentity, FileTime};
pub use temporary::{TemporaryFolder, exit_at_once, uninterrupted};
