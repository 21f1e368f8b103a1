//! Intel's binaries.

pub(crate) mod binary;
