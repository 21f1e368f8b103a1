//! What each compile did and why, as `kernelfan explain` and `kernelfan profile` show it.

mod causes;
mod differences;
mod journal;

pub use self::causes::{Cause, StepRecord};
pub(crate) use self::causes::{RanStep, StepTrace, step_records};
pub use self::differences::Difference;
pub(crate) use self::differences::{Circumstances, differences, is_users, keep_users_files};
pub(crate) use self::journal::build_id;
pub use self::journal::{CompileRecord, Journal};
