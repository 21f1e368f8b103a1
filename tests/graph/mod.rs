//! Steps save work, and give the plain commands' bytes.

pub(crate) mod bitcode_split;
pub(crate) mod incremental;
pub(crate) mod linking;
pub(crate) mod objects;
pub(crate) mod reach;
pub(crate) mod shortcuts;
