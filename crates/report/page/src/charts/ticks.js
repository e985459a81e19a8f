// Where an axis has its ticks.

/** @import { Interval } from "./span.js" */
/** @typedef {"decimal" | "whole" | "log10" | "log2"} Spacing */

/**
 * At most about `count` round values.
 * @param {Spacing} spacing @param {Interval} interval @param {number} count @returns {number[]}
 */
export function ticksOf(spacing, [low, high], count) {
  if (!(high > low)) return [low];
  if (spacing === "log10" || spacing === "log2") return powers(spacing === "log2" ? 2 : 10, low, high, count);
  const rough = (high - low) / count;
  const decade = 10 ** Math.floor(Math.log10(rough));
  const stride = decade * ([1, 2, 5].find((multiple) => multiple * decade >= rough) ?? 10);
  return multiples(spacing === "decimal" ? stride : Math.max(stride, 1), low, high);
}

/** @param {number} stride @param {number} low @param {number} high */
function multiples(stride, low, high) {
  const [first, last] = [Math.ceil(low / stride - 1e-9), Math.floor(high / stride + 1e-9)];
  return Array.from({ length: last - first + 1 }, (_, index) => (first + index) * stride);
}

/** @param {number} base @param {number} low @param {number} high @param {number} count */
function powers(base, low, high, count) {
  const [from, to] = [low, high].map((value) => Math.log(value) / Math.log(base));
  if (base === 10 && (to - from) * 3 <= count) {
    const decades = multiples(1, Math.floor(from), to).map((exponent) => 10 ** exponent);
    const between = decades.flatMap((decade) => [decade, 2 * decade, 5 * decade]);
    const inside = between.filter((value) => value >= low && value <= high);
    return inside.length > 1 ? inside : ticksOf("decimal", [low, high], count);
  }
  return multiples(Math.ceil((to - from) / count), from, to).map((exponent) => base ** exponent);
}
