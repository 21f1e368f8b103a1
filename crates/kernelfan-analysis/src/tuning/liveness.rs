//! Works out which registers are live at each instruction: those that have been written on some path to it, and that
//! are read on some path from it before they are written again. As in LLVM, a write counts for all lanes.

use std::collections::{HashMap, VecDeque};

use super::code::{Code, Decoded, Registers};
use super::flow;
use super::listing::Block;

/// A kernel starts with the ids of its thread in these.
const THREAD_IDS: usize = 3;
/// Arguments and results of a call are passed in these.
const ARGUMENTS: usize = 32;
/// A call reads and writes what its callee does, so each round follows calls one level deeper.
const ROUNDS: usize = 4;

/// Sets `live` and `live_before` throughout AMD's code.
pub fn analyze(all: &mut [Code], is_kernel: impl Fn(&str) -> bool) {
    let has_calls =
        all.iter().flat_map(|code| &code.instructions).any(|instruction| instruction.callee.is_some());
    let mut callees = HashMap::<String, (Registers, Registers)>::new();
    for _ in 0..if has_calls { ROUNDS } else { 1 } {
        for code in all.iter_mut() {
            for call in &mut code.instructions {
                let known = call.callee.as_ref().and_then(|callee| callees.get(callee));
                (call.read, call.written) = known.copied().unwrap_or((call.read, call.written));
            }
            let given = Registers::of(0..if is_kernel(&code.symbol) { THREAD_IDS } else { 256 });
            analyze_function(code, given);
            let read = code.instructions.first().map(|first| first.live_before).unwrap_or_default();
            let [read, written] =
                [read, written_by(&code.instructions)].map(|set| set & Registers::of(0..ARGUMENTS));
            callees.insert(code.symbol.clone(), (read, written));
        }
    }
}

fn written_by(instructions: &[Decoded]) -> Registers {
    instructions.iter().fold(Registers::default(), |all, instruction| all | instruction.written)
}

fn analyze_function(code: &mut Code, given: Registers) {
    let blocks = flow::blocks(code);
    let part = |block: usize| code.part(blocks[block].start..blocks[block].end);
    let (before, after) =
        (flow::predecessors(&blocks), Vec::from_iter(blocks.iter().map(|block| block.successors.clone())));
    let mut defined = vec![Registers::default(); blocks.len()];
    defined.first_mut().into_iter().for_each(|first| *first = given);
    spread(&mut defined, &after, (0..blocks.len()).collect(), |block, at_start| {
        at_start | written_by(part(block))
    });
    let mut needed = vec![Registers::default(); blocks.len()];
    let backward = |block, at_end| {
        part(block).iter().rfold(at_end, |live, step: &Decoded| (live - step.written) | step.read)
    };
    spread(&mut needed, &before, (0..blocks.len()).rev().collect(), backward);

    for (position, block) in blocks.iter().enumerate() {
        let instructions = &mut code.instructions[block.start..block.end];
        let mut has_value = defined[position];
        let with_values = Vec::from_iter(instructions.iter().map(|step| {
            let before = has_value;
            has_value = has_value | step.written;
            before
        }));
        let mut live = needed[position];
        for (step, has_value) in instructions.iter_mut().zip(with_values).rev() {
            let after = (live & has_value) | step.written;
            live = (live - step.written) | step.read;
            step.live_before = live & has_value;
            step.live = if after.count() > step.live_before.count() { after } else { step.live_before };
        }
    }
}

/// Propagates each block's outgoing set to its `neighbours`, until a fixed point is reached.
fn spread(
    sets: &mut [Registers],
    neighbours: &[Vec<usize>],
    mut waiting: VecDeque<usize>,
    through: impl Fn(usize, Registers) -> Registers,
) {
    let mut is_waiting = vec![true; sets.len()];
    while let Some(block) = waiting.pop_front() {
        is_waiting[block] = false;
        let leaving = through(block, sets[block]);
        for &next in &neighbours[block] {
            let grown = sets[next] | leaving;
            if std::mem::replace(&mut sets[next], grown) != grown
                && !std::mem::replace(&mut is_waiting[next], true)
            {
                waiting.push_back(next);
            }
        }
    }
}

/// The instructions that last wrote the registers which are live at `peak`, each with how many of those it wrote. Where
/// several paths lead there, the shortest counts.
pub fn writers(code: &Code, blocks: &[Block], peak: usize) -> Vec<(usize, u32)> {
    let (before, mut wanted, mut found) =
        (flow::predecessors(blocks), code.instructions[peak].live, Vec::new());
    let own = blocks.partition_point(|block| block.end <= peak);
    let (mut waiting, mut is_seen) = (VecDeque::from([(own, peak + 1)]), vec![false; blocks.len()]);
    while let Some((block, end)) = waiting.pop_front() {
        for position in (blocks[block].start..end).rev() {
            let written = code.instructions[position].written & wanted;
            found.extend((written.count() > 0).then(|| (position, written.count())));
            wanted = wanted - written;
        }
        let unseen = before[block].iter().filter(|&&earlier| !std::mem::replace(&mut is_seen[earlier], true));
        waiting.extend(unseen.map(|&earlier| (earlier, blocks[earlier].end)));
    }
    found
}

#[cfg(test)]
mod tests {
    use super::super::amd_text;

    #[test]
    fn a_value_lives_around_a_loop_and_one_that_was_never_written_does_not_live() {
        let listing = "<k>:\n\tv_mov_b32 v5, 1\n\tv_mov_b32 v6, 1\n<L0>:\n\tv_add_f32 v7, v5, v0\n\
                       \tglobal_store_dword v7, v[8:9], off\n\ts_cbranch_scc0 L0\n\ts_endpgm\n";
        let mut all = amd_text::functions(listing);
        super::analyze(&mut all, |_| true);
        let counts = all[0].instructions.iter().map(|step| (step.live_before.count(), step.live.count()));
        assert_eq!(Vec::from_iter(counts), [(1, 2), (2, 3), (2, 3), (3, 3), (2, 2), (0, 0)]);
    }
}
