//! Runs a job on a worker, and trusts the result only if that worker's toolchain equals ours, or was sent by us.

mod action;
mod hashes;
mod mirror;
mod program;
mod script;
mod tree;

use std::sync::Arc;

use futures_util::future::try_join_all;
use kernelfan_engine::{BoxFuture, Call, Executor, Exit, Job, Refusal, RunOutput, os};
use memchr::memmem;

use self::action::{ActionContext, OwnedCall, PreparedAction, WORK};
use self::mirror::MIRROR;
use crate::blocking;
use crate::grpc::{Server, api};

/// The job's scratch folder on a worker. It lies in the project's folder, so that its path is the same in every action.
const SCRATCH_FOLDER: &str = ".kernelfan-scratch";
/// An action is run again if the server evicts its outputs before they are fetched, up to this many times in all.
const MAX_RUNS: usize = 3;
/// `worker.sh` shortens a long log itself. This limit only guards against a faulty worker.
const LARGEST_REPORT: usize = 1 << 20;

pub(crate) struct RemoteExecutor {
    server: Arc<Server>,
    context: Arc<ActionContext>,
}

impl Executor for RemoteExecutor {
    fn execute<'a>(&'a self, call: Call<'a>) -> BoxFuture<'a, Result<RunOutput, Refusal>> {
        let redact = |text| self.server.redactor.redact(text);
        Box::pin(async move {
            self.run(call).await.map_err(|refusal| match refusal {
                Refusal::Here => Refusal::Here,
                Refusal::Job(text) => Refusal::Job(redact(text)),
                Refusal::Tools(text) => Refusal::Tools(redact(text)),
                Refusal::All(text) => Refusal::All(redact(text)),
            })
        })
    }

    fn finish(&self) -> BoxFuture<'_, ()> {
        Box::pin(self.server.finish_cancelling())
    }
}

impl RemoteExecutor {
    pub(crate) fn new(server: Arc<Server>, sends_toolchain: bool) -> Self {
        Self {
            server,
            context: ActionContext { mirrors: sends_toolchain.then(Default::default), ..Default::default() }
                .into(),
        }
    }

    async fn run(&self, call: Call<'_>) -> Result<RunOutput, Refusal> {
        if os::SYSTEM != os::System::Linux {
            return Err(Refusal::All(
                "workers run this machine's own toolchain, so it must run Linux as they do".into(),
            ));
        }
        if call.job.embeds_root {
            return Err(Refusal::Job("the job's outputs would hold the worker's path".into()));
        }
        if !self.server.capabilities().await?.executes {
            return Err(Refusal::All("the server does not execute actions with SHA-256 digests".into()));
        }
        let (owned, server, context) = (OwnedCall::new(call), self.server.clone(), self.context.clone());
        let action = blocking(move || Ok(owned.action(&context, &server.platform))).await??;
        for _ in 0..MAX_RUNS {
            let mut result = self.server.execute(&action.digest, &action.blobs, &action.outputs).await?;
            let find = |path: &String| result.output_files.iter().find(|file| file.path == *path).cloned();
            let files: Vec<_> = action.outputs.iter().map(find).collect();
            if result.exit_code != 0 || files[0].is_none() {
                let (digest, contents) = (result.stderr_digest.take(), result.stderr_raw);
                let file = api::OutputFile { digest, contents: contents.clone(), ..Default::default() };
                let said = self.server.content(file).await.ok().flatten().unwrap_or(contents);
                let (code, said) = (result.exit_code, String::from_utf8_lossy(&said));
                return Err(format!(
                    "the worker could not run kernelfan's script (exit status {code}): {said}"
                )
                .into());
            }
            let contents = try_join_all(files.into_iter().map(|file| self.fetch(file))).await?;
            if let Some(mut contents) = contents.into_iter().collect::<Option<Vec<_>>>() {
                let report = contents.remove(0).unwrap_or_default();
                return self.read_report(call.job, &action, &report, contents);
            }
        }
        Err(Refusal::All("the server evicts outputs before they can be fetched".into()))
    }

    /// `None` if the file was evicted, and `Some(None)` if the job did not write it.
    async fn fetch(&self, file: Option<api::OutputFile>) -> Result<Option<Option<Vec<u8>>>, String> {
        match file {
            Some(file) => Ok(self.server.content(file).await?.map(Some)),
            None => Ok(Some(None)),
        }
    }

    /// Turns the report that `worker.sh` wrote, and the files of the job, into what a local run would have given.
    fn read_report(
        &self,
        job: &Job,
        action: &PreparedAction,
        report: &[u8],
        mut results: Vec<Option<Vec<u8>>>,
    ) -> Result<RunOutput, Refusal> {
        let unreadable = || Err(Refusal::All("the worker's report cannot be read".into()));
        let report = String::from_utf8_lossy(&report[..report.len().min(LARGEST_REPORT)]);
        let [verdict, stamp, project, log] = report.splitn(4, '\0').collect::<Vec<_>>()[..] else {
            return unreadable();
        };
        let exit = match (verdict, verdict.parse()) {
            ("refused", _) => {
                return Err(Refusal::Tools(format!("the worker differs from this machine: {log}")));
            }
            _ if !project.contains(WORK) => return unreadable(),
            ("late", _) => Exit::TimedOut,
            (_, Ok(126 | 127)) => {
                return Err(Refusal::Tools(format!("the worker cannot start a tool: {log}")));
            }
            // A shell reports signal N as 128 + N. A program that exits with such a status looks the same.
            (_, Ok(code @ 129..=159)) => Exit::Signal(code - 128),
            (_, Ok(code)) => Exit::Code(code),
            (_, Err(_)) => return unreadable(),
        };
        // The failure may be caused by relocating the toolchain, so it must not be cached as an error in the source.
        if action.mirror.is_some() && !matches!(exit, Exit::Code(0) | Exit::TimedOut) {
            log::debug!("remote: `{}` failed with a sent toolchain: {log}", job.role);
            return Err(Refusal::Here);
        }
        self.context.stamps.learn(action.toolchain, stamp);
        // A relocated program names its files by the path that it was given, or by their real one.
        let top = project.rsplit_once(WORK).map_or("", |(top, _)| top);
        let mirrors = action
            .mirror
            .iter()
            .flat_map(|place| [format!("{project}/{place}"), format!("{top}{MIRROR}"), place.clone()]);
        let mirrors: Vec<_> = mirrors.collect();
        let relative = |text: &str| {
            let text = mirrors.iter().fold(text.to_owned(), |text, mirror| text.replace(mirror, ""));
            text.replace(&format!("{project}/"), "").replace(project, ".")
        };
        for (index, (name, bytes)) in job.results().zip(&mut results).enumerate() {
            let Some(bytes) = bytes else { continue };
            if index >= job.outputs.len() {
                *bytes = relative(&String::from_utf8_lossy(bytes)).into_bytes();
            }
            if action.mirror.is_some() && memmem::find(bytes, MIRROR.as_bytes()).is_some() {
                return Err(Refusal::Here);
            }
            // This also finds the folders above the project, and the path as spelled through a link.
            if memmem::find(bytes, format!("/{WORK}").as_bytes()).is_some() {
                return Err(Refusal::Job(format!(
                    "{name} holds the worker's path, so it differs from a local build's"
                )));
            }
        }
        Ok(RunOutput { exit, log: relative(log), results, scratch: SCRATCH_FOLDER.into(), peak_memory: 0 })
    }
}
