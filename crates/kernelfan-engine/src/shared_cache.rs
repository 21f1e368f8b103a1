//! Finds outcomes in a cache that machines share, and adds to it. The first error disables it for
//! the rest of the build.

use std::sync::{Arc, Mutex, OnceLock};
use std::time::Duration;

use kernelfan_cache::{Address, Digest};
use rustc_hash::FxHashMap;
use tokio::sync::{OnceCell, RwLock, Semaphore};

use crate::machine::offload;
use crate::record::{self, Record, ResolvedInputs, result_key};
use crate::{Blob, BoxFuture, Engine, Inputs, JobOrigin, Outcome, Roots, Stop};

/// How many look-ups or uploads run at once, and how long each may take.
const LOOK_UPS: (usize, Duration) = (96, Duration::from_secs(15));
const UPLOADS: (usize, Duration) = (16, Duration::from_secs(60));

/// A remote store of bytes. It need not verify them.
pub trait Store: Send + Sync {
    /// The bytes at `address`.
    fn get(&self, address: Address) -> BoxFuture<'_, Result<Option<Vec<u8>>, String>>;
    /// Stores `bytes`.
    fn put(&self, address: Address, bytes: Arc<Vec<u8>>) -> BoxFuture<'_, Result<(), String>>;
}

/// Work that many results need, and that is done once.
type Once<T> = Mutex<FxHashMap<Digest, Arc<OnceCell<T>>>>;

pub(crate) struct SharedCache {
    store: Arc<dyn Store>,
    may_upload: bool,
    fault: Arc<OnceLock<String>>,
    given_up: Stop,
    look_ups: Semaphore,
    uploads: Semaphore,
    /// Each upload holds a read lock on this, so taking the write lock waits for them all.
    unfinished: Arc<RwLock<()>>,
    filled: Once<Option<ResolvedInputs>>,
    sent: Once<()>,
}

impl SharedCache {
    pub(crate) fn new(store: Arc<dyn Store>, may_upload: bool, fault: Arc<OnceLock<String>>) -> Self {
        Self {
            store,
            may_upload,
            fault,
            given_up: Stop::default(),
            look_ups: Semaphore::new(LOOK_UPS.0),
            uploads: Semaphore::new(UPLOADS.0),
            unfinished: Arc::default(),
            filled: Once::default(),
            sent: Once::default(),
        }
    }

    pub(crate) async fn recall(&self, key: Digest, roots: &Roots, engine: &Arc<Engine>) -> Option<Outcome> {
        self.bounded(&self.look_ups, LOOK_UPS.1, self.find(key, roots, engine)).await?
    }

    /// Uploads in the background. A result from this machine's cache is probably there already, so the server is asked first.
    pub(crate) fn offer(self: &Arc<Self>, key: Digest, roots: &Roots, outcome: &Outcome) {
        if self.may_upload
            && outcome.succeeded()
            && outcome.is_reusable()
            && outcome.origin != JobOrigin::SharedCache
        {
            let (shared, roots, outcome, hold) =
                (self.clone(), roots.clone(), outcome.clone(), self.unfinished.clone().try_read_owned());
            tokio::spawn(async move {
                shared.bounded(&shared.uploads, UPLOADS.1, shared.upload(key, &roots, &outcome)).await;
                drop(hold);
            });
        }
    }

    pub(crate) async fn forget(&self, result: Digest) {
        if self.may_upload {
            let withdraw = self.put(Address::Record(result), Record::Withdrawn.with_checksum(result).into());
            self.bounded(&self.uploads, UPLOADS.1, withdraw).await;
        }
    }

    pub(crate) fn has_failed(&self) -> bool {
        self.given_up.is_set()
    }

    pub(crate) async fn finish_uploads(&self) {
        drop(self.unfinished.write().await);
    }

    async fn bounded<T>(
        &self,
        turns: &Semaphore,
        limit: Duration,
        work: impl Future<Output = Result<T, String>>,
    ) -> Option<T> {
        let timed = async {
            let _turn = turns.acquire().await;
            let result = tokio::time::timeout(limit, work).await;
            result.unwrap_or_else(|_| Err(format!("one result took more than {} seconds", limit.as_secs())))
        };
        let result = self.given_up.unless_set(timed).await?;
        let give_up = |fault| {
            let _ = self.fault.set(format!("the shared cache failed: {fault}"));
            self.given_up.set();
        };
        result.map_err(give_up).ok()
    }

    async fn find(
        &self,
        key: Digest,
        roots: &Roots,
        engine: &Arc<Engine>,
    ) -> Result<Option<Outcome>, String> {
        let candidates = match self.record(key).await? {
            Some(Record::Candidates(candidates)) => candidates,
            record => return self.restore(record, Vec::new()).await,
        };
        'candidates: for path_lists in candidates {
            let mut sets = Vec::new();
            for path_list in path_lists {
                let fill = || async {
                    let bytes = self.get(Address::Object(path_list)).await?;
                    let (engine, roots) = (engine.clone(), roots.clone());
                    Ok::<_, String>(offload(move || record::fill(&bytes?, &engine.files, &roots)).await)
                };
                let known = cell(&self.filled, record::resolved_inputs_key(path_list, roots));
                let Some(filled) = known.get_or_try_init(fill).await?.clone() else {
                    continue 'candidates;
                };
                sets.push(filled);
            }
            let (result, inputs) = result_key(key, sets);
            if let Some(outcome) = self.restore(self.record(result).await?, inputs).await? {
                return Ok(Some(outcome));
            }
        }
        Ok(None)
    }

    async fn restore(&self, record: Option<Record>, inputs: Vec<Inputs>) -> Result<Option<Outcome>, String> {
        let Some(Record::Result(stored)) = record else { return Ok(None) };
        let mut outputs = Vec::new();
        for &digest in &stored.outputs {
            let Some(bytes) = self.get(Address::Object(digest)).await? else { return Ok(None) };
            outputs.push(Blob { digest, bytes: bytes.into() });
        }
        Ok((!outputs.is_empty()).then(|| stored.outcome(outputs, inputs, JobOrigin::SharedCache)))
    }

    /// The outputs are stored before the record that names them, so that no reader finds a record without them.
    async fn upload(&self, key: Digest, roots: &Roots, outcome: &Outcome) -> Result<(), String> {
        let (result, path_lists) = record::describe(key, &outcome.inputs, roots);
        if outcome.origin == JobOrigin::Cache && self.record(result).await?.is_some() {
            return Ok(());
        }
        for blob in outcome.outputs.iter().chain(&path_lists) {
            let send = || self.put(Address::Object(blob.digest), blob.bytes.clone());
            cell(&self.sent, blob.digest).get_or_try_init(send).await?;
        }
        self.put(Address::Record(result), Record::of(outcome).with_checksum(result).into()).await?;
        if path_lists.is_empty() {
            return Ok(());
        }
        let listing = Record::listing(&path_lists, self.record(key).await?);
        self.put(Address::Record(key), listing.with_checksum(key).into()).await
    }

    async fn record(&self, key: Digest) -> Result<Option<Record>, String> {
        Ok(self.get(Address::Record(key)).await?.and_then(|with_checksum| Record::read(key, &with_checksum)))
    }

    async fn put(&self, address: Address, bytes: Arc<Vec<u8>>) -> Result<(), String> {
        let (length, result) = (bytes.len(), self.store.put(address, bytes).await);
        log::debug!("remote: put {} ({length} bytes): {result:?}", address.path());
        result
    }

    /// Damaged bytes count as a miss, not as an error, so that the next build which may upload replaces them.
    async fn get(&self, address: Address) -> Result<Option<Vec<u8>>, String> {
        let result = self.store.get(address).await;
        log::debug!(
            "remote: get {}: {:?}",
            address.path(),
            result.as_ref().map(|bytes| bytes.as_ref().map(Vec::len))
        );
        let Some(bytes) = result? else { return Ok(None) };
        let bytes = offload(move || address.holds(&bytes).then_some(bytes)).await;
        if bytes.is_none() {
            let _ =
                self.fault.set(format!("{} in the shared cache does not match its digest", address.path()));
        }
        Ok(bytes)
    }
}

fn cell<T>(cells: &Once<T>, digest: Digest) -> Arc<OnceCell<T>> {
    cells.lock().unwrap().entry(digest).or_default().clone()
}
