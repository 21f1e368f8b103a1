//! Linux and macOS.

pub(super) mod files;
mod guardian;
pub(crate) mod memory;
pub(super) mod process;
pub(super) mod programs;
pub(super) mod signals;
pub(super) mod stamp;

pub(crate) use guardian::{owe_tokens, scratch_folder};
