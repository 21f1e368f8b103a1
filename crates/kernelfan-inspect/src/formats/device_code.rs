//! Distinguishes GPU code from other files, so that an output never replaces a file of another kind.

use memchr::memmem;
use object::elf;

/// The ELF machines of AMD's, NVIDIA's and Intel's GPUs.
const GPU_MACHINES: [u16; 3] = [224, 190, 205];
/// Names that only a host object, archive or executable with GPU code in it has.
const EMBEDDING_MARKS: [&str; 6] = [
    ".nv_fatbin",
    "__nv_relfatbin",
    ".hip_fatbin",
    "__CLANG_OFFLOAD_BUNDLE__",
    ".llvm.offloading",
    "amdgcn-",
];
/// SPIR-V, an offload bundle, a compressed one and a fatbin.
const MAGICS: [&[u8]; 4] = [b"\x03\x02\x23\x07", b"__CLANG_OFFLOAD_BUNDLE__", b"CCOB", b"\x50\xed\x55\xba"];

/// Whether `bytes` look like an output: code for a GPU, or a bundle, object or executable that holds some. It does not
/// check that they are complete.
pub fn has_device_code(bytes: &[u8]) -> bool {
    let has = |text: &str| memmem::find(bytes, text.as_bytes()).is_some();
    let half_word = |at: usize| bytes.get(at..)?.first_chunk().copied().map(u16::from_le_bytes);
    if bytes.starts_with(&elf::ELFMAG) {
        // Intel's older binaries name no machine, and have a file type from the range that is left to processors.
        half_word(16).is_some_and(|file_type| file_type >= 0xff00)
            || half_word(18).is_some_and(|machine| GPU_MACHINES.contains(&machine))
            || EMBEDDING_MARKS.into_iter().any(has)
    } else if bytes.starts_with(b"!<arch>\n") {
        EMBEDDING_MARKS.into_iter().any(has)
    } else {
        MAGICS.iter().any(|magic| bytes.starts_with(magic)) || is_ptx(bytes)
    }
}

/// A source may quote PTX, but only PTX itself starts with its version.
fn is_ptx(bytes: &[u8]) -> bool {
    let mut lines = bytes.split(|&byte| byte == b'\n').map(<[u8]>::trim_ascii);
    lines
        .find(|line| !line.is_empty() && !line.starts_with(b"//"))
        .is_some_and(|line| line.starts_with(b".version "))
}
