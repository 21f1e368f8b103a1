//! Finds the AMD code objects inside an OpenMP host executable.
//!
//! GCC keeps them in an unnamed array and clang in a container of its own. Both store them verbatim, so
//! they are found by their ELF headers.

use object::elf::{EM_AMDGPU, ET_DYN, ET_EXEC};

use super::elf::Elf;
use crate::amd::code_object as amd;
use crate::amd::code_object::Unnamed;
use crate::{Damage, Function};

const KIND: &str = "a host executable";
/// ELF, 64 bits, little-endian, version 1, the AMDHSA ABI.
const IMAGE_START: &[u8] = b"\x7fELF\x02\x01\x01\x40";
/// Entry points of GCC's device runtime.
const RUNTIME: [&str; 2] = ["_init_array", "_fini_array"];

/// The first AMD code object embedded in an OpenMP executable.
pub fn device_image(executable: &[u8]) -> Result<&[u8], Damage> {
    images(executable)?.next().ok_or(Damage::NoDeviceImage)
}

pub(crate) fn functions(bytes: &[u8], machine: Option<u8>, target_id: &str) -> Result<Vec<Function>, Damage> {
    let mut damage = Damage::NoDeviceImage;
    for image in images(bytes)? {
        // GCC turns xnack off even if the target does not ask for that.
        match amd::functions(image, machine, target_id, Unnamed::MayBeSet, None) {
            Ok(mut functions) => {
                functions.retain(|function| !RUNTIME.contains(&function.symbol.as_str()));
                return Ok(functions);
            }
            Err(other @ Damage::WrongArch { .. }) => damage = other,
            Err(other) => return Err(other),
        }
    }
    Err(damage)
}

fn images(executable: &[u8]) -> Result<impl Iterator<Item = &[u8]>, Damage> {
    let host = Elf::parse(executable, KIND)?;
    if host.is_for_gpu() {
        return Err(Damage::WrongKind(KIND));
    }
    if ![ET_EXEC, ET_DYN].contains(&host.file_type) {
        return Err(Damage::Unlinked);
    }
    Ok(memchr::memmem::find_iter(executable, IMAGE_START)
        .filter_map(|start| Elf::parse(executable.get(start..)?, KIND).ok())
        .filter(|image| image.machine == EM_AMDGPU)
        .map(|image| image.bytes))
}
