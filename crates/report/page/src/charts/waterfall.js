// From A's total to B's, one change at a time.

import { bar, rule, track, trackAxis, whisker } from "../ui/bars.js";
import { legend } from "../ui/controls.js";
import { figure, h } from "../ui/dom.js";
import { fine, signed } from "../ui/format.js";
import { extremes } from "../ui/numbers.js";
import { ticksOf } from "./ticks.js";

/** @import { Child } from "../ui/dom.js" */
/** @import { Format } from "../ui/format.js" */
/** @import { Spacing } from "./ticks.js" */
/** @typedef {{ name: string, change: number, noise?: number, isNoise?: boolean }} Drop */

const MOST_DROPS = 8;

/**
 * @param {object} options
 * @param {string} options.title What a row is.
 * @param {string} options.measure What the axis shows.
 * @param {[number, number]} options.totals
 * @param {Drop[]} options.drops They add up to the difference of the totals.
 * @param {[more: string, less: string]} options.words
 * @param {Format} options.format
 * @param {Spacing} [options.spacing]
 */
export function waterfall({ title, measure, totals, drops: all, words, format, spacing = "decimal" }) {
  const drops = largestDrops(all);
  const levels = [totals[0]];
  for (const drop of drops) levels.push(levels[levels.length - 1] + drop.change);
  const reaches = drops.map((drop, index) => levels[index + 1] + (drop.noise ?? 0));
  const [lowest, highest] = extremes([0, ...totals, ...levels, ...reaches]);
  const at = (/** @type {number} */ value) => (value - lowest) / (highest - lowest || 1);
  const [more, less, noise] = ["var(--series-4)", "var(--series-1)", "var(--edge)"];

  /** @param {string} name @param {Child[]} marks @param {Child} value */
  const row = (name, marks, value) =>
    h("tr", {}, h("th", { scope: "row" }, name), h("td", {}, track(marks, value)));
  /** @param {string} name @param {number} value */
  const total = (name, value) =>
    row(name, [bar(at(0), at(value), "var(--muted)"), rule(at(value))], h("b", {}, figure(value, format)));
  const changes = drops.map((drop, index) => {
    const [from, to] = levels.slice(index, index + 2);
    const colour = drop.isNoise ? noise : drop.change > 0 ? more : less;
    const error = drop.noise ? whisker(at(to - drop.noise), at(to + drop.noise)) : undefined;
    const value = h(
      "span",
      {},
      figure(drop.change, signed(format)),
      drop.isNoise && h("small", {}, " noise"),
    );
    return row(drop.name, [rule(at(from)), rule(at(to)), bar(at(from), at(to), colour), error], value);
  });
  const ticks = ticksOf(spacing, [lowest, highest], 6).map((tick) => ({
    at: at(tick),
    text: format(tick, fine),
  }));
  const heading = h(
    "tr",
    {},
    h("th", { scope: "col" }, title),
    h("th", { scope: "col", class: "bars wide" }, measure, trackAxis(ticks)),
  );
  const body = h("tbody", {}, total("A", totals[0]), changes, total("B", totals[1]));
  const key = [
    { name: words[0], colour: more },
    { name: words[1], colour: less },
    ...(drops.some((drop) => drop.isNoise) ? [{ name: "within the noise", colour: noise }] : []),
  ];
  return [
    legend(key),
    h(
      "div",
      { class: "scroll" },
      h("table", { class: "waterfall", "aria-label": "Waterfall" }, h("thead", {}, heading), body),
    ),
  ];
}

/** The largest, and one for the rest, so that they still add up. @param {Drop[]} drops @returns {Drop[]} */
function largestDrops(drops) {
  if (drops.length <= MOST_DROPS + 1) return drops;
  const sorted = drops.toSorted((one, other) => Math.abs(other.change) - Math.abs(one.change));
  const rest = sorted.splice(MOST_DROPS);
  const change = rest.reduce((sum, drop) => sum + drop.change, 0);
  return [...sorted, { name: `${rest.length} others`, change, isNoise: rest.every((drop) => drop.isNoise) }];
}
