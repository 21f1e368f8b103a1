//! The shared cache and remote execution.

pub(crate) mod aws_credentials;
pub(crate) mod execution;
pub(crate) mod shared_cache;
