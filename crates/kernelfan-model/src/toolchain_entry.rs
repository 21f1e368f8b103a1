//! A manifest's `[toolchains.NAME]` table.

use crate::{Located, ToolKind};

#[derive(Clone, Debug)]
pub struct ToolchainEntry {
    pub name: String,
    pub kind: ToolKind,
    pub path: Option<String>,
    pub device_libs: Option<String>,
    pub host_compiler: Option<Located<String>>,
    /// The names of the variables that are passed on to its programs.
    pub env: Vec<String>,
}
