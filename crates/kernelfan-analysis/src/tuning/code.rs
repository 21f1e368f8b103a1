//! The parsed form of both vendors' listings: instructions, each with its effect on control flow and registers.

use std::ops::{BitAnd, BitOr, Range, Sub};

use super::listing::InstructionMix;
use crate::tidy::is_padding;

/// A set of registers, by their numbers up to 255.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Registers([u128; 2]);

impl Registers {
    pub fn of(numbers: impl IntoIterator<Item = usize>) -> Self {
        let mut set = Self::default();
        numbers
            .into_iter()
            .take_while(|number| *number < 256)
            .for_each(|number| set.0[number / 128] |= 1 << (number % 128));
        set
    }

    pub fn count(self) -> u32 {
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
pub enum Kind {
    #[default]
    Vector,
    Scalar,
    Memory,
    Shared,
    Branch,
}

#[derive(Clone, Debug, Default)]
pub struct Decoded {
    pub text: String,
    pub kind: Kind,
    pub address: Option<u64>,
    pub(crate) labels: Vec<String>,
    /// The labels that it may branch to.
    pub targets: Vec<String>,
    /// The next instruction never runs after it.
    pub(crate) ends_flow: bool,
    /// The symbol of the function that it calls.
    pub(crate) callee: Option<String>,
    /// Each file and line that it comes from, from the innermost inlined function outward.
    pub places: Vec<(String, u32)>,
    pub read: Registers,
    pub written: Registers,
    pub live_before: Registers,
    /// The larger of the sets that are live before and after it.
    pub live: Registers,
}

#[derive(Clone, Debug, Default)]
pub struct Code {
    pub symbol: String,
    pub instructions: Vec<Decoded>,
}

impl Code {
    pub(crate) fn drop_padding(&mut self) {
        while self
            .instructions
            .pop_if(|last| is_padding(&last.text, last.labels.last().map(String::as_str)))
            .is_some()
        {}
    }

    pub fn part(&self, range: Range<usize>) -> &[Decoded] {
        &self.instructions[range]
    }

    pub fn mix(&self) -> InstructionMix {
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
pub(crate) fn starts_with_any(word: &str, starts: &str) -> bool {
    starts.split(' ').any(|start| word.starts_with(start))
}
