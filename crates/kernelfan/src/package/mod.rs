//! A build's outputs with an index and checksums, as a folder or a `.tar.zst`.
//!
//! [`Index::load`] is always there. Writing and verifying a package need the feature `package`.

mod index;

pub(crate) use index::INDEX;
pub use index::{Compiler, File, Index, IndexedBundle, IndexedFunction, IndexedUnit};

#[cfg(feature = "package")]
mod checksums;
#[cfg(feature = "package")]
pub(crate) mod container;
#[cfg(feature = "package")]
mod header;
#[cfg(feature = "package")]
mod load;
#[cfg(feature = "package")]
mod reports;
#[cfg(feature = "package")]
mod verify;
#[cfg(feature = "package")]
mod write;

#[cfg(feature = "package")]
pub use self::{
    load::verify_and_load,
    verify::{Flaw, FlawKind, Loaded, Untried, Verification, verify},
    write::{Package, Written},
};
