// Light and dark. Colours are defined in page.css; this resolves them for canvases.

import { h } from "./dom.js";
import { recalled, remember } from "./memory.js";
import { clamp } from "./numbers.js";
import { Signal } from "./signal.js";

const SYSTEM_IS_DARK = matchMedia("(prefers-color-scheme: dark)");
const SERIES_COLOURS = 8;
const HEAT_STOPS = 5;
const HEAT_LEVELS = 128;

/** @type {Map<string, string>} */
const resolvedColours = new Map();
/** @type {string[]} */
let heatColours = [];

export const isDark = new Signal(Boolean(recalled("dark") ?? SYSTEM_IS_DARK.matches));
isDark.listen(() => remember("dark", isDark.value));
SYSTEM_IS_DARK.addEventListener("change", () => isDark.set(SYSTEM_IS_DARK.matches));
isDark.follow(() => {
  document.documentElement.style.colorScheme = isDark.value ? "dark" : "light";
  resolvedColours.clear();
  heatColours = [];
});

export function themeButton() {
  const button = h("button", { class: "theme", click: () => isDark.set(!isDark.value) });
  isDark.follow(() => (button.textContent = isDark.value ? "Light theme" : "Dark theme"));
  return button;
}

/** @param {number} index */
export const seriesColour = (index) => `var(--series-${(index % SERIES_COLOURS) + 1})`;

/** A CSS colour, with its variables filled in. @param {string} colour */
export function resolved(colour) {
  let known = resolvedColours.get(colour);
  if (!known) {
    const probe = document.body.appendChild(h("i", { style: { color: colour } }));
    known = getComputedStyle(probe).color;
    probe.remove();
    resolvedColours.set(colour, known);
  }
  return known;
}

/** The resolved colour of a share from 0 to 1. Exactly 0 is grey, so that "never" stands out. @param {number} share */
export function heatColour(share) {
  if (!(share > 0)) return resolved("var(--cold)");
  const level = Math.round(clamp(share, 0, 1) * HEAT_LEVELS);
  return (heatColours[level] ??= heatAt((level / HEAT_LEVELS) * (HEAT_STOPS - 1)));
}

/** @param {number} position */
function heatAt(position) {
  const stop = Math.min(Math.floor(position), HEAT_STOPS - 2);
  const [low, high] = [stop + 1, stop + 2].map((number) =>
    (resolved(`var(--heat-${number})`).match(/[\d.]+/g) ?? []).map(Number),
  );
  return `rgb(${low.map((part, index) => Math.round(part + (high[index] - part) * (position - stop))).join()})`;
}

export const canvasFont = (size = 12) => `${size}px ${getComputedStyle(document.body).fontFamily}`;

/** Black or white, whichever reads better on a resolved colour. @param {string} background */
export function inkOn(background) {
  const scale = background.startsWith("color(") ? 1 : 255;
  const [red, green, blue] = (background.match(/[\d.]+/g) ?? []).map((part) => (Number(part) / scale) ** 2.2);
  return 0.2126 * red + 0.7152 * green + 0.0722 * blue > 0.2 ? "#000" : "#fff";
}
