//! One file for each command, and the parts that only they use.

pub(crate) mod analyze;
pub(crate) mod build;
pub(crate) mod cache;
pub(crate) mod devices;
pub(crate) mod disasm;
pub(crate) mod doctor;
pub(crate) mod explain;
pub(crate) mod explain_call;
mod figure_table;
pub(crate) mod generations;
pub(crate) mod init;
pub(crate) mod launcher;
pub(crate) mod package;
pub(crate) mod pixi;
pub(crate) mod profile;
pub(crate) mod ranking;
pub(crate) mod samples;
pub(crate) mod targets;
pub(crate) mod verify;
