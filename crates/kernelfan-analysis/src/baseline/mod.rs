//! Follows a baseline's functions through changes of their names.

pub mod matching;
pub(crate) mod names;
