// Turns a stretch of the file into a line of pixels.

import { extentOf } from "./layout.js";

/** @import { Interval } from "../charts/span.js" */
/** @import { Layout, Piece, Tensor } from "./layout.js" */

/**
 * @typedef {object} Shading
 * @property {(tensor: Tensor, expert?: number) => number} [heat] Without it, only tensors count.
 * @property {(tensor: Tensor, heat: number) => string} colour Resolved.
 */

/** Pieces at least this many pixels wide are drawn apart. */
export const DISTINCT_PIXELS = 4;
/** Narrower ones have no room for a name or a number. */
export const NAMED_PIXELS = 20;

/**
 * A pixel takes the tensor that covers most of it, and the mean heat of all that do.
 * @param {Layout} layout @param {Interval} interval @param {number} length In pixels.
 * @param {Shading} shading
 */
export function rasterise(layout, [from, to], length, { heat, colour }) {
  const scale = length / (to - from);
  const [sums, covered, widest] = [0, 0, 0].map(() => new Float32Array(length));
  /** @type {(Tensor | undefined)[]} */
  const owners = new Array(length).fill(undefined);
  /** Those wide enough for an edge and perhaps a name. @type {Piece[]} */
  const distinct = [];
  let reached = 0;

  const add = (/** @type {Piece} */ piece) => {
    const [start, end] = extentOf(piece).map((position) => (position - from) * scale);
    // Tensors overlap only in a damaged file, where the first one wins.
    const [left, right] = [Math.max(start, reached), Math.min(end, length)];
    if (right <= left) return;
    reached = right;
    const value = heat?.(piece.tensor, piece.expert) ?? 0;
    for (let pixel = Math.floor(left); pixel < right; pixel++) {
      const share = Math.min(right, pixel + 1) - Math.max(left, pixel);
      sums[pixel] += share * value;
      covered[pixel] += share;
      if (share > widest[pixel]) [widest[pixel], owners[pixel]] = [share, piece.tensor];
    }
    if (end - start >= DISTINCT_PIXELS) distinct.push(piece);
  };

  for (const tensor of layout.inFileOrder.slice(Math.max(0, layout.placeOf(from)), layout.placeOf(to) + 1)) {
    const experts = tensor.experts ?? 0;
    const slicesShow = experts > 0 && (tensor.size / experts) * scale >= DISTINCT_PIXELS;
    if (!slicesShow && !(heat && experts)) {
      add({ tensor });
      continue;
    }
    for (let expert = 0; expert < experts; expert++) add({ tensor, expert });
    const slicesHaveNames = (tensor.size / experts) * scale > NAMED_PIXELS;
    if (!slicesHaveNames && tensor.size * scale >= DISTINCT_PIXELS) distinct.push({ tensor });
  }
  const colours = owners.map((tensor, pixel) => tensor && colour(tensor, sums[pixel] / covered[pixel]));
  return { colours, distinct };
}
