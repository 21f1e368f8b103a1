//! A function's register use, its instruction mix and its intermediate representation.

use std::collections::BTreeMap;

use kernelfan_analysis::tidy::SourceTexts;
use kernelfan_analysis::tuning::code::Code;
use kernelfan_analysis::tuning::function_listing::function_listing;
use kernelfan_analysis::tuning::listing::{FunctionListing, InstructionMix};
use kernelfan_analysis::tuning::{amd_text, liveness, nvidia_text};
use kernelfan_engine::{Digest, Key};
use serde::Deserialize;

use super::tools::{CodeFile, assembly, compile_again, needs_assembly, output, tool_error};
use super::{Disassembler, functions_named};
use crate::{Emit, Error, Function, Language, Result, Unit, Vendor};

impl Disassembler {
    /// The unit's entry points with their live registers and graphs, for AMD and NVIDIA. They have source lines if the
    /// unit was built with `debug`.
    pub fn functions(&self, unit: &Unit) -> Result<Vec<FunctionListing>> {
        let file = CodeFile::of(unit)?;
        let functions = self.selected(unit)?;
        let mut all = self.read_code(unit, &file, &["-gi"])?;
        if unit.target().vendor() == Vendor::Amd {
            if unit.functions().iter().any(|function| function.available_registers > Some(256)) {
                return Err(Error::new(format!(
                    "kernelfan cannot follow the registers of {}",
                    unit.target().arch()
                )));
            }
            liveness::analyze(&mut all, |symbol| {
                unit.functions().iter().any(|function| function.symbol == symbol)
            });
            all.retain(|code| functions.iter().any(|function| function.symbol == code.symbol));
            self.find_places(unit, &file, &mut all)?;
        } else {
            let file = CodeFile::new(kernelfan_inspect::with_registers_capped_for_nvdisasm(&file.bytes))?;
            let lives = self.read_code(unit, &file, &["-plr", "-lrm", "narrow"])?;
            let lives = lives.iter().flat_map(|code| &code.instructions);
            for (own, life) in all.iter_mut().flat_map(|code| &mut code.instructions).zip(lives) {
                (own.written, own.live_before, own.live) = (life.written, life.live_before, life.live);
            }
        }
        let mut sources = SourceTexts::default();
        let listing = |function: &Function| {
            let code =
                all.iter().find(|code| code.symbol == function.symbol && !code.instructions.is_empty());
            let code =
                code.ok_or_else(|| tool_error(format!("the listing does not name {}", function.name)))?;
            Ok(function_listing(function, code, &unit.folders.root, &mut sources))
        };
        functions.into_iter().map(listing).collect()
    }

    /// The instruction mix of each of the unit's functions, by its symbol, for AMD and NVIDIA. It is kept in the cache.
    pub fn instruction_mixes(&self, unit: &Unit) -> Result<BTreeMap<String, InstructionMix>> {
        let key = Key::new("instruction mix").part(Digest::of(&unit.device_code()?));
        // A shader's code is the same for every GPU, driver and constant.
        let shaders = unit
            .functions()
            .iter()
            .filter_map(|function| Some([function.figures_from.as_ref()?, &function.symbol]));
        let key = key.part(unit.target().arch()).list(shaders.flatten());
        let mixes = self.toolchains.probe(key, |probe| {
            let all = CodeFile::of(unit).and_then(|file| self.read_code(unit, &file, &[]));
            let all = all.inspect_err(|_| probe.forget()).map_err(|error| error.to_string())?;
            Ok(all.iter().map(|code| (code.symbol.clone(), code.mix())).collect())
        });
        (*mixes).clone().map_err(tool_error)
    }

    /// The compiler's intermediate representation: optimized LLVM IR for AMD, and the code itself if that is PTX or
    /// SPIR-V. For a cubin's PTX, build the unit with `emit = "ptx"`.
    pub fn intermediate(&self, unit: &Unit) -> Result<String> {
        let target = unit.target();
        if unit.language().is_shader() {
            return self.spirv_listing(unit, &CodeFile::of(unit)?);
        }
        if target.arch.is_ptx() || target.vendor() == Vendor::Khronos {
            return self.list(unit);
        }
        let is_by_clang = target.vendor() == Vendor::Amd && unit.language() != Language::OpenMp;
        if !is_by_clang || unit.is_ready_made() || unit.planned.settings.options.emit != Emit::Device {
            return Err(Error::new(format!(
                "there is no LLVM IR or PTX of `{}` for {}",
                unit.kernel(),
                target.arch()
            )));
        }
        let text = compile_again(unit, &["-S", "-emit-llvm"])?;
        if self.function.is_none() {
            return Ok(text);
        }
        let definition = |function: &Function| {
            let defines = |item: &&str| {
                item.lines().any(|line| {
                    line.starts_with("define ") && line.contains(&format!("@{}(", function.symbol))
                })
            };
            let item = text.split_inclusive("\n}\n").find(defines)?;
            Some(&item[item.rfind("\ndefine ")? + 1..])
        };
        Ok(self.selected(unit)?.into_iter().filter_map(definition).collect())
    }

    fn selected<'a>(&self, unit: &'a Unit) -> Result<Vec<&'a Function>> {
        self.function
            .as_deref()
            .map_or_else(|| Ok(unit.functions().iter().collect()), |name| functions_named(unit, name))
    }

    fn read_code(&self, unit: &Unit, file: &CodeFile, nvdisasm_options: &[&str]) -> Result<Vec<Code>> {
        match unit.target().vendor() {
            Vendor::Amd if unit.language().is_shader() => Ok(amd_text::functions(&self.radv_listing(unit)?)),
            Vendor::Amd if needs_assembly(unit) => Ok(amd_text::functions(&assembly(unit)?)),
            Vendor::Amd => Ok(amd_text::functions(&output(self.objdump(unit)?.arg(&file.path))?)),
            Vendor::Nvidia if !unit.target().arch.is_ptx() => {
                let text =
                    output(self.tool(unit, "nvdisasm")?.arg("-c").args(nvdisasm_options).arg(&file.path))?;
                Ok(nvidia_text::functions(&text))
            }
            _ => Err(Error::new(format!(
                "kernelfan follows the machine code of AMD and NVIDIA, and {} has none",
                unit.target().arch()
            ))),
        }
    }

    /// llvm-objdump gives only the innermost line of inlined code, so the symbolizer is asked for each address.
    fn find_places(&self, unit: &Unit, file: &CodeFile, all: &mut [Code]) -> Result<()> {
        #[derive(Deserialize)]
        #[serde(rename_all = "PascalCase")]
        struct Answer {
            #[serde(default)]
            symbol: Vec<Frame>,
        }
        #[derive(Deserialize)]
        #[serde(rename_all = "PascalCase")]
        struct Frame {
            file_name: String,
            line: u32,
        }
        let instructions = all.iter_mut().flat_map(|code| &mut code.instructions);
        let mut instructions: Vec<_> =
            instructions.filter(|instruction| instruction.address.is_some()).collect();
        if instructions.is_empty() || memchr::memmem::find(&file.bytes, b".debug_line").is_none() {
            return Ok(());
        }
        let list = file.path.with_file_name("addresses");
        let addresses: String = instructions
            .iter()
            .flat_map(|instruction| instruction.address)
            .map(|address| format!("{address:#x}\n"))
            .collect();
        std::fs::write(&list, addresses).map_err(|error| Error::io("write", &list, &error))?;
        let mut symbolizer = self.tool(unit, "llvm-symbolizer")?;
        symbolizer
            .args(["--output-style=JSON", "--functions=none", "--no-debuginfod", "--obj"])
            .arg(&file.path)
            .arg(format!("@{}", list.display()));
        let answers: Vec<Answer> = serde_json::from_str(&output(&mut symbolizer)?)
            .map_err(|error| tool_error(format!("llvm-symbolizer's answer is not understood: {error}")))?;
        for (instruction, answer) in instructions.iter_mut().zip(answers) {
            instruction.places =
                answer.symbol.into_iter().map(|frame| (frame.file_name, frame.line)).collect();
        }
        Ok(())
    }
}
