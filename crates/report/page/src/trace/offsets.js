// File offset against time: over the whole run, and within one step.

import { Plot } from "../charts/plot.js";
import { Span } from "../charts/span.js";
import { familyLegend } from "../model/families.js";
import { extentOf } from "../model/layout.js";
import { legend } from "../ui/controls.js";
import { figure, fill, h } from "../ui/dom.js";
import { bytes, nanoseconds, percent, whole } from "../ui/format.js";
import { clamp, extremes, lastAtMost } from "../ui/numbers.js";
import { columns, footnote, panel, section } from "../ui/shell.js";
import { resolved } from "../ui/theme.js";
import { operatorPlot } from "./lanes.js";
import { eachRead } from "./reads.js";
import { stepName } from "./run.js";

/** @import { Axis } from "../charts/plot.js" */
/** @import { Interval } from "../charts/span.js" */
/** @import { Step } from "./data.js" */
/** @import { StepOperators } from "./operators.js" */
/** @import { Run } from "./run.js" */
/** @typedef {{ index: number, position: number }} Spot A step in order of time, and a place in the file. */

const OFFSETS_HEIGHT = 360;
const READ_KEY = { name: "Read", colour: "var(--series-1)" };
const MISSED_KEY = { name: "Missed", colour: "var(--series-4)" };
const ROWS_BY_KEYBOARD = 100;

/** @param {Run} run @param {StepOperators} operators */
export function offsetsSection(run, operators) {
  /** @type {Axis} */
  const y = {
    label: "File offset",
    range: () => [0, run.layout.length],
    format: bytes,
    downwards: true,
  };
  const sequential = run.phases[0].file_order.sequential_share;
  return section(
    "offsets",
    "Access order",
    sequential !== null && [figure(sequential, percent), " of accesses begin where the one before ended."],
    columns(offsetsOverRun(run, { ...y, noGrid: true }), offsetsInStep(run, operators, y)),
  );
}

/** @param {Run} run @param {Axis} y */
function offsetsOverRun(run, y) {
  const { layout } = run;
  const steps = run.steps.toSorted((one, other) => one.time_ns - other.time_ns);
  const { stride } = run.details.steps;
  /** A kept step also stands for those left out after it. @param {Step} step @returns {Interval} */
  const lifeOf = (step) => [step.time_ns, step.time_ns + Math.max(step.duration_ns, 1) * stride];
  const span = new Span([steps[0].time_ns, extremes(steps.map((step) => lifeOf(step)[1]))[1]], 1e6);
  const indexAt = (/** @type {number} */ time) =>
    Math.max(
      0,
      lastAtMost(steps, time, (step) => step.time_ns),
    );
  const picture = h("canvas");
  let pictureOf = "";

  /** Each column of pixels shows the step that ran then. @param {number} width @param {number} height */
  function paintPicture(width, height) {
    Object.assign(picture, { width, height });
    const image = new ImageData(width, height);
    const colours = [READ_KEY, MISSED_KEY].map(({ colour }) =>
      (resolved(colour).match(/\d+/g) ?? []).map(Number),
    );
    let [shown, column] = [-1, new Uint8ClampedArray()];
    for (let x = 0; x < width; x++) {
      const index = indexAt(plot.xAt(x + 1));
      if (lifeOf(steps[index])[1] < plot.xAt(x - 1)) continue;
      if (index !== shown) [shown, column] = [index, columnOfPixels(run, steps[index], height, colours)];
      for (let row = 0; row < height; row++) {
        for (let part = 0; part < 4; part++)
          image.data[4 * (row * width + x) + part] = column[4 * row + part];
      }
    }
    picture.getContext("2d")?.putImageData(image, 0, 0);
  }

  /** @type {Plot<Spot>} */
  const plot = new Plot({
    label: "File offset against time",
    height: OFFSETS_HEIGHT,
    span,
    x: {
      label: "Time since the command started",
      range: () => span.shown.value,
      format: nanoseconds,
      noGrid: true,
    },
    y,
    paint(context) {
      const [width, height] = [Math.ceil(plot.width), Math.ceil(plot.height)];
      const wanted = [width, height, span.shown.value, resolved(READ_KEY.colour)].join();
      if (wanted !== pictureOf && width > 0) paintPicture(width, height);
      pictureOf = wanted;
      context.drawImage(picture, 0, 0);
      context.strokeStyle = resolved("var(--ink)");
      const selected = extremes(run.selection.pieces(layout.inFileOrder).flatMap(extentOf));
      const boxes = [
        selected[1] > 0 && plot.band(span.all, selected),
        run.scope.value === 1 && plot.band(lifeOf(run.step)),
      ];
      for (const box of boxes) if (box) context.strokeRect(box.left, box.top, box.width, box.height);
    },
    items: {
      at: (left, top) => ({ index: indexAt(plot.xAt(left)), position: plot.yAt(top) }),
      step: (from = { index: -1, position: 0 }, right, down) => ({
        index: clamp(from.index + right, 0, steps.length - 1),
        position: clamp(from.position + (down * layout.length) / ROWS_BY_KEYBOARD, 0, layout.length),
      }),
      outline: ({ index, position }) => [plot.band(lifeOf(steps[index]), [position, position])],
      extent: ({ index }) => lifeOf(steps[index]),
      describe: ({ index, position }) => ({
        title: stepName(steps[index]),
        rows: [
          ["Started at", figure(steps[index].time_ns, nanoseconds)],
          ["Offset", figure(Math.floor(position), bytes)],
          ["Tensor", layout.near(position)?.tensor.name],
        ],
      }),
      choose({ index, position }) {
        const tensor = layout.near(position)?.tensor;
        run.choose(run.indexOf(steps[index].step));
        if (tensor) run.selection.togglePiece({ tensor });
      },
    },
  });
  for (const signal of [run.selection, run.chosen, run.scope]) signal.listen(() => plot.redraw());
  const key = legend(run.summary.missed_bytes ? [READ_KEY, MISSED_KEY] : [READ_KEY]);
  const kept = Math.max(stride, run.details.reads_stride);
  return panel(
    ["Over the run", plot.explorer.zoomButtons()],
    plot.element,
    key,
    footnote(
      "The stronger the colour, the more of that stretch of the file the step read.",
      kept > 1 && ` The page keeps one step in ${whole(kept)}.`,
    ),
  );
}

/** @param {Run} run @param {Step} step @param {number} height @param {number[][]} colours Of reads and misses. */
function columnOfPixels(run, step, height, colours) {
  const reads = run.log.of(run.readsNear(step).step);
  const scale = height / run.layout.length;
  const [read, missed] = [new Float32Array(height), new Float32Array(height)];
  /** @param {Float32Array} cover @param {number} id @param {number} [expert] @param {number} [count] */
  function add(cover, id, expert, count) {
    const { start, size, experts } = run.layout.tensors[id];
    const length = expert === undefined ? size : size / (experts ?? 1);
    const from = (start + length * (expert ?? 0)) * scale;
    const [to, share] = [from + length * scale, count === undefined ? 1 : Math.min(count / length, 1)];
    for (let row = Math.floor(from); row < to; row++)
      cover[row] += share * (Math.min(to, row + 1) - Math.max(from, row));
  }
  if (reads) eachRead(reads, (id, expert, count) => add(read, id, expert, count));
  for (const miss of reads?.misses ?? []) add(missed, miss.tensor, miss.expert, miss.bytes);
  const pixels = new Uint8ClampedArray(4 * height);
  for (let row = 0; row < height; row++) {
    const share = Math.max(read[row], missed[row]);
    const mix = Math.sqrt(missed[row] / (share || 1));
    for (let part = 0; part < 3; part++)
      pixels[4 * row + part] = colours[0][part] * (1 - mix) + colours[1][part] * mix;
    pixels[4 * row + 3] = 255 * share;
  }
  return pixels;
}

/** @param {Run} run @param {StepOperators} operators @param {Axis} y */
function offsetsInStep(run, operators, y) {
  const plot = operatorPlot(run, operators, {
    label: "File offset against time in the step",
    height: OFFSETS_HEIGHT,
    y,
    heights() {
      const reads = run.log.of(operators.shown.value.step.step);
      const chosen = new Map(
        reads?.pattern.routed.flatMap((ids, router) => ids.map((id) => [id, reads.routing[router].experts])),
      );
      return ({ sources }) =>
        sources.flatMap(({ tensor, bytes: size }) => {
          if (!tensor) return [];
          const slices = chosen.get(tensor.id)?.map((expert) => extentOf({ tensor, expert }));
          return (
            slices ?? [/** @type {Interval} */ ([tensor.start, tensor.start + Math.min(size, tensor.size)])]
          );
        });
    },
  });
  const [key, which] = [h("div"), footnote()];
  run.chosen.follow(() => {
    const { step, all } = operators.shown.value;
    const weighted = all.filter((operator) => operator.weightBytes > 0);
    const untimed = weighted.some((operator) => operator.time === null);
    fill(key, familyLegend(weighted.map((operator) => operator.label.component)));
    fill(
      which,
      `${run.standIn(step, run.details.timelines.stride)}.`,
      untimed && " Operators whose time was not measured are left out.",
    );
  });
  return panel(["Within one step", plot.explorer.zoomButtons()], plot.element, key, which);
}
