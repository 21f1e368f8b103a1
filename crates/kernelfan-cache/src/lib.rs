//! A content-addressed store that several processes can share. It is independent of jobs and compilers.
//!
//! Internal to kernelfan: this API may change in any release.

mod address;
mod compression;
mod digest;
mod folder;
mod index;
mod journal;
mod launches;
mod os;
#[cfg_attr(not(feature = "index"), path = "no_table.rs")]
mod table;
mod table_files;
mod upkeep;

pub use address::{Address, add_checksum, verify_checksum};
pub use digest::{Digest, Key};
pub use folder::Cache;
pub use index::CacheIndex;
pub use launches::lock_with_timeout;
pub use os::{persist, rename};
pub use upkeep::Tally;
