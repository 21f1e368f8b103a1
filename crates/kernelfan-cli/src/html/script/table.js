// The table of functions, with its filter and its order.

import { address, go } from "./address.js";
import { byId, data, element, fill, hasListing, positions } from "./data.js";

/** @import {Row} from "./data.js" */
/**
 * @typedef {object} Column
 * @property {string} name
 * @property {string} className
 * @property {(row: Row) => string | number | null} value What a filter compares.
 * @property {(row: Row) => number | null} [rank] What it is sorted by, if that is not its value.
 * @property {(row: Row) => string} [text]
 */

const ROWS_AT_ONCE = 25;
const MOST_TARGETS = 3;
/** A narrow window goes without these. */
const MINOR = ["sgprs", "code-size", "shared"];
const CONDITION = /([\w-]+)\s*(==|!=|<=|>=|=|<(?=\s*\d+(?![\w,>]))|>)\s*([\w.+:-]+)/g;
/** @type {Record<string, number[]>} The results of a comparison that each operator accepts. */
const ACCEPTED = { "=": [0], "==": [0], "!=": [-1, 1], "<": [-1], "<=": [-1, 0], ">": [1], ">=": [0, 1] };

const collator = new Intl.Collator("en", { numeric: true, sensitivity: "base" });

/**
 * @param {string | number} one
 * @param {string | number} other
 */
export function compare(one, other) {
  const difference = Number(one) - Number(other);
  return Math.sign(Number.isNaN(difference) ? collator.compare(String(one), String(other)) : difference);
}

/** @param {string[]} targets */
export const someOf = (targets) =>
  targets.slice(0, MOST_TARGETS).join(", ") +
  (targets.length > MOST_TARGETS ? ` and ${targets.length - MOST_TARGETS} more` : "");

/**
 * @param {string} name
 * @returns {Column}
 */
function figureColumn(name) {
  /** @param {Row} row */
  const value = (row) => row.figures[data.figures.indexOf(name)];
  if (name !== "occupancy") return { name, className: MINOR.includes(name) ? "number minor" : "number", value };
  return {
    name,
    className: "number",
    value,
    rank: (row) => (row.mostWaves ? (value(row) ?? 0) / row.mostWaves : null),
    text: (row) => (row.mostWaves ? `${value(row)} of ${row.mostWaves}` : ""),
  };
}

export const figureColumns = ["occupancy", ...data.figures.filter((name) => name !== "occupancy")].map(figureColumn);

/** @type {Column[]} */
const allColumns = [
  { name: "function", className: "name", value: (row) => row.shortName },
  {
    name: "kernel",
    className: "name",
    value: (row) => row.kernel,
    // A variant's name only repeats its columns.
    text: (row) => (Object.keys(row.variant).length > 0 ? (row.source.split(/[/\\]/).pop() ?? "") : row.kernel),
  },
  { name: "targets", className: "name", value: (row) => row.targets.join(", "), text: (row) => someOf(row.targets) },
  ...figureColumns,
  ...[...new Set(data.rows.flatMap((row) => Object.keys(row.variant)))].map((name) => ({
    name,
    className: "number variant",
    value: (/** @type {Row} */ row) => (Object.hasOwn(row.variant, name) ? row.variant[name] : null),
  })),
  { name: "limited by", className: "minor", value: (row) => row.limit },
  { name: "fewer, to gain", className: "minor", value: (row) => row.gain },
];
const columns = allColumns.filter((column) => data.rows.some((row) => column.value(row) !== null));
const filter = /** @type {HTMLInputElement} */ (byId("filter"));
let [rowsShown, shownFor] = [ROWS_AT_ONCE, ""];

/** @param {string} name */
const columnNamed = (name) =>
  allColumns.find((column) => column.name === name) ??
  allColumns.find((column) => column.name.toLowerCase() === name.toLowerCase().replace("_", "-"));

/** The keys to sort by, the first one first. A `-` before a name puts the highest on top. */
const sortKeys = () => address().getAll("sort").join(";").split(";").filter(Boolean);

/**
 * The rows that have each word of `text`, and meet each of its conditions.
 * @param {string} text
 */
function filtered(text) {
  let rows = data.rows;
  /** @type {string[]} */
  const unknown = [];
  const rest = text.replace(CONDITION, (_, name, operator, wanted) => {
    const column = columnNamed(name);
    if (!column) unknown.push(name);
    rows = rows.filter((row) => {
      const value = column?.value(row) ?? null;
      return value !== null && ACCEPTED[operator].includes(compare(value, wanted));
    });
    return " ";
  });
  const words = rest.toLowerCase().split(/[\s&,]+/);
  /** @param {Row} row */
  const searched = (row) => `${row.name} ${row.shortName} ${row.kernel} ${row.targets}`.toLowerCase();
  return { unknown, rows: rows.filter((row) => words.every((word) => searched(row).includes(word))) };
}

/** @param {Row[]} rows */
function sorted(rows) {
  // Each sort is stable, so rows that tie keep the order that the keys before gave them.
  for (const key of sortKeys().reverse()) {
    const column = columnNamed(key.replace(/^-/, ""));
    const rank = column?.rank ?? column?.value ?? (() => null);
    rows.sort((one, other) => {
      const [a, b] = [rank(one), rank(other)];
      if (a === null || b === null) return Number(a === null) - Number(b === null);
      return key.startsWith("-") ? compare(b, a) : compare(a, b);
    });
  }
  return rows;
}

/** @param {Column} column */
function sortingHeading(column) {
  const button = element("button", "", column.name);
  button.onclick = () => {
    const [rising, falling] = [column.name, `-${column.name}`];
    // The first click on a figure puts the worst on top.
    const first = figureColumns.includes(column) && column.name !== "occupancy" ? falling : rising;
    const key = sortKeys()[0] === rising ? falling : sortKeys()[0] === falling ? rising : first;
    go({ sort: [key, ...sortKeys().filter((other) => other !== rising && other !== falling)].join(";") }, false);
  };
  return Object.assign(element("th", column.className, button), { title: data.meanings[column.name] ?? "" });
}

/**
 * @param {Column} column
 * @param {Row} row
 */
export const cellText = (column, row) => column.text?.(row) ?? String(column.value(row) ?? "");

/**
 * @param {Row} row
 * @param {Column[]} shown
 */
function tableRow(row, shown) {
  const cells = shown.map((column) =>
    Object.assign(element("td", column.className, cellText(column, row)), { title: column.value(row) ?? "" }),
  );
  const pieces = row.shortName.split(/(?<=<)/).flatMap((piece) => [piece, element("wbr", "")]);
  const link = Object.assign(element("a", hasListing(row) ? "listed" : "", ...pieces), {
    href: "#",
    title: row.name,
  });
  link.dataset.row = String(positions.get(row));
  cells[0].replaceChildren(link);
  return element("tr", "", ...cells);
}

/**
 * A table of the functions of one unit.
 * @param {Row[]} rows
 */
export function tableOf(rows) {
  const shown = columns.filter((column, position) => position === 0 || !/name|variant/.test(column.className));
  const table = element("table", "functions");
  const headings = element("tr", "", ...shown.map((column) => element("th", column.className, column.name)));
  fill(table, [headings, ...rows.map((row) => tableRow(row, shown))]);
  return table;
}

/** It changes nothing if the filter and the order are as before, so that a link keeps the focus. */
export function showTable() {
  const [text, keys] = [address().get("filter") ?? "", sortKeys()];
  const wanted = JSON.stringify([text, keys, rowsShown]);
  if (wanted === shownFor) return;
  shownFor = wanted;
  if (filter.value !== text) filter.value = text;
  const { rows, unknown } = filtered(text);
  const shown = sorted(rows).slice(0, rowsShown);
  fill(
    byId("rows"),
    shown.map((row) => tableRow(row, columns)),
  );
  byId("headings")
    .querySelectorAll("th")
    .forEach((cell, position) => {
      const { name } = columns[position];
      cell.ariaSort = keys[0] === name ? "ascending" : keys[0] === `-${name}` ? "descending" : null;
    });
  byId("count").textContent =
    unknown.length > 0 ? `No column is named ${unknown[0]}.` : `${shown.length} of ${rows.length} shown.`;
  byId("count").className = unknown.length > 0 ? "bad" : "";
  byId("more").hidden = shown.length === rows.length;
}

export function startTable() {
  byId("headings").append(element("tr", "", ...columns.map(sortingHeading)));
  const explained = columns.filter((column) => Object.hasOwn(data.meanings, column.name));
  byId("legend").textContent = explained.map(({ name }) => `${name}: ${data.meanings[name]}.`).join(" ");
  filter.oninput = () => go({ filter: filter.value }, false);
  byId("more").onclick = () => {
    const firstNew = rowsShown;
    rowsShown *= 4;
    showTable();
    byId("rows").children[firstNew]?.querySelector("a")?.focus();
  };
}
