// The file by offset, wrapped into rows like text.

import { Explorer } from "../charts/explore.js";
import { Span } from "../charts/span.js";
import { h, visible } from "../ui/dom.js";
import { bytes, counted } from "../ui/format.js";
import { clamp } from "../ui/numbers.js";
import { footnote } from "../ui/shell.js";
import { canvasFont, inkOn, isDark, resolved } from "../ui/theme.js";
import { extentOf } from "./layout.js";
import { DISTINCT_PIXELS, NAMED_PIXELS, rasterise } from "./raster.js";

/** @import { Box } from "../charts/explore.js" */
/** @import { Interval } from "../charts/span.js" */
/** @import { TipRow } from "../charts/tooltip.js" */
/** @import { Layout, Piece } from "./layout.js" */
/** @import { Shading } from "./raster.js" */
/** @import { Selection } from "./selection.js" */

const MAP_ROWS = 16;
const ROW_HEIGHT = 22;
const ROW_GAP = 2;
const OFFSET_MARGIN = 64;
const FEWEST_BYTES = 256;

export class FileMap {
  #canvas = h("canvas");
  #area = h("div", { style: { left: `${OFFSET_MARGIN}px` } });
  #frame = h(
    "div",
    { class: "plot", style: { height: `${MAP_ROWS * ROW_HEIGHT}px` } },
    this.#canvas,
    this.#area,
  );
  #caption = footnote();
  element = h("div", { class: "stack" }, this.#frame, this.#caption);
  #layout;
  #selection;
  #shading;
  #span;
  #width = 1;

  /**
   * @param {Layout} layout @param {Selection} selection @param {Shading} shading
   * @param {(piece: Piece) => TipRow[]} [moreFacts]
   */
  constructor(layout, selection, shading, moreFacts = () => []) {
    this.#layout = layout;
    this.#selection = selection;
    this.#shading = shading;
    const span = (this.#span = new Span([0, layout.length], FEWEST_BYTES));
    this.explorer = new Explorer(
      this.#area,
      "Map of the file by offset",
      {
        at: (x, y) => this.#atGrain(layout.at(this.#positionAt(x, y))),
        step: (from, right, down) => this.#neighbour(from, right, down),
        outline: (piece) => this.#boxes(extentOf(piece)),
        describe: (piece) => ({
          title: piece.tensor.name,
          rows: [...layout.describe(piece), ...moreFacts(piece)],
        }),
        choose: (piece) => selection.togglePiece(piece),
        extent: extentOf,
      },
      { span, valueAt: (x, y) => this.#positionAt(x, y), boxes: (interval) => this.#boxes(interval) },
    );
    new ResizeObserver(() => this.redraw()).observe(this.#frame);
    for (const signal of [isDark, span.shown]) signal.listen(() => this.redraw());
    selection.listen(() => {
      const pieces = selection.pieces(layout.inFileOrder);
      this.explorer.moveTo(pieces[0]);
      if (pieces.length > 0) span.reveal([extentOf(pieces[0])[0], extentOf(pieces[pieces.length - 1])[1]]);
      this.redraw();
    });
  }

  get #bytesPerPixel() {
    return this.#span.width / (this.#width * MAP_ROWS);
  }

  /** @param {number} x @param {number} y */
  #positionAt(x, y) {
    const row = clamp(Math.floor(y / ROW_HEIGHT), 0, MAP_ROWS - 1);
    return this.#span.shown.value[0] + (row * this.#width + clamp(x, 0, this.#width)) * this.#bytesPerPixel;
  }

  /** The whole tensor, while its slices are too thin to point at. @param {Piece | undefined} piece */
  #atGrain(piece) {
    if (!piece) return undefined;
    const [from, to] = extentOf(piece);
    return (to - from) / this.#bytesPerPixel >= DISTINCT_PIXELS ? piece : { tensor: piece.tensor };
  }

  /** @param {Piece | undefined} from @param {number} right @param {number} down */
  #neighbour(from, right, down) {
    const layout = this.#layout;
    if (!Number.isFinite(right)) return this.#atGrain(layout.near(right > 0 ? layout.length : 0));
    if (!from) return this.#atGrain(layout.near(this.#span.shown.value[0]));
    let piece = from;
    for (let count = Math.abs(right || down); count > 0; count--) {
      const [start, end] = extentOf(piece);
      // Zooming in has parted this tensor into slices, so the next step enters it.
      const [first, last] = this.#span.shown.value;
      const slice = this.#atGrain(layout.at(right > 0 ? Math.max(start, first) : Math.min(end, last) - 0.5));
      if (
        right &&
        piece.expert === undefined &&
        slice?.tensor === piece.tensor &&
        slice.expert !== undefined
      ) {
        piece = slice;
        continue;
      }
      const across = (start + end) / 2 + (Math.sign(down) * this.#span.width) / MAP_ROWS;
      const following = layout.at(end) ? end : (layout.inFileOrder[layout.placeOf(end) + 1]?.start ?? end);
      const position = (right || down) > 0 ? Math.max(following, across) : Math.min(start - 0.5, across);
      piece = this.#atGrain(layout.near(position)) ?? piece;
    }
    return piece;
  }

  /** @param {Interval} interval @returns {Box[]} */
  #boxes(interval) {
    const width = this.#width;
    const pixel = (/** @type {number} */ position) =>
      (position - this.#span.shown.value[0]) / this.#bytesPerPixel;
    const [from, to] = interval.map((position) => clamp(pixel(position), 0, width * MAP_ROWS));
    const boxes = [];
    for (let row = Math.floor(from / width); row * width < to && from < to; row++) {
      const [left, right] = [Math.max(from - row * width, 0), Math.min(to - row * width, width)];
      boxes.push({ left, top: row * ROW_HEIGHT, width: right - left, height: ROW_HEIGHT - ROW_GAP });
    }
    return boxes;
  }

  redraw() {
    const { clientWidth, clientHeight } = this.#frame;
    const context = this.#canvas.getContext("2d");
    if (!context || clientWidth <= OFFSET_MARGIN) return;
    this.#width = clientWidth - OFFSET_MARGIN;
    this.#canvas.width = Math.round(clientWidth * devicePixelRatio);
    this.#canvas.height = Math.round(clientHeight * devicePixelRatio);
    context.scale(devicePixelRatio, devicePixelRatio);
    context.translate(OFFSET_MARGIN, 0);
    Object.assign(context, { font: canvasFont(11), textBaseline: "middle" });

    const { colours, distinct } = rasterise(
      this.#layout,
      this.#span.shown.value,
      this.#width * MAP_ROWS,
      this.#shading,
    );
    this.#paintPixels(context, colours);
    const selected = this.#selection.pieces(this.#layout.inFileOrder).map(extentOf);
    const boxes = selected.flatMap((interval) => this.#boxes(interval));
    if (boxes.length > 0) this.#paintVeil(context, boxes);
    for (const piece of distinct) {
      const [from, to] = extentOf(piece);
      const isVeiled = boxes.length > 0 && !selected.some(([start, end]) => start <= from && to <= end);
      this.#paintEdgeAndName(context, piece, isVeiled ? undefined : colours);
    }
    Object.assign(context, { strokeStyle: resolved("var(--ink)"), lineWidth: 1.5 });
    for (const box of boxes) context.strokeRect(box.left, box.top, box.width, box.height);
    this.#paintOffsets(context);
    const files = this.#layout.files.length;
    this.#caption.textContent =
      `Offset in ${files > 1 ? `the ${counted(files, "file")} laid end to end` : "the file"}; ` +
      `a row is ${bytes(this.#span.width / MAP_ROWS)}. Click to select, drag to zoom.`;
  }

  /** @param {CanvasRenderingContext2D} context @param {(string | undefined)[]} colours */
  #paintPixels(context, colours) {
    const width = this.#width;
    let start = 0;
    colours.forEach((colour, pixel) => {
      if (colours[pixel + 1] === colour && (pixel + 1) % width !== 0) return;
      context.fillStyle = colour ?? "transparent";
      context.fillRect(
        start % width,
        Math.floor(start / width) * ROW_HEIGHT,
        pixel + 1 - start,
        ROW_HEIGHT - ROW_GAP,
      );
      start = pixel + 1;
    });
  }

  /** @param {CanvasRenderingContext2D} context @param {Piece} piece @param {(string | undefined)[]} [colours] Unless a veil covers them. */
  #paintEdgeAndName(context, piece, colours) {
    const { tensor, expert } = piece;
    const boxes = this.#boxes(extentOf(piece));
    if (boxes.length === 0) return;
    context.fillStyle = resolved("var(--surface)");
    context.globalAlpha = expert ? 0.4 : 1;
    context.fillRect(Math.floor(boxes[0].left), boxes[0].top, 1, ROW_HEIGHT);
    context.globalAlpha = 1;
    // A name would hide the heat of its slices.
    if (expert === undefined && tensor.experts && this.#shading.heat) return;
    const name = visible(tensor.name.replace(/\.weight$/, ""));
    const texts =
      expert === undefined ? [name] : [`${name}, expert ${expert}`, `expert ${expert}`, `${expert}`];
    for (const text of boxes.some((box) => box.width > NAMED_PIXELS) ? texts : []) {
      const box = boxes.find((each) => each.width > context.measureText(text).width + 12);
      if (!box) continue;
      const under = colours?.[(box.top / ROW_HEIGHT) * this.#width + Math.floor(box.left) + 6];
      context.fillStyle = inkOn(under ?? resolved("var(--surface)"));
      return context.fillText(text, box.left + 6, box.top + box.height / 2 + 1);
    }
  }

  /** Dims all but `boxes`. @param {CanvasRenderingContext2D} context @param {Box[]} boxes */
  #paintVeil(context, boxes) {
    const veil = new Path2D();
    veil.rect(0, 0, this.#width, MAP_ROWS * ROW_HEIGHT);
    for (const box of boxes) veil.rect(box.left, box.top, box.width, box.height);
    context.fillStyle = resolved("color-mix(in srgb, var(--surface) 65%, transparent)");
    context.fill(veil, "evenodd");
  }

  /** @param {CanvasRenderingContext2D} context */
  #paintOffsets(context) {
    Object.assign(context, { fillStyle: resolved("var(--muted)"), textAlign: "right" });
    const [from, to] = this.#span.shown.value;
    // Enough digits to tell one row from the next. Past five, the rows count from the first.
    const digits = Math.max(3, Math.ceil(Math.log10((to / (to - from)) * MAP_ROWS)) + 1);
    const precise = (/** @type {number} */ value) => String(Number(value.toPrecision(Math.min(digits, 5))));
    for (let row = 0; row < MAP_ROWS; row += 2) {
      const distance = (row * (to - from)) / MAP_ROWS;
      const text = row > 0 && digits > 5 ? `+${bytes(distance)}` : bytes(from + distance, precise);
      context.fillText(text, -6, (row + 0.5) * ROW_HEIGHT, OFFSET_MARGIN - 6);
    }
  }
}
