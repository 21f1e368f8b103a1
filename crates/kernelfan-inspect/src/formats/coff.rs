//! Finds the sections with device code in an object for Windows.

use object::coff::{CoffBigFile, CoffFile};
use object::{FileKind, Object, ObjectSection};

pub(crate) struct CoffSections<'a> {
    /// Fatbins.
    pub(crate) nvidia: Option<&'a [u8]>,
    /// Offload bundles.
    pub(crate) amd: Option<&'a [u8]>,
}

impl<'a> CoffSections<'a> {
    /// `None` unless `bytes` are such an object, and whole.
    pub(crate) fn of(bytes: &'a [u8]) -> Option<Self> {
        match FileKind::parse(bytes).ok()? {
            FileKind::Coff => Self::within(&CoffFile::<&[u8]>::parse(bytes).ok()?),
            FileKind::CoffBig => Self::within(&CoffBigFile::<&[u8]>::parse(bytes).ok()?),
            _ => None,
        }
    }

    fn within(file: &impl Object<'a>) -> Option<Self> {
        // Microsoft's tools truncate a section's name to eight letters.
        let data = |starts: &[&str]| {
            let is_wanted = |name: &str| starts.iter().any(|start| name.starts_with(start));
            let section = file.sections().find(|section| section.name().is_ok_and(is_wanted));
            section.map(|section| section.data()).transpose().ok()
        };
        Some(Self { nvidia: data(&[".nv_fatb", "__nv_rel"])?, amd: data(&[".hip_fat"])? })
    }
}
