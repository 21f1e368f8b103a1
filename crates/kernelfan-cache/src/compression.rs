//! Large objects are stored compressed, since most are text that shrinks to a seventh.

use std::io;

/// Ends the name of a compressed file. A release that cannot read one then takes it for a miss, and not for damage.
pub(crate) const EXTENSION: &str = "zst";

/// `None` if it would save no block of the disk. A build script compresses nothing, since its code is not optimized.
pub(crate) fn compress(bytes: &[u8]) -> Option<Vec<u8>> {
    #[cfg(feature = "compression")]
    if bytes.len() as u64 > crate::folder::BLOCK {
        // What is compressed already, such as a fatbin, would only become slower to read.
        return zstd::bulk::compress(bytes, 3).ok().filter(|packed| packed.len() < bytes.len() / 3 * 2);
    }
    let _ = bytes;
    None
}

pub(crate) fn decompress(packed: &[u8]) -> io::Result<Vec<u8>> {
    #[cfg(feature = "compression")]
    let mut decoder = zstd::Decoder::with_buffer(packed)?;
    #[cfg(not(feature = "compression"))]
    let mut decoder = ruzstd::decoding::StreamingDecoder::new(packed).map_err(io::Error::other)?;
    let mut bytes = Vec::new();
    io::Read::read_to_end(&mut decoder, &mut bytes).map(|_| bytes)
}
