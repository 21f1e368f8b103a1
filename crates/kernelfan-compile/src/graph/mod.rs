//! A graph of steps, and how it runs as cached jobs.

pub mod classify;
mod path_hash;
mod runner;
mod step;
mod views;

pub(crate) use runner::{Known, Shortcut};
pub use runner::{Runner, combine, writer_of};
pub use step::{DEPFILE, LINK_DEPFILE, Reads, Step, StepFile, Stored, Tracking, in_scratch};
pub(crate) use views::{Lowering, PATH_OPTIONS, PREFIX, Views};
