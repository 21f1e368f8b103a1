//! The result of one `[[generate]]` step.

use std::sync::Arc;

use crate::plan::PlannedStep;
use crate::{Problem, Status};

/// One `[[generate]]` step.
#[derive(Clone, Debug)]
pub struct Step {
    pub(crate) planned: Arc<PlannedStep>,
    pub(crate) status: Status,
    pub(crate) reason: Option<String>,
    pub(crate) problem: Option<Problem>,
    /// False if not all that it read is known, so that it runs in every build.
    pub(crate) is_reusable: bool,
}

impl Step {
    /// Its command, as one line for people to read.
    pub fn command(&self) -> String {
        self.planned.shown()
    }

    /// The files that it writes, as the manifest names them.
    pub fn outputs(&self) -> &[String] {
        &self.planned.outputs
    }

    /// How it ended. It is `Skipped` if it was not reached, or if `explain` found that it would run.
    pub fn status(&self) -> Status {
        self.status
    }

    /// Why it was not up to date.
    pub fn reason(&self) -> Option<&str> {
        self.reason.as_deref()
    }

    /// What went wrong with it or with a step that it waits for, in that program's own words.
    pub fn problem(&self) -> Option<&Problem> {
        self.problem.as_ref()
    }
}
