//! `kernelfan COMPILER ARGS…`, and links to kernelfan that have a compiler's name. A signal ends it as it would end the
//! compiler.

use std::ffi::OsString;
use std::io::Write;
use std::path::Path;
use std::process::{Command, ExitCode};

use clap::CommandFactory;
use kernelfan::Launched;
use kernelfan::internal::call::{DISABLE, Driver, STARTED, is_own_link, next_program};
use kernelfan_engine::os;
use kernelfan_engine::path::is_bare_name;

use crate::args::Cli;

const OWN_NAME: &str = "kernelfan";
/// What a shell exits with when it cannot start a command.
const NOT_FOUND: u8 = 127;

/// Runs the command in `arguments`, which start with this program's own name, if they are another program's.
pub(crate) fn run(arguments: &[OsString]) -> Option<ExitCode> {
    let is_compiler = |word: &OsString| Driver::of(&word.to_string_lossy()).is_some();
    let is_own = |word: &OsString| Path::new(word).file_stem().is_some_and(|name| name == OWN_NAME);
    // A project and its parent may both add the launcher.
    let start = if is_compiler(arguments.first()?) {
        0
    } else {
        1 + arguments[1..].iter().take_while(|word| is_own(word)).count()
    };
    let mut command = arguments[start..].to_vec();
    let name = command.first()?.to_string_lossy().into_owned();
    if name.starts_with('-') || !is_compiler(&command[0]) && !is_other_program(&name) {
        return None;
    }
    let is_link = start == 0 || is_own_link(&name);
    if is_link {
        let Some(next) = next_program(&name) else {
            let _ = writeln!(
                std::io::stderr(),
                "kernelfan: {name} is a link to kernelfan, and PATH has no other program of that name"
            );
            return Some(NOT_FOUND.into());
        };
        command[0] = next.into();
    }
    // After a panic in kernelfan the plain compiler runs, so the panic is only logged.
    std::panic::set_hook(Box::new(|panic| log::debug!("{panic}")));
    if let Launched::Ended { stdout, stderr, status } = kernelfan::launch(&command) {
        let _ = std::io::stdout().write_all(stdout.as_bytes());
        let _ = std::io::stderr().write_all(stderr.as_bytes());
        return Some(status.into());
    }
    let mut plain = Command::new(&command[0]);
    // nvcc may find a link in place of its host compiler, and gives that only temporary files.
    plain.args(&command[1..]).envs(Path::new(&name).ends_with("nvcc").then_some((DISABLE, "1")));
    // The next program may be a wrapper that also looks on PATH, and finds this link again.
    let started = || format!("{}\n{}", std::env::var(STARTED).unwrap_or_default(), command[0].display());
    plain.envs(is_link.then(|| (STARTED, started())));
    let error = os::exec_program(&mut plain);
    let _ = writeln!(std::io::stderr(), "kernelfan: cannot run {}: {error}", command[0].display());
    Some(NOT_FOUND.into())
}

/// kernelfan's own commands come first, and a name that is neither is taken for a typo of one.
fn is_other_program(name: &str) -> bool {
    if !is_bare_name(name) {
        return os::is_executable(name);
    }
    let is_on_path = || {
        os::program_folders()
            .iter()
            .any(|folder| os::is_executable(format!("{folder}/{}", os::program_file(name))))
    };
    name != "help" && Cli::command().find_subcommand(name).is_none() && is_on_path()
}
