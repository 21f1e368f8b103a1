//! The files that flags ask for, and what they may replace.

pub(crate) mod compile_commands;
pub(crate) mod destination;
pub(crate) mod json_file;
pub(crate) mod saved_code;
