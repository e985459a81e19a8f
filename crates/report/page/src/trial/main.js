// The page of `plan --try`.

import { ticksOf } from "../charts/ticks.js";
import { bar, rule, track, trackAxis, whisker } from "../ui/bars.js";
import { adviceLines } from "../ui/commands.js";
import { pageData } from "../ui/data.js";
import { figure } from "../ui/dom.js";
import { factor, nanoseconds, rounded, whole } from "../ui/format.js";
import { extremes, largest } from "../ui/numbers.js";
import { footnote, notices, section, showPage } from "../ui/shell.js";
import { Table } from "../ui/table.js";

/** @import { Advice } from "../ui/commands.js" */
/** @import { Column } from "../ui/table.js" */

/**
 * @typedef {object} Entrant
 * @property {string} name
 * @property {string} standing
 * @property {string | null} failure
 * @property {number[]} speed_ups
 * @property {number | null} speed_up
 * @property {unknown[]} samples
 * @property {number | null} prompt_tokens_per_second
 * @property {number | null} tokens_per_second
 * @property {{ first_token_seconds: number, longest_gap_seconds: number, whole_seconds: number } | null} waits
 */

/** @param {number} time */
const seconds = (time) => nanoseconds(time * 1e9);

/** @type {Column<Entrant>[]} */
const SPEEDS = [
  { title: "Prompt tokens/s", value: (row) => row.prompt_tokens_per_second, format: rounded },
  { title: "Tokens/s", value: (row) => row.tokens_per_second, format: rounded },
];

/** @type {Column<Entrant>[]} */
const WAITS = [
  { title: "First token", value: (row) => row.waits?.first_token_seconds, format: seconds },
  { title: "Longest gap", value: (row) => row.waits?.longest_gap_seconds, format: seconds },
  { title: "Whole", value: (row) => row.waits?.whole_seconds, format: seconds },
];

/** @param {Entrant[]} rows */
function entrantsTable(rows) {
  const end = Math.max(1, largest(rows.flatMap((row) => row.speed_ups))) * 1.04;
  /** @param {Entrant} entrant */
  const cell = ({ speed_up: speedup, speed_ups: rounds, standing }) => {
    const ratio = standing === "unchanged" ? 1 : speedup;
    const [low, high] = extremes(rounds);
    const colour = standing === "faster" ? "var(--series-1)" : "var(--series-8)";
    return track(
      [rule(1 / end), bar(0, (ratio ?? 0) / end, colour), low < high && whisker(low / end, high / end)],
      figure(ratio, factor),
    );
  };
  const axis = trackAxis(
    ticksOf("decimal", [0, end], 5).map((tick) => ({ at: tick / end, text: factor(tick) })),
  );
  /** @type {Column<Entrant>[]} */
  const columns = [
    { title: "Settings", class: "name", value: (row) => row.name },
    { title: "Speed-up", class: "bars", value: (row) => row.speed_up, format: factor, cell, axis },
    { title: "Result", value: (row) => row.standing.replace("_", " ") },
    { title: "Runs", value: (row) => row.samples.length, format: whole },
    ...(rows[0].waits ? WAITS : SPEEDS),
  ];
  return new Table({ label: "Candidates", columns, rows }).element;
}

showPage(() => {
  /** @type {{ baseline: Entrant, candidates: Entrant[], advice: Advice, scope: string }} */
  const { baseline, candidates, advice, scope } = pageData();
  const entrants = [baseline, ...candidates];
  const failures = entrants.flatMap(({ name, failure }) =>
    failure === null ? [] : [`${name} failed: ${failure}`],
  );
  return {
    subject: document.title,
    answer: [advice.text],
    summary: [...adviceLines(advice), notices(failures)],
    sections: [
      section(
        "candidates",
        "Candidates",
        scope,
        entrantsTable(entrants),
        footnote("Bars are medians, and error bars run from the worst round to the best."),
      ),
    ],
  };
});
