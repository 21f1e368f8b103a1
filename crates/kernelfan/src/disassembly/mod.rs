//! Runs each vendor's disassembler on a unit, and derives the information needed for tuning.

mod tools;
#[cfg(feature = "analysis")]
mod tuning;

use kernelfan_analysis::short_names::is_named;
use kernelfan_analysis::tidy;
use kernelfan_compile::Toolchains;

use self::tools::{CodeFile, assembly, intel, needs_assembly, output, tool_error};
use crate::{Build, Error, Function, Result, Unit, Vendor};

const MOST_FUNCTIONS_NAMED: usize = 5;

/// Lists units' instructions as `kernelfan disasm` does: without addresses, so that two listings can be compared.
#[must_use]
pub struct Disassembler {
    toolchains: Toolchains,
    function: Option<String>,
    with_source: bool,
}

/// What a tool printed, and how one function is found in that.
struct RawListing {
    text: String,
    /// Given a symbol, the text with which its function starts.
    start: fn(&str) -> String,
    /// The text that follows a function's last line.
    end: &'static str,
}

impl Disassembler {
    /// A disassembler for the units of this build.
    pub fn new(build: &Build) -> Result<Self> {
        Ok(Self { toolchains: build.open_toolchains()?, function: None, with_source: false })
    }

    /// Lists only the function with this symbol or name, which may be as short as in `analyze`'s table. A name also selects
    /// its overloads and template instances.
    pub fn function(mut self, name: impl Into<String>) -> Self {
        self.function = Some(name.into());
        self
    }

    /// Quotes each source line before its instructions. The unit must have been built with `debug`.
    pub fn with_source(mut self, is_on: bool) -> Self {
        self.with_source = is_on;
        self
    }

    /// The instructions of a unit that has compiled.
    pub fn list(&self, unit: &Unit) -> Result<String> {
        let functions = self.function.as_deref().map(|name| functions_named(unit, name)).transpose()?;
        let RawListing { text, start, end } = self.run_tool(unit)?;
        let part = |function: &Function| {
            let from = text.find(&start(&function.symbol));
            let from =
                from.ok_or_else(|| tool_error(format!("the listing does not name {}", function.name)))?;
            Ok(text[from..].split(end).next().unwrap_or_default())
        };
        let parts = match functions {
            Some(functions) => functions.into_iter().map(part).collect::<Result<_>>()?,
            None => vec![&*text],
        };
        Ok(tidy::listing(&parts, &unit.folders.root))
    }

    fn run_tool(&self, unit: &Unit) -> Result<RawListing> {
        let code = CodeFile::of(unit)?;
        let listing = |text, start, end| Ok(RawListing { text, start, end });
        match unit.target().vendor() {
            Vendor::Amd if unit.language().is_shader() => {
                listing(self.radv_listing(unit)?, |symbol| format!("\n<{symbol}>:"), "\n\n<")
            }
            Vendor::Amd if needs_assembly(unit) => {
                listing(assembly(unit)?, |symbol| format!("\n{symbol}: "), "\n\t.section")
            }
            Vendor::Amd => {
                let text =
                    output(self.objdump(unit)?.args(self.with_source.then_some("-l")).arg(&code.path))?;
                listing(tidy::without_gap_before_labels(&text), |symbol| format!("\n<{symbol}>:"), "\n\n<")
            }
            Vendor::Nvidia if unit.target().arch.is_ptx() => listing(
                String::from_utf8_lossy(&code.bytes).into(),
                |symbol| format!(".entry {symbol}("),
                "\n}",
            ),
            Vendor::Nvidia => {
                let mut nvdisasm = self.tool(unit, "nvdisasm")?;
                nvdisasm.arg("-c").args(self.with_source.then_some("-g")).arg(&code.path);
                listing(output(&mut nvdisasm)?, |symbol| format!("\n.text.{symbol}:"), "\n//---")
            }
            Vendor::Intel => {
                let text = intel(unit, self.tool(unit, "ocloc")?, &code.path)?;
                listing(text, |symbol| format!("\n<{symbol}>:"), "\n\n<")
            }
            _ => listing(
                self.spirv_listing(unit, &code)?,
                |symbol| format!("\n%{symbol} = OpFunction "),
                "\nOpFunctionEnd",
            ),
        }
    }
}

fn functions_named<'a>(unit: &'a Unit, name: &str) -> Result<Vec<&'a Function>> {
    let found: Vec<_> = unit.functions().iter().filter(|function| is_named(function, name)).collect();
    if found.is_empty() {
        let names: Vec<_> = unit.functions().iter().map(|function| function.name.as_str()).collect();
        let error = format!("`{}` has no function `{name}`", unit.kernel());
        return Err(match names.len() {
            ..=MOST_FUNCTIONS_NAMED => Error::new(format!("{error}, only {}", names.join(", "))),
            _ => Error::new(error).with_hint("`kernelfan analyze` lists its functions"),
        }
        .suggesting(name, names));
    }
    Ok(found)
}
