//! Turns a job into an action of the Remote Execution API. It reads files, and makes no network request.
//!
//! Some workers make an action's input root their `/`, where a project's `lib/` would hide the system's.
//! So the root holds only folders of our own. `kernelfan-action` has the scripts. `kernelfan-work` has the project,
//! nested so deeply that no `..` in an input's path leads out of it. `kernelfan-root` has the toolchain, if that is sent.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::time::Duration;

use kernelfan_engine::{Call, Digest, Input, Job, PathState, Refusal};

use super::SCRATCH_FOLDER;
use super::hashes::Sha256Cache;
use super::mirror::{MIRROR, Mirror, Mirrors, takes_overlay};
use super::script::{self, Checks, WorkerStamps, quote};
use super::tree::{Node, Tree, TreePath, levels_above};
use crate::grpc::{BlobSource, Blobs, api};

pub(super) const WORK: &str = "kernelfan-work";
const CONTROL: &str = "kernelfan-action";
/// The server's time limit is the job's plus this much, which leaves time to check the toolchain.
const GRACE: Duration = Duration::from_secs(60);
/// NativeLink refuses an action that asks for more. A job that does take longer is run again on the client.
const LONGEST_ACTION: Duration = Duration::from_secs(20 * 60);

/// What all actions of a build share.
#[derive(Default)]
pub(super) struct ActionContext {
    pub(super) hashes: Sha256Cache,
    pub(super) stamps: WorkerStamps,
    /// Set if toolchains are sent.
    pub(super) mirrors: Option<Mirrors>,
}

/// A [`Call`] that can move to another thread.
pub(super) struct OwnedCall {
    job: Job,
    root: PathBuf,
    environment: Vec<(String, String)>,
    timeout: Duration,
    inputs: Vec<Input>,
}

/// An action that is ready to be uploaded and run.
pub(super) struct PreparedAction {
    pub(super) digest: api::Digest,
    pub(super) blobs: Blobs,
    /// The paths to fetch afterwards: the report of `worker.sh`, then each of the job's results.
    pub(super) outputs: Vec<String>,
    /// Identifies the toolchain that the worker must have.
    pub(super) toolchain: Digest,
    /// The path from the project's folder to the toolchain, if that is sent.
    pub(super) mirror: Option<String>,
}

impl OwnedCall {
    pub(super) fn new(call: Call<'_>) -> Self {
        Self {
            job: call.job.clone(),
            root: call.root.into(),
            environment: call.environment.iter().map(|&(name, value)| (name.into(), value.into())).collect(),
            timeout: call.timeout,
            inputs: call.inputs.iter().filter(|input| input.is_file()).cloned().collect(),
        }
    }

    pub(super) fn action(
        &self,
        context: &ActionContext,
        platform: &api::Platform,
    ) -> Result<PreparedAction, Refusal> {
        let mut outside: Vec<_> = self.inputs.iter().filter(|input| !input.path.is_in_project()).collect();
        let mirror = context
            .mirrors
            .as_ref()
            .map(|mirrors| mirrors.of(&self.job, &outside, &context.hashes))
            .transpose()?;
        if mirror.is_some() {
            // Only a program that sees the worker's own folders could find a header there that is not here.
            let sees_worker = !takes_overlay(&self.job.commands[0]);
            outside.retain(|input| {
                sees_worker && input.state == PathState::Absent && !self.job.roots.holds(&input.path)
            });
        }
        self.with_checks(&outside, mirror.as_deref(), context, platform).map_err(Refusal::Job)
    }

    /// The project's files are sent, and the `checked` ones must be on the worker as they are here.
    fn with_checks(
        &self,
        checked: &[&Input],
        mirror: Option<&Mirror>,
        ActionContext { hashes, stamps, .. }: &ActionContext,
        platform: &api::Platform,
    ) -> Result<PreparedAction, String> {
        let sent: Vec<_> = self.inputs.iter().filter(|input| input.path.is_in_project()).collect();
        let mut checks = Checks::default();
        for input in checked {
            if Path::new(&*input.path).starts_with(&self.root) && !self.job.roots.holds(&input.path) {
                return Err(format!("{} is in the project, but is named by an absolute path", input.path));
            }
            checks.add(input, hashes)?;
        }
        let depth = sent.iter().map(|input| levels_above(&input.path)).max().unwrap_or(0);
        let project = WORK.to_owned() + &"/kernelfan-level".repeat(depth);
        let mut blobs = mirror.map_or_else(Blobs::default, |mirror| mirror.blobs.clone());
        let mut tree = self.input_tree(&sent, &project, hashes, &mut blobs)?;
        let (mut commands, mut environment, mut place) =
            (self.job.commands.clone(), self.environment.clone(), String::new());
        if let Some(mirror) = mirror {
            place = "../".repeat(depth + 1) + MIRROR;
            tree.insert(MIRROR, Node::Encoded(mirror.digest.clone()));
            commands.iter_mut().for_each(|command| *command = mirror.relocate(command, &place));
            environment.push(Mirror::library_variable(&place));
        }

        let toolchain = checks.toolchain();
        let settings = format!(
            "project={project}\nmirror={place}\nscratch={SCRATCH_FOLDER}\nseconds={:.3}\nstamps={}\n{}",
            // To `timeout`, zero means no limit.
            self.timeout.as_secs_f64().max(0.001),
            quote(&stamps.of(toolchain))?,
            checks.functions()
        );
        let scripts = [
            ("worker.sh", include_str!("worker.sh").into()),
            ("job.sh", settings),
            ("commands.sh", script::commands(&commands, self.job.stdout.as_deref(), &environment)?),
            ("small.sums", checks.small.list),
            ("large.sums", checks.large.list),
        ];
        let scripts = scripts.map(|(name, text)| (name.into(), text.into_bytes()));
        let given =
            self.job.given.iter().map(|(name, blob)| (format!("given/{name}"), blob.bytes().to_vec()));
        for (name, bytes) in scripts.into_iter().chain(given) {
            let node = Node::File(blobs.add(bytes));
            tree.insert(&format!("{CONTROL}/{name}"), node)
                .ok_or_else(|| format!("{name} is given twice"))?;
        }

        let results = self.job.results().map(|name| format!("{project}/{SCRATCH_FOLDER}/{name}"));
        let outputs: Vec<_> = [format!("{CONTROL}/out/report")].into_iter().chain(results).collect();
        let seconds = self.timeout.saturating_add(GRACE).min(LONGEST_ACTION).as_secs() as i64;
        let action = api::Action {
            command_digest: Some(blobs.add_message(&command(outputs.clone(), platform))),
            input_root_digest: Some(tree.encode(0, &mut blobs)),
            timeout: Some(api::Duration { seconds }),
            // The server cannot see the toolchain among the inputs, so it must not reuse this result.
            do_not_cache: true,
            platform: Some(platform.clone()),
        };
        Ok(PreparedAction {
            digest: blobs.add_message(&action),
            blobs,
            outputs,
            toolchain,
            mirror: mirror.map(|_| place),
        })
    }

    fn input_tree(
        &self,
        inputs: &[&Input],
        project: &str,
        hashes: &Sha256Cache,
        blobs: &mut Blobs,
    ) -> Result<Tree, String> {
        // On the worker no folder is a link, so `link/../a.h` and `a.h` are one place.
        let clash = |input: &Input| {
            format!(
                "{} would be the same file as another input on a worker, which has no links to folders",
                input.path
            )
        };
        let mut tree = Tree::default();
        tree.insert(project, Node::Folder(Tree::default()));
        let mut placed = HashMap::<Digest, Vec<(PathBuf, TreePath)>>::new();
        for input in inputs {
            let (here, there) = (self.root.join(&*input.path), format!("{project}/{}", input.path));
            let node = match input.state {
                PathState::Absent => continue,
                PathState::Unreadable => return Err(format!("{} cannot be read", input.path)),
                PathState::Exists => Node::Stub,
                PathState::Folder => Node::Folder(Tree::default()),
                PathState::Content(digest) => {
                    let sum = hashes.of(&here, digest)?;
                    let sum = sum.ok_or_else(|| format!("the folder {} cannot be sent whole", input.path))?;
                    blobs.0.entry(sum.clone()).or_insert_with(|| BlobSource::File(here.clone()));
                    // `#pragma once` must still see one file behind two names.
                    let twins = placed.get(&digest).into_iter().flatten();
                    match twins
                        .into_iter()
                        .find(|(twin, _)| twin.canonicalize().ok() == here.canonicalize().ok())
                    {
                        Some((_, place)) => Node::Alias(sum, place.clone()),
                        None => Node::File(sum),
                    }
                }
            };
            let place = tree.insert(&there, node).ok_or_else(|| clash(input))?;
            if let PathState::Content(digest) = input.state {
                placed.entry(digest).or_default().push((here, place));
            }
        }
        let has_appeared = |input: &&&Input| {
            input.state == PathState::Absent && tree.has(&format!("{project}/{}", input.path))
        };
        match inputs.iter().find(has_appeared) {
            Some(input) => Err(clash(input)),
            None => Ok(tree),
        }
    }
}

fn command(mut outputs: Vec<String>, platform: &api::Platform) -> api::Command {
    outputs.sort();
    outputs.dedup();
    let variable = |(name, value): (&str, &str)| api::Property { name: name.into(), value: value.into() };
    api::Command {
        arguments: vec!["/bin/sh".into(), format!("{CONTROL}/worker.sh")],
        environment_variables: [("LC_ALL", "C"), ("PATH", script::PATH)].map(variable).into(),
        output_files: outputs.clone(),
        output_paths: outputs,
        platform: Some(platform.clone()),
    }
}
