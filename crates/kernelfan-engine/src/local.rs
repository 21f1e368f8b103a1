//! Runs a job on this machine, in a scratch folder and an environment of its own.

use std::io::ErrorKind;
use std::path::Path;
use std::sync::atomic::AtomicU32;
use std::time::Duration;
use std::{env, fs};

use crate::accesses::Accesses;
use crate::machine::offload;
use crate::os::{self, LOCATING_VARIABLES};
use crate::transcript::Transcript;
use crate::{Blob, Call, Exit, RunOutput, SCRATCH, path};

/// Also returns the file accesses of a traced job. An error means that this machine failed, not the job.
/// `process` gets the ID of each command's process.
pub(crate) async fn execute(
    call: Call<'_>,
    process: &AtomicU32,
) -> Result<(RunOutput, Option<Accesses>), String> {
    let unwritable =
        |error| format!("cannot write to the temporary folder {}: {error}", env::temp_dir().display());
    let given = call.job.given.clone();
    let (is_apart, outputs) = (call.job.working_folder.is_some(), call.job.outputs.clone());
    let prepare = move || {
        let folder = os::scratch_folder()?;
        if is_apart {
            lay_out(folder.path(), &given, &outputs)?;
            return Ok(folder);
        }
        given.iter().try_for_each(|(name, blob)| fs::write(folder.path().join(name), blob.bytes()))?;
        Ok::<_, std::io::Error>(folder)
    };
    // Without files to write this is one system call, and a compiler should not wait for a free thread.
    let folder =
        if call.job.given.is_empty() { prepare() } else { offload(prepare).await }.map_err(unwritable)?;
    let scratch = path::spell(folder.path());
    let (mut log, mut peak_memory) = (Transcript::of(call.job), 0);
    let mut accesses = call.job.tools.needs_tracing().then(Accesses::default);
    let all = run_all(call, &scratch, &mut log, &mut peak_memory, &mut accesses, process);
    let exit = tokio::time::timeout(call.timeout, all).await.unwrap_or(Ok(Exit::TimedOut))?;
    accesses.iter_mut().for_each(|accesses| accesses.remove_below(folder.path()));
    let names: Vec<_> = call.job.results().cloned().collect();
    let results =
        offload(move || names.iter().map(|name| fs::read(folder.path().join(name)).ok()).collect()).await;
    Ok((RunOutput { exit, log: log.into_text(), results, scratch, peak_memory }, accesses))
}

/// Writes the given files of a job that runs in its scratch folder, and makes the folders of its outputs.
fn lay_out(scratch: &Path, given: &[(String, Blob)], outputs: &[String]) -> std::io::Result<()> {
    for name in given.iter().map(|(name, _)| name).chain(outputs) {
        fs::create_dir_all(scratch.join(path::parent(name)))?;
    }
    given.iter().try_for_each(|(name, blob)| {
        fs::write(scratch.join(name), blob.bytes())?;
        os::make_executable(&scratch.join(name))
    })
}

async fn run_all(
    call: Call<'_>,
    scratch: &str,
    log: &mut Transcript,
    peak_memory: &mut u64,
    accesses: &mut Option<Accesses>,
    process: &AtomicU32,
) -> Result<Exit, String> {
    let folder =
        call.job.working_folder.as_ref().map_or(call.root.into(), |name| Path::new(scratch).join(name));
    let mut commands = call.job.commands.iter().peekable();
    while let Some(words) = commands.peek() {
        let unable = |error| format!("cannot run {}: {error}", words[0]);
        let filled: Vec<_> = words.iter().map(|word| word.replace(SCRATCH, scratch)).collect();
        let mut command = os::job_command(&filled, scratch).map_err(unable)?;
        // The job's own variables do not replace those that were just set.
        let set: Vec<_> = command.get_envs().map(|(name, _)| name.to_owned()).collect();
        command.envs(call.environment.iter().copied().filter(|(name, _)| !set.iter().any(|own| own == name)));
        command
            .envs(LOCATING_VARIABLES.iter().filter_map(|name| Some((name, env::var_os(name)?))))
            .current_dir(&folder);
        let append = |name| fs::File::options().create(true).append(true).open(format!("{scratch}/{name}"));
        let stdout = call.job.stdout.as_ref().map(append).transpose().map_err(unable)?;
        let (exit, peak) = match os::run(command, stdout, log, accesses.as_mut(), process).await {
            // A process that another thread was starting while we wrote this program holds it open for a moment.
            Err(error) if error.kind() == ErrorKind::ExecutableFileBusy && words[0].starts_with(SCRATCH) => {
                tokio::time::sleep(Duration::from_millis(1)).await;
                continue;
            }
            ran => ran.map_err(unable)?,
        };
        commands.next();
        *peak_memory = peak.max(*peak_memory);
        if exit != Exit::Code(0) {
            return Ok(exit);
        }
    }
    Ok(Exit::Code(0))
}
