//! Draws a function's control-flow graph. Blocks stand in the order of their addresses, indented by their loops and
//! shaded by their live registers. Loops return on the left, and other branches pass on the right.

use std::collections::BTreeMap;
use std::fmt::Write;

use kernelfan::{Block, FunctionListing};

use super::markup::Text;
use super::terminal::counted;

/// Each format starts with one of these, which identifies a file that kernelfan wrote.
pub(crate) const STARTS: [&str; 2] = ["<svg class='kernelfan-graph'", "digraph kernelfan {"];
const STYLE: &str = ".kernelfan-graph{font:12px system-ui,sans-serif;color:#1c2128;background:#fff;--loop:#1f6feb}\
    @media(prefers-color-scheme:dark){.kernelfan-graph{color:#e3e7ec;background:#14171c;--loop:#6cb0ff}}\
    .kernelfan-graph text{fill:currentColor}.kernelfan-graph rect{fill:#e8762c;stroke:#8a929c}\
    .kernelfan-graph .peak rect{stroke:currentColor;stroke-width:2.5}.kernelfan-graph path{fill:none;stroke:#8a929c}\
    .kernelfan-graph .loop{stroke:var(--loop);stroke-width:2}";
const WIDTH: usize = 230;
const HEIGHT: usize = 36;
const ROW: usize = 50;
const INDENT: usize = 12;
const LANE: usize = 7;

pub(crate) fn svg(listing: &FunctionListing) -> String {
    let blocks = &listing.blocks;
    let edges = blocks
        .iter()
        .enumerate()
        .flat_map(|(from, block)| block.successors.iter().map(move |&to| (from, to)));
    let (loops, others): (Vec<_>, Vec<_>) =
        edges.partition(|(from, to)| blocks[*from].loops_back_to.contains(to));
    let (straight, skips): (Vec<_>, Vec<_>) = others.into_iter().partition(|(from, to)| *to == from + 1);
    let (loops, skips) = (with_lanes(loops), with_lanes(skips));
    let room =
        |edges: &[(usize, usize, usize)]| LANE * edges.iter().map(|edge| edge.2 + 3).max().unwrap_or(1);
    let (margin, deepest) =
        (room(&loops), blocks.iter().map(|block| block.loop_depth as usize).max().unwrap_or(0));
    let (left, top) =
        (|block: usize| margin + INDENT * blocks[block].loop_depth as usize, |block: usize| 8 + ROW * block);
    let right = margin + INDENT * deepest + WIDTH;
    let (width, height) = (right + room(&skips), top(blocks.len()));
    let mut svg = format!(
        "{} xmlns='http://www.w3.org/2000/svg' width='{width}' height='{height}'><title>{}</title><style>{STYLE}</style>\n",
        STARTS[0],
        Text(&listing.name)
    );
    for (from, to) in straight {
        let _ =
            write!(svg, "<path d='M{} {}V{}m-3-5l3 5l3-5'/>", right - WIDTH / 2, top(from) + HEIGHT, top(to));
    }
    for (from, to, lane) in loops {
        let (x, y) = (margin - LANE * (lane + 2), top(from) + HEIGHT - 8);
        let _ = write!(
            svg,
            "<path class='loop' d='M{} {y}H{x}V{}H{}m-5-3l5 3l-5 3'/>",
            left(from),
            top(to) + 8,
            left(to)
        );
    }
    for (from, to, lane) in skips {
        let (x, y) = (right + LANE * (lane + 2), top(from) + HEIGHT - 8);
        let _ = write!(
            svg,
            "<path d='M{} {y}H{x}V{}H{}m5-3l-5 3l5 3'/>",
            left(from) + WIDTH,
            top(to) + 8,
            left(to) + WIDTH
        );
    }
    for (position, block) in blocks.iter().enumerate() {
        let (class, [size, place]) =
            (if has_peak(listing, block) { "peak" } else { "" }, captions(listing, block));
        let _ = write!(
            svg,
            "\n<g class='{class}' data-start='{}' transform='translate({} {})'><rect width='{WIDTH}' height='{HEIGHT}' rx='4' \
             fill-opacity='{:.2}'/><text x='8' y='15'>{size}</text><text x='8' y='30'>{}</text></g>",
            block.start,
            left(position),
            top(position),
            0.75 * heat(listing, block),
            Text(&place)
        );
    }
    svg + "\n</svg>\n"
}

pub(crate) fn dot(listing: &FunctionListing) -> String {
    let quoted = |text: &str| text.replace('\\', "\\\\").replace('"', "\\\"");
    let mut dot =
        format!("{}\n  label=\"{}\";\n  node [shape=box, style=filled];\n", STARTS[1], quoted(&listing.name));
    for (position, block) in listing.blocks.iter().enumerate() {
        let ([size, place], width) = (captions(listing, block), if has_peak(listing, block) { 3 } else { 1 });
        let (place, heat) = (quoted(&place), heat(listing, block));
        let _ = writeln!(
            dot,
            "  b{position} [label=\"{size}\\n{place}\", fillcolor=\"0.07 {heat:.2} 1\", penwidth={width}];"
        );
        for next in &block.successors {
            let style = if block.loops_back_to.contains(next) { " [color=blue, label=loop]" } else { "" };
            let _ = writeln!(dot, "  b{position} -> b{next}{style};");
        }
    }
    dot + "}\n"
}

fn has_peak(listing: &FunctionListing, block: &Block) -> bool {
    (block.start..block.end).contains(&listing.peak)
}

fn heat(listing: &FunctionListing, block: &Block) -> f64 {
    (f64::from(block.peak_live) / f64::from(listing.peak_live.max(1))).powi(2)
}

/// The block's figures, and where in the source its own peak is.
fn captions(listing: &FunctionListing, block: &Block) -> [String; 2] {
    const LONGEST_NAME: usize = 18;
    let peak = listing.instructions[block.start..block.end]
        .iter()
        .find(|instruction| instruction.live == block.peak_live);
    let place = peak.and_then(|peak| peak.source.as_ref()).map(|source| {
        let name = kernelfan_engine::path::file_name(&source.file);
        format!("{}:{}", String::from_iter(name.chars().take(LONGEST_NAME)), source.line)
    });
    let depth = (block.loop_depth > 0).then(|| format!("loop depth {}", block.loop_depth));
    let size = format!("{} live, {}", block.peak_live, counted(block.end - block.start, "instruction"));
    [size, Vec::from_iter(place.into_iter().chain(depth)).join(", ")]
}

/// Gives each edge the innermost lane that no shorter edge beside it has.
fn with_lanes(mut edges: Vec<(usize, usize)>) -> Vec<(usize, usize, usize)> {
    edges.sort_by_key(|(from, to)| from.abs_diff(*to));
    let mut lanes = Vec::<BTreeMap<usize, usize>>::new();
    let place = |(from, to): (usize, usize)| {
        let (first, last) = (from.min(to), from.max(to));
        let is_free =
            |lane: &BTreeMap<_, _>| lane.range(..=last).next_back().is_none_or(|(_, end)| *end < first);
        let lane = lanes.iter().position(is_free).unwrap_or(lanes.len());
        lanes.resize_with(lanes.len().max(lane + 1), Default::default);
        lanes[lane].insert(first, last);
        (from, to, lane)
    };
    edges.into_iter().map(place).collect()
}
