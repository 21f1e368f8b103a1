// The table of functions, and the view of one. All of the user's text goes in as text, never as markup.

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
 * @typedef {object} Row
 * @property {string} kernel
 * @property {string} name
 * @property {string} targets
 * @property {(number | null)[]} figures
 * @property {number | null} mostWaves
 * @property {string | null} limit
 * @property {string | null} gain
 * @property {string} words
 * @property {Listing | null} listing
 */
/** @typedef {{name: string, isNumber: boolean, key: (row: Row) => string | number | null, text?: (row: Row) => string}} Column */

const ROWS_AT_ONCE = 25;
const MOST_HOLDERS = 5;

/** @param {string} id */
const byId = (id) => /** @type {HTMLElement} */ (document.getElementById(id));

/** @type {{figures: string[], rows: Row[], files: {name: string, lines: string[]}[]}} */
const data = JSON.parse(byId("data").textContent ?? "");

/**
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag
 * @param {string} className
 * @param {(string | Node)[]} children
 */
function element(tag, className, ...children) {
  const made = document.createElement(tag);
  made.className = className;
  made.append(...children);
  return made;
}

/**
 * @param {HTMLElement} parent
 * @param {Node[]} children There may be more than a call takes arguments.
 */
function fill(parent, children) {
  parent.replaceChildren();
  for (const child of children) parent.append(child);
}

/**
 * @param {string} name
 * @param {number} position
 * @returns {Column}
 */
function figureColumn(name, position) {
  /** @param {Row} row */
  const key = (row) => row.figures[position];
  if (name !== "occupancy") return { name, isNumber: true, key };
  return {
    name,
    isNumber: true,
    key: (row) => (row.mostWaves ? (key(row) ?? 0) / row.mostWaves : null),
    text: (row) => (row.mostWaves ? `${key(row)} of ${row.mostWaves}` : ""),
  };
}

/** @type {Column[]} */
const columns = [
  { name: "function", isNumber: false, key: (row) => row.name },
  { name: "kernel", isNumber: false, key: (row) => row.kernel },
  { name: "targets", isNumber: false, key: (row) => row.targets },
  ...data.figures.map(figureColumn),
  { name: "limited by", isNumber: false, key: (row) => row.limit },
  { name: "fewer, to gain", isNumber: false, key: (row) => row.gain },
];
const filter = /** @type {HTMLInputElement} */ (byId("filter"));
/** @type {{column: Column | null, sign: number, shown: number}} Without a column, the worst come first. */
const table = { column: null, sign: 1, shown: ROWS_AT_ONCE };

/** The positions of the rows that the filter leaves, in the table's order. */
function orderedRows() {
  const words = filter.value.toLowerCase().split(" ");
  const positions = [...data.rows.keys()].filter((position) => {
    const { name, kernel, targets } = data.rows[position];
    return words.every((word) => `${name} ${kernel} ${targets}`.toLowerCase().includes(word));
  });
  const keys = data.rows.map((row) => table.column?.key(row) ?? null);
  return positions.sort((one, other) => {
    const [a, b] = [keys[one], keys[other]];
    if (a === null || b === null) return Number(a === null) - Number(b === null);
    return table.sign * (Number(a > b) - Number(a < b));
  });
}

/** @param {Column} column */
function heading(column) {
  const button = element("button", "", column.name);
  button.onclick = () => {
    // The first click puts the worst on top.
    const first = column.isNumber && column.name !== "occupancy" ? -1 : 1;
    table.sign = table.column === column ? -table.sign : first;
    table.column = column;
    showTable();
  };
  const cell = element("th", column.isNumber ? "number" : "", button);
  if (table.column === column) cell.ariaSort = table.sign > 0 ? "ascending" : "descending";
  return cell;
}

/** @param {number} position */
function tableRow(position) {
  const row = data.rows[position];
  const cells = columns.map((column) => {
    const text = column.text?.(row) ?? String(column.key(row) ?? "");
    return Object.assign(element("td", column.isNumber ? "number" : "", text), { title: text });
  });
  const link = element("a", row.listing ? "listed" : "", row.name);
  link.href = `#f${position}`;
  cells[0].replaceChildren(link);
  return element("tr", "", ...cells);
}

function showTable() {
  const positions = orderedRows();
  byId("headings").replaceChildren(element("tr", "", ...columns.map(heading)));
  fill(byId("rows"), positions.slice(0, table.shown).map(tableRow));
  byId("count").textContent = `${Math.min(table.shown, positions.length)} of ${positions.length} shown.`;
  byId("more").hidden = table.shown >= positions.length;
}

/**
 * A line of code with a number before it, shaded by how near `live` is to the peak.
 * @param {number | undefined} live
 * @param {Listing} listing
 * @param {(string | Node)[]} rest
 */
function codeLine(live, listing, ...rest) {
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
    const line = codeLine(live, listing, element("span", "number", String(index + 1)), text);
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
function showListing(listing) {
  const lines = listing.instructions.map(([text, live, , label], position) => {
    const line = codeLine(live, listing, element("span", "label", label ?? ""), text);
    line.onclick = () => select(listing, position);
    return line;
  });
  fill(byId("instructions"), lines);
  byId("graph").innerHTML = listing.graph;
  for (const block of byId("graph").querySelectorAll("g")) {
    block.onclick = () => select(listing, Number(block.dataset.start));
  }
  showCurve(listing);
  showHolders(listing);
  select(listing, listing.peak);
}

/** Opens the function that the address names, so that the browser's history and links work. */
function followAddress() {
  const row = data.rows[Number(location.hash.match(/^#f(\d+)$/)?.[1])];
  byId("function").hidden = !row;
  if (!row) return;
  byId("title").textContent = `${row.name} in ${row.kernel}, on ${row.targets}`;
  byId("words").textContent = row.words && `${row.words}.`;
  byId("unlisted").hidden = row.listing !== null;
  byId("listing").hidden = row.listing === null;
  if (row.listing) showListing(row.listing);
}

filter.oninput = showTable;
byId("more").onclick = () => {
  table.shown *= 4;
  showTable();
};
addEventListener("hashchange", followAddress);
addEventListener("keydown", (event) => {
  if (event.key === "Escape" && !byId("function").hidden) location.hash = "functions";
});
showTable();
followAddress();
