// The answer: which column is faster, or how near a lone one is to its roofline.

import { figure } from "../ui/dom.js";
import { counted, factor, microseconds, percent, whole } from "../ui/format.js";
import { extremes } from "../ui/numbers.js";
import { tile, tiles } from "../ui/shell.js";
import { resultsByCase } from "./data.js";

/** @import { Child } from "../ui/dom.js" */
/** @import { ResultColumn, ResultTable } from "./data.js" */

const MOST_MEANS = 6;

/** @param {ResultTable} table */
const withMeans = (table) =>
  table.columns.flatMap(({ name, mean }) =>
    mean?.speedup ? [{ name, ...mean, speedup: mean.speedup }] : [],
  );

/**
 * The columns' own means may cover different cases, so they are ranked by those that all have.
 * @param {ResultColumn[]} columns The baseline first.
 * @returns {Child[]}
 */
function ranking(columns) {
  const lookups = columns.map(resultsByCase);
  const shared = [...lookups[0].keys()].filter((id) =>
    lookups.every((results) => results.get(id)?.latency_us),
  );
  if (shared.length === 0) {
    return [
      `No case has a time in all ${columns.length} columns, so they cannot be ranked. Each mean below covers its own cases.`,
    ];
  }
  const means = columns.map(({ name }, index) => {
    const logarithms = shared.map((id) => Math.log(lookups[index].get(id)?.latency_us ?? 1));
    return { name, time: Math.exp(logarithms.reduce((sum, each) => sum + each) / shared.length) };
  });
  const [best, second] = means.toSorted((one, other) => one.time - other.time);
  const hasMore = columns.length > 2;
  return [
    `${best.name} is `,
    figure(second.time / best.time, factor),
    ` as fast as ${second.name}${hasMore ? ", the next fastest" : ""}`,
    `, in the geometric mean of ${counted(shared.length, "case")}${hasMore ? ` that all ${columns.length} have` : ""}.`,
  ];
}

/** @param {ResultTable} table @returns {Child[]} */
export function devicesAnswer(table) {
  const [baseline] = table.columns;
  const rivals = table.columns.filter(({ mean }) => mean?.speedup);
  if (rivals.length > 0) return ranking([baseline, ...rivals]);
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
  const speedups = means.map(({ name, speedup, hardware, software, cases, left_out: leftOut }) =>
    tile(`${name} over ${baseline.name}`, figure(speedup, factor), [
      `in ${counted(cases, "case")}`,
      leftOut.length > 0 && `, with ${whole(leftOut.length)} left out`,
      ...(hardware === null
        ? []
        : ["; ", figure(hardware, factor), " hardware, ", figure(software, factor), " software"]),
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
  const ran = results.length - count("not run");
  const others = ["wrong", "not run", "unchecked"]
    .filter(count)
    .map((status) => `${whole(count(status))} ${status}`);
  return tile("Outputs checked and right", `${whole(count("passed"))} of ${whole(ran)}`, others.join(", "));
}
