// Switches and legends.

import { h } from "./dom.js";

/** @import { Child } from "./dom.js" */
/** @import { Signal } from "./signal.js" */

/** @param {(Child | Child[])[]} content */
export const toolbar = (...content) => h("div", { class: "toolbar" }, ...content);

/**
 * Sets `chosen` to the index of one of `options`. With one option there is nothing to show.
 * @param {string} label @param {string[]} options @param {Signal<number>} chosen
 */
export function chooser(label, options, chosen, mostButtons = 4) {
  if (options.length < 2) return undefined;
  if (options.length > mostButtons) {
    const list = h(
      "select",
      {},
      options.map((option) => h("option", {}, option)),
    );
    list.addEventListener("change", () => chosen.set(list.selectedIndex));
    chosen.follow(() => (list.selectedIndex = chosen.value));
    return h("label", {}, label, list);
  }
  const buttons = options.map((option, index) => h("button", { click: () => chosen.set(index) }, option));
  chosen.follow(() => {
    buttons.forEach((button, index) => button.setAttribute("aria-pressed", String(index === chosen.value)));
  });
  return h("div", { class: "group", role: "group", "aria-label": label }, buttons);
}

/** @param {string} colour @param {string} [shape] A class in page.css. */
export const swatch = (colour, shape = "") =>
  h("i", { class: `swatch ${shape}`, style: { "--colour": colour } });

/** @param {{ name: string, colour: string, shape?: string }[]} entries */
export function legend(entries) {
  const items = entries.map(({ name, colour, shape }) => h("li", {}, swatch(colour, shape), name));
  return h("ul", { class: "legend" }, items);
}

/** @param {string} none What grey means. @param {string} low @param {string} high */
export function heatLegend(none, low, high) {
  return h(
    "ul",
    { class: "legend" },
    h("li", {}, swatch("var(--cold)"), none),
    h("li", {}, low, h("i", { class: "ramp" }), high),
  );
}
