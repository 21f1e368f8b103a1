//! Joins a function's instructions, blocks, live registers and source lines.

use std::collections::BTreeMap;
use std::path::Path;

use kernelfan_engine::path::is_absolute;
use kernelfan_inspect::Function;

use super::code::Code;
use super::listing::{FunctionListing, Holder, Instruction, SourceLine};
use super::{flow, liveness};
use crate::tidy::{SourceTexts, from_project};

pub fn function_listing(
    function: &Function,
    code: &Code,
    root: &Path,
    sources: &mut SourceTexts,
) -> FunctionListing {
    let mut instructions = Vec::<Instruction>::new();
    for decoded in &code.instructions {
        let places = decoded
            .places
            .iter()
            .filter(|(_, line)| *line > 0)
            .map(|(file, line)| (from_project(file, root), *line));
        let place = places.clone().find(|(file, _)| !is_absolute(file)).or(places.clone().next_back());
        let own = place.map(|(file, line)| SourceLine {
            file: file.into(),
            line,
            text: sources.line(file, line, root).into(),
        });
        // A routine of the compiler's own counts for the line that calls it with the most live registers.
        let caller = || {
            let label = decoded.labels.iter().find(|label| label.starts_with('$'))?;
            let calls = code
                .instructions
                .iter()
                .zip(&instructions)
                .filter(|(call, _)| call.callee.as_ref() == Some(label));
            calls.max_by_key(|(_, call)| call.live)?.1.source.clone()
        };
        let own = own.or_else(caller);
        instructions.push(Instruction {
            text: decoded.text.clone(),
            label: decoded.labels.last().cloned(),
            live: decoded.live.count(),
            live_before: decoded.live_before.count(),
            // The compiler gives no line to code that it merged from several lines, so such code
            // takes the previous line.
            source: own.or_else(|| instructions.last()?.source.clone()),
        });
    }
    let most = |instructions: &[Instruction]| {
        instructions.iter().map(|instruction| instruction.live).max().unwrap_or(0)
    };
    let (mut blocks, peak_live) = (flow::blocks(code), most(&instructions));
    blocks.iter_mut().for_each(|block| block.peak_live = most(&instructions[block.start..block.end]));
    let peak = instructions.iter().position(|instruction| instruction.live == peak_live).unwrap_or(0);
    let mut by_line = BTreeMap::<&SourceLine, u32>::new();
    for (writer, count) in liveness::writers(code, &blocks, peak) {
        instructions[writer].source.iter().for_each(|source| *by_line.entry(source).or_default() += count);
    }
    let mut holders: Vec<_> =
        by_line.into_iter().map(|(source, registers)| Holder { registers, source: source.clone() }).collect();
    holders.sort_by_key(|holder| std::cmp::Reverse(holder.registers));
    let (name, symbol, peak_source) =
        (function.name.clone(), function.symbol.clone(), instructions[peak].source.clone());
    FunctionListing {
        name,
        symbol,
        peak_live,
        peak,
        peak_source,
        holders,
        mix: code.mix(),
        instructions,
        blocks,
    }
}
