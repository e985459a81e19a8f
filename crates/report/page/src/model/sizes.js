// A model's bytes by layer, component and type.

import { columnChart } from "../charts/columns.js";
import { barColumn } from "../ui/bars.js";
import { toolbar } from "../ui/controls.js";
import { figure } from "../ui/dom.js";
import { bytes, percent, quantity, rounded, whole } from "../ui/format.js";
import { groupBy } from "../ui/numbers.js";
import { footnote, panel } from "../ui/shell.js";
import { Table } from "../ui/table.js";
import { ALL_FAMILIES, familyLegend, familyOf } from "./families.js";
import { layerName } from "./selection.js";

/** @import { Column } from "../ui/table.js" */
/** @import { Group, Layer } from "./data.js" */
/** @import { Layout } from "./layout.js" */
/** @import { Selection } from "./selection.js" */

/** @param {Group | Layer} totals */
const bitsOf = ({ size_bytes: size, parameters }) => (parameters > 0 ? (8 * size) / parameters : null);

/** @param {Layer[]} all @param {Layout} layout @param {Selection} selection */
export function sizesByLayer(all, layout, selection) {
  const layers = all.filter((layer) => layer.layer_id >= 0);
  if (layers.length === 0) return undefined;
  const inLayers = layout.tensors.filter((tensor) => tensor.layer !== null);
  const byLayer = groupBy(inLayers, (tensor) => layerName(tensor.layer, tensor.tower));
  const stacks = layers.map(({ layer_id: id, tower }) => {
    const byFamily = groupBy(byLayer.get(layerName(id, tower)) ?? [], (tensor) => familyOf(tensor.component));
    return ALL_FAMILIES.filter((family) => byFamily.has(family)).map((family) => ({
      ...family,
      value: (byFamily.get(family) ?? []).reduce((sum, tensor) => sum + tensor.size, 0),
    }));
  });
  const plot = columnChart({
    label: "Size by layer",
    height: 240,
    stacks,
    x: { label: "Layer", name: (index) => `${layers[index].tower ?? ""} ${layers[index].layer_id}`.trim() },
    y: { label: "Size", format: bytes, spacing: "whole" },
    describe(index) {
      const layer = layers[index];
      return {
        title: layerName(layer.layer_id, layer.tower),
        rows: [
          ["Size", figure(layer.size_bytes, bytes)],
          ...stacks[index].map(
            (part) => /** @type {[string, Node]} */ ([part.name, figure(part.value, bytes)]),
          ),
          ["Parameters", figure(layer.parameters, quantity)],
          ["Bits per weight", figure(bitsOf(layer), rounded)],
          layer.bytes_per_token !== null && ["Read per token", figure(layer.bytes_per_token, bytes)],
        ],
      };
    },
    choose: (index) => selection.toggle({ layer: layers[index].layer_id, tower: layers[index].tower ?? "" }),
    chosen: () => layers.findIndex((layer) => selection.isLayer(layer.layer_id, layer.tower ?? "")),
  });
  selection.listen(plot.followChoice);
  const outside = all.reduce((sum, layer) => sum + (layer.layer_id < 0 ? layer.size_bytes : 0), 0);
  return panel(
    "By layer",
    toolbar(familyLegend(inLayers.map((tensor) => tensor.component)), plot.explorer.zoomButtons()),
    plot.element,
    outside > 0 && footnote("Another ", figure(outside, bytes), " lie outside the layers."),
  );
}

/** @param {string} kind @param {Group[]} groups @param {(name: string) => string} colour */
export function sizesByGroup(kind, groups, colour) {
  const total = groups.reduce((sum, group) => sum + group.size_bytes, 0);
  /** @type {Column<Group>[]} */
  const columns = [
    { title: kind, value: (group) => group.name },
    barColumn(
      "Size",
      groups,
      (group) => group.size_bytes,
      bytes,
      (group) => colour(group.name),
    ),
    { title: "Share", value: (group) => group.size_bytes / (total || 1), format: percent },
    { title: "Parameters", value: (group) => group.parameters, format: quantity },
    { title: "Bits", value: bitsOf, format: rounded },
    { title: "Read per token", value: (group) => group.bytes_per_token, format: bytes },
    { title: "Tensors", value: (group) => group.tensor_count, format: whole },
  ];
  const label = `By ${kind.toLowerCase()}`;
  return panel(label, new Table({ label, columns, rows: groups, rowsAtFirst: 12 }).element);
}
