//! A function's figures as the cells of a table and in words, and how bad they are.

use std::collections::{BTreeMap, BTreeSet};

use kernelfan::{Figure, Function, Unit, VariantValue, Vendor};

pub(crate) const TO_GAIN: &str = "fewer, to gain";
pub(crate) const MIX: &str = "v/s/mem/sh/br";

/// The columns' names, in the order of [`figures`].
pub(crate) fn figure_names() -> Vec<&'static str> {
    Figure::all().iter().map(|figure| figure.name()).collect()
}

pub(crate) fn figures(function: &Function) -> Vec<Option<u32>> {
    Figure::all().iter().map(|figure| figure.of(function)).collect()
}

/// Occupancy in percent of what the GPU has room for.
pub(crate) fn occupancy_percent(function: &Function) -> Option<u32> {
    (function.occupancy? * 100).checked_div(function.max_occupancy?)
}

/// A figure that the vendor does not give leaves its cell empty.
pub(crate) fn cell(figure: Option<u32>) -> String {
    figure.map(|figure| figure.to_string()).unwrap_or_default()
}

/// From 0 for no concern up to about 100. Half occupancy hides nearly as much latency as full occupancy, and a
/// single wave hides none, so the lost occupancy is cubed. In the ranking, 10% occupancy then counts as badly as
/// 256 bytes of scratch memory.
pub(crate) fn severity(function: &Function) -> u32 {
    let lost = 100 - occupancy_percent(function).unwrap_or(100).min(100);
    let (spills, scratch) = (function.spills.unwrap_or(0), function.scratch.unwrap_or(0));
    let memory = (1.0 + f64::from(scratch.max(spills)) / 4.0).log2() * 12.0;
    (lost.pow(3) / 10_000).max(memory as u32 + if spills > 0 { 15 } else { 0 })
}

/// The values of the unit's variant, and of the function's specialisation constants.
pub(crate) fn variant_of(unit: &Unit, function: &Function) -> BTreeMap<String, VariantValue> {
    let constants = function.constants().map(|(name, value)| (name.into(), VariantValue::new(value)));
    unit.variant().into_iter().chain(constants).collect()
}

/// Says which drivers gave the figures of the shaders among `functions`.
pub(crate) fn drivers_note<'a>(functions: impl Iterator<Item = &'a Function>) -> Option<String> {
    let drivers = Vec::from_iter(BTreeSet::from_iter(
        functions.filter_map(|function| function.figures_from.as_deref()),
    ));
    (!drivers.is_empty()).then(|| {
        format!("The figures of shaders are from {}. Another driver's differ.", drivers.join(" and "))
    })
}

/// Whether it has any figure. PTX and SPIR-V have only names.
pub(crate) fn has_figures(function: &Function) -> bool {
    Figure::all().iter().any(|figure| figure.of(function).is_some())
}

/// Whether the GPU has room for more than twice its waves.
pub(crate) fn has_low_occupancy(function: &Function) -> bool {
    occupancy_percent(function).is_some_and(|percent| percent < 50)
}

/// What the `column` of a table means, if its name does not say so.
pub(crate) fn meaning(column: &str, vendors: &[Vendor]) -> Option<String> {
    let [amd, nvidia, intel] = match column {
        "registers" => ["vector registers (VGPRs)", "registers of a thread", ""],
        "sgprs" => ["scalar registers", "", ""],
        "spills" => [
            "registers moved to memory",
            "bytes moved from registers to memory",
            "bytes moved from registers to memory",
        ],
        "scratch" => ["bytes of a thread's private memory"; 3],
        "shared" => ["bytes of a work-group's shared memory"; 3],
        "code-size" => ["bytes"; 3],
        "occupancy" => {
            ["waves on a SIMD, of the most that fit", "warps on a multiprocessor, of the most that fit", ""]
        }
        TO_GAIN => ["what to give up for a higher occupancy"; 3],
        MIX => ["vector, scalar, memory, shared-memory and branch instructions"; 3],
        _ => return None,
    };
    let mut texts =
        vec![(Vendor::Amd, "AMD", amd), (Vendor::Nvidia, "NVIDIA", nvidia), (Vendor::Intel, "Intel", intel)];
    texts.retain(|(vendor, _, text)| vendors.contains(vendor) && !text.is_empty());
    let first = texts.first()?.2;
    Some(match texts.iter().all(|(.., text)| *text == first) {
        true => first.into(),
        false => {
            Vec::from_iter(texts.iter().map(|(_, vendor, text)| format!("on {vendor}, {text}"))).join("; ")
        }
    })
}

/// Orders functions from the worst to the best.
pub(crate) fn worst_first(function: &Function) -> impl Ord + use<> {
    let lost = occupancy_percent(function).map(|percent| 100 - percent.min(100));
    std::cmp::Reverse([Some(severity(function)), function.spills, function.scratch, lost, function.registers])
}

/// What the function would have to give up for a higher occupancy, such as `42 registers`.
pub(crate) fn to_gain(function: &Function) -> Option<String> {
    let (count, one, several) = (function.fewer_registers.map(|count| (count, "register", "registers")))
        .or(function.fewer_sgprs.map(|count| (count, "SGPR", "SGPRs")))
        .or(function.fewer_shared.map(|count| (count, "shared byte", "shared bytes")))?;
    Some(format!("{count} {}", if count == 1 { one } else { several }))
}

/// Such as `170 registers, 1 wave of 10; 42 registers fewer would gain a wave`.
pub(crate) fn in_words(function: &Function, vendor: Vendor) -> String {
    let (wave, spilled) =
        if vendor == Vendor::Amd { ("wave", "spilled registers") } else { ("warp", "bytes of spills") };
    let waves = function.occupancy.zip(function.max_occupancy);
    let parts = [
        function.registers.map(|count| format!("{count} registers")),
        waves.map(|(waves, most)| format!("{waves} {wave}{} of {most}", if waves == 1 { "" } else { "s" })),
        function.spills.filter(|count| *count > 0).map(|count| format!("{count} {spilled}")),
        function.scratch.filter(|bytes| *bytes > 0).map(|bytes| format!("{bytes} bytes of scratch")),
    ];
    let gained = if vendor == Vendor::Amd { "a wave" } else { "warps" };
    let advice = to_gain(function).map(|less| format!("; {less} fewer would gain {gained}"));
    Vec::from_iter(parts.into_iter().flatten()).join(", ") + &advice.unwrap_or_default()
}
