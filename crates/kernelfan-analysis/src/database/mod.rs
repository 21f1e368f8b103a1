//! Reads a `compile_commands.json`, and writes the manifest that builds the same code.

pub mod archs;
pub mod entries;
pub(crate) mod kernel_keys;
pub mod manifest_text;
pub(crate) mod portable_paths;
pub mod staleness;
pub(crate) mod windows_command;
