//! Reads clang's `stack-frame-layout` remarks, which are the only source for the spills of the functions
//! that AMD kernels call.

use std::collections::BTreeMap;

const VGPR_BYTES: u32 = 4;

/// Spilled VGPRs by symbol. Functions that spill nothing are left out.
pub type CalleeSpills = BTreeMap<String, u32>;

pub fn callee_spills(log: &str) -> CalleeSpills {
    let mut frames: Vec<(&str, u32)> = Vec::new();
    for line in log.lines() {
        if let Some(symbol) = line.strip_prefix("Function: ") {
            frames.push((symbol.split(" [-R").next().unwrap_or(symbol), 0));
        } else if line.starts_with("Offset: ")
            && line.contains("Type: Spill")
            && let Some(size) = line.split_once("Size: ").and_then(|(_, size)| crate::leading_number(size))
            && let Some((_, bytes)) = frames.last_mut()
        {
            *bytes = bytes.saturating_add(size);
        }
    }
    let spilling = frames.into_iter().filter(|(_, bytes)| *bytes > 0);
    spilling.map(|(symbol, bytes)| (symbol.into(), bytes.div_ceil(VGPR_BYTES))).collect()
}
