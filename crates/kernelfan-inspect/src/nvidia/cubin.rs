//! Reads an NVIDIA cubin: its arch from the ELF header and notes, its figures from the `.nv.*` sections.

use std::collections::HashMap;

use super::occupancy::Sm;
use super::ptxas;
use crate::calls::CallGraph;
use crate::formats::elf::{Elf, Section};
use crate::{Argument, Damage, Function, word};

const KIND: &str = "a cubin";
/// The ELF ABI of CUDA 13, and of CUDA 12 from `sm_100` on. It moved the fields of the flags.
const NEW_ABI: u8 = 8;
const NOTE_TOOLKIT: u32 = 2000;
/// From here on, an instruction has 128 bits.
const FIRST_WIDE_SM: u32 = 70;
/// In a symbol's `st_other`.
const ENTRY_POINT: u8 = 0x10;

// Attributes in `.nv.info` sections.
const MAX_THREADS: u8 = 0x05;
const REQUIRED_THREADS: u8 = 0x10;
const STACK_SIZE: u8 = 0x12;
const PARAMETER: u8 = 0x17;
const LARGE_PARAMETER: u8 = 0x45;
const REGISTER_COUNT: u8 = 0x2f;
const BARRIER_COUNT: u8 = 0x4c;
const ANNOTATIONS: u8 = 0x55;
/// The attribute in `.nv.compat` that stands for the suffix `a`.
const ARCH_SPECIFIC: u8 = 0x09;

pub(crate) fn functions(
    bytes: &[u8],
    arch: &str,
    file_type: object::elf::FileType,
    log: &str,
) -> Result<Vec<Function>, Damage> {
    let elf = Elf::parse(bytes, KIND)?;
    if elf.machine != object::elf::EM_CUDA {
        return Err(Damage::WrongKind(KIND));
    }
    if elf.file_type != file_type {
        return Err(Damage::Unlinked);
    }
    let number = check_arch(&elf, arch)?;
    let sm = Sm::numbered(number);
    let spills = ptxas::spills(log);
    let sections: HashMap<_, _> = elf.sections.iter().map(|section| (section.name, section)).collect();
    // These attributes are a symbol's index followed by its figure.
    let figures: HashMap<_, _> = attributes(elf.section(".nv.info"))?
        .into_iter()
        .filter_map(|(attribute, value)| Some(((attribute, word(value, 0)?), word(value, 4)?)))
        .collect();

    let (symbols, calls) = (elf.symbols()?, call_graph(&elf));
    // A kernel's section holds its own copies of callees too.
    let mut spills_by_section = HashMap::<usize, u32>::new();
    for symbol in symbols.iter().filter(|symbol| symbol.is_function) {
        if let Some(&bytes) = spills.get(symbol.name) {
            let sum = spills_by_section.entry(symbol.section).or_default();
            *sum = sum.saturating_add(bytes);
        }
    }

    if log.is_empty() && number >= FIRST_WIDE_SM {
        for (index, section) in elf.sections.iter().enumerate() {
            let Some(name) = section.name.strip_prefix(b".text.") else { continue };
            let own = attributes(sections.get(&[b".nv.info.", name].concat()[..]).copied())?;
            let marks =
                own.iter().filter(|(attribute, _)| *attribute == ANNOTATIONS).map(|(_, marks)| *marks);
            let bytes = marks.map(|marks| spill_stores(marks, section.data)).reduce(u32::saturating_add);
            // Older toolkits may have spilled without marking it.
            spills_by_section
                .extend(bytes.or((elf.abi_version >= NEW_ABI).then_some(0)).map(|bytes| (index, bytes)));
        }
    }

    let mut functions = Vec::new();
    for (index, symbol) in (0..).zip(&symbols) {
        if !symbol.is_function || symbol.other & ENTRY_POINT == 0 || symbol.section == 0 {
            continue;
        }
        let own = |prefix: &str| sections.get(format!("{prefix}.{}", symbol.name).as_bytes()).copied();
        let size = |prefix| own(prefix).map_or(Some(0), |section| u32::try_from(section.size).ok());
        let code = elf.sections.get(symbol.section).ok_or(Damage::Broken("symbols"))?;
        let attributes = attributes(own(".nv.info"))?;
        let dimensions = |wanted| {
            let (_, value) = attributes.iter().find(|(attribute, _)| *attribute == wanted)?;
            Some([word(value, 0)?, word(value, 4)?, word(value, 8)?])
        };
        let workgroup = dimensions(REQUIRED_THREADS);
        let bound = workgroup.or_else(|| dimensions(MAX_THREADS));
        // Older cubins have the count only in the top byte of the code section's info.
        let registers = figures.get(&(REGISTER_COUNT, index)).copied().unwrap_or(code.info >> 24);
        // Recursion leaves the stack's size unknown.
        let stack = figures.get(&(STACK_SIZE, index)).filter(|&&size| size != u32::MAX);
        let mut function = Function {
            registers: Some(registers).filter(|&count| count > 0),
            spills: spills_by_section.get(&symbol.section).copied(),
            scratch: stack.and_then(|stack| stack.checked_add(size(".nv.local")?)),
            shared: size(".nv.shared"),
            code_size: u32::try_from(code.size).ok(),
            wavefront_size: Some(32),
            max_threads: bound.map(|size| size.into_iter().fold(1, u32::saturating_mul)),
            workgroup,
            arguments: arguments(&attributes),
            ..Function::named(symbol.name)
        };
        if log.is_empty() && function.scratch == Some(0) {
            function.spills.get_or_insert(0);
        }
        let callees = calls.reached_from(index.into());
        let callees = callees.iter().filter_map(|&callee| symbols.get(usize::try_from(callee).ok()?));
        for callee in
            callees.filter(|callee| callee.section != symbol.section && callee.other & ENTRY_POINT == 0)
        {
            function.add_callee(callee.size, spills_by_section.get(&callee.section).copied().unwrap_or(0));
        }
        // Older cubins have the count only in the code section's flags.
        let barriers = attributes.iter().find(|(attribute, _)| *attribute == BARRIER_COUNT);
        let barriers = barriers.and_then(|(_, value)| value.first().copied().map(u32::from));
        match &sm {
            Some(sm) => sm.rate(&mut function, barriers.unwrap_or((code.flags >> 20 & 0x1f) as u32)),
            None => function.missing_occupancy = Some(Function::UNKNOWN_LIMITS.into()),
        }
        functions.push(function);
    }
    Ok(functions)
}

/// A copy in which each function that claims 255 registers claims 254. nvdisasm refuses to compute live ranges for 255,
/// though the code names only 253 of them.
pub fn with_registers_capped_for_nvdisasm(bytes: &[u8]) -> Vec<u8> {
    let mut copy = bytes.to_vec();
    let attributes = Elf::parse(bytes, KIND).and_then(|elf| attributes(elf.section(".nv.info")));
    for (attribute, value) in attributes.unwrap_or_default() {
        if attribute == REGISTER_COUNT && word(value, 4) == Some(255) {
            copy[value.as_ptr().addr() - bytes.as_ptr().addr() + 4] = 254;
        }
    }
    copy
}

/// A cubin has only the place and size of each.
fn arguments(attributes: &[(u8, &[u8])]) -> Option<Vec<Argument>> {
    let mut numbered = std::collections::BTreeMap::new();
    for (attribute, value) in
        attributes.iter().filter(|(attribute, _)| [PARAMETER, LARGE_PARAMETER].contains(attribute))
    {
        let (place, flags) = (word(value, 4)?, word(value, 8)?);
        let size = if *attribute == PARAMETER { flags >> 18 } else { flags & 0xffff };
        numbered.insert(
            place & 0xffff,
            Argument { size: Some(size), offset: Some(place >> 16), ..Argument::default() },
        );
    }
    Some(numbered.into_values().collect())
}

/// The bytes that the marked instructions of `code` store, which is the figure that ptxas prints. Each mark is a kind
/// and an offset, and ptxas marks its loads of spilled registers too.
fn spill_stores(marks: &[u8], code: &[u8]) -> u32 {
    const SPILL_OR_REFILL: u32 = 1;
    const STORE_LOCAL: u32 = 0x387;
    let stored = |mark: &[u8]| {
        let offset = word(mark, 4).filter(|_| word(mark, 0) == Some(SPILL_OR_REFILL))? as usize;
        word(code, offset).filter(|start| start & 0xfff == STORE_LOCAL)?;
        [1, 1, 2, 2, 4, 8, 16].get((word(code, offset + 8)? >> 9 & 7) as usize).copied()
    };
    marks.chunks_exact(8).filter_map(stored).fold(0, u32::saturating_add)
}

/// The calls between functions that have sections of their own, as with `-G`.
fn call_graph(elf: &Elf) -> CallGraph {
    // Each record is the indices of two symbols. One whose first is 0 is a heading, and direct calls follow the first.
    let records = elf.section(".nv.callgraph").map_or(&[][..], |section| section.data).chunks_exact(8);
    let records = records.filter_map(|record| Some((word(record, 0)?, word(record, 4)?)));
    let mut graph = CallGraph::default();
    for (caller, callee) in records.skip(1).take_while(|(caller, _)| *caller != 0) {
        graph.add(caller.into(), callee.into());
    }
    graph
}

/// Returns the SM number.
fn check_arch(elf: &Elf, arch: &str) -> Result<u32, Damage> {
    let (number, specific) = if elf.abi_version >= NEW_ABI {
        let compat = attributes(elf.section(".nv.compat"))?;
        let marked = compat.iter().any(|&(name, value)| name == ARCH_SPECIFIC && value.first() == Some(&1));
        (elf.flags >> 8 & 0xff, marked || elf.flags & 0x8 != 0)
    } else {
        (elf.flags & 0xff, elf.flags & 0x800 != 0)
    };
    // Only the recorded command line distinguishes family-specific code from plain code.
    let notes = elf.notes(".note.nv.tkinfo", "NVIDIA Corp", NOTE_TOOLKIT)?;
    let option = notes.iter().find_map(|note| {
        let text = String::from_utf8_lossy(note);
        let (_, rest) = text.split_once("-arch sm_")?;
        Some(rest.trim_start_matches(|c: char| c.is_ascii_digit()).chars().next())
    });
    let suffix = match option {
        _ if specific => "a",
        Some(Some('a')) => "a",
        Some(Some('f')) => "f",
        _ => "",
    };
    let found = format!("sm_{number}{suffix}");
    let unrecorded_family = option.is_none() && arch.strip_suffix('f') == Some(&found);
    if found == arch || unrecorded_family { Ok(number) } else { Err(Damage::wrong_arch(found, arch)) }
}

/// Splits a section into its records: a format, an attribute, and two bytes of value or of its length.
fn attributes<'a>(section: Option<&Section<'a>>) -> Result<Vec<(u8, &'a [u8])>, Damage> {
    const SIZED: u8 = 4;
    let mut rest = section.map_or(&[][..], |section| section.data);
    let mut records = Vec::new();
    while let Some(([format, attribute, short @ ..], after)) = rest.split_first_chunk::<4>() {
        let length = if *format == SIZED { u16::from_le_bytes(*short).into() } else { 0 };
        let (long, after) = after.split_at_checked(length).ok_or(Damage::Broken("attributes"))?;
        records.push((*attribute, if *format == SIZED { long } else { &short[..] }));
        rest = after;
    }
    if rest.is_empty() { Ok(records) } else { Err(Damage::Broken("attributes")) }
}
