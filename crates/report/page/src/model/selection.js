// The layer, tensor or expert that is selected in every view at once.

import { figure, fill, h } from "../ui/dom.js";
import { bytes, whole } from "../ui/format.js";
import { Signal } from "../ui/signal.js";
import { extentOf } from "./layout.js";

/** @import { Layout, Piece, Tensor } from "./layout.js" */
/** @typedef {{ layer?: number | null, tower?: string, tensor?: Tensor, expert?: number }} Selected */

/** @extends {Signal<Selected>} */
export class Selection extends Signal {
  constructor() {
    super({});
  }

  get isEmpty() {
    return this.value.layer === undefined;
  }

  /** Choosing the same again clears it. @param {Selected} next */
  toggle(next) {
    const { tensor, expert } = this.value;
    this.set(
      next.tensor === tensor && next.expert === expert && this.isLayer(next.layer, next.tower) ? {} : next,
    );
  }

  /** @param {Piece} piece */
  togglePiece({ tensor, expert }) {
    this.toggle({ layer: tensor.layer, tower: tensor.tower, tensor, expert });
  }

  /** @param {Selected["layer"]} layer `null` is what lies outside the layers. @param {string} [tower] */
  isLayer(layer, tower = "") {
    return layer === this.value.layer && tower === (this.value.tower ?? "");
  }

  /** Whether it is the selected tensor, or lies in the selected layer if there is none. @param {Tensor} tensor */
  includes(tensor) {
    return this.value.tensor ? tensor === this.value.tensor : this.isLayer(tensor.layer, tensor.tower);
  }

  /** The pieces to outline. @param {Tensor[]} tensors @returns {Piece[]} */
  pieces(tensors) {
    const { expert } = this.value;
    const included = tensors.filter((tensor) => this.includes(tensor));
    if (expert === undefined) return included.map((tensor) => ({ tensor }));
    return included.filter((tensor) => expert < (tensor.experts ?? 0)).map((tensor) => ({ tensor, expert }));
  }

  /** Names the selection, says where it lies, and clears it. @param {Layout} layout */
  status(layout) {
    const places = h("ul", { id: "places" });
    const name = h("span", { id: "selection", role: "status" });
    const clear = h("button", { "aria-label": "Clear the selection", click: () => this.set({}) }, "Clear");
    const element = h("div", { class: "selected" }, name, places, clear);
    addEventListener("keydown", ({ key, target }) => {
      // In a search box, the key first clears the text.
      const isTyping = target instanceof HTMLInputElement && target.type === "search" && target.value !== "";
      if (key === "Escape" && element.isConnected && !this.isEmpty && !isTyping) this.set({});
    });
    this.follow(() => {
      const { layer, tower, tensor, expert } = this.value;
      const words = [tensor?.name ?? layerName(layer, tower), expert !== undefined && `, expert ${expert}`];
      fill(name, !this.isEmpty && h("b", {}, words));
      const pieces = tensor || expert !== undefined ? this.pieces(layout.inFileOrder) : [];
      fill(
        places,
        pieces.map((piece) => placeOf(layout, piece, !tensor)),
      );
      element.classList.toggle("empty", this.isEmpty);
      clear.hidden = this.isEmpty;
    });
    return element;
  }
}

/** @param {Layout} layout @param {Piece} piece @param {boolean} isNamed */
function placeOf({ files }, piece, isNamed) {
  const [[from, to], file] = [extentOf(piece), files[piece.tensor.file]];
  return h(
    "li",
    {},
    isNamed && `${piece.tensor.name}: `,
    figure(to - from, bytes),
    " at offset ",
    figure(from - file.start, whole),
    files.length > 1 && ` of ${file.name}`,
  );
}

/** @param {Selected["layer"]} layer @param {string | null} [tower] */
export const layerName = (layer, tower) =>
  layer == null ? "Outside the layers" : tower ? `${tower} layer ${layer}` : `Layer ${layer}`;
