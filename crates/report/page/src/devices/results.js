// Every figure of every result.

import { figure } from "../ui/dom.js";
import { bandwidth, factor, microseconds, operationRate, percent, settings, whole } from "../ui/format.js";
import { Table } from "../ui/table.js";
import { speedupOf } from "./cases.js";
import { providerIn, qualifiersOf } from "./data.js";

/** @import { Column, TableView } from "../ui/table.js" */
/** @import { Case, ResultTable } from "./data.js" */

/** @param {number | null} rate In GB/s. */
const inBytes = (rate) => rate && rate * 1e9;

/** @param {Case[]} cases @param {ResultTable} table @param {TableView} view */
export function resultsTable(cases, table, view) {
  const rows = table.columns
    .flatMap((column) =>
      column.results.map((result) => ({ ...result, column: column.name, by: providerIn(column, result) })),
    )
    .sort((one, other) => one.case - other.case);
  /** @type {Column<(typeof rows)[number]>[]} */
  const columns = [
    { title: "Case", class: "name whole", value: (row) => cases[row.case].label },
    { title: "Run on", value: (row) => row.column },
    { title: "Provider", value: (row) => row.by || null },
    {
      title: "Median",
      value: (row) => row.latency_us,
      format: microseconds,
      cell: (row) => [row.marks, figure(row.latency_us, microseconds)],
    },
    {
      title: "±",
      value: (row) => row.relative_error,
      format: percent,
      cell: (row) => [row.stable === false && "*", figure(row.relative_error, percent)],
    },
    { title: "Speed-up", value: (row) => row.speedup, format: factor, cell: speedupOf },
    { title: "Hardware", value: (row) => row.hardware, format: factor },
    { title: "Software", value: (row) => row.software, format: factor },
    { title: "Roof", value: (row) => row.roofline_fraction, format: percent },
    { title: "Bound", value: (row) => row.roofline_bound },
    { title: "Bandwidth", value: (row) => row.bytes_per_second || null, format: bandwidth },
    {
      title: "Operations",
      value: (row) =>
        ((row.roofline_bound === "compute" || row.roofline_bound === null) && row.operations_per_second) ||
        null,
      format: operationRate,
    },
    { title: "Algo", value: (row) => inBytes(row.algo_gb_per_s), format: bandwidth },
    { title: "Bus", value: (row) => inBytes(row.bus_gb_per_s), format: bandwidth },
    { title: "Rank", value: (row) => row.slowest_rank, format: whole },
    {
      title: "Check",
      class: "prose",
      value: (row) =>
        [
          row.error === null ? row.status : `${row.status}: ${row.error}`,
          ...qualifiersOf({ ...row, stable: null }),
        ].join(", "),
    },
    { title: "Parameters", value: (row) => settings(cases[row.case].arguments) },
  ];
  const used = columns.filter((column) => rows.some((row) => column.value(row) != null));
  return new Table({ label: "Results", columns: used, rows, search: "Search results", view, rowsAtFirst: 14 })
    .element;
}
