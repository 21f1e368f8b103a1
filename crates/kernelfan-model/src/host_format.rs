//! How the machine that runs a host object names and lays out objects and libraries.

use kernelfan_engine::os::{SYSTEM, System};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum HostFormat {
    Elf,
    /// Windows's, with Microsoft's C++ library.
    Coff,
}

impl HostFormat {
    /// That of the machine with this triple, or else of this one.
    pub fn of(triple: Option<&str>) -> Self {
        if triple.map_or(SYSTEM == System::Windows, |triple| triple.contains("windows")) {
            Self::Coff
        } else {
            Self::Elf
        }
    }

    pub fn object_extension(self) -> &'static str {
        match self {
            Self::Elf => ".o",
            Self::Coff => ".obj",
        }
    }

    pub fn archive(self, name: &str) -> String {
        match self {
            Self::Elf => format!("lib{name}.a"),
            Self::Coff => format!("{name}.lib"),
        }
    }

    pub fn shared_library(self, name: &str) -> String {
        match self {
            Self::Elf => format!("lib{name}.so"),
            Self::Coff => format!("{name}.dll"),
        }
    }
}
