//! Reads the figures in a report of RADV's. It has a heading for each entry point, with lines such as `; VGPRs = 24`.

use super::occupancy::{AmdLimits, Launch};
use crate::Function;

/// RADV takes gfx803 for a Polaris, which has room for fewer waves than a Fiji.
const POLARIS_WAVES: u32 = 8;

fn value<'a>(text: &'a str, name: &str) -> Option<&'a str> {
    text.lines().find_map(|line| line.strip_prefix("; ")?.strip_prefix(name)?.strip_prefix(" = "))
}

/// Such as `Mesa 22.3.6`.
pub fn radv_version(report: &str) -> Option<&str> {
    value(report, "driver")
}

/// Each of `constants` is `NAME=VALUE`, and becomes a part of the name as a template's argument would.
pub fn radv_functions(report: &str, processor: &str, constants: &[String]) -> Vec<Function> {
    let function = |text: &str| {
        let (symbol, number) = (text.split_once(">:\n")?.0, |name| value(text, name)?.parse::<u32>().ok());
        let arguments =
            Some(constants.join(", ")).filter(|list| !list.is_empty()).map(|list| format!("<{list}>"));
        let (registers, wavefront_size) = (number("VGPRs")?, number("Subgroup size")?);
        let (vgpr_spills, sgpr_spills) = (number("Spilled VGPRs"), number("Spilled SGPRs"));
        // From gfx10 on every wave gets all SGPRs, and RADV reports that number.
        let is_gcn = processor.len() == "gfx900".len();
        let sgprs = number("SGPRs").filter(|_| is_gcn);
        let mut function = Function {
            name: symbol.split('@').next()?.to_owned() + &arguments.unwrap_or_default(),
            symbol: symbol.into(),
            registers: Some(registers),
            sgprs,
            spills: vgpr_spills.zip(sgpr_spills).map(|(vgprs, sgprs)| vgprs + sgprs),
            vgpr_spills,
            sgpr_spills,
            scratch: number("Scratch size").and_then(|bytes| bytes.checked_div(wavefront_size)),
            shared: number("LDS size"),
            code_size: number("Code size"),
            wavefront_size: Some(wavefront_size),
            figures_from: radv_version(report).map(|version| format!("RADV of {version}")),
            ..Function::default()
        };
        let Some(limits) = AmdLimits::named(processor) else {
            return Some(Function { missing_occupancy: Some(Function::UNKNOWN_LIMITS.into()), ..function });
        };
        // kernelfan's own model of the registers says what would gain a wave, where it agrees with the driver.
        let (sgprs, max_threads) = (sgprs.unwrap_or(0), 4 * wavefront_size);
        let launch = Launch {
            vgprs: registers,
            vgpr_blocks: 1,
            sgprs,
            shared: 0,
            wavefront_size,
            max_threads,
            may_be_smaller: false,
            wgp_mode: true,
        };
        limits.rate(&launch, &mut function);
        let most = if processor == "gfx803" { POLARIS_WAVES } else { function.max_occupancy? };
        // From gfx10 on, RADV counts a wave of 64 as two.
        let waves = number("Subgroups per SIMD")? / if is_gcn { 1 } else { (wavefront_size / 32).max(1) };
        if function.occupancy != Some(waves) || waves >= most {
            (function.fewer_registers, function.fewer_sgprs) = (None, None);
            function.limited_by = (waves < most.min(function.occupancy?)).then(|| "shared".into());
        }
        // Shared memory may hold it at the same number, which only the work-group's size would tell.
        function.fewer_registers.take_if(|_| function.shared > Some(2048));
        (function.occupancy, function.max_occupancy) = (Some(waves), Some(most.max(waves)));
        Some(function)
    };
    report.split("\n<").skip(1).filter_map(function).collect()
}
