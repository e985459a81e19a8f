// Curves and scatter plots whose every point can be read.

import { legend } from "../ui/controls.js";
import { clamp, extremes } from "../ui/numbers.js";
import { resolved } from "../ui/theme.js";
import { Labels } from "./labels.js";
import { Plot } from "./plot.js";

/** @import { Box } from "./explore.js" */
/** @import { Axis, Line } from "./plot.js" */
/** @import { Interval } from "./span.js" */
/** @import { Tip } from "./tooltip.js" */

/**
 * @typedef {object} Point
 * @property {number} x
 * @property {number} y
 * @property {() => Tip} tip
 * @property {Interval} [error] Along y.
 * @property {number} [limit] The y that this point could reach, drawn as a tick.
 * @property {string} [label] Written beside the point where there is room.
 * @property {number} [radius] 0 hides the mark.
 * @property {() => boolean} [isFaint]
 * @property {() => void} [choose]
 */

/**
 * @typedef {object} Series
 * @property {string} name
 * @property {string} colour
 * @property {Point[]} points
 * @property {"solid" | "dashed"} [line]
 * @property {boolean} [leads] Drawn thicker, and over the others.
 */

/**
 * A limit or a threshold.
 * @typedef {object} Guide
 * @property {string} label
 * @property {[number, number]} from
 * @property {[number, number]} to
 * @property {boolean} [isLesser] Dashed, with its label below.
 */

/** @typedef {{ series: number, index: number }} PointId */
/** @typedef {Omit<Axis, "range"> & { range?: Interval }} PointAxis */

/** Shapes tell series apart without colour. page.css has the same ones for legends. */
const SHAPES = ["circle", "square", "triangle", "diamond"];
const REACH = 28;
const MOST_LABELLED = 400;

/**
 * @param {{ label: string, height?: number, x: PointAxis, y: PointAxis, series: Series[], guides?: () => Guide[] }} options
 */
export function pointChart({ label, height = 300, x, y, series: given, guides = () => [] }) {
  const series = given.map((each) => ({
    ...each,
    points: each.points.toSorted((one, other) => one.x - other.x),
  }));
  const all = series.flatMap((each) => each.points);
  const xRange =
    x.range ??
    paddedRange(
      all.map((point) => point.x),
      x,
    );
  const yRange =
    y.range ??
    paddedRange(
      all.flatMap((point) => [point.y, point.limit ?? point.y, ...(point.error ?? [])]),
      y,
    );
  const leadersLast = series.toSorted((one, other) => Number(one.leads ?? 0) - Number(other.leads ?? 0));
  const pointOf = (/** @type {PointId} */ id) => series[id.series].points[id.index];

  /** @type {Plot<PointId>} */
  const plot = new Plot({
    label,
    height,
    x: { ...x, range: () => xRange },
    y: { ...y, range: () => yRange },
    lines: leadersLast.filter((each) => each.line).map(lineOf),
    paint(context) {
      for (const guide of guides()) paintGuide(context, plot, guide);
      for (const each of leadersLast)
        paintMarks(context, plot, each, SHAPES[series.indexOf(each) % SHAPES.length]);
      paintLabels(context, plot, all, guides());
    },
    items: {
      at: (left, top) =>
        nearestPoint(series, (point) => Math.hypot(plot.x(point.x) - left, plot.y(point.y) - top)),
      step(from, right, down) {
        const filled = series.flatMap((each, index) => (each.points.length > 0 ? [index] : []));
        const next = filled[clamp(from ? filled.indexOf(from.series) + down : 0, 0, filled.length - 1)];
        if (next === undefined) return undefined;
        const index = from ? from.index + right : right > 1 ? right : 0;
        return { series: next, index: clamp(index, 0, series[next].points.length - 1) };
      },
      outline(id) {
        const { limit, ...point } = pointOf(id);
        const tick = limit && { left: plot.x(point.x) - 7, top: plot.y(limit), width: 14, height: 0 };
        return [around(plot, point, 7), ...(tick ? [tick] : [])];
      },
      describe: (id) => pointOf(id).tip(),
      choose: all.some((point) => point.choose) ? (id) => pointOf(id).choose?.() : undefined,
    },
  });
  const entries = series.map((each, index) => {
    const marked = each.points.some((point) => point.radius !== 0);
    return { ...each, shape: marked ? SHAPES[index % SHAPES.length] : each.line };
  });
  return { plot, key: legend(entries.filter((each) => each.points.length > 0)) };
}

/** From 0 on a linear axis. @param {number[]} values @param {PointAxis} axis @returns {Interval} */
export function paddedRange(values, axis) {
  const [low, high] = extremes(values);
  if (!axis.spacing?.startsWith("log")) return [Math.min(low, 0), high * 1.06 || 1];
  const margin = Math.max((high / low) ** 0.05, 1.25);
  return low > 0 ? [low / margin, high * margin] : [1, 10];
}

/** @param {Series} series @returns {Line} */
const lineOf = ({ colour, points, line, leads }) => ({
  colour,
  width: leads ? 3.5 : undefined,
  dash: line === "dashed" ? [5, 4] : undefined,
  xs: points.map((point) => point.x),
  ys: points.map((point) => point.y),
});

/** @param {Plot<PointId>} plot @param {Point} point @param {number} radius @returns {Box} */
const around = (plot, point, radius) => ({
  left: plot.x(point.x) - radius,
  top: plot.y(point.y) - radius,
  width: 2 * radius,
  height: 2 * radius,
});

/** @param {Series[]} series @param {(point: Point) => number} distance */
function nearestPoint(series, distance) {
  /** @type {PointId | undefined} */
  let nearest;
  let shortest = REACH;
  series.forEach((each, number) =>
    each.points.forEach((point, index) => {
      // Where curves meet, the pointer gets the one that is on top.
      const away = distance(point) - (each.leads ? 1 : 0);
      if (away < shortest) [nearest, shortest] = [{ series: number, index }, away];
    }),
  );
  return nearest;
}

/** @param {CanvasRenderingContext2D} context @param {Plot<PointId>} plot @param {Series} series @param {string} shape */
function paintMarks(context, plot, series, shape) {
  const colour = resolved(series.colour);
  for (const point of series.points) {
    const [x, y, radius] = [plot.x(point.x), plot.y(point.y), point.radius ?? 4];
    context.globalAlpha = point.isFaint?.() ? 0.15 : 1;
    if (point.error) {
      const [low, high] = point.error.map(plot.y);
      context.strokeStyle = colour;
      context.stroke(new Path2D(`M${x - 3},${low}h6m-3,0V${high}m-3,0h6`));
    }
    if (point.limit) {
      const [top, alpha] = [plot.y(point.limit), context.globalAlpha];
      context.strokeStyle = colour;
      context.stroke(new Path2D(`M${x - 5},${top}h10`));
      context.globalAlpha = alpha * 0.25;
      context.stroke(new Path2D(`M${x},${y}V${top}`));
      context.globalAlpha = alpha;
    }
    if (radius === 0) continue;
    const mark = markPath(shape, x, y, radius);
    [context.fillStyle, context.strokeStyle] = [colour, resolved("var(--surface)")];
    context.stroke(mark);
    context.fill(mark);
  }
  context.globalAlpha = 1;
}

/** @param {string} shape @param {number} x @param {number} y @param {number} radius */
function markPath(shape, x, y, radius) {
  const reach = radius * 1.25;
  if (shape === "triangle") return new Path2D(`M${x},${y - reach}l${reach},${1.8 * reach}h${-2 * reach}z`);
  if (shape === "diamond")
    return new Path2D(`M${x},${y - reach}L${x + reach},${y} ${x},${y + reach} ${x - reach},${y}z`);
  const path = new Path2D();
  const half = shape === "square" ? radius * 0.9 : radius;
  path.roundRect(x - half, y - half, 2 * half, 2 * half, shape === "square" ? 0 : half);
  return path;
}

/** @param {CanvasRenderingContext2D} context @param {Plot<PointId>} plot @param {Guide} guide */
function paintGuide(context, plot, { from, to, isLesser }) {
  context.strokeStyle = resolved("var(--ink)");
  context.setLineDash(isLesser ? [4, 3] : []);
  context.stroke(new Path2D(`M${plot.x(from[0])},${plot.y(from[1])}L${plot.x(to[0])},${plot.y(to[1])}`));
  context.setLineDash([]);
}

/** @param {CanvasRenderingContext2D} context @param {Plot<PointId>} plot @param {Point[]} all @param {Guide[]} guides */
function paintLabels(context, plot, all, guides) {
  const points = all.length > MOST_LABELLED ? [] : all;
  const labels = new Labels(
    context,
    plot,
    points.map((point) => around(plot, point, point.radius ?? 4)),
  );
  /** @param {number} x @param {number} y @returns {[number, number]} */
  const at = (x, y) => [plot.x(x), plot.y(y)];
  context.fillStyle = resolved("var(--ink)");
  for (const { label, from, to, isLesser = false } of guides)
    labels.along(label, at(...from), at(...to), isLesser);
  context.fillStyle = resolved("var(--muted)");
  for (const { label, x, y, radius = 4 } of points) if (label) labels.beside(label, at(x, y), radius + 4);
}
