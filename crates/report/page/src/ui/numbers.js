// Arithmetic over lists, which may be too long to spread into arguments.

/** @param {number} value @param {number} low @param {number} high */
export const clamp = (value, low, high) => Math.max(low, Math.min(high, value));

/** @param {(number | null | undefined)[]} values @returns {[number, number]} */
export function extremes(values) {
  let [low, high] = [Infinity, -Infinity];
  for (const value of values) {
    if (value != null) [low, high] = [Math.min(low, value), Math.max(high, value)];
  }
  return low <= high ? [low, high] : [0, 0];
}

/** @param {(number | null | undefined)[]} values */
export const largest = (values) => extremes(values)[1];

/**
 * The index of the last item whose key is at most `value`, or -1.
 * @template T @param {T[]} sorted @param {number} value @param {(item: T) => number} key
 */
export function lastAtMost(sorted, value, key) {
  let [low, high] = [0, sorted.length];
  while (low < high) {
    const middle = (low + high) >> 1;
    if (key(sorted[middle]) <= value) low = middle + 1;
    else high = middle;
  }
  return low - 1;
}

/** @template T, Key @param {T[]} items @param {(item: T) => Key} key */
export function groupBy(items, key) {
  /** @type {Map<Key, T[]>} */
  const groups = new Map();
  for (const item of items) {
    const group = groups.get(key(item)) ?? [];
    group.push(item);
    groups.set(key(item), group);
  }
  return groups;
}
