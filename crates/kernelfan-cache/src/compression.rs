//! Large objects are stored compressed, since most are text that shrinks to a seventh.

use std::io;

/// Ends the name of a compressed file. A release that cannot read one then takes it for a miss, and not for damage.
pub(crate) const EXTENSION: &str = "zst";

/// `None` if it would save little. A build script compresses nothing, since its code is not optimized.
pub(crate) fn compress(bytes: &[u8]) -> Option<Vec<u8>> {
    #[cfg(feature = "compression")]
    if bytes.len() as u64 > crate::folder::BLOCK {
        // A fatbin or a precompiled header shrinks little, and would mostly become slower to read.
        let most = if bytes.len() < 8 << 20 { bytes.len() / 3 * 2 } else { bytes.len() / 3 };
        return zstd::bulk::compress(bytes, 3).ok().filter(|packed| packed.len() < most);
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
