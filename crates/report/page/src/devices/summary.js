// The answer: which column is faster, or how near a lone one is to its roofline.

import { figure } from "../ui/dom.js";
import { counted, factor, microseconds, percent, whole } from "../ui/format.js";
import { extremes } from "../ui/numbers.js";
import { tile, tiles } from "../ui/shell.js";

/** @import { Child } from "../ui/dom.js" */
/** @import { ResultColumn, ResultTable } from "./data.js" */

const MOST_MEANS = 6;

/** @param {ResultTable} table */
const withMeans = (table) =>
  table.columns.flatMap(({ name, mean }) =>
    mean?.speedup ? [{ name, ...mean, speedup: mean.speedup }] : [],
  );

/** @param {ResultTable} table @returns {Child[]} */
export function devicesAnswer(table) {
  const [baseline] = table.columns;
  const [best] = withMeans(table).sort((one, other) => other.speedup - one.speedup);
  if (best) {
    const rival = table.columns.length > 2 ? ", the next fastest" : "";
    const ending = `, in the geometric mean of ${counted(best.cases, "case")}.`;
    return best.speedup >= 1
      ? [`${best.name} is `, figure(best.speedup, factor), ` as fast as ${baseline.name}${ending}`]
      : [
          `${baseline.name} is `,
          figure(1 / best.speedup, factor),
          ` as fast as ${best.name}${rival}${ending}`,
        ];
  }
  if (table.columns.length > 1) return ["No case has a time on both sides, so there is no speed-up to give."];
  const fractions = baseline.results
    .map((result) => result.roofline_fraction)
    .filter((share) => share !== null);
  const timed = baseline.results.filter((result) => result.latency_us !== null);
  if (fractions.length === 0) {
    return [
      `${baseline.name} has a time for ${whole(timed.length)} of ${counted(baseline.results.length, "case")}.`,
    ];
  }
  const [low, high] = extremes(fractions);
  const range = low < high ? [figure(low, percent), " to ", figure(high, percent)] : [figure(low, percent)];
  return [`${baseline.name} reaches `, ...range, ` of its roofline in ${counted(fractions.length, "case")}.`];
}

/** @param {ResultTable} table */
export function devicesTiles(table) {
  const [baseline] = table.columns;
  const means = withMeans(table).slice(0, MOST_MEANS);
  const speedups = means.map(({ name, speedup, hardware, software, left_out: leftOut }) =>
    tile(`${name} over ${baseline.name}`, figure(speedup, factor), [
      ...(hardware === null
        ? []
        : [figure(hardware, factor), " hardware, ", figure(software, factor), " software"]),
      leftOut.length > 0 && `${hardware === null ? "" : "; "}${counted(leftOut.length, "case")} left out`,
    ]),
  );
  return tiles(
    speedups,
    table.columns.slice(0, means.length > 1 ? 1 : 2).map(winBackTile),
    checksTile(table),
  );
}

/** @param {ResultColumn} column */
function winBackTile({ name, win_back: [most] }) {
  if (!most?.time_us) return undefined;
  return tile(`Most to win back in ${name}`, figure(most.time_us, microseconds), `in ${most.operator}`);
}

/** @param {ResultTable} table */
function checksTile(table) {
  const results = table.columns.flatMap((column) => column.results);
  const count = (/** @type {string} */ status) => results.filter((result) => result.status === status).length;
  const others = ["failed", "unchecked"].filter(count).map((status) => `${whole(count(status))} ${status}`);
  return tile(
    "Outputs checked and right",
    `${whole(count("passed"))} of ${whole(results.length)}`,
    others.join(", "),
  );
}
