// Operations a second against operations a byte, under the limits of memory and arithmetic.

import { bandwidth, operationRate, rounded } from "../ui/format.js";
import { largest } from "../ui/numbers.js";
import { paddedRange, pointChart } from "./points.js";

/** @import { Guide, PointAxis, Series } from "./points.js" */
/** @typedef {{ name: string, rate: number }} Limit Bytes or operations a second. */

/** @param {string} label @param {Series[]} series @param {Limit[]} memories @param {Limit[]} peaks */
export function rooflineChart(label, series, memories, peaks) {
  const points = series.flatMap((each) => each.points);
  /** @type {PointAxis} */
  const x = { label: "Operations per byte", format: rounded, spacing: "log10" };
  /** @type {PointAxis} */
  const y = { label: "Operations per second", format: operationRate, spacing: "log10" };
  const fastest = largest(memories.map((memory) => memory.rate));
  const ridge = (/** @type {Limit} */ peak) => (fastest > 0 ? peak.rate / fastest : 0);
  const ridges = fastest > 0 ? peaks.map((peak) => ridge(peak) * 4) : [];
  const [left, right] = paddedRange(
    [...points.flatMap((point) => [point.x / 1.5, point.x * 1.5]), ...ridges],
    x,
  );

  /** @type {Guide[]} */
  const guides = peaks.map((peak) => ({
    label: `${peak.name} ${operationRate(peak.rate)}`,
    from: [Math.max(ridge(peak), left), peak.rate],
    to: [right, peak.rate],
  }));
  for (const memory of memories) {
    const end =
      peaks.length > 0 ? Math.min(largest(peaks.map((peak) => peak.rate)) / memory.rate, right) : right;
    if (end <= left) continue;
    guides.push({
      label: `${memory.name} ${bandwidth(memory.rate)}`,
      from: [left, left * memory.rate],
      to: [end, end * memory.rate],
      isLesser: memory.rate < fastest,
    });
  }
  const heights = [
    ...points.flatMap((point) => [point.y, point.limit ?? point.y]),
    ...guides.flatMap((guide) => [guide.from[1], guide.to[1] * 1.4]),
  ];
  return pointChart({
    label,
    height: 360,
    x: { ...x, range: [left, right] },
    y: { ...y, range: paddedRange(heights, y) },
    series,
    guides: () => guides,
  });
}
