//! Takes the cubins and PTX out of NVIDIA's fatbin: a header, and then entries that each have a header of their own.

use std::borrow::Cow;

use crate::{Damage, length_at, unzstd, word};

pub(crate) const MAGIC: u32 = 0xba55_ed50;
const PTX: u32 = 1;
const CUBIN: u32 = 2;
const LZ4: u32 = 0x2000;
const ZSTD: u32 = 0x8000;
/// LZ4 cannot pack more tightly, so a larger claim is damage.
const MOST_LZ4_RATIO: usize = 255;

pub(crate) fn images(fatbin: &[u8]) -> Result<Vec<Cow<'_, [u8]>>, Damage> {
    read(fatbin).ok_or(Damage::Broken("fatbin"))
}

/// The fatbins that a linker has put one after another, with zeroes between them.
pub(crate) fn split(mut section: &[u8]) -> Result<Vec<&[u8]>, Damage> {
    let mut all = Vec::new();
    while let Some(start) = section.iter().position(|byte| *byte != 0) {
        section = &section[start..];
        let length = || {
            length_at(section, 8)?
                .checked_add((word(section, 4)? >> 16) as usize)
                .filter(|length| *length > 0)
        };
        all.push(length().and_then(|length| section.split_off(..length)).ok_or(Damage::Broken("fatbin"))?);
    }
    Ok(all)
}

fn read(fatbin: &[u8]) -> Option<Vec<Cow<'_, [u8]>>> {
    word(fatbin, 0).filter(|magic| *magic == MAGIC)?;
    let mut rest = fatbin.get((word(fatbin, 4)? >> 16) as usize..)?.get(..length_at(fatbin, 8)?)?;
    let mut images = Vec::new();
    while !rest.is_empty() {
        let header = rest.split_off(..word(rest, 4)? as usize)?;
        let (kind, flags, stored) =
            (word(header, 0)? & 0xffff, word(header, 40)?, rest.split_off(..length_at(header, 8)?)?);
        let (packed, length) = (stored.get(..word(header, 16)? as usize), length_at(header, 56));
        let mut image: Cow<[u8]> = match flags & (LZ4 | ZSTD) {
            _ if kind != PTX && kind != CUBIN => continue,
            0 => stored.into(),
            LZ4 => lz4_flex::block::decompress(
                packed?,
                length.filter(|length| *length <= stored.len() * MOST_LZ4_RATIO)?,
            )
            .ok()?
            .into(),
            _ => unzstd(packed?, length?)?.into(),
        };
        if kind == PTX {
            image = image.split(|byte| *byte == 0).next()?.to_vec().into();
        }
        images.push(image);
    }
    Some(images)
}
