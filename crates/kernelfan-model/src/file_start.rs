//! Looks at the start of a file before it reads the rest, since a wrong file may have gigabytes.

use std::fs::File;
use std::io::Read;
use std::path::Path;

use crate::AnyError;

/// A smaller file is read whole in any case, so that its parser says what is wrong with it.
const START_BYTES: u64 = 1 << 20;

/// The bytes of the file, or `None` if it is large and `may_be_right` refuses its start.
pub fn read_if(path: &Path, may_be_right: impl Fn(&[u8]) -> bool) -> std::io::Result<Option<Vec<u8>>> {
    let (mut file, mut bytes) = (File::open(path)?, Vec::new());
    if (&mut file).take(START_BYTES).read_to_end(&mut bytes)? as u64 == START_BYTES && !may_be_right(&bytes) {
        return Ok(None);
    }
    file.read_to_end(&mut bytes).map(|_| Some(bytes))
}

/// The bytes of a file that should hold JSON.
pub fn read_json(path: &Path) -> Result<Vec<u8>, AnyError> {
    let starts_as_json = |start: &[u8]| {
        let start = start.strip_prefix("\u{feff}".as_bytes()).unwrap_or(start);
        serde_json::from_slice::<serde::de::IgnoredAny>(start).err().is_none_or(|error| error.is_eof())
    };
    Ok(read_if(path, starts_as_json)?.ok_or("it is not JSON")?)
}
