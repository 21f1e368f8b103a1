//! Bytes by digest, safe across processes. Knows no job or compiler.
//!
//! Internal to kernelfan: this API may change in any release.

mod address;
mod digest;
mod folder;
mod index;
mod launches;
mod os;
#[cfg_attr(not(feature = "index"), path = "no_table.rs")]
mod table;
mod temporary;
mod upkeep;

pub use address::{Address, seal, unseal};
pub use digest::{Digest, Key};
pub use folder::Cache;
pub use index::CacheIndex;
pub use launches::lock_soon;
pub use os::rename;
pub use temporary::Temporary;
pub use upkeep::Tally;
