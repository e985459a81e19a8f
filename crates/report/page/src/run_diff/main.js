// The page of `diff` for traces.

import { waterfall } from "../charts/waterfall.js";
import { chooser, toolbar } from "../ui/controls.js";
import { pageData } from "../ui/data.js";
import { figure, fill, h } from "../ui/dom.js";
import { capitalised, counted, nanoseconds, signed } from "../ui/format.js";
import { findings, footnote, notices, section, showPage, tile, tiles } from "../ui/shell.js";
import { Signal } from "../ui/signal.js";
import { Table, TableView, gridTable } from "../ui/table.js";

/** @import { Child } from "../ui/dom.js" */
/** @import { Format } from "../ui/format.js" */
/** @import { Column, Grid } from "../ui/table.js" */
/** @typedef {{ a_ms: number, b_ms: number, change_ms: number, noise_ms: number, real: boolean, text: string }} Times */
/** @typedef {"causes" | "by_op" | "by_component" | "by_layer" | "by_backend"} Split */
/** @typedef {Times & Record<Split, Times[]> & { phase: string, title: string, a_tokens: number, b_tokens: number, settings: string[][], is_answer: boolean, by_kernel: Grid }} PhaseDifference */

/** @type {[Split, string][]} */
const SPLITS = [
  ["by_component", "Component"],
  ["by_op", "Operator"],
  ["by_layer", "Layer"],
  ["by_backend", "Back end"],
];

/** @type {Format} */
const milliseconds = (time, digits) => nanoseconds(Math.round(time * 1e12) / 1e6, digits);

/** @param {PhaseDifference} phase */
const isStart = ({ phase }) => phase === "load";

/** @param {PhaseDifference} phase @param {Split} split @param {string} title */
const timeWaterfall = (phase, split, title) =>
  waterfall({
    title,
    measure: isStart(phase) ? "Time to start" : "Time per token",
    totals: [phase.a_ms, phase.b_ms],
    drops: phase[split].map((row) => ({
      name: capitalised(row.text),
      change: row.change_ms,
      noise: row.noise_ms,
      isNoise: !row.real,
    })),
    words: ["slower in B", "faster in B"],
    format: milliseconds,
  });

/** The largest changes first. @param {Times[]} all @param {string} title @param {TableView} view */
function timesTable(all, title, view) {
  const rows = all.toSorted((one, other) => Math.abs(other.change_ms) - Math.abs(one.change_ms));
  /** @type {Column<Times>[]} */
  const columns = [
    { title, value: (row) => capitalised(row.text) },
    { title: "A", value: (row) => row.a_ms, format: milliseconds },
    { title: "B", value: (row) => row.b_ms, format: milliseconds },
    { title: "Change", value: (row) => row.change_ms, format: signed(milliseconds) },
    { title: "Noise", value: (row) => row.noise_ms, format: (time) => `±${milliseconds(time)}` },
    { title: "Beyond noise", value: (row) => (row.real ? "yes" : "no") },
  ];
  return new Table({ label: "Time per token", columns, rows, view, rowsAtFirst: 8 }).element;
}

/** @param {PhaseDifference} phase */
function settingsTable({ settings: rows }) {
  if (rows.length === 0) return footnote("No recorded setting differs.");
  const columns = ["Setting", "A", "B"].map((title, index) => ({
    title,
    class: "prose",
    value: (/** @type {string[]} */ row) => (index === 0 ? capitalised(row[0]) : row[index]),
  }));
  return new Table({ label: "What differs", columns, rows }).element;
}

/** @param {PhaseDifference} phase */
function kernelsTable({ by_kernel: { header, rows } }) {
  if (rows.length === 0) return footnote("No kernel was timed in this phase.");
  const grid = {
    header: [...header.slice(0, -1), "Beyond noise"],
    rows: rows.map((row) => [...row.slice(0, -1), row.at(-1) ? "yes" : "no"]),
  };
  return [
    gridTable("Kernels", grid, 8),
    footnote(
      "Means are milliseconds a token. The change compares a kernel's best steps with those of the other kernels, which takes the machine's drift out.",
    ),
  ];
}

/** @param {string[][]} rows */
function requestsTable(rows) {
  /** @type {Column<string[]>[]} */
  const columns = [
    { title: "Figure", value: (row) => capitalised(row[0]) },
    { title: "A", class: "number", value: (row) => row[1] },
    { title: "B", class: "number", value: (row) => row[2] },
    { title: "Real change", value: (row) => (row[3] ? "yes" : "no") },
  ];
  return new Table({ label: "What the server's users felt", columns, rows }).element;
}

/** @param {PhaseDifference} phase @param {string} side @param {number} time @param {number} tokens */
const sideTile = (phase, side, time, tokens) =>
  isStart(phase)
    ? tile(`${side}, to start`, figure(time, milliseconds), "loading, the context and warm-up")
    : tile(`${side}, per token`, figure(time, milliseconds), counted(tokens, "token"));

/** @param {PhaseDifference} phase */
const diffTiles = (phase) =>
  tiles(
    sideTile(phase, "A", phase.a_ms, phase.a_tokens),
    sideTile(phase, "B", phase.b_ms, phase.b_tokens),
    tile("Change", figure(phase.change_ms, signed(milliseconds)), [
      "noise alone can make ±",
      figure(phase.noise_ms, milliseconds),
    ]),
  );

showPage(() => {
  /** @type {{ verdicts: string[], requests: string[][] | null, phases: PhaseDifference[], caveats: string[] }} */
  const { verdicts, requests, phases, caveats } = pageData();
  const answered = phases.findIndex((phase) => phase.is_answer);
  const chosen = new Signal(
    answered >= 0
      ? answered
      : Math.max(
          0,
          phases.findIndex((phase) => !isStart(phase)),
        ),
  );
  const [split, view] = [new Signal(0), new TableView()];
  /** A part of the page that shows the chosen phase. @param {(phase: PhaseDifference) => Child | Child[]} draw */
  const ofPhase = (draw, signals = [chosen]) => {
    const holder = h("div", { class: "stack" });
    for (const signal of signals) signal.follow(() => fill(holder, draw(phases[chosen.value])));
    return holder;
  };
  const bySplit = (/** @type {PhaseDifference} */ phase) => {
    if (isStart(phase))
      return footnote("Start-up is timed as a whole. Choose another phase to see its parts.");
    const [key, title] = SPLITS[split.value];
    return [...timeWaterfall(phase, key, title), timesTable(phase[key], title, view)];
  };
  // Two sentences give the change and its cause. The rest would bury them.
  const sentences = verdicts[0].split(/(?<=\.) (?=[A-Z])/);
  const rest = [sentences.slice(2).join(" "), ...verdicts.slice(1)].filter(Boolean);
  const page = { subject: document.title, answer: [sentences.slice(0, 2).join(" ")] };
  if (phases.length === 0) return { ...page, summary: [findings(rest), notices(caveats)], sections: [] };
  return {
    ...page,
    summary: [
      toolbar(
        chooser(
          "Phase",
          phases.map((phase) => capitalised(phase.title)),
          chosen,
        ),
      ),
      ofPhase(diffTiles),
      findings(rest),
      notices(caveats),
    ],
    sections: [
      requests && section("requests", "Requests", undefined, requestsTable(requests)),
      section(
        "causes",
        "Causes",
        "From A's time to B's. Error bars show what noise alone can make of each change.",
        ofPhase((phase) => timeWaterfall(phase, "causes", "Cause")),
      ),
      section("settings", "What differs", undefined, ofPhase(settingsTable)),
      section(
        "parts",
        "Where it changed",
        undefined,
        toolbar(
          chooser(
            "Split by",
            SPLITS.map(([, title]) => title),
            split,
          ),
        ),
        ofPhase(bySplit, [chosen, split]),
      ),
      section("kernels", "Kernels", undefined, ofPhase(kernelsTable)),
    ],
  };
});
