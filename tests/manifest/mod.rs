//! What `targets.toml` can say.

pub(crate) mod generating;
pub(crate) mod planning;
pub(crate) mod sources;
pub(crate) mod target_lists;
