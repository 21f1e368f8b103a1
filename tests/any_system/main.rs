//! The end-to-end tests that need only a clang and AMD's device libraries. Elsewhere than on Linux, `KERNELFAN_CLANG` and
//! `HIP_DEVICE_LIB_PATH` name those, unless they are found.

#[allow(dead_code, unused_imports, reason = "the other test program uses the rest")]
#[path = "../support/mod.rs"]
mod support;

mod everyday;
mod freshness;
#[cfg(windows)]
mod windows;
