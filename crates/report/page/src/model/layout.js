// Where a model's tensors lie, with its files laid end to end.

import { figure } from "../ui/dom.js";
import { bytes, whole } from "../ui/format.js";
import { clamp, lastAtMost } from "../ui/numbers.js";

/** @import { Interval } from "../charts/span.js" */
/** @import { TipRow } from "../charts/tooltip.js" */

/**
 * @typedef {object} TensorRow
 * @property {string} name
 * @property {number} file
 * @property {number} offset
 * @property {number} size
 * @property {number[]} dims
 * @property {string} data_type
 * @property {number | null} layer
 * @property {string} component
 * @property {number | null} experts
 */

/** @typedef {{ files: { name: string, len: number | null }[], tensors: TensorRow[] }} TensorTable */
/** @typedef {TensorRow & { id: number, start: number, tower: string }} Tensor */
/** @typedef {{ tensor: Tensor, expert?: number }} Piece A tensor, or one expert's slice of it. */

export class Layout {
  /** @param {TensorTable} table @param {(component: string) => string} [towerOf] */
  constructor({ files, tensors }, towerOf = () => "") {
    const ends = files.map(() => 0);
    for (const { file, offset, size } of tensors) ends[file] = Math.max(ends[file], offset + size);
    let length = 0;
    this.files = files.map((file, index) => {
      const start = length;
      length += Math.max(file.len ?? 0, ends[index]);
      return { ...file, start };
    });
    this.length = Math.max(length, 1);
    /** In the table's order. @type {Tensor[]} */
    this.tensors = tensors.map((row, id) => ({
      ...row,
      id,
      start: this.files[row.file].start + row.offset,
      tower: towerOf(row.component),
    }));
    this.inFileOrder = this.tensors
      .filter((tensor) => tensor.size > 0)
      .sort((one, other) => one.start - other.start);
  }

  /** The index in `inFileOrder` of the last tensor that starts by `position`. @param {number} position */
  placeOf(position) {
    return lastAtMost(this.inFileOrder, position, (tensor) => tensor.start);
  }

  /** @param {number} position @returns {Piece | undefined} */
  at(position) {
    const tensor = this.inFileOrder[this.placeOf(position)];
    if (!tensor || position >= tensor.start + tensor.size) return undefined;
    const { start, size, experts } = tensor;
    return { tensor, expert: experts ? Math.floor((position - start) / (size / experts)) : undefined };
  }

  /** The piece at `position`, or else the one before it. @param {number} position @returns {Piece | undefined} */
  near(position) {
    const tensor = this.inFileOrder[Math.max(0, this.placeOf(position))];
    return tensor && this.at(clamp(position, tensor.start, tensor.start + tensor.size - 1));
  }

  /** @param {Piece} piece @returns {TipRow[]} */
  describe(piece) {
    const { tensor, expert } = piece;
    const [from, to] = extentOf(piece);
    const file = this.files[tensor.file];
    return [
      expert !== undefined && ["Expert", [figure(expert, whole), ` of ${tensor.experts}`]],
      ["Component", tensor.component],
      ["Type", `${tensor.data_type} ${shapeOf(tensor.dims)}`],
      this.files.length > 1 && ["File", file.name],
      ["Offset", figure(from - file.start, whole)],
      ["Size", figure(to - from, bytes)],
    ];
  }
}

/** @param {Piece} piece @returns {Interval} */
export function extentOf({ tensor, expert }) {
  const size = expert === undefined ? tensor.size : tensor.size / (tensor.experts ?? 1);
  const start = tensor.start + size * (expert ?? 0);
  return [start, start + size];
}

/** @param {number[]} dims */
export const shapeOf = (dims) => `[${dims.join(", ")}]`;
