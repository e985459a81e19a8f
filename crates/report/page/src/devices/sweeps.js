// Cases that differ in one parameter, as curves.

import { pointChart } from "../charts/points.js";
import { chooser, toolbar } from "../ui/controls.js";
import { figure, fill, h } from "../ui/dom.js";
import { factor, fine, microseconds, percent, settings } from "../ui/format.js";
import { extremes, groupBy } from "../ui/numbers.js";
import { columns, footnote, panel } from "../ui/shell.js";
import { Signal } from "../ui/signal.js";
import { seriesColour } from "../ui/theme.js";
import { qualifiersOf, resultsByCase } from "./data.js";

/** @import { Point, Series } from "../charts/points.js" */
/** @import { Result, ResultTable, Sweep } from "./data.js" */

const MOST_CURVES = 6;
/** Values that span more than this factor get a logarithmic axis. */
const WIDE_RANGE = 12;

/** @param {Sweep[]} sweeps @param {ResultTable} table @param {{ title: string }} view The chart that was last chosen. */
export function sweepCharts(sweeps, table, view) {
  const lookups = table.columns.map((column) => ({ name: column.name, results: resultsByCase(column) }));
  const timed = sweeps.filter((sweep) =>
    sweep.points.some(([, id]) => lookups.some(({ results }) => results.get(id)?.latency_us)),
  );
  const families = groupBy(timed, (sweep) => `${sweep.operator} by ${sweep.axis.join(", ")}`);
  const perChart = Math.max(1, Math.floor(MOST_CURVES / lookups.length));
  const charts = [...families].flatMap(([title, family]) => {
    const spell = speller(family);
    const count = Math.ceil(family.length / perChart);
    return Array.from({ length: count }, (_, part) => {
      const some = family.slice(part * perChart, (part + 1) * perChart);
      const which = some.length === 1 ? spell(some[0]) : `part ${part + 1} of ${count}`;
      return { title: count > 1 ? `${title}, ${which}` : title, sweeps: some };
    });
  });
  if (charts.length === 0) return [footnote("These results have no sweep.")];
  const chosen = new Signal(
    Math.max(
      0,
      charts.findIndex((chart) => chart.title === view.title),
    ),
  );
  chosen.listen(() => (view.title = charts[chosen.value].title));
  const holder = h("div", { class: "stack" });
  chosen.follow(() => fill(holder, sweepPanels(charts[chosen.value], lookups)));
  return [
    toolbar(
      chooser(
        "Sweep",
        charts.map((chart) => chart.title),
        chosen,
      ),
    ),
    holder,
  ];
}

/** Spells a sweep's settings: those that set it apart in `family`, or the shared ones. @param {Sweep[]} family */
function speller(family) {
  const differs = (/** @type {string} */ key) =>
    new Set(family.map(({ fixed }) => JSON.stringify(fixed[key]))).size > 1;
  const common = new Set(Object.keys(family[0].fixed).filter((key) => !differs(key)));
  return (/** @type {Sweep} */ { fixed }, shared = false) =>
    settings(Object.fromEntries(Object.entries(fixed).filter(([key]) => common.has(key) === shared)));
}

/**
 * @param {{ title: string, sweeps: Sweep[] }} chart
 * @param {{ name: string, results: Map<number, Result> }[]} lookups
 */
function sweepPanels({ title, sweeps }, lookups) {
  const spell = speller(sweeps);
  const axis = sweeps[0].axis.join(", ");
  const curves = sweeps.flatMap((sweep) =>
    lookups.map(({ name, results }) => ({
      name: [lookups.length > 1 || sweeps.length === 1 ? name : "", spell(sweep)].join(" ").trim(),
      results: sweep.points.flatMap(([x, id]) => {
        const result = results.get(id);
        return result?.latency_us ? [{ x, time: result.latency_us, result }] : [];
      }),
    })),
  );
  /** @param {(time: number, result: Result) => number} measure @returns {Series[]} */
  const seriesOf = (measure) =>
    curves.map(({ name, results }, index) => ({
      name,
      colour: seriesColour(index),
      line: "solid",
      points: results
        .map(({ x, time, result }) => sweepPoint(`${name}, ${axis}=${x}`, x, time, result, measure))
        .filter((point) => point.y > 0),
    }));
  const isWide = (/** @type {number[]} */ values) => {
    const [low, high] = extremes(values);
    return low > 0 && high / low > WIDE_RANGE;
  };
  const all = curves.flatMap((curve) => curve.results);
  const x = {
    label: axis,
    format: fine,
    spacing: isWide(all.map((each) => each.x)) ? /** @type {const} */ ("log2") : undefined,
  };
  const time = pointChart({
    label: `Time of ${title}`,
    x,
    y: {
      label: "Median time",
      format: microseconds,
      spacing: isWide(all.map((each) => each.time)) ? "log10" : undefined,
    },
    series: seriesOf((each) => each),
  });
  const shares = seriesOf((each, result) => (result.roofline_us ?? 0) / each);
  const share =
    shares.some((series) => series.points.length > 0) &&
    pointChart({
      label: `Roofline share of ${title}`,
      x,
      y: { label: "Share of the roofline", format: percent },
      series: shares,
    });
  return [
    time.key,
    columns(
      panel(`Time of ${title}`, time.plot.element),
      share && panel("Against the roofline", share.plot.element),
    ),
    footnote(spell(sweeps[0], true)),
  ];
}

/**
 * @param {string} title @param {number} x @param {number} time @param {Result} result
 * @param {(time: number, result: Result) => number} measure
 * @returns {Point}
 */
function sweepPoint(title, x, time, result, measure) {
  const { median_low_us: low, median_high_us: high } = result;
  const caveats = qualifiersOf(result).join(", ");
  return {
    x,
    y: measure(time, result),
    radius: 3.5,
    error: low && high ? [measure(low, result), measure(high, result)] : undefined,
    tip: () => ({
      title,
      rows: [
        result.provider !== "" && ["Provider", result.provider],
        ["Median", [result.marks, figure(time, microseconds), caveats && ` (${caveats})`]],
        low !== null && ["95% interval", [figure(low, microseconds), " to ", figure(high, microseconds)]],
        result.roofline_fraction !== null && [
          "Roofline",
          [figure(result.roofline_fraction, percent), `, bound by ${result.roofline_bound}`],
        ],
        result.speedup !== null && ["Speed-up", figure(result.speedup, factor)],
      ],
    }),
  };
}
