//! Stores outcomes in this machine's cache, and finds them again.

use std::sync::{Arc, Mutex};

use kernelfan_cache::{Address, Cache, Digest};
use rustc_hash::FxHashMap;

use crate::record::{self, Record, ResolvedInputs, result_key};
use crate::{Blob, Files, Inputs, JobOrigin, Outcome, Roots};

pub(crate) struct LocalCache {
    cache: Option<Arc<Cache>>,
    /// The current state of the paths in each stored list.
    filled: Mutex<FxHashMap<Digest, ResolvedInputs>>,
    /// Where this build got the results that it stored, which is still their origin when it asks again.
    origins: Mutex<FxHashMap<Digest, JobOrigin>>,
}

impl LocalCache {
    pub(crate) fn new(cache: Option<Arc<Cache>>) -> Self {
        Self { cache, filled: Mutex::default(), origins: Mutex::default() }
    }

    pub(crate) fn cache(&self) -> Option<&Cache> {
        self.cache.as_deref()
    }

    pub(crate) fn recall(&self, key: Digest, roots: &Roots, files: &Files) -> Option<Outcome> {
        let record = self.record(key)?;
        let origin = self.origins.lock().unwrap().get(&key).copied().unwrap_or(JobOrigin::Cache);
        let Record::Candidates(candidates) = record else { return self.restore(record, Vec::new(), origin) };
        candidates.iter().find_map(|path_lists| {
            let filled = path_lists.iter().map(|path_list| self.fill(*path_list, roots, files));
            let (result, inputs) = result_key(key, filled.collect::<Option<_>>()?);
            self.restore(self.record(result)?, inputs, origin)
        })
    }

    /// The outputs are stored before the record that names them, so that no reader finds a record without them.
    pub(crate) fn remember(&self, key: Digest, roots: &Roots, outcome: &Outcome) {
        let Some(cache) = self.cache().filter(|_| outcome.is_reusable()) else { return };
        self.origins.lock().unwrap().insert(key, outcome.origin);
        let put_record = |key, record: Record| cache.put(Address::Record(key), &record.with_checksum(key));
        let put_object = |blob: &Blob| {
            let address = Address::Object(blob.digest());
            cache.get(address).is_some() || cache.put(address, blob.bytes())
        };
        let (result, path_lists) = record::describe(key, &outcome.inputs, roots);
        let is_stored = outcome.outputs.iter().chain(&path_lists).all(put_object)
            && put_record(result, Record::of(outcome));
        if is_stored && !path_lists.is_empty() {
            put_record(key, Record::listing(&path_lists, self.record(key)));
        }
    }

    pub(crate) fn forget(&self, result: Digest) {
        self.cache()
            .map(|cache| cache.put(Address::Record(result), &Record::Withdrawn.with_checksum(result)));
    }

    fn record(&self, key: Digest) -> Option<Record> {
        Record::read(key, &self.cache()?.get(Address::Record(key))?)
    }

    fn fill(&self, path_list: Digest, roots: &Roots, files: &Files) -> Option<ResolvedInputs> {
        let key = record::resolved_inputs_key(path_list, roots);
        if let Some(filled) = self.filled.lock().unwrap().get(&key) {
            return Some(filled.clone());
        }
        let filled = record::fill(&self.cache()?.get(Address::Object(path_list))?, files, roots)?;
        self.filled.lock().unwrap().insert(key, filled.clone());
        Some(filled)
    }

    fn restore(&self, record: Record, inputs: Vec<Inputs>, origin: JobOrigin) -> Option<Outcome> {
        let Record::Result(stored) = record else { return None };
        let blob = |&digest| Blob::stored(self.cache()?, digest);
        let outputs = stored.outputs.iter().map(blob).collect::<Option<_>>()?;
        Some(stored.outcome(outputs, inputs, origin))
    }
}
