//! Linux and macOS.

mod cleanup_process;
pub(super) mod files;
pub(crate) mod memory;
pub(super) mod process;
pub(super) mod programs;
pub(super) mod signals;
pub(super) mod stamp;
#[cfg_attr(
    not(all(target_os = "linux", any(target_arch = "x86_64", target_arch = "aarch64"))),
    path = "no_trace.rs"
)]
mod trace;

pub(crate) use cleanup_process::{scratch_folder, set_held_tokens};
