// The file map, coloured by how much of each part was read, or came from disk.

import { extentOf } from "../model/layout.js";
import { FileMap } from "../model/map.js";
import { chooser, heatLegend, legend, toolbar } from "../ui/controls.js";
import { figure, fill, h } from "../ui/dom.js";
import { bytes, counted, factor, percent, whole } from "../ui/format.js";
import { largest } from "../ui/numbers.js";
import { section } from "../ui/shell.js";
import { Signal } from "../ui/signal.js";
import { heatColour, resolved } from "../ui/theme.js";
import { eachRead } from "./reads.js";

/** @import { TipRow } from "../charts/tooltip.js" */
/** @import { Piece, Tensor } from "../model/layout.js" */
/** @import { Reads } from "./reads.js" */
/** @import { Run } from "./run.js" */

/**
 * @typedef {object} Measure
 * @property {string} lead
 * @property {(tensor: Tensor, expert?: number) => number} bytes
 * @property {number} full How many times a piece's size gives the hottest colour.
 * @property {[none: string, low: string, high: string]} legend
 * @property {(tensor: Tensor) => boolean} [isUnseen]
 */

/** @param {Tensor} tensor @param {number} [expert] */
function sizeOf(tensor, expert) {
  const [from, to] = extentOf({ tensor, expert });
  return to - from;
}

/** Bytes by tensor and by slice. Those that name no slice are spread over the tensor. */
class ByteCounts {
  /** @type {Map<number, { all: number, spread: number, slices: number[] }>} */
  #tensors = new Map();

  /** @param {number} tensor @param {number | undefined} expert @param {number} count */
  add(tensor, expert, count, spreads = true) {
    const counts = this.#tensors.get(tensor) ?? { all: 0, spread: 0, slices: [] };
    this.#tensors.set(tensor, counts);
    counts.all += count;
    if (expert === undefined) counts.spread += spreads ? count : 0;
    else counts.slices[expert] = (counts.slices[expert] ?? 0) + count;
  }

  /** @param {Tensor} tensor @param {number} [expert] */
  of = (tensor, expert) => {
    const counts = this.#tensors.get(tensor.id);
    if (!counts || expert === undefined) return counts?.all ?? 0;
    return (counts.slices[expert] ?? 0) + counts.spread / (tensor.experts ?? 1);
  };
}

/** @param {Run} run @returns {Measure[]} Reads, then disk. */
function wholeRunMeasures({ layout, summary, details, stepCount }) {
  const [read, missed] = [new ByteCounts(), new ByteCounts()];
  let mostLoads = 1;
  for (const tensor of layout.inFileOrder) {
    const [use, slices, sliceSize] = [
      summary.tensors[tensor.id],
      details.slices[tensor.id],
      sizeOf(tensor, 0),
    ];
    slices?.accesses.forEach((count, expert) => read.add(tensor.id, expert, count * sliceSize));
    slices?.disk_bytes.forEach((count, expert) => missed.add(tensor.id, expert, count));
    // Where routing was not seen, some slices were read, but nobody knows which.
    read.add(tensor.id, undefined, use.bytes_read - read.of(tensor), false);
    missed.add(tensor.id, undefined, use.disk_bytes - missed.of(tensor));
    mostLoads = Math.max(
      mostLoads,
      use.disk_bytes / tensor.size,
      largest(slices?.disk_bytes ?? []) / sliceSize,
    );
  }
  return [
    {
      lead: `How often each part of the file was read in ${counted(stepCount, "step")}, on a square-root scale.`,
      bytes: read.of,
      full: stepCount,
      legend: ["never read", "rarely", "in every step"],
      isUnseen: (tensor) => summary.tensors[tensor.id].partial,
    },
    {
      lead: "How often each part of the file came into memory during the counted steps, on a square-root scale.",
      bytes: missed.of,
      full: mostLoads,
      legend: ["never", "0", factor(mostLoads)],
    },
  ];
}

/** @param {Run} run @returns {Measure[]} Reads, then disk. */
function stepMeasures(run) {
  const step = run.readsNear(run.step);
  const reads = /** @type {Reads} */ (run.log.of(step.step));
  const [read, missed] = [new ByteCounts(), new ByteCounts()];
  eachRead(reads, (id, expert, count) =>
    read.add(id, expert, count ?? sizeOf(run.layout.tensors[id], expert)),
  );
  for (const miss of reads.misses) missed.add(miss.tensor, miss.expert, miss.bytes);
  const unseen = new Set(reads.pattern.routed.filter((_, router) => !reads.routing[router].complete).flat());
  const isUnseen = (/** @type {Tensor} */ tensor) =>
    unseen.has(tensor.id) || (reads.routing.length === 0 && run.summary.tensors[tensor.id].partial);
  const lead = `${run.standIn(step, run.details.reads_stride)}.`;
  return [
    { lead, bytes: read.of, full: 1, legend: ["not read", "a little", "all of it"], isUnseen },
    { lead, bytes: missed.of, full: 1, legend: ["not missed", "a little", "all of it"] },
  ];
}

/** @param {Run} run */
export function heatSection(run) {
  const totals = wholeRunMeasures(run);
  const kind = new Signal(0);
  let measures = totals;
  const shown = () => measures[kind.value];

  /** @param {Piece} piece @returns {TipRow[]} */
  function facts({ tensor, expert }) {
    const [read, missed] = measures.map((measure) => measure.bytes(tensor, expert));
    const atLeast = measures[0].isUnseen?.(tensor) && "at least ";
    const isTotal = measures === totals;
    const accesses =
      expert === undefined ? run.summary.tensors[tensor.id].accesses : read / sizeOf(tensor, expert);
    return [
      [isTotal ? "Read" : "Read in this step", [atLeast, figure(read, bytes)]],
      isTotal && ["Accesses", [atLeast, figure(accesses, whole)]],
      isTotal && [
        "Share read per step",
        [atLeast, figure(read / sizeOf(tensor, expert) / run.stepCount, percent)],
      ],
      run.summary.missed_bytes !== null && ["Missed", figure(missed, bytes)],
    ];
  }
  const map = new FileMap(
    run.layout,
    run.selection,
    {
      heat: (tensor, expert) => shown().bytes(tensor, expert) / sizeOf(tensor, expert) / shown().full,
      colour: (tensor, heat) =>
        heat === 0 && shown().isUnseen?.(tensor) ? resolved("var(--unknown)") : heatColour(Math.sqrt(heat)),
    },
    facts,
  );

  const [lead, key] = [h("span"), h("div", { class: "toolbar" })];
  const unseenKey = legend([{ name: "routing not seen", colour: "var(--unknown)" }]);
  const update = () => {
    measures = run.scope.value === 0 ? totals : stepMeasures(run);
    const { isUnseen } = shown();
    fill(lead, shown().lead);
    fill(key, heatLegend(...shown().legend), isUnseen && run.layout.tensors.some(isUnseen) && unseenKey);
    map.redraw();
  };
  run.scope.follow(update);
  kind.listen(update);
  run.chosen.listen(() => run.scope.value === 0 || update());
  const kinds = run.summary.missed_bytes ? ["Reads", "Misses"] : ["Reads"];
  return section(
    "map",
    "Heat map",
    lead,
    toolbar(chooser("Colour by", kinds, kind), key, map.explorer.zoomButtons()),
    map.element,
  );
}
