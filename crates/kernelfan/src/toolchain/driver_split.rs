//! The steps into which a compiler's driver takes one command apart. The driver is asked for them with each compile, so
//! that they are its own, and what is not fully understood is left to the plain command.

use super::Route;
use crate::graph::Step;

/// How to learn one driver's steps.
#[derive(Clone)]
pub(crate) struct DriverSplit {
    /// Turns the plain command into one that prints the steps and runs none.
    pub(crate) question: fn(Vec<String>) -> Vec<String>,
    /// Reads what that printed for a source.
    pub(crate) read: fn(answer: &str, source: &str, &Route) -> Option<DriverSteps>,
}

pub(crate) struct DriverSteps {
    /// One of them writes the command's output, under its own name.
    pub(crate) steps: Vec<Step>,
    /// The driver's own warnings.
    pub(crate) messages: String,
}
