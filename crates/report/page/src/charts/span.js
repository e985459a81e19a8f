// The part of an axis that is in view.

import { clamp } from "../ui/numbers.js";
import { Signal } from "../ui/signal.js";

/** @typedef {[number, number]} Interval */

export class Span {
  /** @param {Interval} all @param {number} narrowest */
  constructor(all, narrowest) {
    this.all = all;
    this.narrowest = narrowest;
    /** @type {Signal<Interval>} */
    this.shown = new Signal(all);
  }

  get width() {
    return this.shown.value[1] - this.shown.value[0];
  }

  get middle() {
    return this.shown.value[0] + this.width / 2;
  }

  get isWhole() {
    return this.width >= this.all[1] - this.all[0];
  }

  /** Shows `width` around `middle`, as far as the ends allow. @param {number} middle @param {number} width */
  show(middle, width) {
    const [first, last] = this.all;
    width = Math.max(width, this.narrowest);
    const from = clamp(middle - width / 2, first, last - width);
    this.shown.set(width >= last - first ? this.all : [from, from + width]);
  }

  /** Moves only if none of the interval is in view. @param {Interval} interval */
  reveal([from, to]) {
    const [first, last] = this.shown.value;
    if (to <= first || from >= last) this.show((from + to) / 2, this.width);
  }

  /** Shows everything, which may have changed. @param {Interval} all */
  reset(all = this.all) {
    this.all = all;
    this.shown.set(all);
  }
}
