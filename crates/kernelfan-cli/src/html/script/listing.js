// One function's source, instructions, curve of live registers and graph, which all mark the same place.

import { byId, data, element, fill } from "./data.js";

/** @import {Listing, Place} from "./data.js" */

const MOST_HOLDERS = 5;

/**
 * A line of code with a number before it, shaded by how near `live` is to the peak.
 * @param {number | undefined} live
 * @param {Listing} listing
 * @param {(string | Node)[]} rest
 */
export function codeLine(live, listing, ...rest) {
  const count = element("span", "live", String(live ?? ""));
  count.style.setProperty("--heat", `${Math.round(100 * ((live ?? 0) / listing.peakLive) ** 2)}%`);
  return element("div", "", count, ...rest);
}

/** @param {Element | undefined} line */
function scrollToMiddle(line) {
  const pane = line?.closest(".code, #graph");
  if (!line || !pane) return;
  const [own, around] = [line.getBoundingClientRect(), pane.getBoundingClientRect()];
  if (own.top < around.top || own.bottom > around.bottom) pane.scrollTop += own.top - around.top - around.height / 2;
}

/**
 * Shows the file of `place`, with the most live registers of each line.
 * @param {Listing} listing
 * @param {Place | null} place
 */
function showSource(listing, place) {
  const file = place && data.files[place[0]];
  byId("file").textContent = file ? file.name : "The code has no line tables";
  /** @type {Map<number, number>} The instruction of each line that has the most. */
  const peaks = new Map();
  listing.instructions.forEach(([, live, own], position) => {
    const known = own && peaks.get(own[1]);
    const isHigher = known === undefined || (known !== null && live > listing.instructions[known][1]);
    if (own && own[0] === place?.[0] && isHigher) peaks.set(own[1], position);
  });
  const scrolled = byId("source").scrollTop;
  const lines = (file?.lines ?? []).map((text, index) => {
    const peak = peaks.get(index + 1);
    const live = peak === undefined ? undefined : listing.instructions[peak][1];
    const line = codeLine(live, listing, element("span", "number", String(index + 1)), element("code", "", text));
    if (peak !== undefined) line.onclick = () => select(listing, peak);
    line.classList.toggle("selected", index + 1 === place?.[1]);
    return line;
  });
  fill(byId("source"), lines);
  byId("source").scrollTop = scrolled;
  scrollToMiddle(place ? lines[place[1] - 1] : undefined);
}

/**
 * Marks one instruction in the curve, the listing and the graph, and its line in the source.
 * @param {Listing} listing
 * @param {number} position
 */
function select(listing, position) {
  const place = listing.instructions[position][2];
  const lines = [...byId("instructions").children];
  lines.forEach((line, own) => {
    line.classList.toggle("selected", own === position);
    line.classList.toggle("related", place !== null && String(listing.instructions[own][2]) === String(place));
  });
  const blocks = [...byId("graph").querySelectorAll("g")];
  const current = blocks.findLast((block) => Number(block.dataset.start) <= position);
  for (const block of blocks) block.classList.toggle("selected", block === current);
  byId("curve")
    .querySelector(".cursor")
    ?.setAttribute("d", `M${position + 0.5} 0V${listing.peakLive}`);
  showSource(listing, place);
  scrollToMiddle(lines[position]);
  scrollToMiddle(current);
}

/** @param {Listing} listing */
function showCurve(listing) {
  const { instructions, peakLive } = listing;
  const curve = byId("curve");
  const steps = instructions.map(([, live]) => `V${peakLive - live}h1`).join("");
  curve.setAttribute("viewBox", `0 0 ${instructions.length} ${peakLive}`);
  curve.innerHTML = `<path d="M0 ${peakLive}${steps}V${peakLive}Z"/><path class="cursor"/>`;
  curve.onclick = (event) => {
    const { left, width } = curve.getBoundingClientRect();
    const position = Math.floor(((event.clientX - left) / width) * instructions.length);
    select(listing, Math.max(0, Math.min(position, instructions.length - 1)));
  };
  byId("caption").textContent =
    `Live registers, up to ${peakLive}, over ${instructions.length} instructions: ${listing.mix}.`;
}

/** @param {Listing} listing */
function showHolders(listing) {
  /**
   * @param {number} count
   * @param {Place | null} place
   * @param {number} position
   */
  const link = (count, place, position) => {
    const file = place && data.files[place[0]];
    const name = file ? `${file.name.split("/").pop()}:${place[1]}` : "";
    const text = file?.lines[(place?.[1] ?? 0) - 1]?.trim() ?? listing.instructions[position][0];
    const button = element("button", "", element("b", "", String(count)), ` ${name} `, element("code", "", text));
    button.onclick = () => select(listing, position);
    return button;
  };
  /** @param {Place} place */
  const writer = (place) => {
    const isThere = listing.instructions.map(([, , own]) => String(own) === String(place));
    const before = isThere.lastIndexOf(true, listing.peak);
    return before < 0 ? isThere.indexOf(true) : before;
  };
  const holders = listing.holders.slice(0, MOST_HOLDERS).map(([count, place]) => link(count, place, writer(place)));
  byId("holders").replaceChildren(
    element("h3", "", "The peak"),
    link(listing.peakLive, listing.instructions[listing.peak][2], listing.peak),
    element("h3", "", holders.length > 0 ? "The lines whose values those registers hold" : ""),
    ...holders,
  );
}

/** @param {Listing} listing */
export function showListing(listing) {
  const lines = listing.instructions.map(([text, live, , label], position) => {
    const line = codeLine(live, listing, element("span", "label", label ?? ""), text);
    line.onclick = () => select(listing, position);
    return line;
  });
  fill(byId("instructions"), lines);
  byId("instructions").onkeydown = (event) => {
    const step = { ArrowUp: -1, ArrowDown: 1 }[event.key];
    if (!step) return;
    event.preventDefault();
    const next = lines.findIndex((line) => line.classList.contains("selected")) + step;
    if (lines[next]) select(listing, next);
  };
  byId("graph").innerHTML = listing.graph;
  for (const block of byId("graph").querySelectorAll("g")) {
    block.onclick = () => select(listing, Number(block.dataset.start));
  }
  showCurve(listing);
  showHolders(listing);
  select(listing, listing.peak);
}
