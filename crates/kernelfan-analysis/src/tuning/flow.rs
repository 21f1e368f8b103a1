//! Divides a function into blocks, and finds its loops.

use std::collections::{BTreeSet, HashMap};

use super::code::Code;
use super::listing::Block;

pub(crate) fn blocks(code: &Code) -> Vec<Block> {
    let numbered = || code.instructions.iter().enumerate();
    let labelled: HashMap<_, _> = numbered()
        .flat_map(|(position, instruction)| instruction.labels.iter().map(move |label| (label, position)))
        .collect();
    let targets = |position: usize| {
        code.instructions[position].targets.iter().filter_map(|label| labelled.get(label).copied())
    };
    let mut starts = BTreeSet::from([0, code.instructions.len()]);
    for (position, instruction) in numbered() {
        starts.extend(targets(position));
        starts.extend((instruction.ends_flow || !instruction.targets.is_empty()).then_some(position + 1));
    }
    let starts = Vec::from_iter(starts);
    let block = |pair: &[usize]| {
        let (start, end) = (pair[0], pair[1]);
        let next = (!code.instructions[end - 1].ends_flow && end < code.instructions.len()).then_some(end);
        let successors: BTreeSet<_> =
            targets(end - 1).chain(next).filter_map(|first| starts.binary_search(&first).ok()).collect();
        Block { start, end, successors: successors.into_iter().collect(), ..Block::default() }
    };
    let mut blocks: Vec<_> = starts.windows(2).map(block).collect();
    mark_loops(&mut blocks);
    blocks
}

pub(crate) fn predecessors(blocks: &[Block]) -> Vec<Vec<usize>> {
    let mut all = vec![Vec::new(); blocks.len()];
    for (position, block) in blocks.iter().enumerate() {
        block.successors.iter().for_each(|&next| all[next].push(position));
    }
    all
}

/// An edge closes a loop if it is a back edge in a depth-first search. A branch to a lower address need not be one,
/// because compilers move rarely used blocks to the end.
fn mark_loops(blocks: &mut [Block]) {
    // When the walk entered each block, and when it left it.
    let (mut entered, mut left, mut clock) = (vec![None; blocks.len()], vec![None; blocks.len()], 0);
    let mut latches = HashMap::<usize, Vec<usize>>::new();
    for root in 0..blocks.len() {
        let mut path = Vec::from_iter(entered[root].is_none().then_some((root, 0)));
        while let Some((block, done)) = path.pop() {
            clock += 1;
            entered[block].get_or_insert(clock);
            let Some(&next) = blocks[block].successors.get(done) else {
                left[block] = Some(clock);
                continue;
            };
            path.push((block, done + 1));
            if entered[next].is_none() {
                path.push((next, 0));
            } else if left[next].is_none() {
                blocks[block].loops_back_to.push(next);
                latches.entry(next).or_default().push(block);
            }
        }
    }
    let before = predecessors(blocks);
    for (header, mut waiting) in latches {
        let mut body = BTreeSet::from([header]);
        while let Some(block) = waiting.pop() {
            if entered[block] > entered[header] && left[block] < left[header] && body.insert(block) {
                waiting.extend(&before[block]);
            }
        }
        body.into_iter().for_each(|block| blocks[block].loop_depth += 1);
    }
}

#[cfg(test)]
mod tests {
    use super::super::amd_text;

    #[test]
    fn nested_loops_are_found_and_a_branch_back_from_a_rare_block_is_none() {
        let listing = "<k>:\n\ts_cbranch_scc0 L2\n<L0>:\n\ts_nop 1\n<L1>:\n\ts_cbranch_scc0 L1\n\ts_cbranch_scc0 L0\n\
                       <L3>:\n\ts_endpgm\n<L2>:\n\ts_branch L3\n\ts_code_end\n";
        let blocks = super::blocks(&amd_text::functions(listing)[0]);
        assert_eq!(Vec::from_iter(blocks.iter().map(|block| block.loop_depth)), [0, 1, 2, 1, 0, 0]);
        assert_eq!(
            [&blocks[3].loops_back_to[..], &blocks[5].loops_back_to, &blocks[5].successors],
            [&[1][..], &[], &[4]]
        );
    }
}
