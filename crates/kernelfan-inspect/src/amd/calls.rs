//! Finds the calls in an AMD code object, which lists none, by the instructions that compute a function's address.

use std::collections::HashMap;

use crate::calls::CallGraph;
use crate::formats::elf::{Elf, Symbol};

/// `s_getpc_b64` without its destination: on gfx8 and gfx9, on gfx6, gfx7 and gfx10, and from gfx11 on.
const GET_PC: [u32; 3] = [0xbe80_1c00, 0xbe80_1f00, 0xbe80_4700];
const DESTINATION: u32 = 0x007f_0000;
/// The distance to the function is a literal among this many words after it.
const LITERAL_WITHIN: usize = 6;

pub(crate) struct Callees<'a> {
    /// The functions that are not kernels, by address.
    functions: HashMap<u64, &'a Symbol<'a>>,
    graph: CallGraph,
}

impl<'a> Callees<'a> {
    pub(crate) fn new(elf: &Elf, symbols: &'a [Symbol<'a>], is_kernel: impl Fn(&str) -> bool) -> Self {
        let defined = || symbols.iter().filter(|symbol| symbol.is_function && symbol.section != 0);
        let functions: HashMap<_, _> =
            defined().filter(|symbol| !is_kernel(symbol.name)).map(|symbol| (symbol.value, symbol)).collect();
        let mut graph = CallGraph::default();
        for caller in defined().filter(|_| !functions.is_empty()) {
            let code = elf.at_address(caller.value).unwrap_or_default();
            let code =
                usize::try_from(caller.size).ok().and_then(|size| code.get(..size)).unwrap_or_default();
            let words = code.as_chunks::<4>().0;
            let is_get_pc = |&at: &usize| GET_PC.contains(&(u32::from_le_bytes(words[at]) & !DESTINATION));
            for next in (0..words.len()).filter(is_get_pc).map(|at| at + 1) {
                // Instructions are not distinguished from literals here, but no other word points at the
                // exact start of a function.
                let origin = caller.value.wrapping_add(4 * next as u64);
                let targets = words[next..].iter().take(LITERAL_WITHIN);
                let mut targets =
                    targets.map(|word| origin.wrapping_add_signed(i32::from_le_bytes(*word).into()));
                if let Some(callee) = targets.find(|address| functions.contains_key(address)) {
                    graph.add(caller.value, callee);
                }
            }
        }
        Self { functions, graph }
    }

    /// All that `kernel` calls, directly or not.
    pub(crate) fn of(&self, kernel: &Symbol) -> Vec<&'a Symbol<'a>> {
        self.graph.reached_from(kernel.value).iter().map(|address| self.functions[address]).collect()
    }
}
