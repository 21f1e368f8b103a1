//! Finds the program that a `[[generate]]` step runs.

use kernelfan_engine::path::{is_absolute, is_bare_name};
use kernelfan_model::Problem;

use crate::Toolchains;

impl Toolchains {
    /// The path to run for `program`. One among the project's files stays relative.
    pub fn generator(&self, program: &str) -> Result<String, Problem> {
        if !is_bare_name(program) && !is_absolute(program) {
            return Ok(program.into());
        }
        self.which(program).ok_or_else(|| {
            let hint = format!("install it, or write \"./{program}\" for a file of the project");
            let problem = Problem::new(
                kernelfan_model::Cause::Other,
                format!("`{program}` was not found, or is not a program"),
            );
            if is_bare_name(program) { problem.with_hint(hint) } else { problem }
        })
    }
}
