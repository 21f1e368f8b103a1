//! SHA-256 digests, by which the server names bytes, and the set of blobs that an action needs.

use std::collections::HashMap;
use std::path::PathBuf;
use std::{fs, io};

use bytes::Bytes;
use prost::Message;
use ring::digest::{Context, SHA256};

use super::api::Digest;
use crate::blocking;

pub(crate) struct Hasher {
    context: Context,
    size: i64,
}

impl Hasher {
    pub(crate) fn new() -> Self {
        Self { context: Context::new(&SHA256), size: 0 }
    }

    pub(crate) fn update(&mut self, bytes: &[u8]) {
        self.context.update(bytes);
        self.size += bytes.len() as i64;
    }

    pub(crate) fn finish(self) -> Digest {
        Digest { hash: hex(self.context.finish().as_ref()), size_bytes: self.size }
    }
}

pub(crate) fn digest_of(bytes: &[u8]) -> Digest {
    let mut hasher = Hasher::new();
    hasher.update(bytes);
    hasher.finish()
}

fn hex(bytes: &[u8]) -> String {
    let digits = bytes.iter().flat_map(|byte| [byte >> 4, byte & 15]);
    digits.filter_map(|digit| char::from_digit(digit.into(), 16)).collect()
}

/// Where a blob's bytes are. Most files are on the server already, and are never read.
#[derive(Clone)]
pub(crate) enum BlobSource {
    Memory(Bytes),
    File(PathBuf),
}

impl BlobSource {
    pub(super) async fn load(&self, digest: &Digest) -> Result<Bytes, String> {
        let (path, digest) = match self {
            Self::Memory(bytes) => return Ok(bytes.clone()),
            Self::File(path) => (path.clone(), digest.clone()),
        };
        blocking(move || {
            let unreadable = |error: io::Error| format!("cannot read {}: {error}", path.display());
            let bytes = fs::read(&path).map_err(unreadable)?;
            let is_same = digest_of(&bytes) == digest;
            is_same
                .then(|| bytes.into())
                .ok_or_else(|| format!("{} changed during the build", path.display()))
        })
        .await
    }
}

#[derive(Clone, Default)]
pub(crate) struct Blobs(pub(crate) HashMap<Digest, BlobSource>);

impl Blobs {
    pub(crate) fn add(&mut self, bytes: impl Into<Bytes>) -> Digest {
        let bytes = bytes.into();
        let digest = digest_of(&bytes);
        self.0.insert(digest.clone(), BlobSource::Memory(bytes));
        digest
    }

    pub(crate) fn add_message(&mut self, message: &impl Message) -> Digest {
        self.add(message.encode_to_vec())
    }
}
