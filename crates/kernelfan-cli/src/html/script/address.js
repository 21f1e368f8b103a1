// All that the reader has chosen is in the address, by name, so that a link still works after a rebuild.

import { data } from "./data.js";

/** @import {Row, Unit} from "./data.js" */
/** @typedef {Record<string, string | null>} Changes `null` removes a key. */

export const address = () => new URLSearchParams(location.hash.includes("=") ? location.hash.slice(1) : "");

/** @param {Changes} changes */
export function addressWith(changes) {
  const keys = address();
  for (const [key, value] of Object.entries(changes)) {
    if (value) keys.set(key, value);
    else keys.delete(key);
  }
  return `#${keys}`;
}

/**
 * @param {Changes} changes
 * @param {boolean} isStep Whether the browser's Back button undoes it.
 */
export function go(changes, isStep) {
  history[isStep ? "pushState" : "replaceState"](null, "", addressWith(changes));
  dispatchEvent(new Event("hashchange"));
}

/** @param {Row | undefined} row */
export const keysOfRow = (row) => ({
  function: row?.name ?? null,
  kernel: row?.kernel ?? null,
  target: row?.targets[0] ?? null,
});

/** @param {Row | undefined} row */
export const keysOfCompared = (row) => ({ "with-kernel": row?.kernel ?? null, "with-target": row?.targets[0] ?? null });

/** @param {Unit | undefined} unit */
export const keysOfUnit = (unit) => ({ unit: unit?.kernel ?? null, on: unit?.target ?? null });

/** @param {"" | "with-"} prefix */
export function namedRow(prefix) {
  const [name, kernel, target] = ["function", `${prefix}kernel`, `${prefix}target`].map((key) => address().get(key));
  return data.rows.find((row) => row.name === name && row.kernel === kernel && row.targets.includes(target ?? ""));
}

export function namedUnit() {
  const keys = address();
  return data.units.find((unit) => unit.kernel === keys.get("unit") && unit.target === keys.get("on"));
}
