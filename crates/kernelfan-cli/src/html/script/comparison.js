// One function for two targets or variants, side by side.

import { byId, element, fill, listingOf } from "./data.js";
import { codeLine } from "./listing.js";
import { cellText, figureColumns } from "./table.js";

/** @import {Listing, Row} from "./data.js" */

/** Past this many pairs of instructions, a diff would take more than a few seconds. */
const MOST_PAIRS = 1e9;

/**
 * For each start of `other`, the length of its longest common subsequence with `one`.
 * @param {Uint32Array} one
 * @param {Uint32Array} other
 */
function commonLengths(one, other) {
  const lengths = new Uint32Array(other.length + 1);
  for (const item of one) {
    for (let at = 1, diagonal = 0; at <= other.length; at++) {
      const above = lengths[at];
      lengths[at] = item === other[at - 1] ? diagonal + 1 : Math.max(above, lengths[at - 1]);
      diagonal = above;
    }
  }
  return lengths;
}

/**
 * The positions at which a longest common subsequence lies in each, by Hirschberg's method, which needs little memory.
 * @param {Uint32Array} one
 * @param {Uint32Array} other
 * @returns {[number, number][]}
 */
function matches(one, other, oneStart = 0, otherStart = 0) {
  if (one.length <= 1 || other.length === 0) {
    const at = other.indexOf(one[0]);
    return at < 0 ? [] : [[oneStart, otherStart + at]];
  }
  const middle = one.length >> 1;
  const before = commonLengths(one.subarray(0, middle), other);
  const after = commonLengths(one.subarray(middle).toReversed(), other.toReversed()).reverse();
  const split = before.reduce((best, length, at) => (length + after[at] > before[best] + after[best] ? at : best), 0);
  return matches(one.subarray(0, middle), other.subarray(0, split), oneStart, otherStart).concat(
    matches(one.subarray(middle), other.subarray(split), oneStart + middle, otherStart + split),
  );
}

/**
 * Instructions are matched by their operation alone, since one more register renumbers all the others.
 * @param {Listing[]} pair
 */
function showDiff(pair) {
  /** @type {Map<string, number>} */
  const numbers = new Map();
  const [left, right] = pair.map((listing) =>
    Uint32Array.from(listing.instructions, ([text]) => {
      const operation = text.replace(/^@\S+\s+/, "").split(/\s/)[0];
      if (!numbers.has(operation)) numbers.set(operation, numbers.size);
      return numbers.get(operation) ?? 0;
    }),
  );
  const isTooLong = left.length * right.length > MOST_PAIRS;
  const matched = isTooLong ? [] : matches(left, right);
  /** @type {(side: number, at: number, className: string) => HTMLElement} */
  const half = (side, at, className) => {
    const [text, live] = pair[side].instructions[at];
    return Object.assign(codeLine(live, pair[side], ` ${text}`), { className });
  };
  const lines = [];
  let [one, other] = [0, 0];
  for (const [oneEnd, otherEnd] of [...matched, [left.length, right.length]]) {
    while (one < oneEnd || other < otherEnd) {
      const removed = one < oneEnd ? half(0, one++, "removed") : element("div", "");
      lines.push(element("div", "", removed, other < otherEnd ? half(1, other++, "added") : element("div", "")));
    }
    if (one === left.length) break;
    const className = pair[0].instructions[one][0] === pair[1].instructions[other][0] ? "" : "operands";
    lines.push(element("div", "", half(0, one++, className), half(1, other++, className)));
  }
  fill(byId("diff"), lines);
  byId("diff-summary").textContent = isTooLong
    ? "These are too long to match."
    : `${left.length - matched.length} instructions are only on the left (red), and ${right.length - matched.length} only on the right (green). Blue ones differ in their operands.`;
}

/**
 * @param {Row[]} rows
 * @param {string[]} labels
 */
export function showComparison(rows, labels) {
  const shown = figureColumns.filter((column) => rows.some((row) => column.value(row) !== null));
  const line = (/** @type {Row} */ row, /** @type {number} */ side) => {
    const cells = shown.map((column) => {
      const differs = cellText(column, rows[0]) !== cellText(column, rows[1]);
      return element("td", differs ? "differs" : "", cellText(column, row));
    });
    return element("tr", "", element("th", "", `${["Left", "Right"][side]}: ${labels[side]}`), ...cells);
  };
  const headings = ["", ...shown.map((column) => column.name)].map((name) => element("th", "", name));
  byId("figures").replaceChildren(element("tr", "", ...headings), ...rows.map(line));
  const pair = rows.map(listingOf).filter((listing) => listing !== null);
  byId("diff").hidden = byId("diff-summary").hidden = pair.length < 2;
  if (pair.length === 2) showDiff(pair);
}
