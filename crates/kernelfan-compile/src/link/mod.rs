//! Makes bundles and libraries of the outputs of compiles.

pub(crate) mod bundlers;
pub(crate) mod host_library;
