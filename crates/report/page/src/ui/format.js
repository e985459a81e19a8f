// How the pages spell figures. Sizes and times read as they do in the commands' text.

const WHOLE = new Intl.NumberFormat("en-US", { maximumFractionDigits: 0 });
const THREE_DIGITS = new Intl.NumberFormat("en-US", { maximumSignificantDigits: 3 });
const PADDED = new Intl.NumberFormat("en-US", { minimumSignificantDigits: 3, maximumSignificantDigits: 3 });
const FINE = new Intl.NumberFormat("en-US", { maximumSignificantDigits: 7 });

/** @typedef {(value: number, digits?: (value: number) => string) => string} Format */

/** @param {number} value */
export const whole = (value) => WHOLE.format(value);

/** @param {number} value */
export const rounded = (value) => (Math.abs(value) >= 1000 ? WHOLE : THREE_DIGITS).format(value + 0);

/** For the ticks of an axis, which may be close together. @param {number} value */
export const fine = (value) => FINE.format(value + 0);

/**
 * @param {string[]} units Each is a thousand of the one before.
 * @param {(value: number) => string} [usual] For all units but the first.
 * @returns {Format}
 */
function scaled(units, usual = rounded) {
  return (value, digits) => {
    let unit = 0;
    while (Math.abs(value) >= (digits ? 1000 : 999.5) && unit < units.length - 1)
      [value, unit] = [Math.sign(value) * Math.max(Math.abs(value) / 1000, 1), unit + 1];
    return `${(digits ?? (unit > 0 ? usual : rounded))(value)}\u00a0${units[unit]}`.trimEnd();
  };
}

/** With trailing zeros, as the `units` crate writes. @param {number} value */
const padded = (value) => (Math.abs(value) >= 1000 ? WHOLE : PADDED).format(value);

export const bytes = scaled(["B", "kB", "MB", "GB", "TB", "PB", "EB"], padded);
export const bandwidth = scaled(["B/s", "kB/s", "MB/s", "GB/s", "TB/s"], padded);
export const operationRate = scaled(["op/s", "kop/s", "Mop/s", "Gop/s", "Top/s", "Pop/s"]);
export const quantity = scaled(["", "k", "M", "B", "T"]);
export const nanoseconds = scaled(["ns", "us", "ms", "s"], padded);

/** @type {Format} */
export const microseconds = (value, digits) => nanoseconds(value * 1000, digits);

/** @type {Format} */
export function percent(share, digits) {
  const value = share * 100;
  if (digits) return `${digits(value)}%`;
  if (value > 0 && value < 0.05) return "<0.1%";
  const nearlyAll = value > 99.5 && value < 99.95;
  return `${value.toFixed(value !== 0 && (Math.abs(value) < 9.95 || nearlyAll) ? 1 : 0)}%`;
}

/** @type {Format} */
export const factor = (ratio, digits = rounded) => `${digits(ratio)}×`;

/** @param {(value: number) => string} format @returns {(value: number) => string} */
export const signed = (format) => (value) =>
  (value < 0 ? "−" : value > 0 ? "+" : "") + format(Math.abs(value));

/** @param {number} number @param {string} noun */
export const counted = (number, noun) => `${whole(number)} ${noun}${number === 1 ? "" : "s"}`;

/** @param {string} text */
export const capitalised = (text) => text.charAt(0).toUpperCase() + text.slice(1);

/** `key=value` words, as `--set` takes them. @param {Record<string, unknown>} pairs */
export const settings = (pairs) =>
  Object.entries(pairs)
    .map(([key, value]) => `${key}=${typeof value === "string" ? value : JSON.stringify(value)}`)
    .join(" ");
