//! Figures, listings and gates.

pub(crate) mod baseline_names;
pub(crate) mod callees;
pub(crate) mod databases;
pub(crate) mod disassembly;
pub(crate) mod figures;
pub(crate) mod gates;
pub(crate) mod launching;
pub(crate) mod live_registers;
pub(crate) mod moving;
pub(crate) mod occupancy;
pub(crate) mod page;
pub(crate) mod ready_made;
pub(crate) mod sweeps;
pub(crate) mod terminal;
