// The two panels that open above the page: that of a unit, and that of a function.

import { address, go, keysOfCompared, keysOfRow, keysOfUnit, namedRow, namedUnit } from "./address.js";
import { showComparison } from "./comparison.js";
import { byId, data, element, hasListing, listingOf } from "./data.js";
import { showListing } from "./listing.js";
import { compare, someOf, tableOf } from "./table.js";

/** @import {Row, Unit} from "./data.js" */

const dialog = /** @type {HTMLDialogElement} */ (byId("function"));
/** @type {Unit | undefined} */
let openUnit;
/** @type {Element | null} */
let unitOpener = null;

/** Closes the topmost panel. */
export function closePanel() {
  if (dialog.open) go({ ...keysOfRow(undefined), ...keysOfCompared(undefined) }, true);
  else if (openUnit) go(keysOfUnit(undefined), true);
}

export function showUnit() {
  const unit = namedUnit();
  if (unit === openUnit) return;
  openUnit = unit;
  byId("unit").hidden = !unit;
  if (!unit) {
    if (unitOpener instanceof HTMLElement) unitOpener.focus({ preventScroll: true });
    return;
  }
  const rows = data.rows.filter((row) => row.kernel === unit.kernel && row.targets.includes(unit.target));
  byId("unit-title").textContent = `${unit.kernel} for ${unit.target}: ${unit.verdict}`;
  byId("unit-details").replaceChildren(
    ...unit.remarks.map((text) => element("p", "", text)),
    element("pre", "", unit.diagnostics),
    rows.length > 0 ? tableOf(rows) : "",
    element("pre", "", unit.command),
  );
  unitOpener = document.activeElement;
  byId("unit").focus({ preventScroll: true });
}

/**
 * @param {string} id
 * @param {HTMLOptionElement[]} options
 * @param {(value: string) => void} onChoice
 */
function offer(id, options, onChoice) {
  const menu = /** @type {HTMLSelectElement} */ (byId(id));
  menu.replaceChildren(...options);
  menu.onchange = () => onChoice(menu.value);
}

/**
 * Offers the same function for other targets and variants, and gives the label of each.
 * @param {Row} row
 * @param {Row | undefined} compared
 */
function showSwitches(row, compared) {
  const family = data.rows.filter((other) => other.name === row.name && other.source === row.source);
  const hasVariants = family.some((other) => other.kernel !== row.kernel);
  const label = (/** @type {Row} */ one) => `${hasVariants ? `${one.kernel}, on ` : ""}${someOf(one.targets)}`;
  family.sort((one, other) => compare(label(one), label(other)));
  const remark = (/** @type {Row} */ one) => (hasListing(one) ? "" : " (figures only)");
  const options = (/** @type {Row | undefined} */ chosen) =>
    family.map((one, at) => new Option(label(one) + remark(one), String(at), false, one === chosen));
  byId("switches").hidden = family.length < 2;
  offer("shown", options(row), (at) => go(keysOfRow(family[Number(at)]), false));
  offer("compared", [new Option("nothing", "-1"), ...options(compared)], (at) =>
    go(keysOfCompared(family[Number(at)]), false),
  );
  return label;
}

export function showFunction() {
  const name = address().get("function");
  if (name === null) return dialog.close();
  // A modal dialog takes the focus, keeps it, and gives it back when it closes.
  if (!dialog.open) dialog.showModal();
  const [row, compared] = [namedRow(""), namedRow("with-")];
  for (const id of ["switches", "unlisted", "comparison", "listing"]) byId(id).hidden = true;
  byId("title").textContent = row
    ? `${row.shortName} in ${row.kernel}, on ${someOf(row.targets)}`
    : "Not in this build";
  byId("whole-name").textContent = byId("whole-name").title = name === row?.shortName ? "" : name;
  byId("words").textContent = row?.words && !compared ? `${row.words}.` : "";
  if (!row) return;
  const label = showSwitches(row, compared);
  const unlisted = [row, compared].find((one) => one && !hasListing(one));
  byId("unlisted").hidden = !unlisted;
  byId("unlisted-name").textContent = unlisted ? `The code for ${label(unlisted)}` : "";
  if (compared) {
    byId("comparison").hidden = false;
    return showComparison([row, compared], [label(row), label(compared)]);
  }
  const listing = listingOf(row);
  byId("listing").hidden = !listing;
  if (listing) showListing(listing);
}
