// What `compare --format json` gives, and what the page has beside it.

import { h } from "../ui/dom.js";

/** @import { Limit } from "../charts/roofline.js" */

/**
 * @typedef {object} Result
 * @property {number} case
 * @property {string} provider
 * @property {"passed" | "unchecked" | "wrong" | "not run"} status
 * @property {string | null} error
 * @property {number | null} latency_us
 * @property {number | null} median_low_us
 * @property {number | null} median_high_us
 * @property {boolean | null} stable
 * @property {string | null} reduced_precision
 * @property {string | null} note
 * @property {number | null} roofline_us
 * @property {number | null} roofline_fraction
 * @property {string | null} roofline_bound
 * @property {string} marks They go before the time.
 * @property {number | null} relative_error
 * @property {number | null} bytes_per_second
 * @property {number | null} operations_per_second
 * @property {number | null} slowest_rank
 * @property {number | null} algo_gb_per_s
 * @property {number | null} bus_gb_per_s
 * @property {number | null} speedup
 * @property {"within" | "beyond" | "unknown" | null} noise
 * @property {number | null} hardware
 * @property {number | null} software
 */

/**
 * @typedef {object} ResultColumn
 * @property {string} name
 * @property {string[]} providers
 * @property {Result[]} results
 * @property {{ speedup: number | null, hardware: number | null, software: number | null, cases: number, left_out: unknown[] } | null} mean
 * @property {{ operator: string, time_us: number, share: number }[]} win_back
 */

/** @typedef {{ title: string, notes: string[], columns: ResultColumn[] }} ResultTable */
/** @typedef {{ operator: string, label: string, arguments: Record<string, unknown> }} Case */
/** @typedef {{ operator: string, axis: string[], fixed: Record<string, unknown>, points: [number, number][] }} Sweep */

/**
 * @typedef {object} Rate
 * @property {number} case
 * @property {string} provider
 * @property {number} operations_per_byte
 * @property {number} operations_per_second
 * @property {number} bytes
 * @property {number} bytes_per_second
 * @property {number | null} roofline_fraction
 * @property {string | null} roofline_bound
 */

/** @typedef {{ rank: number, host: string, results: number, failed: number, over_others: number | null, outlier_in: number }} Rank */

/**
 * @typedef {object} Device
 * @property {string} name
 * @property {string[]} facts
 * @property {{ memory: Limit[], peaks: Limit[], medians: string[] }} limits
 * @property {Rate[]} rates
 * @property {{ world_size: number, ranks: Rank[] } | null} job
 */

/**
 * @typedef {object} Comparison
 * @property {Device[]} devices
 * @property {Case[]} cases
 * @property {ResultTable[]} tables
 * @property {Sweep[]} sweeps
 * @property {string[]} warnings
 * @property {string[]} notes
 * @property {string[]} errors
 * @property {number} wrong_outputs
 * @property {string[]} caveats Each explains a mark.
 * @property {string} key
 * @property {[name: string, meaning: string][]} bounds
 */

/** @param {ResultColumn} column */
export const resultsByCase = (column) => new Map(column.results.map((result) => [result.case, result]));

/** What must stand beside a time wherever it is shown. @param {Result} result */
export const qualifiersOf = (result) =>
  [
    result.note && `(${result.note})`,
    result.reduced_precision && `in ${result.reduced_precision}`,
    result.stable === false && "not settled",
  ].filter((words) => typeof words === "string");

/** Who gave a time, where its column's name does not say. @param {ResultColumn} column @param {Result} result */
export const providerIn = (column, result) => (column.providers.length > 1 ? result.provider : "");

/** The operator, with what tells the case from its others. @param {Case} each */
export const caseName = (each) => [
  each.operator,
  h("span", { class: "muted" }, each.label.slice(each.operator.length)),
];
