//! A call graph that is independent of any file format.

use std::collections::{BTreeSet, HashMap};

/// Functions are known by a number, such as an address or a symbol's index.
#[derive(Default)]
pub(crate) struct CallGraph(HashMap<u64, Vec<u64>>);

impl CallGraph {
    pub(crate) fn add(&mut self, caller: u64, callee: u64) {
        self.0.entry(caller).or_default().push(callee);
    }

    /// All other functions that `start` calls, directly or not, each once.
    pub(crate) fn reached_from(&self, start: u64) -> BTreeSet<u64> {
        let (mut reached, mut waiting) = (BTreeSet::new(), vec![start]);
        while let Some(caller) = waiting.pop() {
            let callees = self.0.get(&caller).into_iter().flatten();
            waiting.extend(callees.filter(|&&callee| callee != start && reached.insert(callee)));
        }
        reached
    }
}
