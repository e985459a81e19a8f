// What `plan --format json` gives.

/** @typedef {{ low: number, expected: number, high: number }} Estimate */
/** @typedef {{ weight_bytes: number, kv_bytes: number, compute_bytes: number, companion_bytes: number, total_bytes: number }} Footprint */
/** @typedef {{ ram_bytes: number, disk_bytes_per_token: number, miss_ratio: number, tokens_per_second: number | null }} CurvePoint */
/** @typedef {{ policy: string, points: CurvePoint[] }} Curve */

/**
 * @typedef {object} Prediction
 * @property {Estimate | null} tokens_per_second
 * @property {Estimate | null} tokens_per_second_when_empty
 * @property {Estimate | null} prompt_tokens_per_second
 * @property {Estimate | null} cpu_seconds
 * @property {Estimate | null} gpu_seconds
 * @property {Estimate | null} disk_seconds
 * @property {Estimate} disk_bytes
 * @property {string} text
 */

/**
 * @typedef {object} Plan
 * @property {number} model_bytes
 * @property {number} traces
 * @property {number} generated_tokens
 * @property {number | null} traced_tokens_per_second
 * @property {number | null} context
 * @property {number} ram_bytes
 * @property {number | null} memory_bytes
 * @property {string | null} machine
 * @property {number} memory_needed_bytes
 * @property {boolean} sized_by_llama_cpp
 * @property {string[]} memory_notes
 * @property {{ advice: { text: string } }[]} gains
 * @property {import("../ui/speeds.js").Speeds} speeds
 * @property {(string | null)[]} commands For each point of a curve.
 * @property {(Footprint & { bytes_per_second: number | null })[]} gpus
 * @property {Footprint} host
 * @property {Footprint | null} gpu
 * @property {Prediction} prediction
 * @property {import("../ui/commands.js").Advice & { kind: "fits" | "run" | "too_small" }} advice
 * @property {Curve[]} at_budget
 * @property {Curve[]} curves
 * @property {string} run_policy
 * @property {Record<string, string>} policy_names
 * @property {string[]} notes
 */

export {};
