// The colours of components. Kindred ones share a hue, since nobody can tell thirty apart.

import { legend } from "../ui/controls.js";
import { pageData } from "../ui/data.js";

/** In the order of a legend. */
const FAMILIES = {
  embeddings: { name: "Embeddings", colour: "var(--series-1)" },
  attention: { name: "Attention", colour: "var(--series-2)" },
  recurrent: { name: "Recurrent", colour: "var(--series-7)" },
  router: { name: "Router", colour: "var(--series-4)" },
  feed_forward: { name: "Feed-forward", colour: "var(--series-3)" },
  experts: { name: "Experts", colour: "var(--series-5)" },
  output: { name: "Output", colour: "var(--series-6)" },
  other: { name: "Norms and other", colour: "var(--series-8)" },
};
export const ALL_FAMILIES = Object.values(FAMILIES);
const SHADES = { light: "70%, white", dark: "90%, black" };

/** @typedef {{ family?: keyof typeof FAMILIES, shade?: keyof typeof SHADES, tower?: string }} Style */
/** By label, from `html/families.rs`. @type {Map<string, Style | null>} */
const styles = new Map(Object.entries(pageData().components));

/** @param {string} component */
export const familyOf = (component) => FAMILIES[styles.get(component)?.family ?? "other"];

/** @param {string} component */
export const towerOf = (component) => styles.get(component)?.tower ?? "";

/** Neighbours within a family differ in shade. @param {string} component */
export function componentColour(component) {
  const { colour } = familyOf(component);
  const shade = styles.get(component)?.shade;
  return shade ? `color-mix(in srgb, ${colour} ${SHADES[shade]})` : colour;
}

/** @param {string[]} components */
export function familyLegend(components) {
  const present = new Set(components.map(familyOf));
  return legend(ALL_FAMILIES.filter((family) => present.has(family)));
}
