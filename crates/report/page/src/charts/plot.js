// A uPlot chart in the pages' style, which follows the theme and its container's width.

import { h } from "../ui/dom.js";
import { fine } from "../ui/format.js";
import { clamp, largest } from "../ui/numbers.js";
import { canvasFont, isDark, resolved } from "../ui/theme.js";
import { Explorer } from "./explore.js";
import { ticksOf } from "./ticks.js";

/** @import { Format } from "../ui/format.js" */
/** @import { Box, Items } from "./explore.js" */
/** @import { Interval, Span } from "./span.js" */
/** @import { Spacing } from "./ticks.js" */

/**
 * @typedef {object} Axis
 * @property {string | (() => string)} label
 * @property {() => Interval} range
 * @property {Format} format
 * @property {Spacing} [spacing]
 * @property {() => number[]} [ticks] In place of round values.
 * @property {boolean} [downwards]
 * @property {boolean} [noGrid]
 */

/** @typedef {{ colour: string, dash?: number[], xs: number[], ys: (number | null)[], width?: number }} Line */

/**
 * @template Item
 * @typedef {object} PlotOptions
 * @property {string} label For screen readers.
 * @property {number} height
 * @property {Axis} x
 * @property {Axis} y
 * @property {Span} [span] Makes x zoom. Its range must then be the span's.
 * @property {Line[]} [lines] With ascending xs.
 * @property {(context: CanvasRenderingContext2D) => void} [paint] In the plot's CSS pixels.
 * @property {Items<Item>} items
 */

const TICK_SPACE = { x: 90, y: 44 };

/** @template Item */
export class Plot {
  element = h("div", { class: "plot" });
  #area = h("div");
  #options;
  /** @type {uPlot | undefined} */
  #chart;
  width = 1;
  height = 1;

  /** @param {PlotOptions<Item>} options */
  constructor(options) {
    this.#options = options;
    const { span } = options;
    const zoom = span && {
      span,
      valueAt: (/** @type {number} */ x) => this.xAt(clamp(x, 0, this.width)),
      boxes: (/** @type {Interval} */ interval) => [this.band(interval)],
    };
    this.explorer = new Explorer(this.#area, options.label, options.items, zoom);
    this.element.style.height = `${options.height}px`;
    new ResizeObserver(() => this.#fit()).observe(this.element);
    isDark.listen(() => this.redraw());
    span?.shown.listen(() => this.redraw());
  }

  /** @param {number} value */
  x = (value) => this.#chart?.valToPos(value, "x") ?? 0;
  /** @param {number} value */
  y = (value) => this.#chart?.valToPos(value, "y") ?? 0;
  /** @param {number} position */
  xAt = (position) => this.#chart?.posToVal(position, "x") ?? 0;
  /** @param {number} position */
  yAt = (position) => this.#chart?.posToVal(position, "y") ?? 0;

  /** @param {Interval} across @param {Interval} [up] The whole height by default. @returns {Box} */
  band(across, up) {
    const [left, right] = across.map((value) => clamp(this.x(value), 0, this.width));
    const [one, other] = up ? up.map(this.y) : [0, this.height];
    return { left, top: Math.min(one, other), width: right - left, height: Math.abs(other - one) };
  }

  redraw() {
    const chart = this.#chart;
    chart?.batch(() => {
      for (const key of /** @type {const} */ (["x", "y"])) {
        const [min, max] = this.#options[key].range();
        chart.setScale(key, { min, max });
      }
      chart.redraw(false, true);
    });
  }

  #fit() {
    const size = { width: this.element.clientWidth, height: this.#options.height };
    if (size.width === 0) return;
    if (this.#chart) return this.#chart.setSize(size);
    const { x, y, lines = [] } = this.#options;
    const tables = lines.map((line) => /** @type {uPlot.AlignedData} */ ([line.xs, line.ys]));
    const data = tables.length > 0 ? uPlot.join(tables) : [x.range(), [null, null]];
    /** @type {uPlot.Options} */
    const options = {
      ...size,
      padding: [10, 24, 0, 0],
      cursor: { show: false },
      legend: { show: false },
      scales: { x: uplotScale(x), y: uplotScale(y) },
      axes: [uplotAxis(x, "x"), uplotAxis(y, "y")],
      series: [{}, ...(lines.length > 0 ? lines.map(uplotSeries) : [{}])],
      hooks: { draw: [(chart) => this.#paint(chart)] },
    };
    this.#chart = new uPlot(options, /** @type {uPlot.AlignedData} */ (data), this.element);
    this.#chart.over.append(this.#area);
  }

  /** @param {uPlot} chart */
  #paint({ ctx: context, bbox }) {
    const ratio = uPlot.pxRatio;
    [this.width, this.height] = [bbox.width / ratio, bbox.height / ratio];
    context.save();
    context.setTransform(ratio, 0, 0, ratio, bbox.left, bbox.top);
    context.beginPath();
    context.rect(0, 0, this.width, this.height);
    context.clip();
    context.setLineDash([]);
    Object.assign(context, { font: canvasFont(11), textAlign: "left", textBaseline: "middle", lineWidth: 1 });
    this.#options.paint?.(context);
    context.restore();
  }
}

const RULER = h("canvas").getContext("2d");

/** Of a tick's label. @param {string} text */
function textWidth(text) {
  if (RULER) RULER.font = canvasFont(11);
  return Math.ceil(RULER?.measureText(text).width ?? 0);
}

/** @param {Axis} axis @returns {uPlot.Scale} */
function uplotScale(axis) {
  const distr = axis.spacing?.startsWith("log") ? 3 : 1;
  return { time: false, distr, dir: axis.downwards ? -1 : 1, range: () => axis.range() };
}

/** @param {Line} line @returns {uPlot.Series} */
function uplotSeries({ colour, dash, width = 2 }) {
  const scaledDash = dash?.map((length) => length * uPlot.pxRatio);
  return { stroke: () => resolved(colour), dash: scaledDash, width, spanGaps: true, points: { show: false } };
}

/** @param {Axis} axis @param {"x" | "y"} key @returns {uPlot.Axis} */
function uplotAxis(axis, key) {
  const line = { stroke: () => resolved("var(--grid)"), width: 1 };
  return {
    label: axis.label,
    labelSize: 20,
    labelFont: canvasFont(),
    font: canvasFont(11),
    stroke: () => resolved("var(--muted)"),
    grid: { ...line, show: !axis.noGrid },
    ticks: { ...line, size: 4 },
    gap: 4,
    size: (_, texts) => (key === "x" ? 26 : Math.max(40, 14 + largest((texts ?? []).map(textWidth)))),
    splits: (chart, _, low, high) => {
      const length = (key === "x" ? chart.bbox.width : chart.bbox.height) / uPlot.pxRatio;
      const count = Math.max(3, length / TICK_SPACE[key]);
      return axis.ticks?.() ?? ticksOf(axis.spacing ?? "decimal", [low, high], count);
    },
    filter: (_, ticks) => ticks,
    values: (_, ticks) => ticks.map((tick) => (tick === 0 && !axis.ticks ? "0" : axis.format(tick, fine))),
  };
}
