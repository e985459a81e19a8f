// The operators of the chosen step, or of the nearest one that the page keeps.

import { shapeOf } from "../model/layout.js";
import { figure } from "../ui/dom.js";
import { bandwidth, bytes, nanoseconds } from "../ui/format.js";
import { Signal } from "../ui/signal.js";

/** @import { Tip, TipRow } from "../charts/tooltip.js" */
/** @import { Tensor } from "../model/layout.js" */
/** @import { Label, Operand, Step } from "./data.js" */
/** @import { Run } from "./run.js" */

/** @typedef {{ name: string, shape: string, bytes: number, role: string, tensor: Tensor | undefined }} Source */

/**
 * @typedef {object} OperatorRun
 * @property {number} index In running order.
 * @property {Label} label
 * @property {Source} result
 * @property {Source[]} sources
 * @property {number} start
 * @property {number | null} time
 * @property {number} weightBytes
 * @property {number} kvBytes
 */

/** @type {Record<string, string | undefined>} */
const WEIGHT_PLACES = {
  mapped: "weight, mapped",
  copied: "weight, copied",
  device: "weight, on the GPU",
  uploaded: "weight, uploaded",
  unknown: "weight",
};
const MOST_SOURCES = 6;

export class StepOperators {
  #run;
  /** @type {Signal<{ step: Step, all: OperatorRun[] }>} */
  shown;
  /** The one whose sources are listed. @type {Signal<OperatorRun | undefined>} */
  chosen = new Signal(/** @type {OperatorRun | undefined} */ (undefined));

  /** @param {Run} run */
  constructor(run) {
    this.#run = run;
    this.shown = new Signal(this.#load());
    run.chosen.listen(
      () => run.timelineNear(run.step) === this.shown.value.step || this.shown.set(this.#load()),
    );
    this.shown.follow(() => this.#chooseSlowest());
    run.selection.listen(
      () => (this.chosen.value && this.isSelected(this.chosen.value)) || this.#chooseSlowest(),
    );
  }

  /** Whether it reads the selected tensor, or lies in the selected layer. @param {OperatorRun} operator */
  isSelected({ sources, label }) {
    const { selection } = this.#run;
    const { tensor } = selection.value;
    return tensor ? sources.some((source) => source.tensor === tensor) : selection.isLayer(label.layer);
  }

  /** Lists its sources, and selects its weight or else its layer. @param {OperatorRun} operator */
  choose(operator) {
    const tensor = operator.sources.find((source) => source.tensor)?.tensor;
    this.chosen.set(operator);
    this.#run.selection.set(tensor ? { layer: tensor.layer, tensor } : { layer: operator.label.layer });
  }

  #chooseSlowest() {
    const { all } = this.shown.value;
    const selected = all.filter((operator) => this.isSelected(operator));
    const candidates = selected.length > 0 ? selected : all;
    this.chosen.set(
      candidates.reduce((one, other) => ((other.time ?? 0) > (one.time ?? 0) ? other : one), candidates[0]),
    );
  }

  #load() {
    const run = this.#run;
    const step = run.timelineNear(run.step);
    const { labels, operands, operators, steps } = run.details.timelines;
    const timeline = steps.find((each) => each.step === step.step);
    /** @param {Operand} operand @returns {Source} */
    const sourceOf = ([name, type, dims, size, role, tensor]) => ({
      name,
      shape: dims.some((length) => length > 0) ? `${type} ${shapeOf(dims)}` : type,
      bytes: size,
      role: WEIGHT_PLACES[role] ?? role,
      tensor: tensor === null ? undefined : run.layout.tensors[tensor],
    });
    const all = timeline?.operators.map((id, index) => {
      const [label, result, sources] = operators[id];
      return {
        index,
        label: labels[label],
        result: sourceOf(operands[result]),
        sources: sources.map((source) => sourceOf(operands[source])),
        start: timeline.start_ns[index],
        time: timeline.time_ns[index],
        weightBytes: timeline.weight_bytes[index],
        kvBytes: timeline.kv_bytes[index],
      };
    });
    return { step, all: all ?? [] };
  }
}

/** @param {OperatorRun} operator @returns {TipRow[]} */
export const operatorFacts = ({ label, time, weightBytes, kvBytes, result }) => [
  ["Time", [figure(time, nanoseconds, "not measured"), ` on ${label.backend}`]],
  ["Result", result.shape],
  weightBytes > 0 && ["Weights read", figure(weightBytes, bytes)],
  kvBytes > 0 && ["KV cache", figure(kvBytes, bytes)],
  Boolean(time) &&
    weightBytes + kvBytes > 0 && [
      "Bandwidth",
      figure(((weightBytes + kvBytes) * 1e9) / (time ?? 1), bandwidth),
    ],
];

/** @param {OperatorRun} operator */
export const operatorName = ({ label, result }) => `${label.op} ${result.name}`;

/** @param {OperatorRun} operator @returns {Tip} */
export function operatorTip(operator) {
  /** @type {TipRow[]} */
  const sources = operator.sources
    .slice(0, MOST_SOURCES)
    .map((source, index) => [`Source ${index}`, `${source.name} ${source.shape}`]);
  return { title: operatorName(operator), rows: [...operatorFacts(operator), ...sources] };
}
