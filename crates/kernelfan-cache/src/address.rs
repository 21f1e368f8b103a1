//! The two kinds of cache entries, and how each is checked for corruption.

use crate::Digest;

const CHECKSUM_LEN: usize = blake3::OUT_LEN;

/// Where some bytes are stored, in this cache or in a shared one.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Address {
    /// Bytes under their own digest.
    Object(Digest),
    /// Bytes under a key, wrapped by [`add_checksum`].
    Record(Digest),
}

impl Address {
    /// Whether `bytes` pass the integrity check for this address.
    pub fn holds(self, bytes: &[u8]) -> bool {
        match self {
            Self::Object(digest) => Digest::of(bytes) == digest,
            Self::Record(key) => verify_checksum(key, bytes).is_some(),
        }
    }

    /// The path below a store's root, with `/` between its parts.
    pub fn path(self) -> String {
        let (kind, name) = match self {
            Self::Object(digest) => ("objects", digest.to_string()),
            Self::Record(key) => ("records", key.to_string()),
        };
        format!("{kind}/{}/{name}", &name[..1])
    }
}

/// Puts a checksum before `payload`. It also covers `key`, so a record under the wrong name reads as damaged.
pub fn add_checksum(key: Digest, payload: &[u8]) -> Vec<u8> {
    [blake3::keyed_hash(key.as_bytes(), payload).as_bytes(), payload].concat()
}

/// The payload of bytes from [`add_checksum`], if the checksum matches.
pub fn verify_checksum(key: Digest, with_checksum: &[u8]) -> Option<&[u8]> {
    let (checksum, payload) = with_checksum.split_at_checked(CHECKSUM_LEN)?;
    (blake3::keyed_hash(key.as_bytes(), payload) == *checksum).then_some(payload)
}
