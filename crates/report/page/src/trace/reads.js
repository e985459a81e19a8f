// Decodes what each step read. crates/report/src/html/trace.rs writes it.

/** @import { Pattern } from "./data.js" */

/**
 * @typedef {object} Reads
 * @property {Pattern} pattern
 * @property {{ experts: number[], complete: boolean }[]} routing
 * @property {{ tensor: number, expert: number | undefined, bytes: number }[]} misses
 */

export class ReadLog {
  #bytes;
  #patterns;
  #at = 0;
  /** Where each step's record begins and ends. @type {Map<number, [number, number]>} */
  #records = new Map();

  /** @param {Uint8Array} bytes @param {Pattern[]} patterns */
  constructor(bytes, patterns) {
    this.#bytes = bytes;
    this.#patterns = patterns;
    while (this.#at < bytes.length) {
      const [step, length] = [this.#number(), this.#number()];
      this.#records.set(step, [this.#at, (this.#at += length)]);
    }
  }

  /** The numbers of the steps that were kept. */
  get steps() {
    return [...this.#records.keys()];
  }

  /** @param {number} step @returns {Reads | undefined} */
  of(step) {
    const record = this.#records.get(step);
    if (!record) return undefined;
    this.#at = record[0];
    const pattern = this.#patterns[this.#number()];
    const routing = [];
    for (let routers = this.#number(); routers > 0; routers--) {
      const head = this.#number();
      const experts = [];
      for (let count = head >> 1, expert = 0; count > 0; count--) experts.push((expert += this.#number()));
      routing.push({ experts, complete: head % 2 === 1 });
    }
    const misses = [];
    while (this.#at < record[1]) {
      const [tensor, expert, bytes] = [this.#number(), this.#number(), this.#number()];
      misses.push({ tensor, expert: expert > 0 ? expert - 1 : undefined, bytes });
    }
    return { pattern, routing, misses };
  }

  #number() {
    for (let [number, scale] = [0, 1]; ; scale *= 128) {
      const byte = this.#bytes[this.#at++];
      number += (byte & 127) * scale;
      if (!(byte & 128)) return number;
    }
  }
}

/**
 * Visits what a step read: a tensor, with the bytes read of it, or one expert's slice.
 * @param {Reads} reads @param {(tensor: number, expert?: number, bytes?: number) => void} visit
 */
export function eachRead({ pattern, routing }, visit) {
  for (const tensor in pattern.fixed) visit(Number(tensor), undefined, pattern.fixed[tensor]);
  pattern.routed.forEach((tensors, router) => {
    for (const tensor of tensors) for (const expert of routing[router].experts) visit(tensor, expert);
  });
}
