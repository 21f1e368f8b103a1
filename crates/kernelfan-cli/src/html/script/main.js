// Ties the links, the keys and the address to the views.

import { addressWith, go, keysOfCompared, keysOfRow, keysOfUnit } from "./address.js";
import { byId, data } from "./data.js";
import { closePanel, showFunction, showUnit } from "./panels.js";
import { showTable, startTable } from "./table.js";

/** @type {Record<string, [rows: number, columns: number]>} */
const ARROWS = { ArrowUp: [-1, 0], ArrowDown: [1, 0], ArrowLeft: [0, -1], ArrowRight: [0, 1] };

/** @param {Event} event */
const linkOf = (event) => (event.target instanceof Element ? event.target.closest("a") : null);

/** @param {HTMLAnchorElement | null} link */
function changesOf(link) {
  const { row, unit } = link?.dataset ?? {};
  if (row) return { ...keysOfRow(data.rows[Number(row)]), ...keysOfCompared(undefined) };
  return unit ? keysOfUnit(data.units[Number(unit)]) : null;
}

/**
 * A link's address depends on the filter and the order, so it is written only when someone may copy it.
 * @param {Event} event
 */
function writeLink(event) {
  const changes = changesOf(linkOf(event));
  if (changes) linkOf(event)?.setAttribute("href", addressWith(changes));
}

/** @param {MouseEvent} event */
function followLink(event) {
  const link = linkOf(event);
  if (!link?.hasAttribute("href") || event.ctrlKey || event.metaKey || event.shiftKey) return;
  event.preventDefault();
  const changes = changesOf(link);
  if (changes) {
    link.focus({ preventScroll: true });
    return go(changes, true);
  }
  // A section's own address would replace the filter and the order.
  const section = byId(link.hash.slice(1));
  section.tabIndex = -1;
  section.scrollIntoView();
  section.focus();
}

/**
 * A matrix is one stop for the Tab key, since it may have thousands of cells.
 * @param {KeyboardEvent} event
 */
function moveInMatrix(event) {
  const [link, step] = [linkOf(event), ARROWS[event.key]];
  const [cell, line] = [link?.closest("td"), link?.closest("tr")];
  const matrix = link?.closest(".matrix");
  if (!step || !link || !cell || !line || !(matrix instanceof HTMLTableElement)) return;
  event.preventDefault();
  let [row, column] = [line.rowIndex + step[0], cell.cellIndex + step[1]];
  for (; matrix.rows[row]?.cells[column]; row += step[0], column += step[1]) {
    const next = matrix.rows[row].cells[column].querySelector("a");
    if (!next) continue;
    [link.tabIndex, next.tabIndex] = [-1, 0];
    return next.focus();
  }
}

function followAddress() {
  showTable();
  showUnit();
  showFunction();
}

byId("close-unit").onclick = byId("close-function").onclick = closePanel;
addEventListener("pointerover", writeLink);
addEventListener("focusin", writeLink);
addEventListener("click", followLink);
addEventListener("hashchange", followAddress);
addEventListener("keydown", (event) => {
  if (event.key !== "Escape") return moveInMatrix(event);
  if (event.target === byId("filter")) return;
  event.preventDefault();
  closePanel();
});
startTable();
followAddress();
