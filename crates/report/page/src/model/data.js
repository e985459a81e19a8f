// What `inspect --format json` gives.

/**
 * @typedef {object} Totals
 * @property {number} tensor_count
 * @property {number} parameters
 * @property {number} size_bytes
 * @property {number | null} bytes_per_token
 */

/** @typedef {Totals & { name: string }} Group */
/** @typedef {Totals & { tower: string | null, layer_id: number }} Layer */

/**
 * @typedef {object} Inspection
 * @property {string | null} architecture
 * @property {Record<string, number | null>} shape
 * @property {number} tensor_count
 * @property {number} size_bytes
 * @property {number} parameters
 * @property {number | null} bits_per_weight
 * @property {number | null} active_parameters
 * @property {number | null} bytes_per_token
 * @property {Layer[]} layers
 * @property {Group[]} components
 * @property {Group[]} types
 * @property {KvCache | null} kv_cache
 * @property {Ceiling | null} ceiling
 */

/**
 * @typedef {object} KvCache
 * @property {number} context
 * @property {string} key_type
 * @property {string} value_type
 * @property {number} size_bytes
 * @property {number | null} recurrent_bytes
 */

/**
 * @typedef {object} Ceiling
 * @property {{ bytes_per_second: number, measured: boolean }} bandwidth
 * @property {number} tokens_per_second
 * @property {number | null} tokens_per_second_at_context
 */

export {};
