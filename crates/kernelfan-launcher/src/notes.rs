//! What a call leaves in the cache for the next with the same command, in place of an out-dir's snapshot. If no file that
//! it depended on has changed, that next call takes the result from here, and starts no thread and no process. Otherwise
//! it still has the digests of those files, the answers of the probes, and something to compare with. All of it is optional.

use std::fs::File;
use std::sync::Arc;
use std::time::Duration;

use kernelfan_engine::{
    Address, Blob, Cache, Digest, Ending, Engine, Inputs, JobOrigin, Key, KnownInputs, Outcome, Snapshot,
    add_checksum, lock_with_timeout, os, verify_checksum,
};
use serde::{Deserialize, Serialize};

use crate::call::Invocation;
use crate::history::Circumstances;
use crate::{plan, servers};

type Stored = Snapshot<LastCall, ()>;

#[derive(Default, Serialize, Deserialize)]
struct LastCall {
    peak_memory: Option<u64>,
    /// Set if the notes' inputs are all that it depends on.
    result: Option<LastResult>,
    circumstances: Circumstances,
}

#[derive(Serialize, Deserialize)]
struct LastResult {
    outputs: Vec<Digest>,
    log: String,
    stdout: String,
    cost: Duration,
}

/// All that a call depended on.
#[derive(Default)]
pub(crate) struct CallInputs {
    pub tools: Vec<Inputs>,
    /// The source and its headers.
    pub files: Vec<Inputs>,
    pub of_probes: Vec<Inputs>,
}

pub(crate) struct Notes {
    cache: Arc<Cache>,
    /// Another build of kernelfan may run its probes differently, so its notes cannot be used.
    code_digest: &'static str,
    pub of_call: Digest,
    /// A call without notes of its own starts from those of its compiler's last.
    of_compiler: Digest,
    /// Held by the first launcher of a compiler, so that the others wait for its answers instead of all
    /// running the same probes.
    first: Option<File>,
    last: LastCall,
    inputs: CallInputs,
}

impl Notes {
    pub(crate) fn recall(
        cache: &Arc<Cache>,
        call: &Invocation,
        code_digest: &'static str,
    ) -> (Self, KnownInputs) {
        let of_compiler = Key::new("notes of a compiler").part(code_digest).part(&call.program).finish();
        let of_call = key_of(call, of_compiler);
        let (read, mut first) = (|key| read(cache, key, code_digest), None);
        let (last, inputs, knowledge) = read(of_call).unwrap_or_else(|| {
            let others = read(of_compiler).or_else(|| {
                let folder = cache.slot_locks_folder();
                let lock = std::fs::create_dir_all(&folder)
                    .and_then(|()| File::create(folder.join(of_compiler.to_string())));
                first = lock.ok().filter(|lock| lock_with_timeout(lock).is_ok());
                read(of_compiler).inspect(|_| first = None)
            });
            (
                LastCall::default(),
                CallInputs::default(),
                others.map(|(.., knowledge)| knowledge).unwrap_or_default(),
            )
        });
        (Self { cache: cache.clone(), code_digest, of_call, of_compiler, first, last, inputs }, knowledge)
    }

    /// What the notes under `key` say of their call.
    pub(crate) fn of_other_call(&self, key: Digest) -> Option<(Circumstances, CallInputs)> {
        read(&self.cache, key, self.code_digest).map(|(last, inputs, _)| (last.circumstances, inputs))
    }

    pub(crate) fn peak_memory(&self) -> Option<u64> {
        self.last.peak_memory
    }

    /// The last result, if it still holds.
    pub(crate) fn result(&self, engine: &Engine) -> Option<Outcome> {
        let (LastResult { outputs, log, stdout, cost }, inputs) = (self.last.result.as_ref()?, &self.inputs);
        let is_current = |sets: &Vec<Inputs>| engine.files().first_change(sets).is_none();
        [&inputs.files, &inputs.tools, &inputs.of_probes].into_iter().all(is_current).then_some(())?;
        let outputs =
            outputs.iter().map(|digest| Blob::stored(&self.cache, *digest)).collect::<Option<_>>()?;
        // A file that was written again has the same digest under a new stamp.
        if engine.has_learned() {
            // This call has asked no probe, so the earlier answers stay.
            self.write(self.of_call, engine, &self.last, inputs, true);
        }
        let (log, stdout) = (log.clone(), stdout.clone());
        Some(Outcome {
            outputs,
            log,
            stdout,
            cost: *cost,
            origin: JobOrigin::Cache,
            ..Outcome::bare(Ending::Succeeded)
        })
    }

    /// Lets the launchers that wait for the first one go on.
    pub(crate) fn after_probes(&mut self, engine: &Engine, tools: &Inputs) {
        if let Some(_lock) = self.first.take() {
            let inputs = CallInputs { tools: vec![tools.clone()], ..CallInputs::default() };
            self.write(self.of_compiler, engine, &LastCall::default(), &inputs, false);
        }
    }

    /// The next call gets `outcome` from here only if it `may_serve`.
    pub(crate) fn save(
        &self,
        engine: &Engine,
        tools: &Inputs,
        outcome: &Outcome,
        circumstances: Circumstances,
        peak_memory: u64,
        may_serve: bool,
    ) {
        let of_probes = engine.inputs_of_probes().filter(|_| may_serve && outcome.is_reusable());
        let result = of_probes.as_ref().map(|_| LastResult {
            outputs: outcome.outputs.iter().map(Blob::digest).collect(),
            log: outcome.log.clone(),
            stdout: outcome.stdout.clone(),
            cost: outcome.cost,
        });
        // A call that found some steps in the cache is a poor predictor of the next, so the estimate decreases slowly.
        let floor = self.last.peak_memory.map(|peak| if peak_memory > 0 { peak / 4 * 3 } else { peak });
        let peak_memory = Some(peak_memory).filter(|peak| *peak > 0).max(floor);
        let inputs = CallInputs {
            tools: vec![tools.clone()],
            files: outcome.inputs.clone(),
            of_probes: of_probes.unwrap_or_default(),
        };
        self.write(self.of_call, engine, &LastCall { peak_memory, result, circumstances }, &inputs, false);
        if engine.has_learned() {
            self.write(self.of_compiler, engine, &LastCall::default(), &inputs, false);
        }
    }

    fn write(&self, key: Digest, engine: &Engine, last: &LastCall, inputs: &CallInputs, keeps_answers: bool) {
        let entries = [&inputs.tools, &inputs.files, &inputs.of_probes].map(|sets| (&sets[..], &()));
        let bytes = Stored::encode(self.code_digest, engine, keeps_answers, last, entries.into_iter());
        self.cache.put(Address::Record(key), &add_checksum(key, &bytes));
    }
}

fn read(cache: &Cache, key: Digest, code_digest: &str) -> Option<(LastCall, CallInputs, KnownInputs)> {
    let stored = Stored::decode(code_digest, verify_checksum(key, &cache.get(Address::Record(key))?)?);
    let [tools, files, of_probes] =
        <[_; 3]>::try_from(stored.entries).ok()?.map(|entry| entry.inputs.to_vec());
    Some((stored.header, CallInputs { tools, files, of_probes }, stored.knowledge))
}

/// Covers all that the call's result depends on, except for files. It has the working folder only where that matters.
fn key_of(call: &Invocation, of_compiler: Digest) -> Digest {
    let locating = ["PATH", "LD_LIBRARY_PATH"]
        .map(|name| std::env::var_os(name).unwrap_or_default().into_encoded_bytes());
    let key = Key::new("notes of a call")
        .part(of_compiler)
        .list(call.command())
        .list(call.options.iter().flat_map(|option| &option.words))
        .list(call.variables.iter().flat_map(|(name, value)| [name, value]))
        .list(locating)
        .list(&call.folder_alias)
        .list(call.has_relative_compiler().then(|| call.root.as_os_str().as_encoded_bytes()))
        .list((!plan::native_options(call).is_empty()).then(os::boot_id).flatten())
        // A result is offered to each shared cache once.
        .part(servers::settings_digest());
    call.with_circumstances(key).finish()
}
