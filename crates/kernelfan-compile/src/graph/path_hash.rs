//! nvcc names private symbols after a hash of the source's path. libcu++ has such symbols, so nearly every PyTorch
//! extension would miss in another folder. Device code is therefore stored with a placeholder in place of that hash.
//!
//! cicc and ptxas only copy these names, so a result with the hash put back has the bytes that they would write.

use kernelfan_engine::{Blob, Outcome};
use memchr::memmem;

/// It has a hash's length, so no offset in a cubin changes.
pub(super) const PLACEHOLDER: &[u8] = b"_PATHHASH_";
const NAMESPACES: [&str; 2] = ["_INTERNAL", "_GLOBAL__N_"];

/// Eight hexadecimal digits between underscores.
pub(super) struct PathHash(Vec<u8>);

impl PathHash {
    /// A module's id starts with it.
    pub(super) fn at_start(bytes: &[u8]) -> Option<Self> {
        let start = bytes.get(..PLACEHOLDER.len())?;
        let digits = start.strip_prefix(b"_")?.strip_suffix(b"_")?;
        digits.iter().all(u8::is_ascii_hexdigit).then(|| Self(start.into()))
    }

    pub(super) fn in_ptx(ptx: &[u8]) -> Option<Self> {
        let after =
            |name: &&str| memmem::find_iter(ptx, name).find_map(|at| Self::at_start(&ptx[at + name.len()..]));
        NAMESPACES.iter().find_map(after).filter(|_| memmem::find(ptx, PLACEHOLDER).is_none())
    }

    pub(super) fn is_in(&self, blob: &Blob) -> bool {
        memmem::find(blob.bytes(), &self.0).is_some()
    }

    pub(super) fn hidden_in(&self, blob: &Blob) -> Blob {
        Blob::new(replaced(blob.bytes(), &self.0, PLACEHOLDER))
    }

    pub(super) fn hide(&self, outcome: Outcome) -> Outcome {
        with_replaced(outcome, &self.0, PLACEHOLDER)
    }

    pub(super) fn restore(&self, outcome: Outcome) -> Outcome {
        with_replaced(outcome, PLACEHOLDER, &self.0)
    }
}

fn with_replaced(outcome: Outcome, old: &[u8], new: &[u8]) -> Outcome {
    let text = |text: &str| String::from_utf8_lossy(&replaced(text.as_bytes(), old, new)).into_owned();
    let outputs = outcome.outputs.iter().map(|blob| Blob::new(replaced(blob.bytes(), old, new))).collect();
    Outcome { outputs, log: text(&outcome.log), stdout: text(&outcome.stdout), ..outcome }
}

fn replaced(bytes: &[u8], old: &[u8], new: &[u8]) -> Vec<u8> {
    let mut copy = bytes.to_vec();
    memmem::find_iter(bytes, old).for_each(|at| copy[at..at + old.len()].copy_from_slice(new));
    copy
}
