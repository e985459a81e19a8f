// The colours of components. Kindred ones share a hue, since nobody can tell thirty apart.

import { legend } from "../ui/controls.js";

/** In the order of a legend. A component belongs to the first that matches, unless it is a norm. */
const FAMILIES = [
  { name: "Embeddings", colour: "var(--series-1)", pattern: /Embedding/ },
  { name: "Attention", colour: "var(--series-2)", pattern: /^(?!.*MoE).*(Attention|MLA|KV Cache)/ },
  { name: "Recurrent", colour: "var(--series-7)", pattern: /SSM|RWKV|Short Convolution/ },
  { name: "Router", colour: "var(--series-4)", pattern: /Router/ },
  { name: "Feed-forward", colour: "var(--series-3)", pattern: /FFN|Shared Expert/ },
  { name: "Experts", colour: "var(--series-5)", pattern: /Expert/ },
  { name: "Output", colour: "var(--series-6)", pattern: /Output|Classifier/ },
];
const OTHER_FAMILY = { name: "Norms and other", colour: "var(--series-8)" };
export const ALL_FAMILIES = [...FAMILIES, OTHER_FAMILY];

/** @type {Map<string, { family: { name: string, colour: string }, colour: string }>} */
const knownComponents = new Map();

/** @param {string} component */
function styleOf(component) {
  const known = knownComponents.get(component);
  if (known) return known;
  const found = FAMILIES.find(({ pattern }) => pattern.test(component));
  const family = found && !component.endsWith("Norm") ? found : OTHER_FAMILY;
  let { colour } = family;
  if (/ (Gate|K)( \d+)?$/.test(component)) colour = `color-mix(in srgb, ${colour} 70%, white)`;
  if (/ (Down|V)( \d+)?$/.test(component)) colour = `color-mix(in srgb, ${colour} 90%, black)`;
  knownComponents.set(component, { family, colour });
  return { family, colour };
}

/** @param {string} component */
export const familyOf = (component) => styleOf(component).family;

/** Neighbours within a family differ in shade. @param {string} component */
export const componentColour = (component) => styleOf(component).colour;

/** @param {string[]} components */
export function familyLegend(components) {
  const present = new Set(components.map(familyOf));
  return legend(ALL_FAMILIES.filter((family) => present.has(family)));
}
