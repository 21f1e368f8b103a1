//! The resource limits of each AMD GPU, and the waves per SIMD that LLVM derives from them. It parses no file format.

use crate::{Function, Limit, reduction_to_raise_occupancy};

pub(crate) struct AmdLimits {
    major: u32,
    max_waves: u32,
    /// VGPRs per lane of a SIMD and their allocation step, for 64-wide waves. Both double for 32-wide ones.
    vgpr_file: u32,
    vgpr_step: u32,
    addressable_vgprs: u32,
    /// Bytes of LDS in a compute unit.
    shared: u32,
    /// A workgroup gets its LDS in multiples of this many bytes.
    shared_granule: u32,
    /// Whether AGPRs come out of the VGPRs' file.
    pub unified_agprs: bool,
}

/// What a kernel needs in order to start.
#[derive(Clone, Copy)]
pub(crate) struct Launch {
    /// VGPRs and AGPRs together.
    pub vgprs: u32,
    /// The descriptor's request, which the compiler pads to enforce `amdgpu_waves_per_eu`.
    pub vgpr_blocks: u32,
    pub sgprs: u32,
    pub shared: u32,
    /// 32 or 64.
    pub wavefront_size: u32,
    /// Not 0.
    pub max_threads: u32,
    /// Whether workgroups below `max_threads` count.
    pub may_be_smaller: bool,
    /// Whether a workgroup spreads over a pair of compute units.
    pub wgp_mode: bool,
}

impl AmdLimits {
    /// `None` for a generation whose limits are not known here.
    pub(crate) fn named(processor: &str) -> Option<Self> {
        // A generic target has the limits of its most limited member.
        let number = match processor.strip_prefix("gfx")? {
            "9-generic" => "900",
            "9-4-generic" => "942",
            "10-1-generic" => "1010",
            "10-3-generic" => "1030",
            "11-generic" => "1102",
            "12-generic" => "1200",
            "12-5-generic" => "1250",
            number => number,
        };
        let (major, model) = number.split_at_checked(number.len().checked_sub(2)?)?;
        let (major, model) = (major.parse().ok()?, u8::from_str_radix(model, 16).ok()?);
        let unified_agprs = matches!((major, model), (9, 0x0a | 0x40..=0x50));
        let (max_waves, vgpr_file, vgpr_step) = match (major, model) {
            _ if unified_agprs => (8, 512, 8),
            (6..=8, _) | (9, ..=0x0c) => (10, 256, 4),
            (10, 0x10..=0x1f) => (20, 512, 4),
            (11, 0x00 | 0x01 | 0x51) | (12, 0x00 | 0x01) => (16, 768, 12),
            (10, 0x30..=0x3f) | (11, 0x02 | 0x03 | 0x50..=0x53) | (12, 0x50 | 0x51) => (16, 512, 8),
            _ => return None,
        };
        let (addressable_vgprs, shared_kib) = match (major, model) {
            (6, _) => (256, 32),
            (9, 0x50) => (256, 160),
            (12, 0x50..) => (1024, 320),
            _ => (256, 64),
        };
        // From gfx10.3 on, the hardware allocates in larger steps than the kernel descriptor counts in.
        let shared_granule = match (major, model) {
            (6, _) => 256,
            (9, 0x50) => 1280,
            (12, 0x50..) => 2048,
            (10, 0x30..) | (11.., _) => 1024,
            _ => 512,
        };
        let shared = shared_kib * 1024;
        Some(Self {
            major,
            max_waves,
            vgpr_file,
            vgpr_step,
            addressable_vgprs,
            shared,
            shared_granule,
            unified_agprs,
        })
    }

    /// Fills in the occupancy and what is available.
    pub(crate) fn rate(&self, launch: &Launch, function: &mut Function) {
        function.available_registers = Some(self.addressable_vgprs);
        function.available_sgprs = Some(108);
        function.available_shared = Some(self.shared);

        function.set_occupancy(self.max_waves, &self.limits(launch));
        let waves =
            |launch: Launch| self.limits(&launch).iter().map(|(_, waves)| self.max_waves.min(*waves)).min();
        // The descriptor's request falls with the registers, unless the source has asked for fewer waves.
        let blocks = |vgprs: u32| vgprs.div_ceil(self.block(launch)).max(1);
        let is_padded = launch.vgpr_blocks > blocks(launch.vgprs);
        let with_vgprs = |vgprs| Launch {
            vgprs,
            vgpr_blocks: if is_padded { launch.vgpr_blocks } else { blocks(vgprs) },
            ..*launch
        };
        function.fewer_registers =
            reduction_to_raise_occupancy(launch.vgprs, |vgprs| waves(with_vgprs(vgprs)));
        function.fewer_sgprs =
            reduction_to_raise_occupancy(launch.sgprs, |sgprs| waves(Launch { sgprs, ..*launch }));
        function.fewer_shared =
            reduction_to_raise_occupancy(launch.shared, |shared| waves(Launch { shared, ..*launch }));
    }

    /// The VGPRs in each of the descriptor's blocks.
    fn block(&self, launch: &Launch) -> u32 {
        match launch.wavefront_size {
            _ if self.is_gfx125() => 16,
            64 if !self.unified_agprs => 4,
            _ => 8,
        }
    }

    fn limits(&self, launch: &Launch) -> [(Limit, u32); 5] {
        let with_shared = self.by_workgroups(launch, launch.shared);
        // On a tie, registers are named last, because a compiler uses as many as the other limits leave free.
        [
            (Limit::WorkgroupSize, self.by_workgroups(launch, 0).max(with_shared)),
            (Limit::Shared, with_shared),
            (Limit::Registers, self.by_vgprs(launch.vgprs, launch.wavefront_size)),
            (Limit::Sgprs, self.by_sgprs(launch.sgprs)),
            (Limit::Registers, self.by_vgprs(launch.vgpr_blocks * self.block(launch), launch.wavefront_size)),
        ]
    }

    fn is_gfx125(&self) -> bool {
        self.addressable_vgprs > 256
    }

    fn by_vgprs(&self, vgprs: u32, wavefront_size: u32) -> u32 {
        let steps = vgprs.div_ceil(self.vgpr_step * (64 / wavefront_size)).max(1);
        (self.vgpr_file / self.vgpr_step / steps).max(1)
    }

    fn by_sgprs(&self, sgprs: u32) -> u32 {
        // Each threshold passed costs one of ten waves.
        let thresholds: &[u32] = match self.major {
            ..=7 => &[48, 56, 64, 72, 80],
            8 | 9 => &[80, 88, 100],
            _ => return self.max_waves,
        };
        10 - thresholds.iter().map(|&threshold| u32::from(sgprs > threshold)).sum::<u32>()
    }

    /// Workgroups are placed whole, and each takes its LDS and, with several waves, a barrier.
    fn by_workgroups(&self, launch: &Launch, shared: u32) -> u32 {
        let (simds, barriers, lds) = match (self.major, launch.wgp_mode) {
            (..=9, _) => (4, 16, self.shared),
            _ if self.is_gfx125() => (4, 32, self.shared),
            (_, false) => (2, 16, self.shared),
            (_, true) => (4, 32, 2 * self.shared),
        };
        let slots = self.max_waves * simds;
        let granules = shared.div_ceil(self.shared_granule);
        let room = (lds / self.shared_granule).checked_div(granules).unwrap_or(u32::MAX);
        let groups = |waves: u32| (slots / waves).min(room).min(if waves > 1 { barriers } else { slots });

        let largest = launch.max_threads.div_ceil(launch.wavefront_size);
        let mut resident = groups(largest) * largest;
        // LLVM tries one other size: the largest that still lets as many groups run as single waves do.
        if launch.may_be_smaller && groups(1) > resident {
            resident = groups(1) * largest.min(slots / groups(1));
        }
        resident.div_ceil(simds).clamp(1, self.max_waves)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn occupancy_is_what_clang_prints() {
        let cases = [
            ("gfx600", [64, 256, 3, 6, 30000], 1, Some("shared")),
            ("gfx900", [64, 256, 201, 10, 0], 1, Some("registers")),
            ("gfx900", [64, 256, 2, 98, 0], 8, Some("sgprs")),
            ("gfx950", [64, 256, 2, 9, 30000], 5, Some("shared")),
            ("gfx950", [64, 256, 2, 9, 32768], 4, Some("shared")),
            ("gfx900", [64, 256, 2, 9, 13100], 4, Some("shared")),
            ("gfx1030", [32, 256, 2, 6, 0], 16, None),
            ("gfx1100", [64, 256, 201, 2, 0], 3, Some("registers")),
            ("gfx900", [64, 128, 0, 4, 0], 8, Some("workgroup size")),
        ];
        for (processor, [wavefront_size, max_threads, vgprs, sgprs, shared], waves, limit) in cases {
            let launch = Launch {
                vgprs,
                vgpr_blocks: 1,
                sgprs,
                shared,
                wavefront_size,
                max_threads,
                may_be_smaller: false,
                wgp_mode: true,
            };
            let mut function = Function::default();
            AmdLimits::named(processor).unwrap().rate(&launch, &mut function);
            assert_eq!(
                (function.occupancy, function.limited_by.as_deref()),
                (Some(waves), limit),
                "{processor}"
            );
        }
    }
}
