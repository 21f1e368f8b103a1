//! Finds this machine's compilers and libraries, and asks them what they can do and where they look for files.

pub(crate) mod clang;
pub(crate) mod cuda_toolkit;
pub(crate) mod environments;
mod generator;
pub(crate) mod host_compiler;
mod msvc;
pub mod programs;
pub(crate) mod rocm;
pub mod search_path;
pub(crate) mod system_hints;
