//! Runs jobs, tracks what they read and caches their results. It is independent of GPUs, TOML and the terminal.
//!
//! Internal to kernelfan: this API may change in any release.

mod accesses;
pub mod debug_log;
mod engine;
mod executor;
mod files;
mod headers;
mod input;
mod job;
mod local;
mod local_cache;
mod machine;
pub mod os;
pub mod path;
mod portable;
mod probe;
mod record;
mod role;
mod schedule;
mod shared_cache;
mod slot_locks;
mod slots;
mod snapshot;
mod task;
#[cfg(test)]
mod testing;
mod transcript;
mod uncacheable;
mod workers;

pub use engine::{Engine, Remote};
pub use executor::{BoxFuture, Call, Executor, Refusal, RunOutput};
pub use files::Files;
pub use headers::depfile::prerequisites;
pub use headers::{Headers, SearchPath};
pub use input::{Change, Input, Inputs, PathState, ROOT, TRACED};
pub use job::{Blob, Ending, Exit, Job, JobOrigin, Outcome, Placement, SCRATCH, STDOUT};
pub use kernelfan_cache::{
    Address, Cache, Digest, Key, add_checksum, lock_with_timeout, persist, rename, verify_checksum,
};
pub use machine::{Machine, Stop};
pub use os::Stamp;
pub use path::{FilePath, Roots};
pub use probe::Probe;
pub use record::KEY_VERSION;
pub use role::Role;
pub use schedule::Need;
pub use shared_cache::Store;
pub use snapshot::{Entry, KnownInputs, Snapshot};
pub use task::{JobRecord, Task, Usage};
pub use transcript::LEFT_OUT;
pub use uncacheable::{TraceGap, Uncacheable};
