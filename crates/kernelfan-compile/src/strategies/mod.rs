//! The ways to get a compile's output. Each builds graphs of steps that write the plain commands' bytes for less work.
//! They are tried in order, and the plain commands run if none gives a result.

mod bitcode_split;
mod callee_spills;
pub mod driver_steps;
mod extract_used_symbols;
mod incremental;
mod leading_includes;
mod parts;
mod precompiled_header;
mod shared_ptx;
mod split_pass;

use kernelfan_engine::{BoxFuture, Outcome, Task};

use crate::compile::{Compile, Compiled};
use crate::{BitcodeSplit, DriverSplit, Split, vulkan};

#[derive(Clone, Copy)]
enum Strategy<'a> {
    /// The plain commands, which also describe each function's stack.
    DescribedFrames,
    /// A cubin from the PTX of an older arch.
    SharedPtx(&'a DriverSplit),
    /// Clang's front end, and then its back end, keyed by the bitcode between them.
    Bitcode(&'a BitcodeSplit),
    /// The steps that the driver says it would run, with a branch for each arch.
    DriverSteps(&'a DriverSplit),
    Shader(Option<&'a vulkan::Figures>),
}

/// Why a strategy gave no result.
pub enum Stop {
    TryNext(Obstacle),
    /// No other strategy would end better.
    Failed(Box<Outcome>),
}

/// What keeps a strategy from writing the plain commands' bytes and messages.
#[derive(Debug)]
pub enum Obstacle {
    /// The driver's answer.
    StepsNotUnderstood(String),
    /// The plain commands say why, in their own words.
    StepFailed,
    /// A step that cannot point at the source has something to say.
    Messages,
    /// A later step may read a file that no key covers, as with `.incbin`.
    UncacheableSource,
    /// `--recheck` compares stored results with those of the plain commands.
    Recheck,
    PrecompiledHeaderDiffers,
}

impl From<Obstacle> for Stop {
    fn from(obstacle: Obstacle) -> Self {
        Self::TryNext(obstacle)
    }
}

impl Compile {
    fn strategies(&self, task: &Task) -> Vec<Strategy<'_>> {
        let plan = &self.plan;
        // An incremental output differs from a normal compile's, so a recheck must compile incrementally too.
        let may_split = !task.rechecks() || plan.is_incremental();
        let split = match &plan.split {
            Some(Split::Driver(split)) if !plan.ptx_bases.is_empty() => Some(Strategy::SharedPtx(split)),
            Some(Split::Driver(split)) if may_split => Some(Strategy::DriverSteps(split)),
            Some(Split::Bitcode(split)) if may_split => Some(Strategy::Bitcode(split)),
            Some(Split::Shader(figures)) => return vec![Strategy::Shader(figures.as_deref())],
            _ => None,
        };
        callee_spills::are_likely(self)
            .then_some(Strategy::DescribedFrames)
            .into_iter()
            .chain(split)
            .collect()
    }

    /// The result of the first strategy that has one, with the spills of its callees.
    pub(crate) fn run_strategies<'a>(&'a self, task: &'a Task) -> BoxFuture<'a, Compiled> {
        Box::pin(async move {
            let mut compiled = self.first_result(task).await;
            let fallback = self.plan.fallback.as_ref().filter(|_| !compiled.notes.is_in_parts);
            let is_needed = fallback.is_some_and(|fallback| fallback.is_called_for(&compiled.outcome.log));
            let Some(fallback) = is_needed.then(|| self.fallback()).flatten() else {
                return callee_spills::add(self, compiled, task).await;
            };
            compiled.outcome.log.clear();
            compiled.outcome = fallback.run_plain(task).await.after(&compiled.outcome);
            compiled.notes.fell_back = true;
            callee_spills::add(&fallback, compiled, task).await
        })
    }

    /// For a recheck that has found a wrong result. That may have come from a step, so each of those runs again too.
    pub(crate) async fn replace_stored_steps(&self, task: &Task) {
        match &self.plan.split {
            Some(Split::Bitcode(split)) => drop(bitcode_split::run(self, split, true, task).await),
            Some(Split::Driver(split)) => drop(driver_steps::run(self, split, task).await),
            Some(Split::Shader(_)) | None => {}
        }
    }

    async fn first_result(&self, task: &Task) -> Compiled {
        for strategy in self.strategies(task) {
            let result = match strategy {
                Strategy::DescribedFrames => callee_spills::run_described(self, task).await,
                Strategy::SharedPtx(split) => shared_ptx::run(self, split, task).await,
                Strategy::Bitcode(split) => bitcode_split::run(self, split, !task.rechecks(), task).await,
                Strategy::DriverSteps(split) => driver_steps::run(self, split, task).await,
                Strategy::Shader(figures) => Ok(vulkan::run(self, figures, task).await),
            };
            match result {
                Ok(compiled) => return compiled,
                Err(Stop::Failed(outcome)) => return (*outcome).into(),
                Err(Stop::TryNext(obstacle)) => {
                    log::debug!("the plain command runs for {}: {obstacle}", self.sources[0]);
                }
            }
        }
        self.run_plain(task).await.into()
    }
}

impl std::fmt::Display for Obstacle {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::StepsNotUnderstood(answer) => write!(f, "its steps are not understood:\n{answer}"),
            Self::StepFailed => f.write_str("one of its steps failed"),
            Self::Messages => f.write_str("a step has messages that would not point at the source"),
            Self::UncacheableSource => f.write_str("its inputs cannot all be known"),
            Self::Recheck => f.write_str("this is a recheck"),
            Self::PrecompiledHeaderDiffers => f.write_str("a precompiled header may change its messages"),
        }
    }
}
