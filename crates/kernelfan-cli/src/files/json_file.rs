//! Tells whether a file is JSON of a known shape, without holding the file in memory.

use std::fs::File;
use std::io::{BufRead, BufReader, Read};
use std::path::Path;

use serde::de::DeserializeOwned;

/// Reading stops after this many bytes, so that some other JSON of gigabytes is refused soon.
const MOST_BYTES: u64 = 256 << 20;
const BYTE_ORDER_MARK: &[u8] = "\u{feff}".as_bytes();

pub(crate) fn read<T: DeserializeOwned>(path: &Path) -> Option<T> {
    // Opening a pipe would wait for a writer.
    let file = path.is_file().then(|| File::open(path))?.ok()?;
    let mut reader = BufReader::new(file.take(MOST_BYTES));
    if reader.fill_buf().ok()?.starts_with(BYTE_ORDER_MARK) {
        reader.consume(BYTE_ORDER_MARK.len());
    }
    serde_json::from_reader(reader).ok()
}
