//! Writes the file of `--save-code`. Device code has no room for a mark, so the cache records which files are ours.

use std::fs::File;

use anyhow::{Context, Result, ensure};
use kernelfan::Report;
use kernelfan_engine::{Address, Cache, Digest, Key, add_checksum};

use super::destination::Destination;

/// Replaces only an empty file, the same code, or what an earlier call saved at this path.
pub(crate) fn write(file: Destination, report: &Report, code: &[u8], cache: Option<Cache>) -> Result<()> {
    if !file.is_stored() {
        return file.write(report, code);
    }
    let record = |digest: Digest| {
        Key::new("saved code")
            .part(file.real_path().as_os_str().as_encoded_bytes())
            .part(digest.as_bytes())
            .finish()
    };
    if file.path.metadata().is_ok_and(|meta| meta.len() > 0) {
        let found = File::open(file.path).and_then(Digest::of_reader);
        let found = found.with_context(|| format!("cannot read {}", file.path.display()))?;
        let is_recorded =
            cache.as_ref().is_some_and(|cache| cache.get(Address::Record(record(found))).is_some());
        ensure!(
            is_recorded || found == Digest::of(code),
            file.refusal("kernelfan has no record of having written")
        );
    }
    file.write(report, code)?;
    let key = record(Digest::of(code));
    if let Some(cache) = cache {
        // Without the record, the next call only refuses to replace the file.
        cache.put(Address::Record(key), &add_checksum(key, &[]));
    }
    Ok(())
}
