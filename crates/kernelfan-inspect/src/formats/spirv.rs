//! Walks the instructions of a SPIR-V module for its entry points and their work-group sizes. It does
//! not validate the module.

use std::collections::{HashMap, HashSet};

use crate::{Argument, Damage, Function, c_string, word};

const MAGIC: u32 = 0x0723_0203;
const HEADER_BYTES: usize = 20;

const OP_MEMORY_MODEL: u16 = 14;
const OP_ENTRY_POINT: u16 = 15;
const OP_EXECUTION_MODE: u16 = 16;
const OP_TYPE_INT: u16 = 21;
const OP_TYPE_FLOAT: u16 = 22;
const OP_TYPE_VECTOR: u16 = 23;
const OP_TYPE_IMAGE: u16 = 25;
const OP_TYPE_SAMPLER: u16 = 26;
const OP_TYPE_POINTER: u16 = 32;
const OP_FUNCTION: u16 = 54;
const OP_FUNCTION_PARAMETER: u16 = 55;
const OP_FUNCTION_END: u16 = 56;
const OP_FUNCTION_CALL: u16 = 57;
const OP_DECORATE: u16 = 71;
const LOCAL_SIZE: u32 = 17;
const LINKAGE: u32 = 41;
const IMPORT: u32 = 1;

pub(crate) fn functions(bytes: &[u8]) -> Result<Vec<Function>, Damage> {
    let mut imports = Vec::new();
    let functions = read(bytes, &mut imports);
    // The driver supplies the built-ins. Any other import would fail only when the module is loaded.
    match imports.into_iter().find(|name| !name.contains("__spirv_")) {
        Some(name) => Err(Damage::Undefined(Function::named(name).name)),
        None => functions,
    }
}

/// For another build's module, whose runtime may supply more. HIP's has all of AMD's intrinsics.
pub(crate) fn functions_with_any_imports(bytes: &[u8]) -> Result<Vec<Function>, Damage> {
    read(bytes, &mut Vec::new())
}

fn read<'a>(bytes: &'a [u8], imports: &mut Vec<&'a str>) -> Result<Vec<Function>, Damage> {
    if word(bytes, 0) != Some(MAGIC) {
        return Err(Damage::WrongKind("a SPIR-V module"));
    }
    bytes
        .get(HEADER_BYTES..)
        .and_then(|rest| entry_points(rest, imports))
        .ok_or(Damage::Broken("instructions"))
}

pub(crate) fn version(bytes: &[u8]) -> Option<String> {
    let [_, minor, major, _] = word(bytes, 4).filter(|_| word(bytes, 0) == Some(MAGIC))?.to_le_bytes();
    Some(format!("{major}.{minor}"))
}

/// The oldest version of Vulkan that takes the module, unless it is for OpenCL.
pub(crate) fn vulkan_version(bytes: &[u8]) -> Option<&'static str> {
    const CAPABILITY: u32 = 2 << 16 | 17;
    const KERNEL: u32 = 6;
    let starts = (HEADER_BYTES..).step_by(8).take_while(|at| word(bytes, *at) == Some(CAPABILITY));
    let capabilities: Vec<_> = starts.filter_map(|at| word(bytes, at + 4)).collect();
    (!capabilities.contains(&KERNEL)).then_some(match bytes.get(5)? {
        ..=3 => "vulkan1.1",
        4 | 5 => "vulkan1.2",
        _ => "vulkan1.3",
    })
}

/// What an argument of the type that this instruction declares is.
fn argument_type(opcode: u16, operands: &[u8], types: &HashMap<u32, Argument>) -> Option<Argument> {
    const WORKGROUP: u32 = 4;
    const CROSS_WORKGROUP: u32 = 5;
    const CONSTANT: u32 = 0;
    let (kind, size) = match (opcode, word(operands, 4)) {
        (OP_TYPE_INT | OP_TYPE_FLOAT, bits) => ("value", bits.map(|bits| bits / 8)),
        (OP_TYPE_VECTOR, element) => {
            let count = word(operands, 8)?.checked_next_power_of_two()?;
            ("value", types.get(&element?)?.size?.checked_mul(count))
        }
        (OP_TYPE_POINTER, Some(WORKGROUP)) => ("shared", None),
        (OP_TYPE_POINTER, Some(CROSS_WORKGROUP | CONSTANT)) => ("pointer", Some(8)),
        // A struct is passed as a pointer to the function's own copy.
        (OP_TYPE_POINTER, _) => ("value", None),
        (OP_TYPE_IMAGE, _) => ("image", None),
        (OP_TYPE_SAMPLER, _) => ("sampler", None),
        _ => return None,
    };
    Some(Argument { kind: Some(kind.into()), size, ..Argument::default() })
}

fn entry_points<'a>(mut rest: &'a [u8], imports: &mut Vec<&'a str>) -> Option<Vec<Function>> {
    let (mut functions, mut workgroups) = (Vec::new(), HashMap::new());
    // A module records no length, so truncation between functions shows only as missing definitions.
    let (mut needed, mut defined) = (HashSet::new(), HashSet::new());
    let (mut has_memory_model, mut in_function) = (false, false);
    let (mut types, mut arguments, mut current) = (HashMap::new(), HashMap::<u32, Vec<_>>::new(), 0);
    while !rest.is_empty() {
        let &[a, b, c, d] = rest.first_chunk()?;
        let (opcode, words) = (u16::from_le_bytes([a, b]), u16::from_le_bytes([c, d]));
        let (instruction, after) = rest.split_at_checked(usize::from(words) * 4)?;
        let operands = instruction.get(4..)?;
        match opcode {
            OP_MEMORY_MODEL => has_memory_model = true,
            OP_ENTRY_POINT => {
                needed.insert(word(operands, 4)?);
                functions.push((word(operands, 4)?, c_string(operands.get(8..)?)?));
            }
            OP_EXECUTION_MODE if word(operands, 4) == Some(LOCAL_SIZE) => {
                workgroups.insert(
                    word(operands, 0)?,
                    [word(operands, 8)?, word(operands, 12)?, word(operands, 16)?],
                );
            }
            OP_DECORATE
                if word(operands, 4) == Some(LINKAGE) && operands.ends_with(&IMPORT.to_le_bytes()) =>
            {
                imports.push(c_string(operands.get(8..)?)?);
            }
            OP_FUNCTION if !in_function => {
                current = word(operands, 4)?;
                defined.insert(current);
                in_function = true;
            }
            OP_FUNCTION_END if in_function => in_function = false,
            OP_FUNCTION | OP_FUNCTION_END => return None,
            OP_FUNCTION_CALL => _ = needed.insert(word(operands, 8)?),
            OP_FUNCTION_PARAMETER => arguments
                .entry(current)
                .or_default()
                .push(types.get(&word(operands, 0)?).cloned().unwrap_or_default()),
            _ => types.extend(word(operands, 0).zip(argument_type(opcode, operands, &types))),
        }
        rest = after;
    }
    let function = |(id, name)| Function {
        workgroup: workgroups.get(&id).copied(),
        arguments: Some(arguments.get(&id).cloned().unwrap_or_default()),
        ..Function::named(name)
    };
    (has_memory_model && !in_function && needed.is_subset(&defined))
        .then(|| functions.into_iter().map(function).collect())
}
