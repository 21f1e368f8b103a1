//! Reads and writes compilers' command lines.

pub(crate) mod cc1_call;
pub mod flags;
pub(crate) mod source_positions;
pub(crate) mod user_flags;
pub mod words;
