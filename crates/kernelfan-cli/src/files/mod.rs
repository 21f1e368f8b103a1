//! The output files that command-line flags name, and what they may replace.

pub(crate) mod compile_commands;
pub(crate) mod destination;
pub(crate) mod json_file;
pub(crate) mod saved_code;
