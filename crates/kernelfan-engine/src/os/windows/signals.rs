//! The exceptions that end compilers, and the console's events that ask kernelfan to end.

use windows_sys::Win32::Foundation::{
    STATUS_ACCESS_VIOLATION, STATUS_CONTROL_C_EXIT, STATUS_ILLEGAL_INSTRUCTION,
    STATUS_INTEGER_DIVIDE_BY_ZERO, STATUS_NO_MEMORY, STATUS_STACK_BUFFER_OVERRUN, STATUS_STACK_OVERFLOW,
};

use crate::os::Signal;
use crate::os::programs::signal;

/// The exceptions that are known to kill compilers.
pub const SIGNALS: [Signal; 7] = [
    signal(STATUS_CONTROL_C_EXIT, "CONTROL_C_EXIT", "0xC000013A", false),
    signal(STATUS_NO_MEMORY, "NO_MEMORY", "0xC0000017", false),
    signal(STATUS_ACCESS_VIOLATION, "ACCESS_VIOLATION", "0xC0000005", true),
    signal(STATUS_ILLEGAL_INSTRUCTION, "ILLEGAL_INSTRUCTION", "0xC000001D", true),
    signal(STATUS_INTEGER_DIVIDE_BY_ZERO, "INTEGER_DIVIDE_BY_ZERO", "0xC0000094", true),
    signal(STATUS_STACK_OVERFLOW, "STACK_OVERFLOW", "0xC00000FD", true),
    signal(STATUS_STACK_BUFFER_OVERRUN, "STACK_BUFFER_OVERRUN", "0xC0000409", true),
];

/// Calls `react`, on a thread of its own, for Ctrl-C, for Ctrl-Break and when the console closes.
#[cfg(feature = "signals")]
pub fn on_termination(react: impl Fn() + Send + Sync + 'static) -> std::io::Result<()> {
    static REACTION: std::sync::OnceLock<Box<dyn Fn() + Send + Sync>> = std::sync::OnceLock::new();
    extern "system" fn handle(_event: u32) -> windows_sys::core::BOOL {
        REACTION.get().map(|react| react()).is_some().into()
    }
    REACTION.get_or_init(|| Box::new(react));
    // SAFETY: the handler is a function, and so lives as long as the process.
    super::check(unsafe { windows_sys::Win32::System::Console::SetConsoleCtrlHandler(Some(handle), 1) })
}
