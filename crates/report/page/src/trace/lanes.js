// One step's operators along time. The timeline and the plot of offsets both draw them as boxes.

import { Plot } from "../charts/plot.js";
import { Span } from "../charts/span.js";
import { familyOf } from "../model/families.js";
import { nanoseconds } from "../ui/format.js";
import { clamp, largest } from "../ui/numbers.js";
import { resolved } from "../ui/theme.js";
import { operatorTip } from "./operators.js";

/** @import { Box } from "../charts/explore.js" */
/** @import { Axis } from "../charts/plot.js" */
/** @import { Interval } from "../charts/span.js" */
/** @import { OperatorRun, StepOperators } from "./operators.js" */
/** @import { Run } from "./run.js" */

const SHORTEST_SPAN_NS = 1000;
const THINNEST_BOX = 1.5;
const POINTER_REACH = 16;

/**
 * @param {Run} run
 * @param {StepOperators} operators
 * @param {{ label: string, height: number, y: Axis, heights: () => (operator: OperatorRun) => Interval[] }} options
 * `heights` is called for each step, and gives the stretches of y that an operator covers.
 */
export function operatorPlot(run, operators, { label, height, y, heights }) {
  const span = new Span([0, 1], SHORTEST_SPAN_NS);
  /** @type {{ operator: OperatorRun, across: Interval, up: Interval[] }[]} */
  let marks = [];
  const boxesOf = (/** @type {(typeof marks)[number]} */ { across, up }) => {
    const inView = across[1] >= span.shown.value[0] && across[0] <= span.shown.value[1];
    return inView ? up.map((interval) => atLeastThin(plot.band(across, interval))) : [];
  };

  /** @type {Plot<number>} */
  const plot = new Plot({
    label,
    height,
    span,
    x: { label: "Time in the step", range: () => span.shown.value, format: nanoseconds },
    y,
    paint(context) {
      for (const mark of marks) {
        context.globalAlpha = run.selection.isEmpty || operators.isSelected(mark.operator) ? 1 : 0.25;
        context.fillStyle = resolved(familyOf(mark.operator.label.component).colour);
        for (const box of boxesOf(mark)) context.fillRect(box.left, box.top, box.width, box.height);
      }
      const chosen = marks.find((mark) => mark.operator === operators.chosen.value);
      Object.assign(context, { globalAlpha: 1, strokeStyle: resolved("var(--ink)") });
      for (const box of chosen ? boxesOf(chosen) : [])
        context.strokeRect(box.left, box.top, box.width, box.height);
    },
    items: {
      at(left, top) {
        const distances = marks.map((mark) =>
          Math.min(...boxesOf(mark).map((box) => distanceTo(box, left, top))),
        );
        const nearest = distances.reduce(
          (best, distance, index) => (distance < distances[best] ? index : best),
          0,
        );
        return distances[nearest] < POINTER_REACH ? nearest : undefined;
      },
      step: (from, right) =>
        marks.length > 0 ? clamp((from ?? -1) + right, 0, marks.length - 1) : undefined,
      outline: (index) => boxesOf(marks[index]),
      extent: (index) => marks[index].across,
      describe: (index) => operatorTip(marks[index].operator),
      choose: (index) => operators.choose(marks[index].operator),
    },
  });
  operators.shown.follow(() => {
    const heightsOf = heights();
    marks = operators.shown.value.all
      .filter((operator) => operator.time !== null)
      .map((operator) => ({
        operator,
        across: /** @type {Interval} */ ([operator.start, operator.start + (operator.time ?? 0)]),
        up: heightsOf(operator),
      }))
      .filter((mark) => mark.up.length > 0);
    plot.explorer.forget();
    span.reset([
      0,
      Math.max(operators.shown.value.step.duration_ns, largest(marks.map((mark) => mark.across[1])), 1),
    ]);
  });
  for (const signal of [run.selection, operators.chosen]) signal.listen(() => plot.redraw());
  operators.chosen.listen(() => {
    const index = marks.findIndex((mark) => mark.operator === operators.chosen.value);
    if (index >= 0 && !run.selection.isEmpty) plot.explorer.moveTo(index);
  });
  return plot;
}

/** @param {Box} box @returns {Box} */
const atLeastThin = (box) => ({
  ...box,
  width: Math.max(box.width, THINNEST_BOX),
  height: Math.max(box.height, THINNEST_BOX),
});

/** @param {Box} box @param {number} x @param {number} y */
const distanceTo = ({ left, top, width, height }, x, y) =>
  Math.hypot(x - clamp(x, left, left + width), y - clamp(y, top, top + height));
