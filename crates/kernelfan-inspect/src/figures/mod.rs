//! A function's figures, and the limits that they are checked against.

pub(crate) mod budget;
pub(crate) mod condition;
pub(crate) mod figure;
pub(crate) mod launch;
