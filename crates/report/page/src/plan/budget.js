// Where a token's time and the memory go under the plan.

import { bar, track, whisker } from "../ui/bars.js";
import { figure } from "../ui/dom.js";
import { nanoseconds, bytes } from "../ui/format.js";
import { largest } from "../ui/numbers.js";
import { columns, footnote, panel, section } from "../ui/shell.js";
import { Table } from "../ui/table.js";

/** @import { Column } from "../ui/table.js" */
/** @import { Footprint, Plan } from "./data.js" */

/** @param {number} time */
const seconds = (time) => nanoseconds(time * 1e9);

/** @param {Plan} plan */
function timePanel({ prediction }) {
  const parts = { CPU: prediction.cpu_seconds, GPU: prediction.gpu_seconds, Disk: prediction.disk_seconds };
  const rows = Object.entries(parts).flatMap(([name, time]) => (time?.expected ? [{ name, ...time }] : []));
  if (rows.length === 0) return undefined;
  const most = largest(rows.map((row) => row.high));
  /** @type {Column<(typeof rows)[number]>[]} */
  const columns = [
    { title: "Part", value: (row) => row.name },
    {
      title: "Predicted",
      class: "bars",
      value: (row) => row.expected,
      format: seconds,
      cell: ({ low, expected, high }) =>
        track(
          [bar(0, expected / most, "var(--series-1)"), whisker(low / most, high / most)],
          figure(expected, seconds),
        ),
    },
    { title: "Low", value: (row) => row.low, format: seconds },
    { title: "High", value: (row) => row.high, format: seconds },
  ];
  return panel("A token's time", new Table({ label: "A token's time", columns, rows }).element);
}

/** @param {Plan} plan */
function memoryPanel({ host, gpu, gpus, ram_bytes: ram, sized_by_llama_cpp: isAsked, memory_notes: notes }) {
  const onDisk = Math.max(0, host.weight_bytes - ram);
  const inRam = { ...host, weight_bytes: host.weight_bytes - onDisk, total_bytes: host.total_bytes - onDisk };
  const numbered = gpus.map((each, index) => ({ ...each, name: `GPU ${index + 1}` }));
  const rows = [
    { name: "RAM", ...inRam },
    ...(gpu && gpus.length < 2 ? [{ name: "GPU", ...gpu }] : numbered),
  ];
  /** @type {Column<Footprint & { name: string }>[]} */
  const columns = [
    { title: "Memory", value: (row) => row.name },
    { title: "Weights", value: (row) => row.weight_bytes, format: bytes },
    { title: "KV cache", value: (row) => row.kv_bytes, format: bytes },
    { title: "Compute", value: (row) => row.compute_bytes, format: bytes },
    { title: "Total", value: (row) => row.total_bytes, format: bytes },
  ];
  if (rows.some((row) => row.companion_bytes > 0)) {
    columns.splice(-1, 0, { title: "Other", value: (row) => row.companion_bytes, format: bytes });
  }
  return panel(
    "Memory",
    new Table({ label: "Memory", columns, rows }).element,
    footnote(
      [...(isAsked ? [] : ["Compute buffers are estimated."]), ...notes].join(" "),
      onDisk > 0 && [" Another ", figure(onDisk, bytes), " of weights stay on disk."],
    ),
  );
}

/** @param {Plan} plan */
export const budgetSection = (plan) =>
  section("budget", "Under this plan", undefined, columns(timePanel(plan), memoryPanel(plan)));
