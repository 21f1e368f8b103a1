//! Finds each arch's device code in a host object from nvcc or from clang's HIP.

use std::borrow::Cow;

use rustc_hash::FxHashSet;

use super::coff::CoffSections;
use super::elf::Elf;
use super::{fatbin, offload_bundle};
use crate::{Damage, Expected, Function, Spills};

const KIND: &str = "a host object";

pub struct HostObject<'a> {
    /// `None` if there is no section for them, as clang writes none for a source without device code.
    images: Option<Vec<Cow<'a, [u8]>>>,
    /// It has clang's bitcode, of which only a device link makes machine code.
    pub has_bitcode: bool,
}

/// The names that a host object defines or registers with the runtime. They distinguish its kernels from the others in
/// linked code, also where the object itself has no machine code yet.
pub struct KernelSymbols {
    names: FxHashSet<Vec<u8>>,
    /// The object has a kernel, and not only functions for others to call.
    pub registers_kernels: bool,
}

impl KernelSymbols {
    pub fn of(object: &[u8]) -> Self {
        let elf = Elf::parse(object, KIND).ok();
        let symbols = elf.iter().flat_map(|elf| elf.symbols().unwrap_or_default());
        let defined = symbols.filter(|symbol| symbol.section != 0).map(|symbol| symbol.name.as_bytes());
        // A static kernel has a longer name on the device, which the host has only as a string.
        let constants: Vec<_> = elf.as_ref().map_or(vec![object], |elf| {
            let sections = elf.sections.iter().filter(|section| section.name.starts_with(b".rodata"));
            sections.map(|section| section.data).collect()
        });
        let is_in_name = |byte: &u8| byte.is_ascii_alphanumeric() || b"_.$".contains(byte);
        let strings = constants.into_iter().flat_map(|data| data.split(|byte| *byte == 0));
        let strings = strings.filter_map(|text| text.rsplit(|byte| !is_in_name(byte)).next());
        let names = defined.chain(strings).filter(|name| !name.is_empty()).map(Into::into).collect();
        let calls = |function: &str| memchr::memmem::find(object, function.as_bytes()).is_some();
        Self { names, registers_kernels: calls("__cudaRegisterFunction") || calls("__hipRegisterFunction") }
    }

    pub fn has(&self, function: &Function) -> bool {
        self.names.contains(function.symbol.as_bytes())
    }
}

impl<'a> HostObject<'a> {
    /// `machine` is the host's number in the ELF header, if a cross build asked for one.
    pub fn parse(bytes: &'a [u8], machine: Option<u16>) -> Result<Self, Damage> {
        if let Some(CoffSections { nvidia, amd }) = CoffSections::of(bytes) {
            let images = nvidia.map(fatbin::images).or_else(|| amd.map(offload_bundle::images));
            return Ok(Self { images: images.transpose()?, has_bitcode: false });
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
        let has_bitcode = elf.sections.iter().any(|section| {
            section.name.starts_with(b"__CLANG_OFFLOAD_BUNDLE__") || section.name == b".llvm.offloading"
        });
        Ok(Self { images: nvidia.or_else(amd).transpose()?, has_bitcode })
    }

    /// The entry points of the image that matches `expected`.
    pub fn functions(&self, expected: Expected, spills: Spills) -> Result<Vec<Function>, Damage> {
        match self.images {
            None if self.has_bitcode => Err(Damage::UnexpectedBitcode),
            None => Ok(Vec::new()),
            Some(_) => self.find(expected, spills).map(|(_, functions)| functions),
        }
    }

    /// The bytes of that image.
    pub fn code(&self, expected: Expected) -> Result<&[u8], Damage> {
        self.find(expected, Spills::default()).map(|(image, _)| image)
    }

    fn find(&self, expected: Expected, spills: Spills) -> Result<(&[u8], Vec<Function>), Damage> {
        let (Expected::CodeObject { target_id: arch, .. }
        | Expected::Cubin(arch)
        | Expected::RelocatableCubin(arch)
        | Expected::Ptx(arch)) = expected
        else {
            return Err(Damage::WrongKind(KIND));
        };
        for image in self.images.iter().flatten() {
            match crate::functions(image, expected, spills) {
                Err(Damage::WrongArch { .. } | Damage::WrongKind(_)) => {}
                result => return Ok((image, result?)),
            }
        }
        Err(Damage::NoCodeFor(arch.into()))
    }
}
