//! A result is reused only while all that it depends on is unchanged.

pub(crate) mod damage;
pub(crate) mod flag_inputs;
pub(crate) mod random_edits;
pub(crate) mod real_headers;
pub(crate) mod reproducing;
pub(crate) mod reuse;
pub(crate) mod toolchain_changes;
pub(crate) mod traced;
pub(crate) mod upkeep;
pub(crate) mod wrappers;
