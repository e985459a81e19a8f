// Bars for each case, with error bars.

import { ticksOf } from "../charts/ticks.js";
import { bar, rule, track, trackAxis, whisker } from "../ui/bars.js";
import { chooser, legend, toolbar } from "../ui/controls.js";
import { figure, fill, h } from "../ui/dom.js";
import { factor, microseconds, percent } from "../ui/format.js";
import { largest } from "../ui/numbers.js";
import { footnote } from "../ui/shell.js";
import { Signal } from "../ui/signal.js";
import { Table, TableView } from "../ui/table.js";
import { seriesColour } from "../ui/theme.js";
import { caseName, providerIn, qualifiersOf, resultsByCase } from "./data.js";

/** @import { Column } from "../ui/table.js" */
/** @import { Case, Comparison, Result, ResultTable } from "./data.js" */
/** @typedef {{ case: Case, results: (Result | undefined)[] }} CaseRow */

const SEARCHED_FROM = 16;

/**
 * The measure, the search and the order stay when another table is chosen.
 * @param {Comparison} comparison @param {Signal<number>} chosen An index into the tables.
 */
export function caseBars({ cases, tables, bounds, caveats }, chosen) {
  const resultsOf = (/** @type {ResultTable} */ table) => table.columns.flatMap((column) => column.results);
  const hasRoofline = (/** @type {ResultTable} */ table) =>
    resultsOf(table).some((result) => result.roofline_fraction !== null);
  const measure = new Signal(Number(tables[0].columns.length === 1 && hasRoofline(tables[0])));
  const measures = chooser("Measure", ["Time", "Share of roofline"], measure);
  const [view, key, holder] = [new TableView(), h("div"), h("div", { class: "stack" })];
  /** @type {Column<CaseRow>} */
  const name = {
    title: "Case",
    class: "name",
    value: (row) => row.case.label,
    cell: (row) => caseName(row.case),
  };
  const search = cases.length >= SEARCHED_FROM ? "Search cases" : undefined;

  function draw() {
    const table = tables[chosen.value];
    const [all, lookups] = [resultsOf(table), table.columns.map(resultsByCase)];
    const rows = cases
      .map((each, id) => ({ case: each, results: lookups.map((results) => results.get(id)) }))
      .filter((row) => row.results.some(Boolean));
    const showsShares = measure.value === 1 && hasRoofline(table);
    const columns = [name, showsShares ? rooflineBars(table, all) : timeBars(table, rows)];
    const used = bounds.filter(([bound]) => all.some((result) => result.roofline_bound === bound));
    if (measures) measures.hidden = !hasRoofline(table);
    fill(
      key,
      legend(table.columns.map((column, index) => ({ name: column.name, colour: seriesColour(index) }))),
    );
    fill(
      holder,
      new Table({ label: "Bars by case", columns, rows, search, view, rowsAtFirst: 24 }).element,
      footnote(
        all.some((result) => result.median_low_us !== null) && "Error bars are the median's 95% interval. ",
        table.columns.length > 1 && "▸ marks the fastest in a row, and any whose interval overlaps its own. ",
        all.some((result) => result.speedup !== null) && `× is the speed-up over ${table.columns[0].name}. `,
        all.some((result) => result.noise === "within") && "~ is within the noise. ",
        caveats.join(" "),
      ),
      used.length > 0 &&
        footnote(
          "The word after a figure is the limit that bounds the case: ",
          used.map(([bound, meaning]) => `${bound} is ${meaning}`).join("; "),
          ".",
        ),
    );
  }
  chosen.follow(draw);
  measure.listen(draw);
  return [toolbar(measures, key), holder];
}

/** The fastest, and those that noise does not tell from it. @param {(Result | undefined)[]} results */
function winnersOf(results) {
  const timed = results.flatMap((result) =>
    result?.latency_us ? [{ result, time: result.latency_us }] : [],
  );
  const [best] = timed.sort((one, other) => one.time - other.time);
  if (timed.length < 2) return [];
  const reach = best.result.median_high_us ?? best.time;
  return timed
    .filter(({ result, time }) => (result.median_low_us ?? time) <= reach)
    .map(({ result }) => result);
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
          h("span", { class: "muted" }, result.speedup !== null && [speedupOf(result), "\u2002"]),
          h("span", {}, result.marks, figure(result.latency_us, microseconds)),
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
        (result) => [h("span", {}, result.marks, figure(result.roofline_fraction, percent))],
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
  const winners = winnersOf(row.results);
  /** @param {Result | undefined} result @param {number} index */
  function trackOf(result, index) {
    if (!result) return track([], h("span", { class: "muted" }, "no result"));
    const { latency_us: time, median_low_us: low, median_high_us: high } = result;
    if (result.status === "wrong") return track([], h("b", { class: "bad" }, "wrong output"));
    if (time === null) return track([], h("span", { class: "muted" }, "did not run"));
    const at = (/** @type {number} */ each) => position(each, result);
    const interval = low !== null && high !== null && at(time) > 0 && whisker(at(low), at(high));
    const caveats = [providerIn(table.columns[index], result), ...qualifiersOf({ ...result, stable: null })];
    const wins = winners.includes(result);
    return track(
      [...rules.map(rule), bar(0, at(time), seriesColour(index)), interval],
      wins && h("span", { class: "winner", role: "img", "aria-label": "fastest" }),
      label(result),
      h("span", { class: "flag" }, result.stable === false && "*"),
      h("span", { class: "bound" }, result.roofline_bound),
      caveats.some(Boolean) && h("small", {}, caveats.filter(Boolean).join(", ")),
    );
  }
  const tracks = row.results.map(trackOf);
  if (tracks.length > 1) {
    tracks.forEach((each, index) =>
      each.prepend(h("span", { class: "who", title: table.columns[index].name }, table.columns[index].name)),
    );
  }
  return tracks;
}

/** @param {Result} result */
export const speedupOf = (result) =>
  h("span", {}, result.noise === "within" && "~", figure(result.speedup, factor));
