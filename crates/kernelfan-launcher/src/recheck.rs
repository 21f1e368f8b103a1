//! `KERNELFAN_RECHECK`: runs the plain compiler too, and compares what it gives with the launcher's result.

use std::fs;
use std::process::Command;

use object::{Object, ObjectSection, ObjectSymbol, SymbolKind};

use crate::call::{CompilerCall, Driver, Invocation};

const MOST_FURTHER_RUNS: usize = 4;

/// What a call gave, as named parts that can be compared.
#[derive(PartialEq)]
pub(crate) struct Observed(Vec<(String, Vec<u8>)>);

impl Observed {
    pub(crate) fn new(call: &CompilerCall, output: &[u8], depfile: Option<&[u8]>, messages: &[u8]) -> Self {
        let sections = (call.driver == Driver::Nvcc).then(|| sections(output)).flatten();
        let mut parts = sections.unwrap_or_else(|| vec![("the output".into(), output.into())]);
        parts.extend(depfile.map(|text| ("the depfile".into(), text.into())));
        parts.push(("the messages".into(), messages.into()));
        Self(parts)
    }

    /// Runs the call's command, so it writes the call's files. An error has its messages.
    fn plain(call: &Invocation) -> Result<Self, String> {
        let mut command = Command::new(&call.program);
        command.args(&call.command()[1..]).envs(call.folder_alias.iter().map(|alias| ("PWD", alias)));
        let ran = command.env(crate::call::DISABLE, "1").output().map_err(|error| error.to_string())?;
        let messages = [ran.stdout, ran.stderr].concat();
        if !ran.status.success() {
            return Err(String::from_utf8_lossy(&messages).into());
        }
        let read = |path: &String| fs::read(path).map_err(|error| format!("cannot read {path}: {error}"));
        let depfile = call.depfile.as_ref().map(|request| read(&request.path)).transpose()?;
        Ok(Self::new(call, &read(&call.output)?, depfile.as_deref(), &messages))
    }

    fn differing<'a>(&'a self, other: &'a Self) -> impl Iterator<Item = &'a str> {
        let lacking = |one: &'a Self, other: &'a Self| one.0.iter().filter(|part| !other.0.contains(part));
        lacking(self, other).chain(lacking(other, self)).map(|(name, _)| name.as_str())
    }
}

/// Says how the plain compiler's result differs from `ours`, if it does.
pub(crate) fn difference(call: &Invocation, ours: &Observed) -> Option<String> {
    let compare = || {
        let plain = Observed::plain(call)?;
        if plain == *ours {
            return Ok(None);
        }
        // nvcc does not always give the same bytes twice, so further runs show which parts cannot be compared.
        let mut parts: Vec<_> = plain.differing(ours).collect();
        for _ in 0..MOST_FURTHER_RUNS {
            if !parts.is_empty() {
                let again = Observed::plain(call)?;
                parts.retain(|part| !plain.differing(&again).any(|unstable| unstable == *part));
            }
        }
        Ok(parts.first().map(|part| format!("they differ in {part}")))
    };
    compare().unwrap_or_else(|messages: String| {
        Some(format!("the plain compiler failed:\n{}", messages.trim_end()))
    })
}

/// nvcc names its temporary files in an object's file symbol and debug information, so those are left out.
fn sections(object: &[u8]) -> Option<Vec<(String, Vec<u8>)>> {
    let file = object::File::parse(object).ok()?;
    let mut parts = Vec::new();
    for section in file.sections() {
        let name = section.name().ok()?;
        if !name.contains(".debug") && ![".symtab", ".strtab"].contains(&name) {
            parts.push((format!("the section {name}"), section.data().ok()?.into()));
        }
    }
    let symbols = file.symbols().filter(|symbol| symbol.kind() != SymbolKind::File);
    let names: Vec<_> = symbols.filter_map(|symbol| symbol.name_bytes().ok()).collect();
    parts.push(("the symbols".into(), names.join(&0)));
    Some(parts)
}
