// The table of tensors, which follows the selection.

import { swatch } from "../ui/controls.js";
import { figure, h } from "../ui/dom.js";
import { bytes, whole } from "../ui/format.js";
import { Table } from "../ui/table.js";
import { componentColour } from "./families.js";
import { shapeOf } from "./layout.js";
import { layerName } from "./selection.js";

/** @import { Column } from "../ui/table.js" */
/** @import { Layout, Tensor } from "./layout.js" */
/** @import { Selection } from "./selection.js" */

/** @param {Layout} layout @param {Selection} selection @param {Column<Tensor>[]} moreColumns */
export function tensorTable(layout, selection, moreColumns) {
  /** @type {Column<Tensor>[]} */
  const columns = [
    { title: "Tensor", class: "name", value: (tensor) => tensor.name },
    { title: "Size", value: (tensor) => tensor.size, format: bytes },
    ...moreColumns,
    { title: "Layer", value: (tensor) => tensor.layer, format: whole },
    {
      title: "Component",
      value: (tensor) => tensor.component,
      cell: (tensor) => [swatch(componentColour(tensor.component)), tensor.component],
    },
    { title: "Type", value: (tensor) => tensor.data_type },
    { title: "Shape", value: (tensor) => shapeOf(tensor.dims) },
    {
      title: "Offset",
      value: (tensor) => tensor.start,
      format: whole,
      cell: (tensor) => figure(tensor.offset, whole),
    },
  ];
  if (layout.files.length > 1)
    columns.push({ title: "File", value: (tensor) => layout.files[tensor.file].name });

  let isChoosing = false;
  const table = new Table({
    label: "Tensors",
    columns,
    rows: layout.tensors,
    search: "Search names, components and types",
    rowsAtFirst: 16,
    isChosen: (tensor) => selection.includes(tensor),
    choose(tensor) {
      isChoosing = true;
      selection.togglePiece({ tensor });
      isChoosing = false;
    },
  });
  selection.listen(() => {
    // Rows must not move under the pointer that chose one.
    if (isChoosing) return table.mark();
    const { layer, tower } = selection.value;
    if (selection.isEmpty) return table.narrow();
    const everything = h("button", { click: () => selection.set({}) }, "Show all tensors");
    table.narrow(
      (tensor) => selection.isLayer(tensor.layer, tensor.tower),
      [`${layerName(layer, tower)} only. `, everything],
    );
  });
  return table.element;
}
