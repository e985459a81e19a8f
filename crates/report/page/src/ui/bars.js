// Horizontal bars for the cells of a table. Positions are shares of the track's width.

import { figure, h } from "./dom.js";
import { clamp, largest } from "./numbers.js";

/** @import { Child } from "./dom.js" */
/** @import { Column } from "./table.js" */

/** @param {string} kind @param {number} from @param {number} to @param {Record<string, string>} [more] */
function stretch(kind, from, to, more) {
  const [left, right] = [Math.min(from, to), Math.max(from, to)].map(
    (share) => clamp(share || 0, 0, 1) * 100,
  );
  return h("i", { class: kind, style: { left: `${left}%`, width: `${right - left}%`, ...more } });
}

/** @param {number} from @param {number} to @param {string} colour */
export const bar = (from, to, colour) => from !== to && stretch("bar", from, to, { background: colour });

/** An error bar. @param {number} from @param {number} to */
export const whisker = (from, to) => stretch("whisker", from, to);

/** A line across the track. @param {number} at */
export const rule = (at) => stretch("rule", at, at);

/** @param {Child[]} marks @param {(Child | Child[])[]} label */
export const track = (marks, ...label) =>
  h("div", { class: "track" }, h("span", { class: "marks" }, marks), h("span", { class: "value" }, ...label));

/** @param {{ at: number, text: string }[]} ticks @param {boolean} [named] Whether the tracks begin with names. */
export function trackAxis(ticks, named = false) {
  const marks = ticks.map(({ at, text }) =>
    h("span", { class: "tick", style: { left: `${at * 100}%` } }, text),
  );
  const axis = track(marks);
  if (named) axis.prepend(h("span", { class: "who" }));
  return h("div", { "aria-hidden": true }, axis);
}

/**
 * A column of figures, each with a bar on the scale of the largest.
 * @template Row
 * @param {string} title
 * @param {Row[]} rows
 * @param {(row: Row) => number | null} value
 * @param {(value: number) => string} format
 * @param {(row: Row) => string} [colour]
 * @returns {Column<Row>}
 */
export function barColumn(title, rows, value, format, colour = () => "var(--series-1)") {
  const most = largest(rows.map(value));
  const cell = (/** @type {Row} */ row) =>
    track([bar(0, (value(row) ?? 0) / (most || 1), colour(row))], figure(value(row), format));
  return { title, value, format, cell, class: "bars" };
}
