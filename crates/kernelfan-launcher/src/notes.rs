//! What one launcher leaves in the cache for the next, in place of an out-dir's snapshot: the digests of the files that
//! it read, the answers of its probes, and the memory that it took. All of it is optional.

use std::fs::File;
use std::sync::Arc;

use kernelfan_engine::{
    Address, Cache, Digest, Engine, Inputs, Key, KnownInputs, Snapshot, add_checksum, lock_with_timeout,
    verify_checksum,
};

use crate::call::CompilerCall;

type Stored = Snapshot<Option<u64>, ()>;

pub(crate) struct Notes {
    cache: Arc<Cache>,
    /// Another build of kernelfan may run its probes differently, so its notes cannot be used.
    code_digest: &'static str,
    /// A source's own notes are preferred. Those of the compiler's last call are used for a source that has none.
    of_source: Digest,
    of_compiler: Digest,
    /// Held by the first launcher of a compiler, so that the others wait for its answers instead of all
    /// running the same probes.
    first: Option<File>,
    pub peak_memory: Option<u64>,
}

impl Notes {
    pub(crate) fn recall(
        cache: &Arc<Cache>,
        call: &CompilerCall,
        code_digest: &'static str,
    ) -> (Self, KnownInputs) {
        let of_compiler = Key::new("notes of a compiler").part(code_digest).part(&call.program).finish();
        let of_source = Key::new("notes of a source").part(of_compiler).part(&call.source).finish();
        let read =
            |key| Some(Stored::decode(code_digest, verify_checksum(key, &cache.get(Address::Record(key))?)?));
        let mut stored = read(of_source);
        let (peak_memory, mut first) = (stored.as_ref().and_then(|stored| stored.header), None);
        stored = stored.or_else(|| read(of_compiler)).or_else(|| {
            let folder = cache.slot_locks_folder();
            let lock = std::fs::create_dir_all(&folder)
                .and_then(|()| File::create(folder.join(of_compiler.to_string())));
            first = lock.ok().filter(|lock| lock_with_timeout(lock).is_ok());
            read(of_compiler).inspect(|_| first = None)
        });
        let notes = Self { cache: cache.clone(), code_digest, of_source, of_compiler, first, peak_memory };
        (notes, stored.map(|stored| stored.knowledge).unwrap_or_default())
    }

    /// Lets the launchers that wait for the first one go on.
    pub(crate) fn after_probes(self, engine: &Engine, tools: &Inputs) -> Self {
        if self.first.is_some() {
            self.write(self.of_compiler, engine, std::slice::from_ref(tools), None);
        }
        Self { first: None, ..self }
    }

    pub(crate) fn save(self, engine: &Engine, read: &[Inputs], peak_memory: Option<u64>) {
        if engine.has_learned() || peak_memory.is_some() {
            // A call that found some steps in the cache is a poor predictor of the next, so the
            // estimate decreases slowly.
            let peak_memory =
                peak_memory.map(|peak| peak.max(self.peak_memory.unwrap_or(0) / 4 * 3)).or(self.peak_memory);
            self.write(self.of_source, engine, read, peak_memory);
            self.write(self.of_compiler, engine, read, None);
        }
    }

    fn write(&self, key: Digest, engine: &Engine, read: &[Inputs], peak_memory: Option<u64>) {
        let bytes = Stored::encode(self.code_digest, engine, false, &peak_memory, [(read, &())].into_iter());
        self.cache.put(Address::Record(key), &add_checksum(key, &bytes));
    }
}
