// A column for each of many things in a row, such as layers or steps.

import { clamp, largest } from "../ui/numbers.js";
import { resolved } from "../ui/theme.js";
import { Plot } from "./plot.js";
import { Span } from "./span.js";
import { ticksOf } from "./ticks.js";

/** @import { Axis } from "./plot.js" */
/** @import { Tip } from "./tooltip.js" */
/** @typedef {{ value: number, colour: string }} Part */

/**
 * @typedef {object} ColumnOptions
 * @property {string} label
 * @property {number} height
 * @property {Part[][]} stacks From the bottom up.
 * @property {{ label: string, name: (index: number) => string, first?: number }} x `first` makes ticks round.
 * @property {Omit<Axis, "range">} y
 * @property {(index: number) => Tip} describe
 * @property {(index: number) => void} choose
 * @property {() => number | undefined} chosen
 * @property {boolean} [cutsOutliers] Keeps a few tall columns from flattening the rest.
 */

const FEWEST_COLUMNS = 8;
const USUAL_SHARE = 0.9;
const OUTLIER_FACTOR = 3;

/** @param {ColumnOptions} options */
export function columnChart({ label, height, stacks, x, y, describe, choose, chosen, cutsOutliers }) {
  const totals = stacks.map((parts) => parts.reduce((sum, part) => sum + part.value, 0));
  const last = stacks.length - 1;
  const span = new Span([-0.5, last + 0.5], FEWEST_COLUMNS);
  const indexAt = (/** @type {number} */ value) => clamp(Math.round(value), 0, last);
  const inView = () => span.shown.value.map(indexAt);
  let top = 1;
  span.shown.follow(() => {
    const [from, to] = inView();
    const values = totals.slice(from, to + 1);
    const usual = cutsOutliers
      ? Float64Array.from(values).sort()[Math.floor((values.length - 1) * USUAL_SHARE)]
      : 0;
    top = Math.min(largest(values), usual * OUTLIER_FACTOR || Infinity) * 1.06 || 1;
  });
  const ticks = () => {
    const [[from, to], first] = [span.shown.value, x.first ?? 0];
    const count = Math.max(3, plot.element.clientWidth / 80);
    return ticksOf("whole", [from + first, to + first], count).map((tick) => tick - first);
  };

  /** @type {Plot<number>} */
  const plot = new Plot({
    label,
    height,
    span,
    x: {
      label: x.label,
      range: () => span.shown.value,
      format: (at) => x.name(indexAt(at)),
      ticks,
      noGrid: true,
    },
    y: { ...y, range: () => [0, top] },
    paint(context) {
      const [from, to] = inView();
      const each = Math.max(1, Math.round(span.width / plot.width));
      for (let index = from; index <= to; index += each)
        paintColumn(context, index, Math.min(each, to + 1 - index));
      const marked = chosen();
      if (marked === undefined) return;
      const box = plot.band([marked - 0.5, marked + 0.5]);
      context.strokeStyle = resolved("var(--ink)");
      if (marked >= from && marked <= to) context.strokeRect(box.left, -1, box.width, box.height + 2);
    },
    items: {
      at: (left) => indexAt(plot.xAt(left)),
      step: (from, right) => (from === undefined && right <= 1 ? inView()[0] : indexAt((from ?? 0) + right)),
      outline: (index) => [plot.band([index - 0.5, index + 0.5], [0, Math.min(totals[index], top)])],
      extent: (index) => [index - 0.5, index + 0.5],
      describe,
      choose,
    },
  });

  /**
   * Columns that share a pixel show their mean, and their largest faintly.
   * @param {CanvasRenderingContext2D} context @param {number} first @param {number} count
   */
  function paintColumn(context, first, count) {
    const [from, to] = [plot.x(first - 0.5), plot.x(first + count - 0.5)];
    const gap = to - from > 4 ? Math.max((to - from) * 0.08, (to - from - 56) / 2) : 0;
    const snap = (/** @type {number} */ at) => Math.round(at * devicePixelRatio) / devicePixelRatio;
    const [left, width] = [snap(from + gap), snap(to - gap) - snap(from + gap)];
    const draw = (/** @type {number} */ low, /** @type {number} */ high) =>
      context.fillRect(left, plot.y(high), width, plot.y(low) - plot.y(high));
    const values = totals.slice(first, first + count);
    let reached = 0;
    for (const { value, colour } of stacks[first + values.indexOf(largest(values))]) {
      context.fillStyle = resolved(colour);
      context.globalAlpha = count > 1 ? 0.3 : 1;
      draw(reached, (reached += value));
    }
    context.globalAlpha = 1;
    if (count > 1) draw(0, values.reduce((sum, value) => sum + value) / count);
    if (reached <= top) return;
    context.fillStyle = resolved("var(--ink)");
    context.fill(new Path2D(`M${left + width / 2},0l4,6h-8z`));
  }
  /** For when another view has chosen a column. */
  const followChoice = () => {
    const index = chosen();
    plot.explorer.moveTo(index === -1 ? undefined : index);
    plot.redraw();
  };
  return Object.assign(plot, { followChoice });
}
