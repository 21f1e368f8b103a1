//! Takes the code objects out of clang's offload bundle, whose format LLVM's "Clang Offload Bundler" describes.

use std::borrow::Cow;

use crate::{Damage, length_at, unzstd, word};

const MAGIC: &[u8] = b"__CLANG_OFFLOAD_BUNDLE__";
const COMPRESSED_MAGIC: &[u8] = b"CCOB";
const ZSTD: u32 = 1;

pub(crate) fn images(bundle: &[u8]) -> Result<Vec<Cow<'_, [u8]>>, Damage> {
    let broken = || Damage::Broken("offload bundle");
    if !bundle.starts_with(COMPRESSED_MAGIC) {
        return Ok(entries(bundle).ok_or_else(broken)?.into_iter().map(Into::into).collect());
    }
    let (version, method) = word(bundle, 4).map(|both| (both & 0xffff, both >> 16)).ok_or_else(broken)?;
    if method != ZSTD {
        return Err(Damage::Zlib);
    }
    let (length, start) = match version {
        1 => (word(bundle, 8).map(|length| length as usize), 20),
        2 => (word(bundle, 12).map(|length| length as usize), 24),
        _ => (length_at(bundle, 16), 32),
    };
    let unpacked = bundle
        .get(start..)
        .zip(length)
        .and_then(|(packed, length)| unzstd(packed, length))
        .ok_or_else(broken)?;
    Ok(entries(&unpacked).ok_or_else(broken)?.into_iter().map(|image| image.to_vec().into()).collect())
}

/// The bundles that a linker has put one after another. Each starts on a page, and the rest of the section follows it.
pub(crate) fn split(section: &[u8]) -> Vec<&[u8]> {
    let rests = (0..section.len()).step_by(4096).map(|start| &section[start..]);
    rests.filter(|rest| rest.starts_with(MAGIC) || rest.starts_with(COMPRESSED_MAGIC)).collect()
}

/// Each entry is an offset, a size and a name. The host's is empty.
fn entries(bundle: &[u8]) -> Option<Vec<&[u8]>> {
    let mut rest = bundle.strip_prefix(MAGIC)?;
    let mut images = Vec::new();
    for _ in 0..length_at(rest.split_off(..8)?, 0)? {
        let entry = rest.split_off(..24)?;
        rest.split_off(..length_at(entry, 16)?)?;
        images.extend(
            Some(bundle.get(length_at(entry, 0)?..)?.get(..length_at(entry, 8)?)?)
                .filter(|image| !image.is_empty()),
        );
    }
    Some(images)
}
