//! Reads the two formats that `ocloc` writes: zebin, which describes its kernels in YAML, and the older
//! one, which describes them in patch tokens.
//!
//! Neither records how many registers are in use, only the size of the file that was compiled for.

use std::collections::BTreeMap;

use yaml_rust2::scanner::{Scanner, TokenType};
use yaml_rust2::{Yaml, YamlLoader};

use crate::formats::elf::{Elf, Symbol};
use crate::{Argument, Damage, Function, c_string, word};

const KIND: &str = "an Intel GPU binary";
/// A kernel that the compiler adds to carry functions called through pointers.
const PLACEHOLDER: &str = "Intel_Symbol_Table_Void_Program";

const NOTE_PRODUCT: u32 = 1;
const NOTE_CORE: u32 = 2;
const SHT_DEVICE_BINARY: u32 = 0xff00_0005;

const TOKEN_SHARED: u32 = 15;
const TOKEN_SCRATCH: u32 = 18;
const TOKEN_ENVIRONMENT: u32 = 23;
const TOKEN_ARGUMENT: u32 = 26;
const TOKEN_PRIVATE: u32 = 38;
const TOKEN_SECOND_SCRATCH: u32 = 55;

/// Devices with their product and core family, as Intel's driver numbers them. Others go unchecked.
const DEVICES: &[(&[&str], u32, u32)] = &[
    (&["bdw"], 16, 11),
    (&["skl"], 18, 12),
    (&["kbl"], 19, 12),
    (&["cfl"], 20, 12),
    (&["apl", "bxt"], 22, 12),
    (&["glk"], 23, 12),
    (&["icllp"], 26, 15),
    (&["lkf"], 27, 15),
    (&["ehl", "jsl"], 28, 15),
    (&["tgllp"], 29, 18),
    (&["rkl"], 30, 18),
    (&["adl-s"], 31, 18),
    (&["adl-p"], 32, 18),
    (&["adl-n"], 33, 18),
    (&["dg1"], 1210, 18),
    (&["dg2", "dg2-g10", "dg2-g11", "dg2-g12", "acm-g10", "acm-g11", "acm-g12"], 1270, 3079),
    (&["pvc"], 1271, 3080),
];

pub(crate) fn functions(bytes: &[u8], device: &str) -> Result<Vec<Function>, Damage> {
    let elf = Elf::parse(bytes, KIND)?;
    let mut functions = if let Some(info) = elf.section(".ze_info") {
        let note = |kind| {
            let notes = elf.notes(".note.intelgt.compat", "IntelGT", kind)?;
            Ok(notes.first().and_then(|note| word(note, 0)).filter(|&family| family != 0))
        };
        check_device(device, note(NOTE_PRODUCT)?, note(NOTE_CORE)?)?;
        // ocloc accepts a call of an undefined function. The driver fills in its own symbols.
        let is_undefined = |symbol: &&Symbol| {
            symbol.section == 0 && !symbol.name.is_empty() && !symbol.name.contains("INTEL_")
        };
        if let Some(symbol) = elf.symbols()?.iter().find(is_undefined) {
            return Err(Damage::Undefined(Function::named(symbol.name).name));
        }
        c_string(info.data).and_then(|info| zebin(&elf, info))
    } else {
        let binary = elf.sections.iter().find(|section| section.kind == SHT_DEVICE_BINARY);
        let binary =
            binary.filter(|binary| binary.data.starts_with(b"CTNI")).ok_or(Damage::WrongKind(KIND))?;
        check_device(device, None, word(binary.data, 8))?;
        legacy(binary.data)
    }
    .ok_or(Damage::Broken("kernels"))?;
    functions.retain(|function| function.symbol != PLACEHOLDER);
    for function in &mut functions {
        function.missing_occupancy = Some("Intel's compiler reports none".into());
    }
    if let Some((threads, shared)) = launch_limits(device) {
        for function in &mut functions {
            (function.max_threads, function.available_shared) = (Some(threads), Some(shared));
        }
    }
    Ok(functions)
}

/// The most threads and bytes of shared memory that Intel's driver allows a work-group.
fn launch_limits(device: &str) -> Option<(u32, u32)> {
    let (_, _, core) = DEVICES.iter().find(|(names, ..)| names.contains(&device))?;
    let (threads, shared_kib) = match core {
        ..18 => (256, 64),
        18 => (512, 64),
        3079 => (1024, 64),
        _ => (1024, 128),
    };
    Some((threads, shared_kib * 1024))
}

fn check_device(device: &str, product: Option<u32>, core: Option<u32>) -> Result<(), Damage> {
    let Some(expected) = DEVICES.iter().find(|(names, ..)| names.contains(&device)) else { return Ok(()) };
    match (product, core) {
        (Some(product), _) if product != expected.1 => {
            let name = DEVICES.iter().find(|row| row.1 == product).and_then(|row| row.0.first());
            let found = name.map_or_else(|| format!("Intel product {product}"), |&name| name.to_owned());
            Err(Damage::wrong_arch(found, device))
        }
        (_, Some(core)) if core != expected.2 => {
            Err(Damage::wrong_arch(format!("Intel core family {core}"), device))
        }
        _ => Ok(()),
    }
}

/// Private memory, which Intel counts partly per work-item and partly per hardware thread.
#[derive(Default)]
struct Scratch {
    per_item: u32,
    per_thread: u32,
}

impl Scratch {
    fn add(&mut self, bytes: u32, is_per_item: bool) {
        let total = if is_per_item { &mut self.per_item } else { &mut self.per_thread };
        *total = total.saturating_add(bytes);
    }

    fn total(&self, simd_width: Option<u32>) -> Option<u32> {
        self.per_item.checked_add(self.per_thread.checked_div(simd_width?)?)
    }
}

/// Both formats spell a type with its size, as in `float*;8`.
fn argument(name: Option<&str>, sized_type: Option<&str>, space: Option<&str>) -> Argument {
    let (type_name, size) =
        sized_type.and_then(|text| text.trim_matches(['\'', '"']).rsplit_once(';')).unzip();
    let kind = match (type_name.unwrap_or_default(), space.unwrap_or_default()) {
        (name, _) if name.starts_with("image") => "image",
        ("sampler_t", _) => "sampler",
        (_, "__local") => "shared",
        (_, "__global" | "__constant") => "pointer",
        _ => "value",
    };
    let (name, type_name, size) =
        (name.map(Into::into), type_name.map(Into::into), size.and_then(|size| size.parse().ok()));
    Argument { name, type_name, kind: Some(kind.into()), size, offset: None }
}

fn zebin(elf: &Elf, info: &str) -> Option<Vec<Function>> {
    // The compiler writes no aliases, which could expand a small text into a huge one.
    if Scanner::new(info.chars()).any(|token| matches!(token.1, TokenType::Alias(_))) {
        return None;
    }
    let documents = YamlLoader::load_from_str(info).ok()?;
    let info = documents.first().filter(|info| !info["version"].is_badvalue())?;
    let symbols = elf.symbols().ok()?;
    let of_kernel = |kernel: &Yaml| {
        let one = |entry: &Yaml| {
            argument(entry["name"].as_str(), entry["type_name"].as_str(), entry["address_qualifier"].as_str())
        };
        Some((kernel["name"].as_str()?.to_owned(), items(&kernel["args_info"]).map(one).collect::<Vec<_>>()))
    };
    let described: BTreeMap<_, _> = items(&info["kernels_misc_info"]).filter_map(of_kernel).collect();
    let function = |kernel: &Yaml| {
        let name = kernel["name"].as_str()?;
        let code = elf.section(&format!(".text.{name}"))?;
        // The section is padded.
        let size = symbols.iter().find(|symbol| symbol.name == name).map_or(code.size, |symbol| symbol.size);
        let environment = Some(&kernel["execution_env"]).filter(|environment| environment.is_hash())?;
        let workgroup = || {
            <[u32; 3]>::try_from(
                items(&environment["required_work_group_size"]).map(number).collect::<Option<Vec<_>>>()?,
            )
            .ok()
        };
        let simd_width = number(&environment["simd_size"]);
        let mut scratch = Scratch::default();
        for buffer in items(&kernel["per_thread_memory_buffers"]) {
            scratch.add(number(&buffer["size"])?, buffer["is_simt_thread"].as_bool() == Some(true));
        }
        Some(Function {
            spills: number(&environment["spill_size"]),
            scratch: scratch.total(simd_width),
            shared: number(&environment["slm_size"]).or(Some(0)),
            code_size: u32::try_from(size).ok(),
            wavefront_size: simd_width,
            available_registers: number(&environment["grf_count"]),
            workgroup: workgroup().filter(|size| !size.contains(&0)),
            arguments: described.get(name).cloned(),
            ..Function::named(name)
        })
    };
    items(&info["kernels"]).map(function).collect()
}

/// The compiler leaves an empty list out, so a missing one has no items.
fn items(list: &Yaml) -> impl Iterator<Item = &Yaml> {
    list.as_vec().into_iter().flatten()
}

fn number(value: &Yaml) -> Option<u32> {
    value.as_i64()?.try_into().ok()
}

/// A program header and its tokens, then for each kernel a header, its name, four heaps and its tokens.
fn legacy(binary: &[u8]) -> Option<Vec<Function>> {
    let length = |header, offset| usize::try_from(word(header, offset)?).ok();
    let mut rest = binary;
    let program = rest.split_off(..28)?;
    rest.split_off(..length(program, 24)?)?;

    let mut functions = Vec::new();
    for _ in 0..word(program, 16)? {
        let header = rest.split_off(..40)?;
        let name = c_string(rest.split_off(..length(header, 12)?)?)?;
        for heap in [20, 24, 28, 32] {
            rest.split_off(..length(header, heap)?)?;
        }
        let mut function = Function { shared: Some(0), code_size: word(header, 36), ..Function::named(name) };
        read_tokens(rest.split_off(..length(header, 16)?)?, &mut function)?;
        functions.push(function);
    }
    Some(functions)
}

fn read_tokens(mut rest: &[u8], function: &mut Function) -> Option<()> {
    let (mut scratch, mut arguments) = (Scratch::default(), BTreeMap::new());
    while !rest.is_empty() {
        let token = rest.split_off(..usize::try_from(word(rest, 4)?).ok()?)?;
        let fields = token.get(8..)?;
        let field = |index: usize| word(fields, 4 * index);
        match word(token, 0)? {
            TOKEN_SHARED => function.shared = field(1),
            TOKEN_ARGUMENT => {
                // Its number, the lengths of five texts, and those texts.
                let mut texts = fields.get(24..)?;
                let mut text = |index| c_string(texts.split_off(..usize::try_from(field(index)?).ok()?)?);
                let (space, _, name, type_name) = (text(1)?, text(2)?, text(3)?, text(4)?);
                arguments.insert(field(0)?, argument(Some(name), Some(type_name), Some(space)));
            }
            TOKEN_SCRATCH | TOKEN_SECOND_SCRATCH => scratch.add(field(1)?, false),
            TOKEN_PRIVATE => scratch.add(field(3)?, field(4) == Some(1)),
            TOKEN_ENVIRONMENT => {
                function.workgroup =
                    Some([field(0)?, field(1)?, field(2)?]).filter(|size| !size.contains(&0));
                function.wavefront_size = field(3);
                function.available_registers = field(20).filter(|&count| count > 0);
            }
            _ => {}
        }
    }
    function.scratch = scratch.total(function.wavefront_size);
    function.arguments = (!arguments.is_empty()).then(|| arguments.into_values().collect());
    Some(())
}
