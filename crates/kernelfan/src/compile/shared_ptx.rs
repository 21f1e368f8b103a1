//! `share-ptx`: a cubin is assembled from the PTX of the oldest arch whose preprocessed text is the same as its own, so
//! that such archs share one run of cicc. The candidates are the toolkit's, and never depend on the targets asked for.

use kernelfan_engine::{Blob, Ending, Outcome, Task};

use super::Compile;
use crate::inspect::info_lines;
use crate::toolchain::{Split, Word};

impl Compile {
    /// The same compile, by way of the PTX of the arch with this version.
    pub(crate) fn with_ptx_of(&self, version: &str) -> Self {
        self.with_arch(&[
            format!("-arch=compute_{version}"),
            format!("-code={}", self.route.request.arch().id),
        ])
    }

    pub(super) async fn run_with_shared_ptx(&self, task: &Task) -> Outcome {
        let Some(Split::Driver(split)) = &self.route.split else { return self.run_stages(task).await };
        let digest = |text: &Outcome| text.outputs.first().map(Blob::digest);
        let mut compared = Vec::from_iter(self.preprocess(split, task).await);
        let mut base = None;
        for version in &self.route.ptx_bases {
            let Some(own) = compared.first().and_then(digest) else { break };
            let older = self.with_arch(&[format!("-arch=sm_{version}")]).preprocess(split, task).await;
            let is_equal = older.as_ref().and_then(digest) == Some(own);
            compared.extend(older);
            if !is_equal {
                break;
            }
            base = Some(version);
        }
        // A failure that may not happen again must not decide which bytes are written.
        if let Some(unsure) = compared.pop_if(|text| !text.succeeded() && text.ending != Ending::Rejected) {
            return unsure;
        }
        let mut outcome = match base {
            Some(version) => self.with_ptx_of(version).run_stages(task).await,
            None => self.run_stages(task).await,
        };
        outcome.log.extend(base.map(|version| info_lines::ptx_base(version)));
        let origin = outcome.origin;
        let outcome = compared
            .into_iter()
            .fold(outcome, |outcome, text| outcome.after(&Outcome { log: String::new(), ..text }));
        Outcome { origin, ..outcome }
    }

    /// The same compile, with these words in place of the one that names its arch.
    fn with_arch(&self, words: &[String]) -> Self {
        let (mut route, own) = ((*self.route).clone(), format!("-arch={}", self.route.request.arch().id));
        let command = &mut route.stages[0].commands[0];
        if let Some(position) = command.iter().position(|word| word.is(&own)) {
            command.splice(position..=position, words.iter().map(Word::from));
        }
        self.on_route(route)
    }
}
