//! Prepares code for a driver. CUDA and HIP take a pointer and no length: they read text up to a NUL and a binary as
//! far as its header says. This catches a file that was truncated; it is not a validator.

use std::ffi::c_void;

use crate::Error;

const ELF64: &[u8] = b"\x7fELF\x02\x01";
const FATBIN: &[u8] = &0xBA55_ED50_u32.to_le_bytes();
const BUNDLE: &[u8] = b"__CLANG_OFFLOAD_BUNDLE__";
const COMPRESSED_BUNDLE: &[u8] = b"CCOB";
const SPIRV: u32 = 0x0723_0203;

/// A copy of the code that is aligned for its headers and followed by a NUL.
pub(crate) struct Image {
    words: Vec<u64>,
    pub len: usize,
    pub is_spirv: bool,
}

impl Image {
    pub(crate) fn new(code: &[u8]) -> Result<Self, Error> {
        if code.is_empty() {
            return Err(Error::Invalid { reason: "the code is empty" });
        }
        if stated_len(code).is_none_or(|len| len > code.len() as u64) {
            return Err(Error::Invalid { reason: "the code is shorter than its header says" });
        }
        let word = |chunk: &[u8]| u64::from_ne_bytes(std::array::from_fn(|i| *chunk.get(i).unwrap_or(&0)));
        Ok(Self {
            words: code.chunks(8).map(word).chain([0]).collect(),
            len: code.len(),
            is_spirv: code.starts_with(&SPIRV.to_le_bytes()) || code.starts_with(&SPIRV.to_be_bytes()),
        })
    }

    pub(crate) fn as_ptr(&self) -> *const c_void {
        self.words.as_ptr().cast()
    }
}

/// How far the header says that the code reaches: 0 if it does not say, `None` if the header itself is truncated.
fn stated_len(code: &[u8]) -> Option<u64> {
    let field = |at: u64, width: usize| {
        let bytes = code.get(usize::try_from(at).ok()?..)?.get(..width)?;
        Some(bytes.iter().rev().fold(0, |value, &byte| value << 8 | u64::from(byte)))
    };
    if code.starts_with(ELF64) {
        let segments = field(32, 8)?.checked_add(field(54, 2)? * field(56, 2)?)?;
        let sections = field(40, 8)?.checked_add(field(58, 2)? * field(60, 2)?)?;
        Some(segments.max(sections))
    } else if code.starts_with(FATBIN) {
        field(6, 2)?.checked_add(field(8, 8)?)
    } else if code.starts_with(BUNDLE) {
        // Each entry is an offset, a size, and a name that follows its length.
        let (mut at, mut end) = (32, 0);
        for _ in 0..field(24, 8)? {
            end = end.max(field(at, 8)?.checked_add(field(at + 8, 8)?)?);
            at = (at + 24).checked_add(field(at + 16, 8)?)?;
        }
        Some(end.max(at))
    } else if code.starts_with(COMPRESSED_BUNDLE) {
        match field(4, 2)? {
            2 => field(8, 4),
            3 => field(8, 8),
            _ => Some(0),
        }
    } else {
        Some(0)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn text_ends_in_a_nul_whatever_its_length() {
        for text in ["1234567", "12345678", "123456789"] {
            let image = Image::new(text.as_bytes()).unwrap();
            let bytes: Vec<u8> = image.words.iter().flat_map(|word| word.to_ne_bytes()).collect();
            assert!(bytes.starts_with(format!("{text}\0").as_bytes()));
            assert_eq!((image.len, image.is_spirv), (text.len(), false));
        }
    }

    #[test]
    fn code_that_was_cut_short_is_invalid() {
        let fatbin = [FATBIN, &[1, 0, 16, 0], &4_u64.to_le_bytes(), b"body"].concat();
        let entry = [1_u64, 59, 4, 3].map(u64::to_le_bytes).concat();
        let bundle = [BUNDLE, &entry, b"hip", b"body"].concat();
        let mut elf = [ELF64, &[0; 122]].concat();
        (elf[40], elf[58], elf[60]) = (64, 64, 1);
        for (code, magic) in [(fatbin, FATBIN), (bundle, BUNDLE), (elf, ELF64)] {
            assert!(Image::new(&code).is_ok());
            assert!((magic.len()..code.len()).all(|len| Image::new(&code[..len]).is_err()));
        }
        assert!(Image::new(&[]).is_err());
    }
}
