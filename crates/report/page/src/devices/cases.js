// Bars for each case, with error bars, and the figures behind them.

import { ticksOf } from "../charts/ticks.js";
import { bar, rule, track, trackAxis, whisker } from "../ui/bars.js";
import { chooser, legend, toolbar } from "../ui/controls.js";
import { figure, fill, h } from "../ui/dom.js";
import { bandwidth, factor, microseconds, percent, settings } from "../ui/format.js";
import { largest } from "../ui/numbers.js";
import { footnote } from "../ui/shell.js";
import { Signal } from "../ui/signal.js";
import { Table } from "../ui/table.js";
import { seriesColour } from "../ui/theme.js";
import { caseName, qualifiersOf, resultsByCase } from "./data.js";

/** @import { Column } from "../ui/table.js" */
/** @import { Case, Result, ResultTable } from "./data.js" */
/** @typedef {{ case: Case, results: (Result | undefined)[] }} CaseRow */

const SEARCHED_FROM = 16;

/** @param {Case[]} cases @param {ResultTable} table */
export function caseBars(cases, table) {
  const lookups = table.columns.map(resultsByCase);
  const rows = cases
    .map((each, id) => ({ case: each, results: lookups.map((results) => results.get(id)) }))
    .filter((row) => row.results.some(Boolean));
  const all = table.columns.flatMap((column) => column.results);
  const measures = [timeBars(table, rows)];
  if (all.some((result) => result.roofline_fraction !== null)) measures.push(rooflineBars(table, all));
  const chosen = new Signal(table.columns.length === 1 ? measures.length - 1 : 0);
  const holder = h("div");
  chosen.follow(() => {
    /** @type {Column<CaseRow>} */
    const name = {
      title: "Case",
      class: "name",
      value: (row) => row.case.label,
      cell: (row) => caseName(row.case),
    };
    const search = rows.length >= SEARCHED_FROM ? "Search cases" : undefined;
    const columns = [name, measures[chosen.value]];
    fill(holder, new Table({ label: "Bars by case", columns, rows, search, rowsAtFirst: 24 }).element);
  });
  return [
    toolbar(
      chooser("Measure", ["Time", "Share of roofline"].slice(0, measures.length), chosen),
      legend(table.columns.map((column, index) => ({ name: column.name, colour: seriesColour(index) }))),
    ),
    holder,
    footnote(
      all.some((result) => result.median_low_us !== null) && "Error bars are the median's 95% interval. ",
      all.some((result) => result.speedup !== null) && `× is the speed-up over ${table.columns[0].name}. `,
      all.some((result) => result.noise === "within") && "~ is within the noise. ",
      all.some((result) => result.stable === false) && "* had not settled when sampling stopped.",
    ),
  ];
}

/** @param {ResultTable} table @param {CaseRow[]} rows @returns {Column<CaseRow>} */
function timeBars(table, rows) {
  const longest = (/** @type {CaseRow} */ row) =>
    largest(row.results.map((result) => result?.median_high_us ?? result?.latency_us));
  const common = table.columns.length === 1 ? largest(rows.map(longest)) : 0;
  const ticks = common ? ticksOf("decimal", [0, common], 5) : [];
  return {
    title: common
      ? "Median time; shorter is better"
      : "Median time, each case on its own scale; shorter is better",
    class: "bars wide",
    format: microseconds,
    value: (row) => row.results[0]?.latency_us,
    axis: common > 0 && trackAxis(ticks.map((tick) => ({ at: tick / common, text: microseconds(tick) }))),
    cell: (row) =>
      resultTracks(
        table,
        row,
        [],
        (time) => time / (common || longest(row)),
        (result) => [
          h("span", { class: "muted roomy" }, result.speedup !== null && [speedupOf(result), "\u2002"]),
          figure(result.latency_us, microseconds),
        ],
      ),
  };
}

/** @param {ResultTable} table @param {Result[]} all @returns {Column<CaseRow>} */
function rooflineBars(table, all) {
  const end = Math.max(1, largest(all.map((result) => result.roofline_fraction))) * 1.04;
  const ticks = ticksOf("decimal", [0, end], 6);
  return {
    title: "Share of the roofline; longer is better",
    class: "bars wide",
    format: percent,
    value: (row) => row.results[0]?.roofline_fraction,
    axis: trackAxis(
      ticks.map((tick) => ({ at: tick / end, text: percent(tick) })),
      table.columns.length > 1,
    ),
    cell: (row) =>
      resultTracks(
        table,
        row,
        [1 / end],
        (time, result) => (result.roofline_us ?? 0) / time / end,
        (result) => [figure(result.roofline_fraction, percent)],
      ),
  };
}

/**
 * @param {ResultTable} table
 * @param {CaseRow} row
 * @param {number[]} rules
 * @param {(time: number, result: Result) => number} position
 * @param {(result: Result) => Node[]} label
 */
function resultTracks(table, row, rules, position, label) {
  const tracks = row.results.map((result, index) => {
    if (!result) return track([], h("span", { class: "muted" }, "not run"));
    const { latency_us: time, median_low_us: low, median_high_us: high } = result;
    if (time === null) return track([], h("span", { class: "bad" }, "failed"));
    const at = (/** @type {number} */ each) => position(each, result);
    const interval = low !== null && high !== null && at(time) > 0 && whisker(at(low), at(high));
    const caveats = qualifiersOf({ ...result, stable: null }).join(", ");
    return track(
      [...rules.map(rule), bar(0, at(time), seriesColour(index)), interval],
      label(result),
      h("span", { class: "flag" }, result.stable === false && "*"),
      caveats && h("small", {}, caveats),
    );
  });
  if (tracks.length > 1) {
    tracks.forEach((each, index) =>
      each.prepend(h("span", { class: "who", title: table.columns[index].name }, table.columns[index].name)),
    );
  }
  return tracks;
}

/** @param {Result} result */
const speedupOf = (result) => h("span", {}, result.noise === "within" && "~", figure(result.speedup, factor));

/** @param {Case[]} cases @param {ResultTable} table */
export function resultsTable(cases, table) {
  const rows = table.columns
    .flatMap((column) => column.results.map((result) => ({ ...result, column: column.name })))
    .sort((one, other) => one.case - other.case);
  /** @type {Column<(typeof rows)[number]>[]} */
  const columns = [
    { title: "Case", class: "name whole", value: (row) => cases[row.case].label },
    { title: "Run on", value: (row) => row.column },
    { title: "Median", value: (row) => row.latency_us, format: microseconds },
    { title: "Low", value: (row) => row.median_low_us, format: microseconds },
    { title: "High", value: (row) => row.median_high_us, format: microseconds },
    { title: "Roofline", value: (row) => row.roofline_fraction, format: percent },
    { title: "Bound", value: (row) => row.roofline_bound },
    { title: "Bus bandwidth", value: (row) => row.bus_gb_per_s && row.bus_gb_per_s * 1e9, format: bandwidth },
    { title: "Speed-up", value: (row) => row.speedup, format: factor, cell: speedupOf },
    { title: "Hardware", value: (row) => row.hardware, format: factor },
    { title: "Software", value: (row) => row.software, format: factor },
    {
      title: "Check",
      class: "prose",
      value: (row) =>
        [row.error === null ? row.status : `failed: ${row.error}`, ...qualifiersOf(row)].join(", "),
    },
    { title: "Parameters", value: (row) => settings(cases[row.case].arguments) },
  ];
  const used = columns.filter((column) => rows.some((row) => column.value(row) != null));
  return new Table({ label: "Results", columns: used, rows, search: "Search results", rowsAtFirst: 14 })
    .element;
}
