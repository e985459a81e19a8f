// How the pages spell figures. Each uses the units of its command's text.

const WHOLE = new Intl.NumberFormat("en-US", { maximumFractionDigits: 0 });
const THREE_DIGITS = new Intl.NumberFormat("en-US", { maximumSignificantDigits: 3 });
const FINE = new Intl.NumberFormat("en-US", { maximumSignificantDigits: 7 });

/** @typedef {(value: number, digits?: (value: number) => string) => string} Format */

/** @param {number} value */
export const whole = (value) => WHOLE.format(value);

/** @param {number} value */
export const rounded = (value) => (Math.abs(value) >= 1000 ? WHOLE : THREE_DIGITS).format(value + 0);

/** For the ticks of an axis, which may be close together. @param {number} value */
export const fine = (value) => FINE.format(value + 0);

/** @param {number} base @param {string[]} units @returns {Format} */
function scaled(base, units) {
  return (value, digits = rounded) => {
    let unit = 0;
    while (Math.abs(value) >= base - (digits === rounded ? 0.5 : 0) && unit < units.length - 1)
      [value, unit] = [value / base, unit + 1];
    return `${digits(value)}\u00a0${units[unit]}`.trimEnd();
  };
}

const DECIMAL_SIZES = scaled(1000, ["B", "kB", "MB", "GB", "TB", "PB", "EB"]);
const BINARY_SIZES = scaled(1024, ["B", "KiB", "MiB", "GiB", "TiB", "PiB", "EiB"]);
let sizeFormat = DECIMAL_SIZES;

/** For the pages of commands that print sizes so. */
export function useBinarySizes() {
  sizeFormat = BINARY_SIZES;
}

/** @type {Format} */
export const bytes = (value, digits) => sizeFormat(value, digits);
export const bandwidth = scaled(1000, ["B/s", "kB/s", "MB/s", "GB/s", "TB/s"]);
export const operationRate = scaled(1000, ["op/s", "kop/s", "Mop/s", "Gop/s", "Top/s", "Pop/s"]);
export const quantity = scaled(1000, ["", "k", "M", "B", "T"]);
export const nanoseconds = scaled(1000, ["ns", "µs", "ms", "s"]);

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
