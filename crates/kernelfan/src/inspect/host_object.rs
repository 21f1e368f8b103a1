//! Finds each arch's device code in a host object from nvcc or from clang's HIP.

use std::borrow::Cow;

use super::coff::CoffSections;
use super::elf::Elf;
use super::{Damage, Expected, Function, fatbin, offload_bundle};

const KIND: &str = "a host object";

pub(crate) struct HostObject<'a> {
    /// `None` if there is no section for them, as clang writes none for a source without device code.
    images: Option<Vec<Cow<'a, [u8]>>>,
}

impl<'a> HostObject<'a> {
    /// `machine` is the host's number in the ELF header, if a cross build asked for one.
    pub(crate) fn parse(bytes: &'a [u8], machine: Option<u16>) -> Result<Self, Damage> {
        if let Some(CoffSections { nvidia, amd }) = CoffSections::of(bytes) {
            let images = nvidia.map(fatbin::images).or_else(|| amd.map(offload_bundle::images));
            return Ok(Self { images: images.transpose()? });
        }
        let elf = Elf::parse(bytes, KIND)
            .map_err(|damage| if bytes.is_empty() { Damage::Empty } else { damage })?;
        if elf.file_type != object::elf::ET_REL || elf.is_for_gpu() {
            return Err(Damage::WrongKind(KIND));
        }
        if machine.is_some_and(|machine| machine != elf.machine.0) {
            return Err(Damage::WrongHost);
        }
        let nvidia = elf
            .section(".nv_fatbin")
            .or(elf.section("__nv_relfatbin"))
            .map(|section| fatbin::images(section.data));
        let amd = || elf.section(".hip_fatbin").map(|section| offload_bundle::images(section.data));
        Ok(Self { images: nvidia.or_else(amd).transpose()? })
    }

    /// The entry points of the image that is what is `expected`.
    pub(crate) fn functions(&self, expected: Expected, log: &str) -> Result<Vec<Function>, Damage> {
        if self.images.is_none() {
            Ok(Vec::new())
        } else {
            self.find(expected, log).map(|(_, functions)| functions)
        }
    }

    /// The bytes of that image.
    pub(crate) fn code(&self, expected: Expected) -> Result<&[u8], Damage> {
        self.find(expected, "").map(|(image, _)| image)
    }

    fn find(&self, expected: Expected, log: &str) -> Result<(&[u8], Vec<Function>), Damage> {
        let (Expected::CodeObject { target_id: arch, .. }
        | Expected::Cubin(arch)
        | Expected::RelocatableCubin(arch)
        | Expected::Ptx(arch)) = expected
        else {
            return Err(Damage::WrongKind(KIND));
        };
        for image in self.images.iter().flatten() {
            match super::functions(image, expected, log) {
                Err(Damage::WrongArch { .. } | Damage::WrongKind(_)) => {}
                result => return Ok((image, result?)),
            }
        }
        Err(Damage::NoCodeFor(arch.into()))
    }
}
