// Writes a chart's labels where they cover neither a point nor each other, and leaves out the rest.

import { visible } from "../ui/dom.js";

/** @import { Box } from "./explore.js" */
/** @typedef {[x: number, y: number]} Position */

const TEXT_HEIGHT = 12;
/** Where along a line a label may go, as shares of the room that it leaves. */
const PLACES = [1, 0.75, 0.5, 0.25, 0];

/** @param {Box} one @param {Box} other */
const overlap = (one, other) =>
  one.left < other.left + other.width &&
  other.left < one.left + one.width &&
  one.top < other.top + other.height &&
  other.top < one.top + one.height;

export class Labels {
  #context;
  #size;
  #taken;

  /** @param {CanvasRenderingContext2D} context @param {{ width: number, height: number }} size @param {Box[]} taken */
  constructor(context, size, taken) {
    this.#context = context;
    this.#size = size;
    this.#taken = taken;
  }

  /** @param {string} label @param {Position} point @param {number} gap */
  beside(label, [x, y], gap) {
    const text = visible(label);
    const { width } = this.#context.measureText(text);
    [x + gap, x - gap - width].some((left) => this.#write(text, [left, y], 0));
  }

  /** @param {string} label @param {Position} from @param {Position} to @param {boolean} prefersBelow */
  along(label, [x0, y0], [x1, y1], prefersBelow) {
    const text = visible(label);
    const room = Math.hypot(x1 - x0, y1 - y0) - this.#context.measureText(text).width - 8;
    const angle = Math.atan2(y1 - y0, x1 - x0);
    const [cos, sin] = [Math.cos(angle), Math.sin(angle)];
    for (const side of prefersBelow ? [9, -8] : [-8, 9]) {
      for (const far of PLACES.map((share) => 4 + share * room)) {
        if (this.#write(text, [x0 + far * cos - side * sin, y0 + far * sin + side * cos], angle)) return;
      }
    }
  }

  /** Gives whether there was room. @param {string} text @param {Position} start @param {number} angle */
  #write(text, [x, y], angle) {
    const [context, half] = [this.#context, TEXT_HEIGHT / 2];
    const { width } = context.measureText(text);
    // A chain of squares follows a slanted label far more closely than one box would.
    const boxes = Array.from({ length: Math.ceil(width / half) }, (_, index) => {
      const far = Math.min(half * (index + 1), width - half);
      const [left, top] = [x + far * Math.cos(angle) - half, y + far * Math.sin(angle) - half];
      return { left, top, width: TEXT_HEIGHT, height: TEXT_HEIGHT };
    });
    const isFree = (/** @type {Box} */ box) =>
      Math.min(box.left, box.top) >= 0 &&
      box.left + box.width <= this.#size.width &&
      box.top + box.height <= this.#size.height &&
      !this.#taken.some((other) => overlap(box, other));
    if (!boxes.every(isFree)) return false;
    this.#taken.push(...boxes);
    context.save();
    context.translate(x, y);
    context.rotate(angle);
    context.fillText(text, 0, 0);
    context.restore();
    return true;
  }
}
