//! The signals that end compilers, and those that ask kernelfan to end.

use crate::os::Signal;
use crate::os::programs::signal;

/// The signals that are known to kill compilers.
pub const SIGNALS: [Signal; 10] = [
    signal(libc::SIGHUP, "SIGHUP", "Hangup", false),
    signal(libc::SIGINT, "SIGINT", "Interrupt", false),
    signal(libc::SIGILL, "SIGILL", "Illegal instruction", true),
    signal(libc::SIGTRAP, "SIGTRAP", "Trace/breakpoint trap", true),
    signal(libc::SIGABRT, "SIGABRT", "Aborted", true),
    signal(libc::SIGBUS, "SIGBUS", "Bus error", true),
    signal(libc::SIGFPE, "SIGFPE", "Floating point exception", true),
    signal(libc::SIGKILL, "SIGKILL", "Killed", false),
    signal(libc::SIGSEGV, "SIGSEGV", "Segmentation fault", true),
    signal(libc::SIGTERM, "SIGTERM", "Terminated", false),
];

/// Calls `react`, on a thread of its own, for each signal that would otherwise end this process.
#[cfg(feature = "signals")]
pub fn on_termination(react: impl Fn() + Send + 'static) -> std::io::Result<()> {
    let mut signals =
        signal_hook::iterator::Signals::new([libc::SIGINT, libc::SIGTERM, libc::SIGHUP, libc::SIGQUIT])?;
    std::thread::spawn(move || signals.forever().for_each(|_| react()));
    Ok(())
}
