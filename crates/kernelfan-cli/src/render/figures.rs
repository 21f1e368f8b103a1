//! A function's figures as the cells of a table and in words, and how bad they are.

use kernelfan::{Figure, Function, Vendor};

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
