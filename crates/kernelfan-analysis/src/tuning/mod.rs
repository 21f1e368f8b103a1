//! Parses the vendors' listings into one form, and finds blocks, loops and live registers in that.

pub(crate) mod amd_operands;
pub mod amd_text;
pub mod code;
pub(crate) mod flow;
pub mod function_listing;
pub mod listing;
pub mod liveness;
pub mod nvidia_text;
