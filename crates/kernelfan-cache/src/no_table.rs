//! A stub for the index's database, used when the feature `index` is off. It never opens.

use std::path::Path;

use crate::Digest;

pub(crate) enum Table {}

impl Table {
    pub(crate) fn open(_: &Path) -> Option<Self> {
        None
    }

    pub(crate) fn get<const N: usize>(&self, _: Digest) -> Option<[u8; N]> {
        match *self {}
    }

    pub(crate) fn set(&self, _: Digest, _: &[u8]) -> Option<()> {
        match *self {}
    }

    pub(crate) fn close(self) {}
}
