// The build's data, and the helpers that turn it into elements. All of the user's text goes in as text, never as markup.

/** @typedef {[file: number, line: number]} Place */
/** @typedef {[text: string, live: number, place: Place | null, label: string | null]} Instruction */
/**
 * @typedef {object} Listing
 * @property {number} peak
 * @property {number} peakLive
 * @property {Instruction[]} instructions
 * @property {[registers: number, place: Place][]} holders
 * @property {string} mix
 * @property {string} graph SVG, in which kernelfan has escaped all text.
 */
/**
 * @typedef {object} Row One function, on the targets that have the same code.
 * @property {string} kernel
 * @property {string} source
 * @property {Record<string, string | number>} variant
 * @property {string} name
 * @property {string} shortName
 * @property {string[]} targets
 * @property {(number | null)[]} figures
 * @property {number | null} mostWaves
 * @property {string | null} limit
 * @property {string | null} gain
 * @property {string} words
 */
/**
 * @typedef {object} Unit
 * @property {string} kernel
 * @property {string} target
 * @property {string} verdict
 * @property {string[]} remarks
 * @property {string} diagnostics
 * @property {string} command
 */
/**
 * @typedef {object} Data
 * @property {string[]} figures
 * @property {Record<string, string>} meanings
 * @property {Row[]} rows The worst first.
 * @property {Unit[]} units
 * @property {{name: string, lines: string[]}[]} files
 */

/** @param {string} id */
export const byId = (id) => /** @type {HTMLElement} */ (document.getElementById(id));

/** @type {Data} */
export const data = JSON.parse(byId("data").textContent ?? "");

/** @type {Map<Row, number>} */
export const positions = new Map(data.rows.map((row, position) => [row, position]));

/** @param {Row} row */
export const hasListing = (row) => byId(`listing-${positions.get(row)}`) !== null;

/**
 * @param {Row} row
 * @returns {Listing | null}
 */
export const listingOf = (row) => JSON.parse(byId(`listing-${positions.get(row)}`)?.textContent ?? "null");

/**
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag
 * @param {string} className
 * @param {(string | Node)[]} children
 */
export function element(tag, className, ...children) {
  const made = document.createElement(tag);
  made.className = className;
  made.append(...children);
  return made;
}

/**
 * @param {HTMLElement} parent
 * @param {Node[]} children There may be more than a call takes arguments.
 */
export function fill(parent, children) {
  parent.replaceChildren();
  for (const child of children) parent.append(child);
}
