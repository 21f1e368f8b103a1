//! A graph of steps, and how it runs as cached jobs. It knows no language and no compiler's options.

pub mod classify;
mod normalized_key;
mod runner;
mod step;

pub use runner::{Runner, combine};
pub use step::{CacheKey, DEPFILE, LINK_DEPFILE, Reads, Step, StepFile, Tracking, in_scratch};
