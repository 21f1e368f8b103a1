//! `kernelfan COMPILER ARGS…`. It prints nothing of its own unless a recheck fails, and a signal ends it as it would end the compiler.

use std::ffi::OsString;
use std::io::Write;
use std::path::Path;
use std::process::{Command, ExitCode};

use kernelfan::Launched;
use kernelfan_engine::os;

/// A bare name starts a compiler's command if one of these is among its words. Any other is a subcommand, or a typo.
const COMPILERS: [&str; 12] = [
    "nvcc",
    "hipcc",
    "clang",
    "clang++",
    "amdclang",
    "amdclang++",
    "gcc",
    "g++",
    "cc",
    "c++",
    "ccache",
    "sccache",
];
/// What a shell exits with when it cannot start a command.
const NOT_FOUND: u8 = 127;

/// Runs the command in `arguments`, if they are a compiler's.
pub(crate) fn run(arguments: &[OsString]) -> Option<ExitCode> {
    let (program, rest) = arguments.split_first()?;
    let name = Path::new(program).file_name()?.to_string_lossy();
    let is_compiler = os::program_name(&name).split('-').any(|word| COMPILERS.contains(&word));
    let is_path = *name != **program && os::is_executable(program);
    if program.to_string_lossy().starts_with('-') || !is_compiler && !is_path {
        return None;
    }
    // After a panic in kernelfan the plain compiler runs, so the panic is only logged.
    std::panic::set_hook(Box::new(|panic| log::debug!("{panic}")));
    match kernelfan::launch(arguments) {
        Launched::Compiled(messages) => {
            let _ = std::io::stderr().write_all(messages.as_bytes());
            return Some(ExitCode::SUCCESS);
        }
        Launched::Differs(message) => {
            let _ = writeln!(std::io::stderr(), "kernelfan: error: {message}");
            return Some(ExitCode::FAILURE);
        }
        _ => {}
    }
    let error = os::exec_program(Command::new(program).args(rest));
    let _ = writeln!(std::io::stderr(), "kernelfan: cannot run {}: {error}", program.display());
    Some(NOT_FOUND.into())
}
