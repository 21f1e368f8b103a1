//! The resource limits of each NVIDIA SM, and the warps that fit, by the rules of CUDA's occupancy calculator. It
//! parses no file format.

use crate::{Function, Limit, reduction_to_raise_occupancy};

const WARP: u32 = 32;
const MAX_WARPS_PER_BLOCK: u32 = 32;
/// Registers are allocated in steps of this many per lane.
const REGISTER_STEP: u32 = 8;

pub(crate) struct Sm {
    number: u32,
    max_warps: u32,
    max_blocks: u32,
    /// Bytes, at the largest carve-out.
    shared: u32,
    /// Registers per lane in the whole SM, and the most that one block may have of them.
    register_file: u32,
    block_registers: u32,
    /// The named barriers that resident blocks share. Before `sm_90` they limit nothing.
    barriers: Option<u32>,
}

impl Sm {
    /// `None` for an arch whose limits are not known here.
    pub(crate) fn numbered(number: u32) -> Option<Self> {
        let (max_warps, max_blocks, shared_kib) = match number {
            35 => (64, 16, 48),
            37 => (64, 16, 112),
            50 | 53 | 60 | 62 => (64, 32, 64),
            52 | 61 | 70 | 72 => (64, 32, 96),
            75 => (32, 16, 64),
            80 => (64, 32, 164),
            86 | 88 => (48, 16, 100),
            87 => (48, 16, 164),
            89 | 120 | 121 => (48, 24, 100),
            90 | 100 | 103 => (64, 32, 228),
            101 | 110 => (48, 24, 228),
            107 => (32, 16, 228),
            _ => return None,
        };
        let (register_file, block_registers) = match number {
            37 => (4096, 2048),
            53 | 62 => (2048, 1024),
            _ => (2048, 2048),
        };
        // These are from `cuda_occupancy.h` of CUDA 13.5. That of 13.0 gives `sm_103` twice as many.
        let barriers = match number {
            ..90 => None,
            90 | 100 => Some(2 * max_blocks),
            _ => Some(max_blocks),
        };
        let shared = shared_kib * 1024;
        Some(Self { number, max_warps, max_blocks, shared, register_file, block_registers, barriers })
    }

    /// Fills in the occupancy, the largest block and what is available, from the function's other figures and the
    /// number of barriers that it uses.
    pub(crate) fn rate(&self, function: &mut Function, barriers: u32) {
        let (registers, shared) = (function.registers, function.shared);
        let warps = |registers, shared| {
            let (max_threads, workgroup) = (function.max_threads, function.workgroup);
            let mut changed = Function { registers, shared, max_threads, workgroup, ..Function::default() };
            self.set_limits(&mut changed, barriers);
            changed.occupancy
        };
        let fewer_registers =
            registers.and_then(|now| reduction_to_raise_occupancy(now, |count| warps(Some(count), shared)));
        let fewer_shared =
            shared.and_then(|now| reduction_to_raise_occupancy(now, |bytes| warps(registers, Some(bytes))));
        (function.fewer_registers, function.fewer_shared) = (fewer_registers, fewer_shared);
        self.set_limits(function, barriers);
    }

    fn set_limits(&self, function: &mut Function, barriers: u32) {
        function.available_registers = Some(255);
        function.available_shared = Some(if self.number < 70 { 48 * 1024 } else { self.shared });
        let (Some(registers), Some(shared)) = (function.registers, function.shared) else { return };

        let parts = if self.number == 60 { 2 } else { 4 };
        let steps = registers.div_ceil(REGISTER_STEP).max(1);
        let warps_in = |file: u32, parts: u32| file / parts / REGISTER_STEP / steps * parts;
        let by_registers = warps_in(self.register_file, parts);
        // Even on sm_60 a block must fit an SM of four parts.
        let fitting = warps_in(self.block_registers, 4).min(MAX_WARPS_PER_BLOCK) * WARP;
        let max_threads = function.max_threads.map_or(fitting, |bound| bound.min(fitting));
        function.max_threads = Some(max_threads).filter(|&threads| threads > 0);

        let largest = max_threads.div_ceil(WARP).max(1);
        let smallest = if function.workgroup.is_some() { largest } else { 1 };
        let best = |warps: u32, blocks: u32| {
            let resident =
                |size: u32| (warps.min(self.max_warps) / size).min(blocks).min(self.max_blocks) * size;
            (smallest..=largest).map(resident).max().unwrap_or(0)
        };
        let blocks = self.blocks_by_shared(shared);
        let by_barriers = self.barriers.and_then(|all| all.checked_div(barriers)).unwrap_or(u32::MAX);
        // Each entry adds one resource, so the first to reach the lowest figure is the one to name.
        let limits = [
            (Limit::WorkgroupSize, best(u32::MAX, u32::MAX)),
            (Limit::Registers, best(by_registers, u32::MAX)),
            (Limit::Shared, best(by_registers, blocks)),
            (Limit::Barriers, best(by_registers, blocks.min(by_barriers))),
        ];
        function.set_occupancy(self.max_warps, &limits);
    }

    fn blocks_by_shared(&self, shared: u32) -> u32 {
        const RESERVED: u32 = 1024;
        let (bytes, step) = match self.number {
            ..80 => (shared, 256),
            80..90 => (shared.saturating_add(RESERVED), 128),
            // The cubin's figure already counts what CUDA reserves.
            _ => (shared.max(RESERVED), 128),
        };
        (self.shared / step).checked_div(bytes.div_ceil(step)).unwrap_or(u32::MAX)
    }
}
