//! The `format` of a `[[bundle]]`.

/// The kinds of file that hold code for many GPUs.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum BundleFormat {
    Hip,
    Fatbin,
    Archive,
    Shared,
}

impl BundleFormat {
    pub const NAMES: [(&str, Self); 4] =
        [("hip", Self::Hip), ("fatbin", Self::Fatbin), ("archive", Self::Archive), ("shared", Self::Shared)];

    /// Whether it is made of host objects for a linker, and not of one kernel's code for a driver.
    pub fn is_library(self) -> bool {
        matches!(self, Self::Archive | Self::Shared)
    }

    pub fn name(self) -> &'static str {
        Self::NAMES[self as usize].0
    }
}
