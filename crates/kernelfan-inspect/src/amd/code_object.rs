//! Reads an AMD code object: its target from the ELF flags, its figures from the metadata notes, the
//! kernel descriptors and the symbols. The format is in LLVM's "User Guide for AMDGPU Backend".

use std::collections::{HashMap, HashSet};

use serde::Deserialize;

use super::calls::Callees;
use super::occupancy::{AmdLimits, Launch};
use crate::formats::elf::{Elf, Symbol};
use crate::{Argument, CalleeSpills, Damage, Function, leading_number, word};

const KIND: &str = "an AMD code object";
const NT_AMDGPU_METADATA: u32 = 32;
/// The ELF ABI version of code object v3, which GCC writes for gfx803.
const ABI_V3: u8 = 1;
/// Where `COMPUTE_PGM_RSRC1` lies in a kernel descriptor.
const RSRC1: usize = 48;
const RSRC1_VGPR_BLOCKS: u32 = 0x3f;
const RSRC1_WGP_MODE: u32 = 1 << 29;

/// What a feature that the target ID leaves out may be set to.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Unnamed {
    MustBeAny,
    MayBeSet,
}

#[derive(Deserialize)]
struct Metadata {
    #[serde(rename = "amdhsa.target")]
    target: Option<String>,
    #[serde(rename = "amdhsa.kernels")]
    kernels: Vec<KernelMetadata>,
}

#[derive(Deserialize)]
struct KernelMetadata {
    #[serde(rename = ".symbol")]
    descriptor: String,
    #[serde(rename = ".kind")]
    kind: Option<String>,
    /// Counts the AGPRs too.
    #[serde(rename = ".vgpr_count")]
    vgprs: u32,
    #[serde(rename = ".agpr_count")]
    agprs: Option<u32>,
    #[serde(rename = ".sgpr_count")]
    sgprs: u32,
    #[serde(rename = ".vgpr_spill_count")]
    vgpr_spills: Option<u32>,
    #[serde(rename = ".sgpr_spill_count")]
    sgpr_spills: Option<u32>,
    #[serde(rename = ".private_segment_fixed_size")]
    scratch: u32,
    #[serde(rename = ".uses_dynamic_stack", default)]
    has_dynamic_stack: bool,
    #[serde(rename = ".group_segment_fixed_size")]
    shared: u32,
    #[serde(rename = ".wavefront_size")]
    wavefront_size: u32,
    #[serde(rename = ".max_flat_workgroup_size")]
    max_threads: u32,
    #[serde(rename = ".reqd_workgroup_size")]
    workgroup: Option<[u32; 3]>,
    #[serde(rename = ".args", default)]
    arguments: Vec<ArgumentMetadata>,
}

#[derive(Deserialize)]
struct ArgumentMetadata {
    #[serde(rename = ".name")]
    name: Option<String>,
    #[serde(rename = ".type_name")]
    type_name: Option<String>,
    #[serde(rename = ".value_kind", default)]
    kind: String,
    #[serde(rename = ".size")]
    size: Option<u32>,
    #[serde(rename = ".offset")]
    offset: Option<u32>,
}

impl ArgumentMetadata {
    /// `None` for the hidden arguments that the runtime fills in.
    fn of_launch(&self) -> Option<Argument> {
        let kind = match &*self.kind {
            "by_value" => "value",
            "global_buffer" => "pointer",
            "dynamic_shared_pointer" => "shared",
            kind if kind.starts_with("hidden_") => return None,
            kind => kind,
        };
        let Self { name, type_name, size, offset, .. } = self;
        Some(Argument {
            name: name.clone(),
            type_name: type_name.clone(),
            kind: Some(kind.into()),
            size: *size,
            offset: *offset,
        })
    }
}

pub(crate) fn functions(
    bytes: &[u8],
    machine: Option<u8>,
    target_id: &str,
    unnamed: Unnamed,
    callee_spills: Option<&CalleeSpills>,
) -> Result<Vec<Function>, Damage> {
    let elf = Elf::parse(bytes, KIND)?;
    if elf.machine != object::elf::EM_AMDGPU {
        return Err(Damage::WrongKind(KIND));
    }
    if elf.file_type != object::elf::ET_DYN {
        return Err(Damage::Unlinked);
    }
    let notes = notes(&elf)?;
    let recorded = notes.iter().find_map(|note| Some(note.target.as_deref()?.split_once("--")?.1));
    check_target(&elf, recorded, machine, target_id, unnamed)?;

    let all = elf.symbols()?;
    let symbols: HashMap<_, _> = all.iter().map(|symbol| (symbol.name, symbol)).collect();
    if notes.is_empty() && symbols.keys().any(|name| name.ends_with(".kd")) {
        return Err(Damage::Broken("metadata"));
    }
    let gpu = AmdLimits::named(processor(target_id));
    let clang = clang_version(&elf);
    let callees = callees(&elf, &all);
    let with_callees = |mut function: Function| {
        let called = symbols.get(function.symbol.as_str()).map(|kernel| callees.of(kernel));
        for callee in called.unwrap_or_default() {
            let spills = callee_spills.and_then(|spills| spills.get(callee.name)).copied().unwrap_or(0);
            function.add_callee(callee.size, spills);
            function.vgpr_spills = function.vgpr_spills.map(|own| own.saturating_add(spills));
        }
        function
    };
    notes
        .iter()
        .flat_map(|note| &note.kernels)
        // The compiler makes these two to run constructors and destructors.
        .filter(|kernel| !matches!(kernel.kind.as_deref(), Some("init" | "fini")))
        .map(|kernel| {
            function(kernel, &elf, &symbols, gpu.as_ref(), clang)
                .map(with_callees)
                .ok_or(Damage::Broken("kernels"))
        })
        .collect()
}

/// Whether a kernel of this code object has a stack and calls a function, which may then spill to it.
pub fn callees_may_spill(bytes: &[u8]) -> bool {
    let Ok(elf) = Elf::parse(bytes, KIND) else { return false };
    let notes = notes(&elf).unwrap_or_default();
    let kernels = notes.iter().flat_map(|note| &note.kernels);
    let with_stack: HashSet<_> = kernels
        .filter(|kernel| kernel.scratch > 0 || kernel.has_dynamic_stack)
        .filter_map(|kernel| kernel.descriptor.strip_suffix(".kd"))
        .collect();
    let Some(symbols) = (!with_stack.is_empty()).then(|| elf.symbols().ok()).flatten() else { return false };
    let callees = callees(&elf, &symbols);
    symbols.iter().any(|symbol| with_stack.contains(symbol.name) && !callees.of(symbol).is_empty())
}

/// Whether this object defines a variable that kernels can change.
pub fn has_writable_data(bytes: &[u8]) -> bool {
    let is_writable = |name: &[u8]| {
        name.starts_with(b".bss") || name.starts_with(b".data") && !name.starts_with(b".data.rel.ro")
    };
    Elf::parse(bytes, KIND)
        .is_ok_and(|elf| elf.sections.iter().any(|section| section.size > 0 && is_writable(section.name)))
}

fn callees<'a>(elf: &Elf, symbols: &'a [Symbol<'a>]) -> Callees<'a> {
    let kernels: HashSet<_> = symbols.iter().filter_map(|symbol| symbol.name.strip_suffix(".kd")).collect();
    Callees::new(elf, symbols, |name| kernels.contains(name))
}

/// The linker keeps one note for each object.
fn notes(elf: &Elf) -> Result<Vec<Metadata>, Damage> {
    elf.notes(".note", "AMDGPU", NT_AMDGPU_METADATA)?.into_iter().map(metadata).collect()
}

fn metadata(note: &[u8]) -> Result<Metadata, Damage> {
    let mut reader = rmp_serde::Deserializer::from_read_ref(note);
    // Real notes nest five deep; the default limit is more than a small stack holds.
    reader.set_max_depth(32);
    Metadata::deserialize(&mut reader).map_err(|_| Damage::Broken("metadata"))
}

fn processor(target_id: &str) -> &str {
    target_id.split_once(':').map_or(target_id, |(processor, _)| processor)
}

fn check_target(
    elf: &Elf,
    recorded: Option<&str>,
    machine: Option<u8>,
    target_id: &str,
    unnamed: Unnamed,
) -> Result<(), Damage> {
    let [found_machine, features, ..] = elf.flags.to_le_bytes();
    let same_processor = match machine {
        Some(machine) => machine == found_machine,
        None => recorded.is_none_or(|recorded| processor(recorded) == processor(target_id)),
    };
    let mut found = match recorded {
        Some(recorded) => processor(recorded).to_owned(),
        None if same_processor => processor(target_id).to_owned(),
        None => format!("AMD machine {found_machine:#x}"),
    };
    let mut same_features = true;
    for (feature, position) in [("sramecc", 1), ("xnack", 0)] {
        let sign = if elf.abi_version <= ABI_V3 {
            // One bit each, so "off" cannot be told from "unsupported".
            Some(if features >> position & 1 == 1 { "+" } else { "-" })
        } else {
            match features >> (2 * position) & 3 {
                2 => Some("-"),
                3 => Some("+"),
                _ => None,
            }
        };
        same_features &= match target_id.split(':').find_map(|part| part.strip_prefix(feature)) {
            Some(wanted) => sign == Some(wanted),
            None => sign.is_none() || unnamed == Unnamed::MayBeSet || elf.abi_version <= ABI_V3,
        };
        if let Some(sign) = sign {
            found.extend([":", feature, sign]);
        }
    }
    if same_processor && same_features { Ok(()) } else { Err(Damage::wrong_arch(found, target_id)) }
}

/// The newest clang named, since device libraries bring the name of the older one that built them.
fn clang_version(elf: &Elf) -> Option<u32> {
    let comment = String::from_utf8_lossy(elf.section(".comment")?.data);
    comment.split("clang version ").skip(1).filter_map(leading_number).max()
}

fn function(
    kernel: &KernelMetadata,
    elf: &Elf,
    symbols: &HashMap<&str, &Symbol>,
    gpu: Option<&AmdLimits>,
    clang: Option<u32>,
) -> Option<Function> {
    let symbol = kernel.descriptor.strip_suffix(".kd")?;
    let rsrc1 = word(elf.at_address(symbols.get(kernel.descriptor.as_str())?.value)?, RSRC1)?;
    if !matches!(kernel.wavefront_size, 32 | 64) || kernel.max_threads == 0 {
        return None;
    }
    let registers = match kernel.agprs {
        None | Some(0) => kernel.vgprs,
        // The metadata has only a total. Since clang 20 a symbol has the VGPRs alone.
        Some(agprs) => match symbols.get(format!("{symbol}.num_vgpr").as_str()) {
            Some(count) => u32::try_from(count.value).ok()?,
            None if gpu.is_some_and(|gpu| !gpu.unified_agprs) => kernel.vgprs,
            None => kernel.vgprs.checked_sub(agprs)?,
        },
    };
    let code_size = symbols.get(symbol).and_then(|code| u32::try_from(code.size).ok());
    let mut function = Function {
        registers: Some(registers),
        agprs: kernel.agprs,
        sgprs: Some(kernel.sgprs),
        spills: kernel.vgpr_spills.zip(kernel.sgpr_spills).map(|(vgprs, sgprs)| vgprs.saturating_add(sgprs)),
        vgpr_spills: kernel.vgpr_spills,
        sgpr_spills: kernel.sgpr_spills,
        scratch: Some(kernel.scratch),
        dynamic_stack: kernel.has_dynamic_stack,
        shared: Some(kernel.shared),
        code_size: code_size.filter(|&size| size > 0),
        wavefront_size: Some(kernel.wavefront_size),
        max_threads: Some(kernel.max_threads),
        workgroup: kernel.workgroup.filter(|size| !size.contains(&0)),
        arguments: Some(kernel.arguments.iter().filter_map(ArgumentMetadata::of_launch).collect()),
        ..Function::named(symbol)
    };
    if let Some(gpu) = gpu {
        let launch = Launch {
            vgprs: kernel.vgprs,
            vgpr_blocks: (rsrc1 & RSRC1_VGPR_BLOCKS) + 1,
            sgprs: kernel.sgprs,
            shared: kernel.shared,
            wavefront_size: kernel.wavefront_size,
            max_threads: kernel.max_threads,
            // Clang 20 began to consider workgroups smaller than the largest allowed.
            may_be_smaller: function.workgroup.is_none() && clang.is_some_and(|version| version >= 20),
            wgp_mode: rsrc1 & RSRC1_WGP_MODE != 0,
        };
        gpu.rate(&launch, &mut function);
    } else {
        function.missing_occupancy = Some(Function::UNKNOWN_LIMITS.into());
    }
    Some(function)
}
