//! `share-ptx`: a cubin is assembled from the PTX of the oldest arch whose preprocessed text is the same as its own, so
//! that such archs share one run of cicc. The candidates are the toolkit's, and never depend on the targets asked for.

use kernelfan_engine::{Blob, Ending, Outcome, Task};

use super::{Stop, driver_steps};
use crate::compile::{Compile, Compiled};
use crate::{CompilePlan, DriverSplit};

pub(super) async fn run(compile: &Compile, split: &DriverSplit, task: &Task) -> Result<Compiled, Stop> {
    let digest = |text: &Outcome| text.outputs.first().map(Blob::digest);
    let mut compared = Vec::from_iter(preprocess(compile, split, task).await?);
    let mut base = None;
    for version in &compile.plan.ptx_bases {
        let Some(own) = compared.first().and_then(digest) else { break };
        let older = compile.with_plan(compile.plan.with_archs(vec![format!("-arch=sm_{version}")]));
        let older = preprocess(&older, split, task).await?;
        let is_equal = older.as_ref().and_then(digest) == Some(own);
        compared.extend(older);
        if !is_equal {
            break;
        }
        base = Some(version);
    }
    let chosen = base.map(|version| compile.with_ptx_of(version));
    let plan = (*chosen.as_ref().unwrap_or(compile).plan).clone();
    let Compiled { outcome, mut notes } =
        compile.with_plan(CompilePlan { ptx_bases: Vec::new(), ..plan }).run_strategies(task).await;
    notes.ptx_base = base.cloned();
    let origin = outcome.origin;
    let outcome = compared
        .into_iter()
        .fold(outcome, |outcome, text| outcome.after(&Outcome { log: String::new(), ..text }));
    Ok(Compiled { outcome: Outcome { origin, ..outcome }, notes })
}

/// The source, preprocessed for the compile's one arch. `None` if the driver's steps are not understood.
async fn preprocess(compile: &Compile, split: &DriverSplit, task: &Task) -> Result<Option<Outcome>, Stop> {
    let runner = compile.runner(task);
    let steps = match driver_steps::list(compile, split, &runner).await {
        Err(Stop::TryNext(_)) => return Ok(None),
        listed => listed?.steps,
    };
    let Some(step) = steps.iter().find(|step| step.reads_source()) else { return Ok(None) };
    let text = runner.run(step).await;
    match text.ending {
        Ending::Succeeded | Ending::CompileError => Ok(Some(text)),
        // A failure that may not happen again must not decide which bytes are written.
        _ => Err(Stop::Failed(text.into())),
    }
}

impl Compile {
    /// The same compile, by way of the PTX of the arch with this version.
    pub fn with_ptx_of(&self, version: &str) -> Self {
        let words =
            vec![format!("-arch=compute_{version}"), format!("-code={}", self.plan.request.arch().id)];
        self.with_plan(self.plan.with_archs(words))
    }
}
