//! What all tests share.

pub(crate) mod project;
#[cfg(target_os = "linux")]
pub(crate) mod servers;
pub(crate) mod tools;
