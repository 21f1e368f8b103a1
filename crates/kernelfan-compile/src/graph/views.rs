//! Looks up a step that reads preprocessed text by less than that text, so that an edit compiles only what it reaches.
//!
//! | view | covers | costs |
//! |---|---|---|
//! | exact | all of the text | nothing |
//! | reached | the declarations that the source reaches | a check of those others that changed, which sources share |
//! | like the lead | the declarations that device code reaches, and the lead arch's lowered code | the wait for that arch, and the same check |
//! | lowered | the code that cicc's front end writes, and the source of its functions | that front end |
//!
//! The last three leave out line numbers. They leave out the source's path too, unless an output holds it. The last
//! leaves out a hash of that path even then.

use std::sync::Arc;

use kernelfan_engine::{Blob, Digest, Ending, Job, Key, Outcome, Role};
use kernelfan_reach::{Lowered, Name, Text, host_code};
use memchr::memmem;
use serde::{Deserialize, Serialize};
use tokio::sync::SetOnce;

use super::path_hash::{PLACEHOLDER, PathHash};
use super::{Runner, Step};

/// The name under which [`Views::check`] gets the start of a text.
pub(crate) const PREFIX: &str = "prefix.ii";
/// cicc gets the source's path after these options, and a hash of it at the start of the module's id.
pub(crate) const PATH_OPTIONS: [&str; 2] = ["--orig_src_file_name", "--orig_src_path_name"];
const MODULE_ID: &str = ".module_id";
/// It is enough to switch between a few branches.
const LONGEST_HISTORY: usize = 16;

/// The looser views that a step has of its preprocessed text.
#[derive(Clone)]
pub struct Views {
    /// The headers below this folder count as system headers.
    pub(crate) toolkit: Arc<str>,
    /// Prints the messages that the step, and any later one, would have for [`PREFIX`]. Without it, only views that
    /// read the whole text apply, and the outputs have that text's line numbers.
    pub(crate) check: Option<Arc<Step>>,
    /// Set for a step that writes device code, as its last output.
    pub(crate) lowering: Option<Lowering>,
}

#[derive(Clone)]
pub(crate) struct Lowering {
    /// The step writes its lowered code to the first of these files, and may write the module's id to a second.
    pub(crate) files: Vec<String>,
    /// Ends the step after its front end.
    pub(crate) front_end_only: Option<&'static str>,
    /// The position in the graph of the step for the lead arch, if that is another.
    pub(crate) lead: Option<usize>,
}

/// It is stored with each result.
#[derive(Default, Serialize, Deserialize)]
struct Evidence {
    /// The fingerprints of the unreached declarations that are known to draw no message.
    checked: Vec<u64>,
    host_part: Option<Digest>,
    device_code: Option<DeviceCode>,
}

/// What cicc's front end made of a text.
#[derive(Clone, Serialize, Deserialize)]
struct DeviceCode {
    lowered: Digest,
    functions: Digest,
    names: Vec<Name>,
    /// The text's [`Text::compiled_part`] for those names.
    source: Digest,
}

/// One step's look-up, with its text parsed.
pub(super) struct Viewer<'a> {
    runner: &'a Runner<'a>,
    views: &'a Views,
    job: Job,
    exact: Digest,
    source: Blob,
    text: Text,
    /// These cover the job without its text. The first has no paths and no module's id.
    bases: [Digest; 2],
    /// The outcome of the lead arch's step.
    lead: Option<&'a SetOnce<Option<Outcome>>>,
}

/// The step's outcome, and its viewer if that has yet to [`Viewer::store_like_lead`].
pub(super) async fn run<'a>(
    runner: &'a Runner<'a>,
    step: &'a Step,
    views: &'a Views,
    job: Job,
    graph: &'a [SetOnce<Option<Outcome>>],
) -> (Outcome, Option<Viewer<'a>>) {
    let exact = step.salted(runner.task.key_of(&job).await);
    if let Some(stored) = runner.task.look_up(exact).await {
        return (stored, None);
    }
    let mut bare = job.clone();
    let position = bare.given.iter().position(|(name, _)| name.ends_with(".ii"));
    let source = bare.given.remove(position.expect("a step with views reads preprocessed text")).1;
    let (bytes, toolkit) = (source.clone(), views.toolkit.clone());
    let text = runner.task.compute(move |_| Text::parse(bytes.bytes(), &toolkit)).await;
    let bases = [without_paths(&bare), bare]
        .map(|job| runner.task.key_of_this_version("view").part(step.salted(job.key().finish())).finish());
    let lead = views.lowering.as_ref().and_then(|lowering| graph.get(lowering.lead?));
    Viewer { runner, views, job, exact, source, text, bases, lead }.look_up_or_run().await
}

/// The key of a job of the host's compiler that leaves out line numbers and device code, if those cannot matter.
pub(super) fn host_code_key(mut job: Job) -> Option<Digest> {
    let given = std::mem::take(&mut job.given);
    let code = host_code(&Vec::from_iter(given.iter().map(|(_, blob)| blob.bytes())))?;
    Some(job.key().list(given.iter().map(|(name, _)| name)).part(code).finish())
}

fn path_hash(module_id: &Option<Blob>) -> Option<PathHash> {
    PathHash::at_start(module_id.as_ref()?.bytes())
}

fn without_paths(job: &Job) -> Job {
    let mut job = job.clone();
    job.given.retain(|(name, _)| !name.ends_with(MODULE_ID));
    let command = &mut job.commands[0];
    for position in 1..command.len() {
        if PATH_OPTIONS.contains(&&*command[position - 1]) {
            command[position].clear();
        }
    }
    job
}

impl<'a> Viewer<'a> {
    async fn look_up_or_run(self) -> (Outcome, Option<Self>) {
        let reached = self.keys(Key::new("reached").part(self.text.reached()));
        if let Some(stored) = self.look_up_checked(reached, Vec::new()).await {
            return (stored, None);
        }
        let is_likely_unchanged = self.has_known_source().await;
        let like_lead = if is_likely_unchanged { self.like_lead_keys().await } else { None };
        if let Some((keys, checked)) = like_lead
            && let Some(stored) = self.look_up_checked(keys, checked).await
        {
            self.store_if_silent(reached, &stored, self.module_id(&self.job, &stored)).await;
            return (stored, None);
        }
        let produce = async {
            let (outcome, module_id) = self.compile(is_likely_unchanged).await;
            self.store_if_silent(reached, &outcome, module_id).await;
            outcome
        };
        (self.runner.task.cached(self.exact, Box::pin(produce)).await, Some(self))
    }

    /// The lead may finish later than this step, and the next steps need not wait for that.
    pub(super) async fn store_like_lead(self, outcome: &Outcome) {
        if let Some((keys, _)) = self.like_lead_keys().await {
            self.store_if_silent(keys, outcome, self.module_id(&self.job, outcome)).await;
        }
    }

    /// A view's key without the source's path, and with it.
    fn keys(&self, view: Key) -> [Digest; 2] {
        let view = view.finish();
        self.bases.map(|base| Key::new("view").part(base).part(view).finish())
    }

    fn check(&self) -> Option<&Step> {
        self.views.check.as_deref().filter(|_| !self.text.asks_for_positions())
    }

    /// Host code decides which kernels are instantiated, and in which order. If it is the same for two archs, the
    /// front end need only run for one of them to show that an edit has not changed that. Also gives the
    /// unreached declarations that the lead has checked, where that holds for this arch too.
    async fn like_lead_keys(&self) -> Option<([Digest; 2], Vec<u64>)> {
        let lead = self.lead.filter(|_| self.check().is_some())?.wait().await.as_ref()?;
        let Evidence { checked, host_part, device_code } = lead.metadata();
        let code = device_code.filter(|_| lead.is_silent() && host_part == Some(self.text.host_part()))?;
        let own = self.text.device_part(&code.names);
        let keys =
            self.keys(Key::new("like the lead").list([own, code.lowered, code.functions, code.source]));
        Some((keys, self.text.without_device_code(&checked)))
    }

    /// The result under one of `keys`, if no declaration that they leave out has a message now.
    async fn look_up_checked(&self, keys: [Digest; 2], checked: Vec<u64>) -> Option<Outcome> {
        let (check, task) = (self.check()?, self.runner.task);
        let (key, stored) = self.look_up(keys).await?;
        let evidence: Evidence = stored.metadata();
        let prefix = self.text.unchecked_prefix(&[checked, evidence.checked].concat());
        let stored = self.with_evidence(stored, evidence.device_code);
        let Some(prefix) = prefix else { return Some(stored) };
        let run = async {
            let text = (PREFIX.into(), Blob::new(prefix.cut_from(self.source.bytes())));
            task.run(&self.runner.job(check, [&check.given[..], &[text]].concat())).await.without_root()
        };
        let checked =
            task.cached_once(self.runner.key(check).part(prefix.digest).finish(), Box::pin(run)).await;
        (checked.succeeded() && checked.is_silent()).then_some(())?;
        task.store(key, &stored).await;
        Some(stored)
    }

    async fn look_up(&self, keys: [Digest; 2]) -> Option<(Digest, Outcome)> {
        for key in keys {
            if let Some(stored) = self.runner.task.look_up(key).await {
                return Some((key, stored));
            }
        }
        None
    }

    /// Messages have line numbers and paths, and quote lines that the keys may lack.
    async fn store_if_silent(&self, keys: [Digest; 2], outcome: &Outcome, module_id: Option<Blob>) {
        if outcome.is_silent() && self.check().is_some() {
            self.store(keys, outcome, module_id).await;
        }
    }

    async fn store(
        &self,
        [without_path, with_path]: [Digest; 2],
        outcome: &Outcome,
        module_id: Option<Blob>,
    ) {
        let (outputs, is_device_code) = (outcome.outputs.clone(), self.views.lowering.is_some());
        let choose = move |_: &_| {
            let has_placeholder = |blob: &Blob| memmem::find(blob.bytes(), PLACEHOLDER).is_some();
            let is_in_outputs =
                |hash: PathHash| outputs.iter().any(|blob| hash.is_in(blob) || has_placeholder(blob));
            match module_id.and_then(|id| PathHash::at_start(id.bytes())).map(is_in_outputs) {
                _ if is_device_code && Lowered::has_numbered_name(outputs.last()?.bytes()) => None,
                Some(false) => Some(without_path),
                _ => Some(with_path),
            }
        };
        match self.runner.task.compute(choose).await.filter(|_| outcome.succeeded()) {
            // The host's stubs name the source in their line markers, which reach no output but messages.
            Some(key) if key == without_path => {
                self.runner.task.store(key, &outcome.clone().without_root()).await
            }
            Some(key) => self.runner.task.store(key, outcome).await,
            None => {}
        }
    }

    fn module_id(&self, job: &Job, outcome: &Outcome) -> Option<Blob> {
        let given = job.given.iter().map(|(name, blob)| (name, blob));
        let mut files = given.chain(job.outputs.iter().zip(&outcome.outputs));
        files.find(|(name, _)| name.ends_with(MODULE_ID)).map(|(_, blob)| blob.clone())
    }

    fn with_evidence(&self, outcome: Outcome, device_code: Option<DeviceCode>) -> Outcome {
        let host_part = device_code.as_ref().map(|_| self.text.host_part());
        outcome.with_metadata(&Evidence { checked: self.text.unreached(), host_part, device_code })
    }

    fn history_key(&self) -> Digest {
        Key::new("device code so far").part(self.bases[0]).finish()
    }

    /// What this step has compiled before, the newest first.
    async fn history(&self) -> Vec<DeviceCode> {
        self.runner.task.look_up(self.history_key()).await.map(|stored| stored.metadata()).unwrap_or_default()
    }

    async fn add_to_history(&self, code: &DeviceCode) {
        let mut history = self.history().await;
        history.retain(|earlier| earlier.source != code.source);
        history.insert(0, code.clone());
        history.truncate(LONGEST_HISTORY);
        self.runner.task.store(self.history_key(), &Outcome::only(&history)).await;
    }

    /// Whether the functions that this step once compiled still have the same source. If not, the costly views would
    /// hardly hit, so a cold build and an edited kernel pay nothing for them.
    async fn has_known_source(&self) -> bool {
        let is_known = |earlier: &DeviceCode| self.text.compiled_part(&earlier.names) == earlier.source;
        self.views.lowering.is_some() && self.history().await.iter().any(is_known)
    }

    /// Runs the step, or only its front end if that shows that the rest is stored. Also gives the module's id.
    async fn compile(&self, tries_front_end: bool) -> (Outcome, Option<Blob>) {
        let task = self.runner.task;
        let Some(lowering) = &self.views.lowering else {
            let outcome = task.run(&self.job).await;
            return (self.with_evidence(outcome.clone(), None), self.module_id(&self.job, &outcome));
        };
        let job = Job { outputs: [&self.job.outputs[..], &lowering.files].concat(), ..self.job.clone() };
        if let Some(option) = lowering.front_end_only.filter(|_| tries_front_end) {
            let mut front_end = Job { role: Role::FrontEnd, ..job.clone() };
            front_end.commands[0].insert(1, option.into());
            let (mut outcome, module_id, keys) = self.run_lowering(&front_end).await;
            if outcome.ending == Ending::CompileError || outcome.ending.is_final() {
                return (outcome, None);
            }
            if let Some(keys) = keys
                && let Some((_, stored)) = self.look_up(keys).await
            {
                let stored = path_hash(&module_id).iter().fold(stored, |stored, hash| hash.restore(stored));
                outcome.outputs.splice(self.job.outputs.len() - 1.., stored.outputs);
                return (Outcome { origin: stored.origin, cost: stored.cost, ..outcome }, module_id);
            }
        }
        let (outcome, module_id, keys) = self.run_lowering(&job).await;
        if let Some(keys) = keys {
            let outputs = outcome.outputs.last().cloned().into_iter().collect();
            let code = Outcome { outputs, log: String::new(), metadata: Vec::new(), ..outcome.clone() };
            let code = path_hash(&module_id).iter().fold(code, |code, hash| hash.hide(code).without_root());
            self.store(keys, &code, module_id.clone()).await;
        }
        (outcome, module_id)
    }

    /// Runs a job that writes the lowered code, and also gives the module's id and the keys of the lowered view.
    async fn run_lowering(&self, job: &Job) -> (Outcome, Option<Blob>, Option<[Digest; 2]>) {
        let task = self.runner.task;
        let mut outcome = task.run(job).await;
        let Some(module_id) = self.module_id(job, &outcome).filter(|_| outcome.succeeded()) else {
            outcome.outputs.truncate(self.job.outputs.len());
            return (outcome, None, None);
        };
        let (file, id) = (outcome.outputs.split_off(self.job.outputs.len()).remove(0), module_id.clone());
        let lowered = task.compute(move |_| Lowered::parse(file.bytes(), id.bytes())).await;
        let names = self.text.declared_among(&lowered.names);
        let source = self.text.compiled_part(&names);
        let code = DeviceCode { lowered: lowered.code, functions: lowered.functions, names, source };
        self.add_to_history(&code).await;

        // The front end alone must print what the whole step did, or else the optimiser had something to say.
        let messages: String = outcome.log.chars().filter(|char| !char.is_ascii_digit()).collect();
        let view = || Key::new("lowered").list([code.lowered, code.source]).part(&messages);
        let with_id = match PathHash::at_start(module_id.bytes()) {
            Some(hash) => self.keys(view().part(hash.hidden_in(&module_id).digest()))[0],
            None => self.keys(view().part(module_id.digest()))[1],
        };
        let keys = [self.keys(view())[0], with_id];
        (self.with_evidence(outcome, Some(code)), Some(module_id), Some(keys))
    }
}
