// Makes a canvas answer the pointer and the keyboard: read an item, choose it, zoom in on it.

import { fill, h } from "../ui/dom.js";
import { hideTip, showTip } from "./tooltip.js";

/** @import { Interval, Span } from "./span.js" */
/** @import { Tip } from "./tooltip.js" */
/** @typedef {{ left: number, top: number, width: number, height: number }} Box In the area's CSS pixels. */

/**
 * @template Item
 * @typedef {object} Items
 * @property {(x: number, y: number) => Item | undefined} at
 * @property {(from: Item | undefined, right: number, down: number) => Item | undefined} step
 * @property {(item: Item) => Box[]} outline
 * @property {(item: Item) => Tip} describe
 * @property {(item: Item) => void} [choose]
 * @property {(item: Item) => Interval} [extent] Along the axis that zooms.
 */

/**
 * @typedef {object} Zoom
 * @property {Span} span
 * @property {(x: number, y: number) => number} valueAt
 * @property {(interval: Interval) => Box[]} boxes
 */

/** @type {Record<string, [number, number] | undefined>} */
const ARROWS = {
  ArrowLeft: [-1, 0],
  ArrowRight: [1, 0],
  ArrowUp: [0, -1],
  ArrowDown: [0, 1],
  Home: [-Infinity, 0],
  End: [Infinity, 0],
};
const ZOOM_STEP = 3;
const SHORTEST_DRAG = 6;

/** @template Item */
export class Explorer {
  #area;
  #items;
  #zoom;
  #marks = h("div", { class: "cursor" });
  /** Where the keyboard is, or the last click was. @type {Item | undefined} */
  #current;
  /** @type {[number, number] | undefined} */
  #pressed;

  /** @param {HTMLElement} area @param {string} label @param {Items<Item>} items @param {Zoom} [zoom] */
  constructor(area, label, items, zoom) {
    this.#area = area;
    this.#items = items;
    this.#zoom = zoom;
    const keys = `Arrow keys read${items.choose ? ", Enter selects" : ""}${zoom ? ", plus and minus zoom" : ""}.`;
    area.tabIndex = 0;
    area.role = "application";
    area.ariaLabel = label;
    area.ariaDescription = keys;
    area.classList.add("explorable");
    area.append(this.#marks, h("span", { class: "keys", "aria-hidden": true }, keys));
    area.addEventListener("pointerdown", (event) => this.#press(event));
    area.addEventListener("pointermove", (event) => this.#move(event));
    area.addEventListener("pointerup", (event) => this.#release(event));
    area.addEventListener("pointercancel", () => (this.#pressed = undefined));
    area.addEventListener("pointerleave", (event) => event.pointerType === "touch" || this.#point(undefined));
    area.addEventListener("blur", () => this.#point(undefined));
    area.addEventListener("focus", () => area.classList.remove("in-use"));
    area.addEventListener("keydown", (event) => this.#key(event));
    area.addEventListener("dblclick", () => this.#magnify(ZOOM_STEP));
  }

  /** For when the items have been replaced. */
  forget() {
    this.#current = undefined;
    fill(this.#marks);
  }

  /** Makes the keys and the zoom go on from what another view selected. @param {Item | undefined} item */
  moveTo(item) {
    if (item !== undefined) this.#current = item;
  }

  zoomButtons() {
    const span = this.#zoom?.span;
    if (!span) return undefined;
    /** @param {string} text @param {string} label @param {() => void} click */
    const button = (text, label, click) => h("button", { "aria-label": label, title: label, click }, text);
    const pan = (/** @type {number} */ way) => span.show(span.middle + (way * span.width) / 2, span.width);
    const whenZoomed = [
      button("−", "Zoom out", () => this.#magnify(1 / ZOOM_STEP)),
      button("‹", "Move back", () => pan(-1)),
      button("›", "Move on", () => pan(1)),
      button("All", "Show all", () => span.reset()),
    ];
    span.shown.follow(() => whenZoomed.forEach((each) => (each.ariaDisabled = String(span.isWhole))));
    const zoomIn = button("+", "Zoom in", () => this.#magnify(ZOOM_STEP));
    return h("div", { class: "group zoom", role: "group", "aria-label": "Zoom" }, zoomIn, whenZoomed);
  }

  /** @param {number} times */
  #magnify(times) {
    const span = this.#zoom?.span;
    if (!span) return;
    const [from, to] =
      (this.#current !== undefined && this.#items.extent?.(this.#current)) || span.shown.value;
    const inView = to > span.shown.value[0] && from < span.shown.value[1];
    span.show(inView ? (from + to) / 2 : span.middle, span.width / times);
    this.#point(undefined);
  }

  /** @param {PointerEvent} event @returns {[number, number]} */
  #position(event) {
    const { left, top } = this.#area.getBoundingClientRect();
    return [event.clientX - left, event.clientY - top];
  }

  /** @param {[number, number]} end @returns {Interval | undefined} */
  #dragged(end) {
    const [start, zoom] = [this.#pressed, this.#zoom];
    if (!start || !zoom || Math.hypot(end[0] - start[0], end[1] - start[1]) < SHORTEST_DRAG) return undefined;
    const [one, other] = [zoom.valueAt(...start), zoom.valueAt(...end)];
    return [Math.min(one, other), Math.max(one, other)];
  }

  /** @param {PointerEvent} event */
  #press(event) {
    if (event.button !== 0) return;
    this.#pressed = this.#position(event);
    this.#area.setPointerCapture(event.pointerId);
  }

  /** @param {PointerEvent} event */
  #move(event) {
    const position = this.#position(event);
    const interval = this.#dragged(position);
    if (!interval) return this.#point(this.#items.at(...position), position);
    hideTip();
    this.#outline(this.#zoom?.boxes(interval) ?? [], "brush");
  }

  /** @param {PointerEvent} event */
  #release(event) {
    if (!this.#pressed) return;
    const position = this.#position(event);
    const interval = this.#dragged(position);
    this.#pressed = undefined;
    this.#current = interval ? undefined : this.#items.at(...position);
    if (interval) this.#zoom?.span.show((interval[0] + interval[1]) / 2, interval[1] - interval[0]);
    if (this.#current !== undefined) this.#items.choose?.(this.#current);
    this.#point(this.#current, position);
  }

  /** @param {KeyboardEvent} event */
  #key(event) {
    if (event.ctrlKey || event.metaKey || event.altKey) return;
    const arrow = ARROWS[event.key];
    if (arrow) {
      const stride = event.shiftKey ? 10 : 1;
      this.#current = this.#items.step(this.#current, arrow[0] * stride, arrow[1] * stride) ?? this.#current;
      const extent = this.#current !== undefined && this.#items.extent?.(this.#current);
      if (extent) this.#zoom?.span.reveal(extent);
    } else if (event.key === "Enter" || event.key === " ") {
      if (this.#current !== undefined) this.#items.choose?.(this.#current);
    } else if (["+", "=", "-"].includes(event.key)) {
      this.#magnify(event.key === "-" ? 1 / ZOOM_STEP : ZOOM_STEP);
    } else if (event.key === "0") {
      this.#zoom?.span.reset();
    } else {
      if (event.key === "Escape") this.#point(undefined);
      return;
    }
    event.preventDefault();
    this.#area.classList.add("in-use");
    this.#point(this.#current);
  }

  /** @param {Item | undefined} item @param {[number, number]} [position] */
  #point(item, position) {
    const boxes = item === undefined ? [] : this.#items.outline(item);
    this.#outline(boxes, "outline");
    if (item === undefined) return hideTip();
    const box = boxes[0] ?? { left: 0, top: 0, width: 0, height: 0 };
    const [x, y] = position ?? [box.left + box.width / 2, box.top + Math.min(box.height, 30)];
    const { left, top } = this.#area.getBoundingClientRect();
    showTip(this.#items.describe(item), left + x, top + y);
  }

  /** @param {Box[]} boxes @param {string} kind */
  #outline(boxes, kind) {
    const mark = (/** @type {Box} */ box) =>
      h("i", {
        class: kind,
        style: Object.fromEntries(Object.entries(box).map(([side, length]) => [side, `${length}px`])),
      });
    fill(this.#marks, boxes.map(mark));
  }
}
