//! The manual's examples work.

pub(crate) mod examples;
pub(crate) mod recipes;
pub(crate) mod rust;
