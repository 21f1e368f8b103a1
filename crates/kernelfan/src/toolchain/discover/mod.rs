//! Finds this machine's compilers and libraries, and asks them what they can do and where they look for files.

pub(super) mod clang;
pub(super) mod cuda_toolkit;
pub(super) mod environments;
pub(super) mod flags;
pub(super) mod host_compiler;
mod msvc;
pub(super) mod programs;
pub(super) mod rocm;
pub(super) mod search_path;
