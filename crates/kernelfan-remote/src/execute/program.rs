//! Prepares a local program to run on a worker that has none of its libraries.

use std::path::Path;
use std::process::Command;

use bytes::Bytes;
use kernelfan_engine::Digest;
use kernelfan_engine::os::{SystemCommand, listed_libraries};
use object::elf::{FileHeader64, PT_INTERP};
use object::read::elf::{FileHeader, ProgramHeader};

use crate::grpc::{api, digest_of};

/// The loader that sent programs name. It is a link in the folder where jobs run, which `worker.sh` makes.
/// The C library works only with its own loader, and a driver starts its children by their paths.
const LOADER_LINK: &str = ".kernelfan-ld";

pub(super) struct Program {
    pub(super) bytes: Bytes,
    pub(super) digest: api::Digest,
    /// The loader that it named here, unless it is linked statically.
    pub(super) loader: Option<String>,
    /// The name and the path of all that it loads.
    pub(super) libraries: Vec<(String, String)>,
}

impl Program {
    /// `None` if the file is no 64-bit ELF program, or its content is no longer `expected`.
    pub(super) fn read(path: &Path, expected: Digest) -> Option<Self> {
        let mut bytes = std::fs::read(path).ok().filter(|bytes| Digest::of(bytes) == expected)?;
        let header = FileHeader64::<object::Endianness>::parse(&*bytes).ok()?;
        let endian = header.endian().ok()?;
        let segments = header.program_headers(endian, &*bytes).ok()?;
        let named = segments.iter().find(|segment| segment.p_type(endian) == PT_INTERP);
        let (mut loader, mut libraries) = (None, Vec::new());
        if let Some((start, length)) = named.map(|segment| segment.file_range(endian)) {
            let name = bytes.get_mut(start as usize..)?.get_mut(..length as usize)?;
            loader = Some(std::ffi::CStr::from_bytes_until_nul(name).ok()?.to_str().ok()?.to_owned());
            name.fill(0);
            name.split_last_mut()?.1.get_mut(..LOADER_LINK.len())?.copy_from_slice(LOADER_LINK.as_bytes());
            let listed =
                Command::new(SystemCommand::list_libraries()?.program).arg(path).output().ok()?.stdout;
            libraries = listed_libraries(&String::from_utf8_lossy(&listed))
                .map(|(name, path)| Some((name.into(), path?.into())))
                .collect::<Option<_>>()?;
        }
        Some(Self { digest: digest_of(&bytes), bytes: bytes.into(), loader, libraries })
    }
}
