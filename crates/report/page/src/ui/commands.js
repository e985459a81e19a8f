// Lines to paste into a shell.

import { h, withWholeFlags } from "./dom.js";

/**
 * @typedef {object} Advice
 * @property {string} text
 * @property {string | null} command_line
 * @property {string | null} flags_line
 * @property {string | null} options_line
 * @property {string | null} modelfile
 * @property {string | null} python_line
 * @property {string | null} environment_line
 */

const CONFIRMATION_MS = 1500;

/** @param {string} label @param {string | null} line */
export function commandBox(label, line) {
  if (!line) return undefined;
  const text = h("pre", {}, withWholeFlags(line));
  const button = h("button", { "aria-label": `Copy the ${label.toLowerCase()}` }, "Copy");
  let reset = 0;
  button.addEventListener("click", async () => {
    getSelection()?.selectAllChildren(text);
    try {
      await navigator.clipboard.writeText(line);
      button.textContent = "Copied";
    } catch {
      button.textContent = "Selected";
    }
    clearTimeout(reset);
    reset = setTimeout(() => (button.textContent = "Copy"), CONFIRMATION_MS);
  });
  return h("div", { class: "command" }, h("span", { class: "muted" }, label), text, button);
}

/** @param {Advice} advice */
export const adviceLines = (advice) => [
  commandBox("Command", advice.command_line),
  commandBox("Flags", advice.flags_line),
  commandBox("Options", advice.options_line),
  commandBox("Modelfile", advice.modelfile),
  commandBox("Python", advice.python_line),
  commandBox("Environment", advice.environment_line),
];
