// Curves and scatter plots whose every point can be read.

import { legend } from "../ui/controls.js";
import { visible } from "../ui/dom.js";
import { clamp, extremes } from "../ui/numbers.js";
import { resolved } from "../ui/theme.js";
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
 */

/** @typedef {{ label: string, from: [number, number], to: [number, number] }} Guide A limit or a threshold. */
/** @typedef {{ series: number, index: number }} PointId */
/** @typedef {Omit<Axis, "range"> & { range?: Interval }} PointAxis */

/** Shapes tell series apart without colour. page.css has the same ones for legends. */
const SHAPES = ["circle", "square", "triangle", "diamond"];
const REACH = 28;

/**
 * @param {{ label: string, height?: number, x: PointAxis, y: PointAxis, series: Series[], guides?: Guide[] }} options
 */
export function pointChart({ label, height = 300, x, y, series: given, guides = [] }) {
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
      all.flatMap((point) => [point.y, ...(point.error ?? [])]),
      y,
    );
  const pointOf = (/** @type {PointId} */ id) => series[id.series].points[id.index];

  /** @type {Plot<PointId>} */
  const plot = new Plot({
    label,
    height,
    x: { ...x, range: () => xRange },
    y: { ...y, range: () => yRange },
    lines: series.filter((each) => each.line).map(lineOf),
    paint(context) {
      const taken = guides.map((guide) => paintGuide(context, plot, guide));
      series.forEach((each, index) => paintMarks(context, plot, each, SHAPES[index % SHAPES.length]));
      paintLabels(context, plot, all, taken);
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
      outline: (id) => [around(plot, pointOf(id), 7)],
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
const lineOf = ({ colour, points, line }) => ({
  colour,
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
      if (distance(point) < shortest) [nearest, shortest] = [{ series: number, index }, distance(point)];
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

/**
 * Writes the label along the line, and gives the box that it takes.
 * @param {CanvasRenderingContext2D} context @param {Plot<PointId>} plot @param {Guide} guide @returns {Box}
 */
function paintGuide(context, plot, { label, from, to }) {
  const [x0, y0, x1, y1] = [plot.x(from[0]), plot.y(from[1]), plot.x(to[0]), plot.y(to[1])];
  context.save();
  context.strokeStyle = context.fillStyle = resolved("var(--ink)");
  context.stroke(new Path2D(`M${x0},${y0}L${x1},${y1}`));
  const { width } = context.measureText(label);
  const [angle, length] = [Math.atan2(y1 - y0, x1 - x0), Math.hypot(x1 - x0, y1 - y0)];
  // On a slope, the end is where the next line's label begins.
  const along = (length - width - 8) * (x0 !== x1 && y0 !== y1 ? 0.8 : 1);
  context.translate(x0, y0);
  context.rotate(angle);
  context.fillText(visible(label), along, x0 === x1 && x0 < 16 ? 9 : -8);
  context.restore();
  const [left, top] = [x0 + along * Math.cos(angle), y0 + (along + width) * Math.sin(angle) - 16];
  return { left, top, width: width * Math.cos(angle), height: 16 - width * Math.sin(angle) };
}

/** @param {CanvasRenderingContext2D} context @param {Plot<PointId>} plot @param {Point[]} points @param {Box[]} taken */
function paintLabels(context, plot, points, taken) {
  const MOST_POINTS = 400;
  if (points.length > MOST_POINTS) return;
  taken.push(...points.map((point) => around(plot, point, point.radius ?? 4)));
  const isFree = (/** @type {Box} */ box) =>
    box.left >= 0 &&
    box.left + box.width <= plot.width &&
    taken.every(
      (other) =>
        box.left >= other.left + other.width ||
        other.left >= box.left + box.width ||
        box.top >= other.top + other.height ||
        other.top >= box.top + box.height,
    );
  context.fillStyle = resolved("var(--muted)");
  for (const point of points) {
    if (!point.label) continue;
    const text = visible(point.label);
    const [width, gap] = [context.measureText(text).width, (point.radius ?? 4) + 4];
    const place = (/** @type {number} */ shift) => ({
      left: plot.x(point.x) + shift,
      top: plot.y(point.y) - 6,
      width,
      height: 12,
    });
    const box = [gap, -gap - width].map(place).find(isFree);
    if (!box) continue;
    taken.push(box);
    context.fillText(text, box.left, box.top + 6);
  }
}
