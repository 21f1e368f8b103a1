//! What the command prints, writes and leaves behind.

pub(crate) mod bad_input;
pub(crate) mod commands;
pub(crate) mod failures;
pub(crate) mod leftovers;
pub(crate) mod lost_files;
pub(crate) mod messages;
pub(crate) mod outputs;
pub(crate) mod packages;
pub(crate) mod pipelines;
pub(crate) mod scheduling;
pub(crate) mod signals;
pub(crate) mod streams;
pub(crate) mod watching;
