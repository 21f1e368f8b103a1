//! `kernelfan COMPILER ARGS…`.

pub(crate) mod calls;
pub(crate) mod cmake;
pub(crate) mod freshness;
pub(crate) mod matrix;
pub(crate) mod slots;
