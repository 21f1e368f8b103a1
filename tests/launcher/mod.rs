//! `kernelfan COMPILER ARGS…`.

mod big_builds;
mod build_systems;
pub(crate) mod calls;
pub(crate) mod cmake;
mod explaining;
mod folders;
pub(crate) mod freshness;
mod host_code;
pub(crate) mod matrix;
pub(crate) mod shaders;
pub(crate) mod slots;
