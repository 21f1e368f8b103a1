//! Matches a baseline's functions with a build's, even if their names have changed.

pub mod matching;
pub(crate) mod names;
