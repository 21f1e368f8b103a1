//! Reads the output of compilers and other builds: listings, compilation databases and the names in a baseline.
//!
//! Internal to kernelfan: this API may change in any release.

#![allow(missing_docs, reason = "most items are public only for kernelfan's other crates")]

#[cfg(feature = "baseline")]
pub mod baseline;
#[cfg(feature = "database")]
pub mod database;
pub mod short_names;
pub mod tidy;
#[cfg(feature = "tuning")]
pub mod tuning;
