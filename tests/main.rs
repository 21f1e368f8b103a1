//! Drives the real `kernelfan` with real compilers. `cargo xtask test` installs them.
//! The tests that also run on other systems are in `any_system/`.

#![cfg(target_os = "linux")]

#[allow(dead_code, reason = "the other test program uses the rest")]
mod support;

mod analysis;
mod cache;
mod cargo;
mod cli;
mod graph;
mod launcher;
mod manifest;
mod manual;
mod portability;
mod released;
mod remote;
mod toolchains;
