//! Drives the real `kernelfan` with real compilers. `cargo xtask test` installs them.
//! The tests that also run on other systems are in `any_system.rs`.

#![cfg(target_os = "linux")]

#[allow(dead_code, reason = "the other test program uses the rest")]
mod project;
mod servers;
mod tools;

mod bad_input;
mod building;
mod bundles;
mod cache_damage;
mod cache_upkeep;
mod callees;
mod cargo;
mod catalog;
mod cmake;
mod commands;
mod databases;
mod devices;
mod disassembly;
mod failures;
mod figures;
mod finding_code;
mod flag_inputs;
mod gates;
mod generating;
mod host_compilers;
mod host_libraries;
mod incremental;
mod launcher;
mod launcher_freshness;
mod launcher_slots;
mod launching;
mod layers;
mod leftovers;
mod library;
mod linking;
mod live_registers;
mod lost_files;
mod manifest;
mod manual;
mod manual_examples;
mod manual_rust;
mod messages;
mod moving;
mod objects;
mod opencl;
mod outputs;
mod packages;
mod page;
mod pipelines;
mod prebuilt;
mod random_edits;
mod ready_made;
mod real_headers;
mod released;
mod remote_execution;
mod reproducing;
mod reuse;
mod scheduling;
mod shared_cache;
mod shortcuts;
mod signals;
mod sources;
mod stages;
mod streams;
mod sweeps;
mod target_lists;
mod toolchain_changes;
mod toolchain_places;
mod traced;
mod vendors;
mod versions;
mod watching;
