//! Finds the device code in a file of any kind, and tells which arch each piece is for.

use std::borrow::Cow;

use kernelfan_model::{Gpu, Vendor};
use object::read::archive::ArchiveFile;

use crate::formats::coff::CoffSections;
use crate::formats::elf::Elf;
use crate::formats::{fatbin, offload_bundle, spirv};
use crate::{Damage, Expected, Function, word};

const KIND: &str = "a code object, cubin, PTX, SPIR-V, fatbin, offload bundle, host object or library";

/// The code of one source, in one piece for each arch.
pub struct Module<'a> {
    /// Its name in an archive.
    pub member: Option<String>,
    pub images: Vec<Cow<'a, [u8]>>,
}

/// Whether [`modules`] may find code in a file that starts with these bytes.
pub fn may_have_code(start: &[u8]) -> bool {
    crate::is_bundle(start)
        || object::FileKind::parse(start).is_ok()
        || crate::formats::spirv::version(start).is_some()
        || memchr::memmem::find(start, b".version").is_some()
}

/// A host object without device code has none.
pub fn modules(bytes: &[u8]) -> Result<Vec<Module<'_>>, Damage> {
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
    all.extend(crate::device_image(bytes).ok().filter(|_| all.is_empty()).map(|image| vec![image.into()]));
    Ok(all)
}

/// Whether this piece of code still needs a device link, which adds the resource usage of the functions
/// that its kernels call.
pub fn is_relocatable(image: &[u8]) -> bool {
    Elf::parse(image, KIND)
        .is_ok_and(|elf| elf.machine == object::elf::EM_CUDA && elf.file_type == object::elf::ET_REL)
}

/// Whether `linked` has nvcc's ID of a source in `object`, which it keeps even if the link drops all of its kernels.
pub fn has_module_of(linked: &[u8], object: &[u8]) -> bool {
    const REGISTER: &[u8] = b"__cudaRegisterLinkedBinary_";
    let ids = memchr::memmem::find_iter(object, REGISTER)
        .filter_map(|at| crate::c_string(&object[at + REGISTER.len()..]));
    ids.filter(|id| !id.is_empty()).any(|id| memchr::memmem::find(linked, id.as_bytes()).is_some())
}

/// One arch's machine code, as a GPU loads it.
pub struct LinkedImage<'a> {
    pub arch: String,
    pub code: Cow<'a, [u8]>,
    pub functions: Vec<Function>,
}

impl LinkedImage<'_> {
    /// A linked cubin need not record that it is for a whole family, as `sm_100f` is.
    pub fn is_for(&self, arch: &str) -> bool {
        self.arch == arch || arch.strip_suffix('f') == Some(&self.arch)
    }
}

/// The machine code in a library that needs no further link.
pub fn linked_images(library: &[u8]) -> Result<Vec<LinkedImage<'_>>, Damage> {
    let images = modules(library)?.into_iter().flat_map(|module| module.images);
    let linked = images.filter(|code| code.starts_with(b"\x7fELF") && !is_relocatable(code));
    linked
        .map(|code| describe(&code).map(|(_, arch, functions)| LinkedImage { arch, code, functions }))
        .collect()
}

/// The symbols of the kernels for `arch` in `file` whose callees may spill. An AMD code object has no count of that,
/// and only a compile can give one.
pub fn kernels_with_uncounted_spills(file: &[u8], arch: &str) -> Vec<String> {
    let mut kernels = Vec::new();
    for LinkedImage { arch: own, code, functions } in linked_images(file).unwrap_or_default() {
        if own == arch && crate::callees_may_spill(&code) {
            let symbols = Elf::parse(&code, KIND).and_then(|elf| elf.symbols()).unwrap_or_default();
            let sizes: rustc_hash::FxHashMap<_, _> =
                symbols.iter().map(|symbol| (symbol.name, symbol.size)).collect();
            // A function's `code_size` includes its callees'.
            let has_calls = |function: &Function| {
                function.code_size.map(u64::from) > sizes.get(&*function.symbol).copied()
            };
            let unknown =
                functions.into_iter().filter(|function| function.scratch != Some(0) && has_calls(function));
            kernels.extend(unknown.map(|function| function.symbol));
        }
    }
    kernels
}

/// The vendor and arch that one piece of code is for, and its entry points.
pub fn describe(image: &[u8]) -> Result<(Vendor, String, Vec<Function>), Damage> {
    // Each reader says which arch it found in place of the one that it was asked for.
    let read = |vendor, guess: &str, expected: for<'a> fn(&'a str) -> Expected<'a>| {
        let arch = match crate::functions(image, expected(guess), crate::Spills::default()) {
            Err(Damage::WrongArch { found, .. }) => found,
            result => return Ok((vendor, guess.to_owned(), result?)),
        };
        let functions = crate::functions(image, expected(&arch), crate::Spills::default())?;
        Ok((vendor, arch, functions))
    };
    let unless_other_kind =
        |result: Result<_, _>| Some(result).filter(|result| !matches!(result, Err(Damage::WrongKind(_))));
    if !image.starts_with(b"\x7fELF") {
        let spirv = || {
            let functions = spirv::functions_with_any_imports(image);
            let (vendor, arch) = spirv::vulkan_version(image)
                .map_or((Vendor::Khronos, "spirv64"), |arch| (Vendor::Vulkan, arch));
            unless_other_kind(functions.map(|functions| (vendor, arch.into(), functions)))
        };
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
