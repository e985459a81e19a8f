// What `report --format json` gives, and the series that the page has beside it.

/** @import { Grid } from "../ui/table.js" */

/**
 * @typedef {object} Share
 * @property {string | number | null} key
 * @property {number} runs
 * @property {number | null} time_ns
 * @property {number | null} share_of_time
 * @property {number} untimed_runs
 * @property {number} weight_bytes
 * @property {number} kv_bytes
 * @property {boolean} partial
 * @property {number | null} bytes_per_second
 * @property {number | null} share_of_limit
 * @property {number | null} flops_per_second
 */

/**
 * @typedef {object} PhaseSummary
 * @property {string} phase
 * @property {number} steps
 * @property {number} tokens
 * @property {number | null} tokens_per_second
 * @property {number | null} weight_bytes_per_token
 * @property {boolean} partial
 * @property {number | null} bytes_per_second
 * @property {number | null} share_of_limit
 * @property {number | null} disk_bytes
 * @property {number | null} major_faults
 * @property {{ sequential_share: number | null }} file_order
 * @property {boolean} cpu_only
 * @property {Share[]} by_op
 * @property {Share[]} by_component
 * @property {Share[]} by_layer
 * @property {Share[]} by_type
 * @property {Share[]} by_backend
 */

/** @typedef {{ layer: number | null, expert_bytes: number, tokens: number, counts: number[] }} Router */

/**
 * @typedef {object} Experts
 * @property {number} count
 * @property {number | null} never_chosen
 * @property {number | null} hot_share
 * @property {number | null} even_share
 * @property {number} incomplete_routings
 * @property {{ phase: string, share: number, chance: number }[]} reuse
 * @property {Router[]} routers
 */

/** @typedef {{ accesses: number, bytes_read: number, disk_bytes: number, partial: boolean }} TensorUse */

/**
 * @typedef {object} Request
 * @property {number} request
 * @property {number} sequence
 * @property {number} time_ns
 * @property {number} prompt_tokens
 * @property {number} cached_tokens
 * @property {number} generated_tokens
 * @property {number | null} first_token_ns
 * @property {number} duration_ns
 * @property {number | null} longest_gap_ns
 * @property {number} drafted_tokens
 * @property {number} accepted_tokens
 * @property {number | null} queue_ns
 */

/** @typedef {{ time_ns: number, duration_ns: number }} Stall */
/** @typedef {{ median: number, most: number }} Spread */
/** @typedef {{ acceptance: number, speed_up: number | null }} Speculation */
/** @typedef {{ phase: string, sequences: number, from: number, to: number, tokens: number, tokens_per_second: number | null }} DepthSpeed */

/**
 * @typedef {object} Serving
 * @property {number} requests
 * @property {number} cached_tokens
 * @property {number | null} cached_share
 * @property {Spread | null} felt_first_token_ns
 * @property {Spread | null} queue_ns
 * @property {Spread | null} reply_ns_per_token
 * @property {number | null} longest_gap_ns
 * @property {number} stall_count
 * @property {Stall[]} stalls
 * @property {Request[]} latest
 */

/**
 * @typedef {object} ModelSummary
 * @property {Serving | null} serving
 * @property {Speculation | null} speculation
 * @property {{ phase: string, tokens_per_second: number | null }[]} contexts
 * @property {DepthSpeed[]} by_depth
 * @property {number} size_bytes
 * @property {number | null} first_token_ns
 * @property {{ disk_bytes: number | null, duration_ns: number }[]} loads
 * @property {PhaseSummary[]} phases
 * @property {Experts | null} experts
 * @property {{ bytes: number } | null} never_read
 * @property {number | null} missed_bytes
 * @property {TensorUse[]} tensors
 */

/**
 * @typedef {object} About
 * @property {string} file
 * @property {{ cpu: string, memory_bytes: number | null }} machine
 * @property {{ memory_bytes_per_second: number | null }} limits
 * @property {{ program: string | null, build: string | null }[]} processes
 * @property {boolean} cold
 * @property {string | null} contention
 * @property {number | null} warmup_disk_bytes Unless warm-up is counted.
 * @property {number | null} ram_budget
 * @property {string[]} findings
 * @property {string[]} caveats
 */

/**
 * @typedef {object} Step
 * @property {number} step Its number in the trace.
 * @property {string} phase
 * @property {number} tokens
 * @property {number} time_ns
 * @property {number} duration_ns
 * @property {number | null} overhead_ns
 * @property {number | null} major_faults
 * @property {number | null} disk_bytes
 * @property {number | null} resident_bytes
 */

/** @typedef {{ fixed: Record<number, number>, routed: number[][] }} Pattern */
/** @typedef {{ op: string, component: string, layer: number | null, backend: string }} Label */
/** @typedef {[name: string, type: string, dims: number[], bytes: number, role: string, tensor: number | null]} Operand */

/**
 * @typedef {object} Timelines
 * @property {number} stride
 * @property {Label[]} labels
 * @property {Operand[]} operands
 * @property {[label: number, result: number, sources: number[]][]} operators
 * @property {{ step: number, operators: number[], start_ns: number[], time_ns: (number | null)[], weight_bytes: number[], kv_bytes: number[] }[]} steps
 */

/**
 * The sentences and tables of the text.
 * @typedef {object} Said
 * @property {[string, string][]} facts
 * @property {Grid} phases
 * @property {Grid | null} contexts
 * @property {Record<string, { kernels: Grid | null, outside: Grid | null }>} by_phase
 * @property {string | null} requests
 * @property {Grid | null} waits
 * @property {string | null} stalls
 * @property {string[]} causes
 * @property {string | null} cache
 * @property {string | null} drafts
 */

/**
 * @typedef {object} Details
 * @property {ModelSummary} summary
 * @property {Said} said
 * @property {import("../model/layout.js").TensorTable} table
 * @property {Record<number, { accesses: number[], disk_bytes: number[] } | undefined>} slices
 * @property {{ stride: number, items: Step[] }} steps
 * @property {Pattern[]} patterns
 * @property {number} reads_stride
 * @property {Timelines} timelines
 */

export {};
