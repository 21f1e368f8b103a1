//! Finds the device code in a file that another build made, and tells which arch each piece is for.

use std::borrow::Cow;

use object::read::archive::ArchiveFile;

use super::coff::CoffSections;
use super::elf::Elf;
use super::{Damage, Expected, Function, fatbin, offload_bundle, word};
use crate::{Gpu, Vendor};

const KIND: &str = "a code object, cubin, PTX, SPIR-V, fatbin, offload bundle, host object or library";

/// The code of one source, in one piece for each arch.
pub(crate) struct Module<'a> {
    /// Its name in an archive.
    pub(crate) member: Option<String>,
    pub(crate) images: Vec<Cow<'a, [u8]>>,
}

/// Whether [`modules`] may find code in a file that starts with these bytes.
pub(crate) fn may_have_code(start: &[u8]) -> bool {
    super::is_bundle(start)
        || object::FileKind::parse(start).is_ok()
        || super::spirv::version(start).is_some()
        || memchr::memmem::find(start, b".version").is_some()
}

/// A host object without device code has none.
pub(crate) fn modules(bytes: &[u8]) -> Result<Vec<Module<'_>>, Damage> {
    if !bytes.starts_with(b"!<arch>\n") {
        return Ok(containers(bytes)?.into_iter().map(|images| Module { member: None, images }).collect());
    }
    let (broken, mut all) = (|_| Damage::Broken("archive"), Vec::new());
    for member in ArchiveFile::parse(bytes).map_err(broken)?.members() {
        let member = member.map_err(broken)?;
        let name = String::from_utf8_lossy(member.name());
        match containers(member.data(bytes).map_err(broken)?) {
            Err(Damage::WrongKind(_) | Damage::Empty) => {}
            found => {
                all.extend(found?.into_iter().map(|images| Module { member: Some(name.to_string()), images }))
            }
        }
    }
    Ok(all)
}

fn containers(bytes: &[u8]) -> Result<Vec<Vec<Cow<'_, [u8]>>>, Damage> {
    let fatbins = |bytes| fatbin::split(bytes)?.into_iter().map(fatbin::images).collect();
    let bundles = |bytes| offload_bundle::split(bytes).into_iter().map(offload_bundle::images).collect();
    if word(bytes, 0) == Some(fatbin::MAGIC) {
        return fatbins(bytes);
    }
    if bytes.starts_with(b"__CLANG_OFFLOAD_BUNDLE__") || bytes.starts_with(b"CCOB") {
        return bundles(bytes);
    }
    if let Some(CoffSections { nvidia, amd }) = CoffSections::of(bytes) {
        return nvidia.map(fatbins).or_else(|| amd.map(bundles)).unwrap_or(Ok(Vec::new()));
    }
    if !bytes.starts_with(b"\x7fELF") || Elf::parse(bytes, KIND)?.is_for_gpu() || describe(bytes).is_ok() {
        return describe(bytes).map(|_| vec![vec![bytes.into()]]);
    }
    let elf = Elf::parse(bytes, KIND)?;
    // A program that was linked from relocatable code has both, and only the first is what runs.
    let nvidia = elf.section(".nv_fatbin").or(elf.section("__nv_relfatbin"));
    let mut all: Vec<_> = nvidia.map_or(Ok(Vec::new()), |section| fatbins(section.data))?;
    all.extend(elf.section(".hip_fatbin").map_or(Ok(Vec::new()), |section| bundles(section.data))?);
    all.extend(super::device_image(bytes).ok().filter(|_| all.is_empty()).map(|image| vec![image.into()]));
    Ok(all)
}

/// The vendor and arch that one piece of code is for, and its entry points.
pub(crate) fn describe(image: &[u8]) -> Result<(Vendor, String, Vec<Function>), Damage> {
    // Each reader says which arch it found in place of the one that it was asked for.
    let read = |vendor, guess: &str, expected: for<'a> fn(&'a str) -> Expected<'a>| {
        let arch = match super::functions(image, expected(guess), "") {
            Err(Damage::WrongArch { found, .. }) => found,
            result => return Ok((vendor, guess.to_owned(), result?)),
        };
        let functions = super::functions(image, expected(&arch), "")?;
        Ok((vendor, arch, functions))
    };
    let unless_other_kind =
        |result: Result<_, _>| Some(result).filter(|result| !matches!(result, Err(Damage::WrongKind(_))));
    if !image.starts_with(b"\x7fELF") {
        let spirv = || unless_other_kind(read(Vendor::Khronos, "spirv64", |_| Expected::Spirv));
        let ptx = unless_other_kind(read(Vendor::Nvidia, "compute_90", |arch| Expected::Ptx(arch)));
        return ptx.or_else(spirv).unwrap_or(Err(Damage::WrongKind(KIND)));
    }
    let elf = Elf::parse(image, KIND)?;
    match elf.machine {
        object::elf::EM_AMDGPU => {
            let listed = Gpu::all().iter().find(|gpu| gpu.machine() == Some(elf.flags as u8));
            read(Vendor::Amd, listed.map_or("gfx", Gpu::arch), |target_id| Expected::CodeObject {
                machine: None,
                target_id,
            })
        }
        object::elf::EM_CUDA if elf.file_type == object::elf::ET_REL => {
            read(Vendor::Nvidia, "sm_90", |arch| Expected::RelocatableCubin(arch))
        }
        object::elf::EM_CUDA => read(Vendor::Nvidia, "sm_90", |arch| Expected::Cubin(arch)),
        _ => read(Vendor::Intel, "tgllp", |device| Expected::Intel(device)),
    }
}
