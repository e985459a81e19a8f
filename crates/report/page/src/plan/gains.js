// The changes to the settings that would gain most.

import { findings, section } from "../ui/shell.js";

/** @param {import("./data.js").Plan} plan */
export const gainsSection = ({ gains }) =>
  gains.length > 0 &&
  section(
    "gains",
    "What would gain most",
    "Speeds are with the context full.",
    findings(gains.map((gain) => gain.advice.text)),
  );
