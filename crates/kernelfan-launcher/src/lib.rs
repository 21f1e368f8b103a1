//! `kernelfan COMPILER ARGS…`: one call of a build system, run as cached jobs. It has no manifest and no out-dir.
//!
//! Internal to kernelfan: this API may change in any release.

#![allow(missing_docs, reason = "most items are public only for kernelfan's other crates")]

pub mod call;
mod comments;
mod notes;
mod nvcc_depfile;
mod plan;
mod recheck;
mod steps;

use std::ffi::OsString;
use std::num::NonZero;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use kernelfan_compile::Compile;
use kernelfan_engine::path::{RealPath, parent};
use kernelfan_engine::{Cache, Engine, Machine, Need, Remote, Role, Stop, Task, debug_log, os};
use kernelfan_model::{Emit, LaunchCounter, PassThrough};

use self::notes::Notes;
use self::recheck::Observed;
use crate::call::{CompilerCall, Declined, Driver, through_hipcc};

/// The plain compiler has no limit, so this only ends a step that hangs.
const TIMEOUT: Duration = Duration::from_secs(12 * 60 * 60);

/// What is left for the caller of [`launch`] to do.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Launched {
    /// The outputs are written, and these messages of the compiler's belong on standard error.
    Compiled(String),
    /// Under `KERNELFAN_RECHECK`, the plain compiler gave something else, as this says. The call must fail.
    Differs(String),
    /// The plain command has to run.
    Declined,
}

/// What a launcher has in common with the builds of a manifest.
pub struct Settings {
    /// The cache's folder, and the limit on its size.
    pub cache: kernelfan_model::Result<(PathBuf, u64)>,
    /// Connects to the shared cache and the executor.
    pub remote: fn() -> kernelfan_model::Result<Remote>,
    /// Identifies this build of kernelfan's code.
    pub code_digest: &'static str,
}

/// Does what the compiler's `command` would do in the current folder, if kernelfan understands it and it succeeds.
pub fn launch(command: &[OsString], settings: &Settings) -> Launched {
    debug_log::start();
    let location = &settings.cache;
    let cache = location.as_ref().ok().map(|(folder, _)| Arc::new(Cache::new(folder)));
    let mut jobs = Vec::new();
    let attempt = || {
        let limit = location.as_ref().map_err(own_fault)?.1;
        let cache = cache.as_ref().expect("a cache has been located");
        let result = compile(command, settings, cache, &mut jobs);
        cache.enforce_size_limit(limit);
        result
    };
    let panicked = |_| Err(own_fault("it panicked"));
    let result = std::panic::catch_unwind(std::panic::AssertUnwindSafe(attempt)).unwrap_or_else(panicked);
    let (counted, launched) = match result {
        Ok(result) => result,
        Err(Declined { reason, detail }) => {
            log::debug!("the plain compiler runs, because {reason}: {detail}");
            (LaunchCounter::PassThrough(reason), Launched::Declined)
        }
    };
    log::debug!("launched {command:?}: {counted:?}");
    if let Some(cache) = cache {
        let counters = [counted].into_iter().chain(jobs.into_iter().map(LaunchCounter::Job));
        let fault = cache
            .count(counters.filter_map(|counter| serde_json::to_string(&counter).ok()))
            .err()
            .map(|error| error.to_string());
        cache.fault().or(fault.as_deref()).inspect(|fault| log::debug!("{fault}"));
    }
    launched
}

/// Also gives whether the call was a hit. `jobs` gets the role of each job that ran.
fn compile(
    command: &[OsString],
    settings: &Settings,
    cache: &Arc<Cache>,
    jobs: &mut Vec<Role>,
) -> Result<(LaunchCounter, Launched), Declined> {
    if os::SYSTEM != os::System::Linux {
        return Err(Declined::new(PassThrough::Toolchain, "calls are taken apart only on Linux"));
    }
    // This looks for a jobserver, which has to come before any file is opened.
    let machine = Machine::new(
        setting::<NonZero<usize>>("KERNELFAN_JOBS")?,
        memory()?,
        Stop::default(),
        settings.code_digest,
    );
    machine.check_file_limit().map_err(own_fault)?;
    let machine = Arc::new(machine.shared_through(&cache.slot_locks_folder()));
    let rechecks = setting::<String>("KERNELFAN_RECHECK")?.is_some_and(|value| value != "0");
    let root = Path::new(".").real_path().map_err(own_fault)?;
    let call = Arc::new(read_call(command, &root)?);
    let (notes, knowledge) = Notes::recall(cache, &call, settings.code_digest);
    let remote = (settings.remote)().map_err(own_fault)?;
    let engine = Arc::new(Engine::new(machine, root, Some(cache.clone()), knowledge).with_remote(remote));
    let plan = Arc::new(plan::plan(&engine, &call)?);
    let notes = notes.after_probes(&engine, &plan.tools);

    let guess = call.driver.language().row().first_run.1 << 20;
    let need = Need { priority: 0, memory: notes.peak_memory.unwrap_or(guess) };
    let new_task = |rechecks| Arc::new(Task::new(engine.clone(), need, TIMEOUT, || ()).rechecking(rechecks));
    let compile = Compile {
        plan: plan.clone(),
        sources: [call.source.clone()].into(),
        defines: Arc::default(),
        seed: None,
        may_precompile: true,
    };
    let run = |task: Arc<Task>| {
        let (compile, call) = (compile.clone(), call.clone());
        engine.machine().wait(async move { steps::call_result(&compile, &call, &task).await })
    };
    let task = new_task(false);
    let result = run(task.clone());
    let difference = result.as_ref().ok().filter(|_| rechecks).and_then(|result| {
        let (output, messages) = (result.outcome.outputs[0].bytes(), result.messages());
        let ours = Observed::new(&call, output, result.depfile.as_deref(), messages.as_bytes());
        recheck::difference(command, &call, &ours)
    });
    // Each step runs again and replaces its stored result, so that no later call gets the wrong one.
    difference.iter().for_each(|_| drop(run(new_task(true))));
    if let Some(fault) = engine.finish_remote(result.is_ok()) {
        log::debug!("{fault}; the call went on without it");
    }
    jobs.extend(task.usage().jobs.iter().map(|job| job.role));
    let result = result?;
    let outcome = &result.outcome;
    if let Some(difference) = difference {
        // A build system would take an output that stays for a finished one.
        let _ = std::fs::remove_file(&call.output);
        let message = format!("the result for {} is not the plain compiler's: {difference}", call.source);
        return Ok((LaunchCounter::Miss, Launched::Differs(message)));
    }
    // An assembler removes the old object before it writes, so the file that a link leads to stays as it is.
    if call.emit == Emit::Object && is_link(&call.output) {
        std::fs::remove_file(&call.output).map_err(own_fault)?;
    }
    let depfile = call.depfile.iter().zip(&result.depfile).map(|(request, text)| (&request.path, &text[..]));
    for (path, bytes) in depfile.chain([(&call.output, outcome.outputs[0].bytes())]) {
        os::replace_file(path.as_ref(), bytes)
            .map_err(|error| own_fault(format!("cannot write {path}: {error}")))?;
    }
    let has_compiled = outcome.origin.is_run();
    let peak_memory = Some(task.usage().peak_memory).filter(|peak| has_compiled && *peak > 0);
    notes.save(&engine, &[&outcome.inputs[..], std::slice::from_ref(&plan.tools)].concat(), peak_memory);
    Ok((
        if has_compiled { LaunchCounter::Miss } else { LaunchCounter::Hit },
        Launched::Compiled(result.messages()),
    ))
}

fn read_call(command: &[OsString], root: &Path) -> Result<CompilerCall, Declined> {
    let words: Option<Vec<_>> = command.iter().map(|word| word.to_str().map(String::from)).collect();
    let words = words
        .filter(|_| root.to_str().is_some())
        .ok_or_else(|| own_fault("a path or an argument is not UTF-8"))?;
    let checked = |call: CompilerCall| {
        call.side_effect().map_or(Ok(call), |option| Err(Declined::new(PassThrough::Option, option)))
    };
    let mut call = checked(CompilerCall::parse(&words, root, true)?)?;
    if call.driver == Driver::Hipcc {
        call = checked(through_hipcc(&words, root)?)?;
    }
    // The compiler rejects these paths, whereas kernelfan would create the folder or overwrite the source.
    let is_writable = |path: &String| {
        Path::new(parent(path)).is_dir()
            && root.join(path).real_path().ok() != root.join(&call.source).real_path().ok()
    };
    let written = [&call.output].into_iter().chain(call.depfile.as_ref().map(|request| &request.path));
    if !root.join(&call.source).is_file() || !written.into_iter().all(is_writable) {
        return Err(Declined::new(
            PassThrough::NoCompile,
            "its source is no file, or its output has no place",
        ));
    }
    // Of the programs that write device code, some replace a link and some write through it.
    if call.emit != Emit::Object && is_link(&call.output) {
        return Err(Declined::new(PassThrough::NoCompile, "its output is a link"));
    }
    Ok(call)
}

fn is_link(path: &str) -> bool {
    Path::new(path).is_symlink() && !os::is_open_stream(path.as_ref())
}

fn memory() -> Result<Option<u64>, Declined> {
    Ok(setting::<bytesize::ByteSize>("KERNELFAN_MEMORY")?.map(|size| size.as_u64()))
}

fn setting<T: std::str::FromStr>(name: &str) -> Result<Option<T>, Declined> {
    let text = std::env::var(name).ok().filter(|text| !text.is_empty());
    let wrong = |_| Declined::new(PassThrough::Setting, name);
    text.map(|text| text.parse().map_err(wrong)).transpose()
}

fn own_fault(detail: impl ToString) -> Declined {
    Declined::new(PassThrough::OwnFault, detail)
}
