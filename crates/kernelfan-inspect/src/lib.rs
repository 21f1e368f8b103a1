//! Checks that a compiler's output is what was asked for, and reads the figures of its functions. It works on bytes and
//! text alone, and uses no file, process or manifest.
//!
//! Internal to kernelfan: this API may change in any release.

#![allow(missing_docs, reason = "most items are public only for kernelfan's other crates")]

mod amd;
mod calls;
mod diagnostic;
mod figures;
mod formats;
mod intel;
mod nvidia;
pub mod ready_made;

pub use amd::code_object::{callees_may_spill, has_writable_data};
pub use amd::frame_remarks::{CalleeSpills, callee_spills};
pub use amd::radv::{radv_functions, radv_version};
pub use diagnostic::{Diagnostic, Severity, is_source_excerpt, without_colour};
pub use figures::budget::{Budget, breaches};
pub use figures::condition::Condition;
pub use figures::figure::{Argument, CodeVersions, Figure, Function};
pub use figures::launch::launch_warnings;
pub use formats::bitcode;
pub use formats::device_code::has_device_code;
pub use formats::elf::strong_symbols;
pub use formats::executable::device_image;
pub use formats::host_object::{HostObject, KernelSymbols};
use formats::{elf, executable, spirv};
pub use nvidia::cubin::with_registers_capped_for_nvdisasm;
pub use nvidia::ptxas::{log_of_arch, without_figures};
use nvidia::{cubin, ptx};

impl Function {
    fn named(symbol: &str) -> Self {
        let own = without_module_id(symbol).unwrap_or(symbol);
        let name = demangle(own).unwrap_or_else(|| own.to_owned());
        Self { name, symbol: symbol.to_owned(), ..Self::default() }
    }

    /// Adds the figures of a function that this one calls. Compilers already do that for registers and scratch.
    fn add_callee(&mut self, code_size: u64, spills: u32) {
        self.code_size =
            self.code_size.map(|own| own.saturating_add(code_size.try_into().unwrap_or(u32::MAX)));
        self.spills = self.spills.map(|own| own.saturating_add(spills));
    }

    /// Sets the occupancy to the lowest that a resource allows. Of equal limits, the first is named.
    fn set_occupancy(&mut self, max: u32, limits: &[(Limit, u32)]) {
        let lowest = limits.iter().filter(|(_, allowed)| *allowed < max).min_by_key(|(_, allowed)| allowed);
        self.max_occupancy = Some(max);
        self.occupancy = Some(lowest.map_or(max, |(_, allowed)| *allowed));
        self.limited_by = lowest.map(|(limit, _)| limit.name().to_owned());
    }
}

#[derive(Clone, Copy)]
enum Limit {
    Registers,
    Sgprs,
    Shared,
    Barriers,
    WorkgroupSize,
}

impl Limit {
    fn name(self) -> &'static str {
        match self {
            Self::Registers => "registers",
            Self::Sgprs => "sgprs",
            Self::Shared => "shared",
            Self::Barriers => "barriers",
            Self::WorkgroupSize => "workgroup size",
        }
    }
}

/// The kind of output that a job should have written, and its arch.
#[derive(Debug, Clone, Copy)]
pub enum Expected<'a> {
    /// `machine` is the `EF_AMDGPU_MACH` value; `target_id` is like `gfx90a:sramecc+:xnack-`.
    CodeObject { machine: Option<u8>, target_id: &'a str },
    /// For an arch like `sm_90a`.
    Cubin(&'a str),
    /// The same, before the device link.
    RelocatableCubin(&'a str),
    /// For an arch like `compute_90a`.
    Ptx(&'a str),
    /// A SPIR-V module, which names no arch.
    Spirv,
    /// For a device as `ocloc` names it.
    Intel(&'a str),
    /// An OpenMP host executable with an AMD code object inside.
    Executable { machine: Option<u8>, target_id: &'a str },
}

/// What is wrong with an output. The message completes the sentence "the output ...".
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Damage {
    Empty,
    WrongKind(&'static str),
    Unlinked,
    UnexpectedBitcode,
    WrongArch { found: String, expected: String },
    Broken(&'static str),
    NoDeviceImage,
    NoCodeFor(String),
    WrongHost,
    Zlib,
    Undefined(String),
}

impl std::fmt::Display for Damage {
    fn fmt(&self, out: &mut std::fmt::Formatter) -> std::fmt::Result {
        match self {
            Self::Empty => write!(out, "is empty"),
            Self::WrongKind(what) => write!(out, "is not {what}"),
            Self::Unlinked => write!(out, "is not linked"),
            Self::UnexpectedBitcode => write!(out, "needs a device link; write -fgpu-rdc in `flags` itself"),
            Self::WrongArch { found, expected } => write!(out, "is for {found}, not {expected}"),
            Self::Broken(what) => write!(out, "is cut short or damaged in its {what}"),
            Self::NoDeviceImage => write!(out, "holds no code for an AMD GPU"),
            Self::NoCodeFor(what) => write!(out, "holds no code for {what}"),
            Self::WrongHost => write!(out, "is for another processor than the host target's"),
            Self::Zlib => write!(out, "is compressed with zlib, and kernelfan reads only zstd and LZ4"),
            Self::Undefined(what) => write!(out, "needs `{what}`, which no source defines"),
        }
    }
}

impl std::error::Error for Damage {}

impl Damage {
    fn wrong_arch(found: impl Into<String>, expected: &str) -> Self {
        Self::WrongArch { found: found.into(), expected: expected.to_owned() }
    }
}

/// The spills that a compiler reported in its log, because its output does not record them.
#[derive(Clone, Copy, Default)]
pub struct Spills<'a> {
    /// What ptxas printed. Without it, a cubin's spills are counted in its instructions.
    pub ptxas_log: &'a str,
    pub of_callees: Option<&'a CalleeSpills>,
}

/// Checks `bytes` against what is expected and lists its entry points by name.
pub fn functions(bytes: &[u8], expected: Expected, spills: Spills) -> Result<Vec<Function>, Damage> {
    if bytes.is_empty() {
        return Err(Damage::Empty);
    }
    let mut functions = match expected {
        Expected::CodeObject { machine, target_id } => amd::code_object::functions(
            bytes,
            machine,
            target_id,
            amd::code_object::Unnamed::MustBeAny,
            spills.of_callees,
        )?,
        Expected::Cubin(arch) => cubin::functions(bytes, arch, object::elf::ET_EXEC, spills.ptxas_log)?,
        Expected::RelocatableCubin(arch) => {
            cubin::functions(bytes, arch, object::elf::ET_REL, spills.ptxas_log)?
        }
        Expected::Ptx(arch) => ptx::functions(bytes, arch)?,
        Expected::Spirv => spirv::functions(bytes)?,
        Expected::Intel(device) => intel::binary::functions(bytes, device)?,
        Expected::Executable { machine, target_id } => executable::functions(bytes, machine, target_id)?,
    };
    functions.sort_by(|a, b| (&a.name, &a.symbol).cmp(&(&b.name, &b.symbol)));
    // Each of several linked objects may describe the same template instance.
    functions.dedup_by(|a, b| a.symbol == b.symbol);
    Ok(functions)
}

/// In relocatable code, nvcc starts a static kernel's symbol with `__nv_static_`, a length, and an ID of that length.
/// Clang ends it with `.intern.` and a hash.
fn without_module_id(symbol: &str) -> Option<&str> {
    if let Some((own, _)) = symbol.split_once(".intern.") {
        return Some(own);
    }
    let (length, rest) = symbol.strip_prefix("__nv_static_")?.split_once('_')?;
    rest.get(length.parse().ok()?..)?.strip_prefix('_')
}

/// The version of the format of one arch's device code.
pub fn versions(code: &[u8]) -> CodeVersions {
    let amd = elf::Elf::parse(code, "").ok().filter(|elf| elf.machine == object::elf::EM_AMDGPU);
    CodeVersions {
        ptx_version: ptx::version(code),
        spirv_version: spirv::version(code),
        // The ELF header counts from code object 2.
        code_object_version: amd.and_then(|elf| elf.abi_version.checked_add(2)),
    }
}

/// The smallest decrease of `now` that raises `occupancy`.
fn reduction_to_raise_occupancy(now: u32, occupancy: impl Fn(u32) -> Option<u32>) -> Option<u32> {
    let (current, (mut enough, mut too_many)) = (occupancy(now), (0, now));
    while too_many - enough > 1 {
        let middle = enough + (too_many - enough) / 2;
        if occupancy(middle) > current { enough = middle } else { too_many = middle }
    }
    (occupancy(enough) > current).then_some(now - enough)
}

/// Whether `bytes` start as an offload bundle, a compressed one, a fatbin, an archive or a shared library does.
pub fn is_bundle(bytes: &[u8]) -> bool {
    [&b"__CLANG_OFFLOAD_BUNDLE__"[..], b"CCOB", b"\x50\xed\x55\xba", b"!<arch>\n", b"\x7fELF"]
        .iter()
        .any(|magic| bytes.starts_with(magic))
}

pub fn demangle(symbol: &str) -> Option<String> {
    // Bare types demangle too, which would turn a function `f` into `float`.
    if !symbol.starts_with("_Z") {
        return None;
    }
    let options = cpp_demangle::DemangleOptions::new().no_return_type();
    cpp_demangle::Symbol::new(symbol).ok()?.demangle_with_options(&options).ok()
}

/// The little-endian word at a byte offset.
fn word(bytes: &[u8], offset: usize) -> Option<u32> {
    bytes.get(offset..)?.first_chunk().copied().map(u32::from_le_bytes)
}

/// The little-endian 64-bit number at a byte offset, as a length.
fn length_at(bytes: &[u8], offset: usize) -> Option<usize> {
    u64::from_le_bytes(*bytes.get(offset..)?.first_chunk()?).try_into().ok()
}

/// Unpacks one zstd frame that must hold `length` bytes.
fn unzstd(packed: &[u8], length: usize) -> Option<Vec<u8>> {
    use std::io::Read;
    let mut bytes = Vec::new();
    ruzstd::decoding::StreamingDecoder::new(packed).ok()?.take(length as u64).read_to_end(&mut bytes).ok()?;
    (bytes.len() == length).then_some(bytes)
}

/// The text before the first NUL.
fn c_string(bytes: &[u8]) -> Option<&str> {
    std::str::from_utf8(bytes.split(|&byte| byte == 0).next()?).ok()
}

/// The number that `text` starts with.
fn leading_number(text: &str) -> Option<u32> {
    text.split(|c: char| !c.is_ascii_digit()).next()?.parse().ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_mangled_names_are_demangled() {
        assert_eq!(Function::named("_ZN2nn4gemmILi16EEEvPf").name, "nn::gemm<16>(float*)");
        assert_eq!(Function::named("__nv_static_23__4484da63_4_n_cu__Z1lPi__Z2stPi").name, "st(int*)");
        assert_eq!(Function::named("_ZL2stPi.intern.2db248fe7d73de7d").name, "st(int*)");
        assert_eq!(Function::named("f").name, "f");
        assert_eq!(Function::named("_Z").name, "_Z");
    }

    #[test]
    fn messages_complete_the_sentence() {
        let message =
            |bytes| functions(bytes, Expected::Cubin("sm_90"), Spills::default()).unwrap_err().to_string();
        assert_eq!(message(b""), "is empty");
        assert_eq!(message(b"text"), "is not a cubin");
        assert_eq!(message(b"\x7fELF\x02\x01\x01"), "is cut short or damaged in its ELF header");
    }
}
