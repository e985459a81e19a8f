// The page of `diff` for two models.

import { waterfall } from "../charts/waterfall.js";
import { shapeOf } from "../model/layout.js";
import { chooser, toolbar } from "../ui/controls.js";
import { pageData, unpackJson } from "../ui/data.js";
import { figure, fill, h } from "../ui/dom.js";
import { bytes, counted, percent, quantity, rounded, signed, whole } from "../ui/format.js";
import { notices, section, showPage, tile, tiles } from "../ui/shell.js";
import { Signal } from "../ui/signal.js";
import { Table } from "../ui/table.js";

/** @import { Inspection } from "../model/data.js" */
/** @import { Column } from "../ui/table.js" */
/** @typedef {{ name: string, sides: ({ type: string, dims: number[], size_bytes: number } | null)[] }} TensorChange */

const SPLITS = /** @type {const} */ ([
  { title: "Component", key: "components" },
  { title: "Type", key: "types" },
]);

/** @param {Inspection[]} summaries */
function sizesSection(summaries) {
  const [split, holder] = [new Signal(0), h("div", { class: "stack" })];
  split.follow(() => fill(holder, sizeWaterfall(summaries, SPLITS[split.value])));
  const titles = SPLITS.map(({ title }) => title);
  return section("sizes", "Sizes", undefined, toolbar(chooser("Split by", titles, split)), holder);
}

/** @param {Inspection[]} summaries @param {(typeof SPLITS)[number]} split */
function sizeWaterfall([a, b], { title, key }) {
  const changes = new Map(a[key].map(({ name, size_bytes: size }) => [name, -size]));
  for (const { name, size_bytes: size } of b[key]) changes.set(name, (changes.get(name) ?? 0) + size);
  return waterfall({
    title,
    measure: "Size of the weights",
    totals: [a.size_bytes, b.size_bytes],
    drops: [...changes].map(([name, change]) => ({ name, change })).filter(({ change }) => change !== 0),
    words: ["larger in B", "smaller in B"],
    format: bytes,
    spacing: "whole",
  });
}

/** @param {TensorChange[]} rows */
function changedTensors(rows) {
  /** @type {Column<TensorChange>[]} */
  const columns = [
    { title: "Tensor", class: "name", value: (row) => row.name },
    {
      title: "Change",
      value: ({ sides: [a, b] }) => (b?.size_bytes ?? 0) - (a?.size_bytes ?? 0),
      format: signed(bytes),
    },
  ];
  ["A", "B"].forEach((name, side) => {
    const formOf = (/** @type {TensorChange} */ { sides: { [side]: tensor } }) =>
      tensor ? `${tensor.type} ${shapeOf(tensor.dims)}` : "absent";
    columns.push({ title: `Type in ${name}`, value: formOf });
    columns.push({ title: `Size in ${name}`, value: (row) => row.sides[side]?.size_bytes, format: bytes });
  });
  return new Table({ label: "Tensors that differ", columns, rows, search: "Search names and types" }).element;
}

/** @param {string[][]} rows */
function changedKeys(rows) {
  const columns = ["Key", "A", "B"].map((title, index) => ({
    title,
    class: "name prose",
    value: (/** @type {string[]} */ row) => row[index],
  }));
  return new Table({ label: "Keys that differ", columns, rows }).element;
}

showPage(async () => {
  /** @type {{ summaries: Inspection[], same_tensors: number, same_keys: number, warnings: string[], changes: string }} */
  const data = pageData();
  /** @type {{ tensors: TensorChange[], keys: string[][] }} */
  const { tensors, keys } = await unpackJson(data.changes);
  const [a, b] = data.summaries;
  const differing =
    tensors.length + keys.length > 0
      ? `${counted(tensors.length, "tensor")} and ${counted(keys.length, "key")} differ`
      : "No differences";
  const change = a.size_bytes > 0 ? b.size_bytes / a.size_bytes - 1 : 0;
  /** @param {string} label @param {(model: Inspection) => number | null} value @param {(value: number) => string} format */
  const pair = (label, value, format) =>
    tile(`${label} in B`, figure(value(b), format), [figure(value(a), format), " in A"]);
  return {
    subject: document.title,
    answer: [
      differing,
      change !== 0 && `, and B is ${percent(Math.abs(change))} ${change > 0 ? "larger" : "smaller"}`,
      ".",
    ],
    details: [
      `${counted(data.same_tensors, "tensor")} and ${counted(data.same_keys, "key")} are alike`,
      "the weights themselves were not compared",
    ],
    summary: [
      tiles(
        pair("Weights", (model) => model.size_bytes, bytes),
        pair("Tensors", (model) => model.tensor_count, whole),
        pair("Parameters", (model) => model.parameters, quantity),
        pair("Bits per weight", (model) => model.bits_per_weight, rounded),
        pair("Read per token", (model) => model.bytes_per_token, bytes),
      ),
      notices(data.warnings),
    ],
    sections: [
      tensors.length > 0 && sizesSection(data.summaries),
      tensors.length > 0 && section("tensors", "Tensors", undefined, changedTensors(tensors)),
      keys.length > 0 && section("metadata", "Metadata", undefined, changedKeys(keys)),
    ],
  };
});
