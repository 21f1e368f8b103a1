//! What the readers of both vendors' listings give: instructions, each with what it does to the flow and to registers.

use std::ops::{BitAnd, BitOr, Range, Sub};

use super::InstructionMix;
use crate::disassembly::tidy::is_padding;

/// A set of registers, by their numbers up to 255.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) struct Registers([u128; 2]);

impl Registers {
    pub(super) fn of(numbers: impl IntoIterator<Item = usize>) -> Self {
        let mut set = Self::default();
        numbers
            .into_iter()
            .take_while(|number| *number < 256)
            .for_each(|number| set.0[number / 128] |= 1 << (number % 128));
        set
    }

    pub(super) fn count(self) -> u32 {
        self.0[0].count_ones() + self.0[1].count_ones()
    }

    fn with(self, other: Self, combine: fn(u128, u128) -> u128) -> Self {
        Self([0, 1].map(|half| combine(self.0[half], other.0[half])))
    }
}

impl BitOr for Registers {
    type Output = Self;

    fn bitor(self, other: Self) -> Self {
        self.with(other, u128::bitor)
    }
}

impl BitAnd for Registers {
    type Output = Self;

    fn bitand(self, other: Self) -> Self {
        self.with(other, u128::bitand)
    }
}

impl Sub for Registers {
    type Output = Self;

    fn sub(self, other: Self) -> Self {
        self.with(other, |own, other| own & !other)
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(super) enum Kind {
    #[default]
    Vector,
    Scalar,
    Memory,
    Shared,
    Branch,
}

#[derive(Clone, Debug, Default)]
pub(super) struct Decoded {
    pub(super) text: String,
    pub(super) kind: Kind,
    pub(super) address: Option<u64>,
    pub(super) labels: Vec<String>,
    /// The labels that it may branch to.
    pub(super) targets: Vec<String>,
    /// The next instruction never runs after it.
    pub(super) ends_flow: bool,
    /// The symbol of the function that it calls.
    pub(super) callee: Option<String>,
    /// Each file and line that it comes from, from the innermost inlined function outward.
    pub(super) places: Vec<(String, u32)>,
    pub(super) read: Registers,
    pub(super) written: Registers,
    pub(super) live_before: Registers,
    /// The larger of the sets that are live before and after it.
    pub(super) live: Registers,
}

#[derive(Clone, Debug, Default)]
pub(super) struct Code {
    pub(super) symbol: String,
    pub(super) instructions: Vec<Decoded>,
}

impl Code {
    pub(super) fn drop_padding(&mut self) {
        while self
            .instructions
            .pop_if(|last| is_padding(&last.text, last.labels.last().map(String::as_str)))
            .is_some()
        {}
    }

    pub(super) fn part(&self, range: Range<usize>) -> &[Decoded] {
        &self.instructions[range]
    }

    pub(super) fn mix(&self) -> InstructionMix {
        let count =
            |kind| self.instructions.iter().filter(|instruction| instruction.kind == kind).count() as u32;
        InstructionMix {
            vector: count(Kind::Vector),
            scalar: count(Kind::Scalar),
            memory: count(Kind::Memory),
            shared: count(Kind::Shared),
            branch: count(Kind::Branch),
        }
    }
}

/// Whether `word` starts with one of the words in `starts`.
pub(super) fn starts_with_any(word: &str, starts: &str) -> bool {
    starts.split(' ').any(|start| word.starts_with(start))
}
