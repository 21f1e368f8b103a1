//! Keeps the launchers of one build from each waiting for a server that is down, and from each warning of it.

use std::fs::{self, File};
use std::time::SystemTime;

use kernelfan_engine::{
    Address, Cache, Digest, Engine, Key, Remote, add_checksum, lock_with_timeout, verify_checksum,
};

use crate::Settings;

/// Calls that no known build tool started count as one build for this many seconds.
const UNNAMED_BUILD: u64 = 60;

#[derive(Clone, Copy)]
enum Fault {
    Cache,
    Executor,
    /// It does not keep either server from being used.
    Other,
}

pub(crate) struct Servers<'a> {
    cache: &'a Cache,
    build: Option<&'a str>,
    /// For the user, if this is the first call of its build to meet a fault.
    pub warnings: Vec<String>,
    /// A server that should have been used was not.
    pub has_fault: bool,
}

/// Covers the variables that name the servers.
pub(crate) fn settings_digest() -> Digest {
    let all = std::env::vars_os().map(|(name, value)| [name, value].map(|text| text.into_encoded_bytes()));
    let mut variables: Vec<_> = all.filter(|[name, _]| name.starts_with(b"KERNELFAN_REMOTE_")).collect();
    variables.sort();
    Key::new("servers").list(variables.concat()).finish()
}

impl<'a> Servers<'a> {
    /// Also gives the servers that have not failed in this `build`.
    pub(crate) fn connect(settings: &Settings, cache: &'a Cache, build: Option<&'a str>) -> (Self, Remote) {
        let mut servers = Self { cache, build, warnings: Vec::new(), has_fault: false };
        let (mut remote, warning) =
            (settings.remote)().unwrap_or_else(|error| (Remote::default(), Some(error.to_string())));
        warning.inspect(|warning| servers.note(&[Fault::Other], warning));
        servers.has_fault |= remote.store.take_if(|_| servers.is_known(Fault::Cache)).is_some();
        servers.has_fault |= remote.executor.take_if(|_| servers.is_known(Fault::Executor)).is_some();
        (servers, remote)
    }

    /// Waits for the engine's uploads, if asked to, and notes what went wrong.
    pub(crate) fn finish(&mut self, engine: &std::sync::Arc<Engine>, waits_for_uploads: bool) {
        let Some(message) = engine.finish_remote(waits_for_uploads) else { return };
        let failed = [Fault::Cache, Fault::Executor].into_iter().zip(engine.failed_servers());
        let faults: Vec<_> = failed.filter_map(|(fault, has_failed)| has_failed.then_some(fault)).collect();
        match &faults[..] {
            [] => self.note(&[Fault::Other], message),
            faults => self.note(faults, &format!("{message}; this build goes on without it")),
        }
    }

    fn note(&mut self, faults: &[Fault], message: &str) {
        log::debug!("{message}");
        self.has_fault = true;
        // Several calls may have waited side by side.
        let folder = self.cache.slot_locks_folder();
        let lock = fs::create_dir_all(&folder).and_then(|()| File::create(folder.join("faults")));
        let _lock = lock.inspect(|lock| drop(lock_with_timeout(lock)));
        let new: Vec<_> =
            faults.iter().filter(|fault| !self.is_known(**fault)).map(|fault| self.key(*fault)).collect();
        for &key in &new {
            self.cache.put(Address::Record(key), &add_checksum(key, &now().to_le_bytes()));
        }
        self.warnings.extend(new.first().map(|_| message.into()));
    }

    fn is_known(&self, fault: Fault) -> bool {
        let key = self.key(fault);
        let since = self
            .cache
            .get(Address::Record(key))
            .and_then(|bytes| verify_checksum(key, &bytes)?.try_into().ok());
        since.is_some_and(|since| {
            self.build.is_some() || now().abs_diff(u64::from_le_bytes(since)) < UNNAMED_BUILD
        })
    }

    fn key(&self, fault: Fault) -> Digest {
        Key::new("fault").part([fault as u8]).part(settings_digest()).list(self.build).finish()
    }
}

fn now() -> u64 {
    SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_secs()
}
