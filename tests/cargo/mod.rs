//! The library, in build.rs and in an xtask.

pub(crate) mod build_scripts;
pub(crate) mod finding_code;
pub(crate) mod library;
pub(crate) mod prebuilt;
