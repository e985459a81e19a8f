// Where a phase's time went, and the same groups on the roofline.

import { rooflineChart } from "../charts/roofline.js";
import { familyOf } from "../model/families.js";
import { layerName } from "../model/selection.js";
import { barColumn } from "../ui/bars.js";
import { chooser, toolbar } from "../ui/controls.js";
import { figure, fill, h } from "../ui/dom.js";
import { bandwidth, bytes, nanoseconds, operationRate, percent, rounded } from "../ui/format.js";
import { footnote, panel, section } from "../ui/shell.js";
import { Signal } from "../ui/signal.js";
import { Table, TableView, gridTable } from "../ui/table.js";
import { PHASES } from "./run.js";

/** @import { Point } from "../charts/points.js" */
/** @import { Column } from "../ui/table.js" */
/** @import { Share } from "./data.js" */
/** @import { Run } from "./run.js" */

const GROUPINGS = /** @type {const} */ ([
  { title: "Component", key: "by_component" },
  { title: "Operator", key: "by_op" },
  { title: "Layer", key: "by_layer" },
  { title: "Type", key: "by_type" },
  { title: "Back end", key: "by_backend" },
]);

/** The groups of one kind, and how they meet the selection. @param {Run} run @param {number} index */
function grouping(run, index) {
  const { title, key } = GROUPINGS[index];
  const { selection } = run;
  const layerOf = (/** @type {Share} */ share) => /** @type {number | null} */ (share.key);
  const selectedKey = () =>
    ({
      by_op: undefined,
      by_backend: undefined,
      by_component: selection.value.tensor?.component,
      by_layer: selection.value.layer,
      by_type: selection.value.tensor?.data_type,
    })[key];
  return {
    title,
    key,
    name: (/** @type {Share} */ share) =>
      key === "by_layer" ? layerName(layerOf(share)) : String(share.key ?? "no weights"),
    isChosen: (/** @type {Share} */ share) => share.key === selectedKey(),
    isFaint: (/** @type {Share} */ share) => selectedKey() !== undefined && share.key !== selectedKey(),
    choose:
      key === "by_layer"
        ? (/** @type {Share} */ share) => selection.toggle({ layer: layerOf(share) })
        : undefined,
  };
}

/** @typedef {ReturnType<typeof grouping>} Grouping */

/** @param {Run} run */
export function sharesSection(run) {
  const [kind, phase] = [new Signal(0), new Signal(0)];
  const [holder, view] = [h("div", { class: "stack" }), new TableView()];
  let followSelection = () => {};
  const draw = () => {
    const groups = grouping(run, kind.value);
    const table = sharesTable(run, phase.value, groups, view);
    const { kernels, outside } = run.details.said.by_phase[run.phases[phase.value].phase];
    const roofline = sharesRoofline(run, groups);
    followSelection = () => [table.mark(), roofline?.plot.redraw()];
    fill(
      holder,
      table.element,
      footnote(
        "Bytes and bandwidth count weights and the KV cache. Limit is the bandwidth of the memory that holds them. > marks a lower bound.",
      ),
      outside && gridTable("In no operator", outside),
      kernels &&
        panel(
          "Kernels",
          gridTable("Kernels", kernels, 8),
          footnote(
            "A kernel's roofline is the least time that its threads need to read its bytes (read) or to do its arithmetic (peak).",
          ),
        ),
      roofline &&
        panel(
          "Roofline",
          roofline.key,
          roofline.plot.element,
          footnote("Matrix products only, with an area that grows with their time."),
        ),
    );
  };
  kind.follow(draw);
  phase.listen(draw);
  run.selection.listen(() => followSelection());
  return section(
    "operators",
    "Operators",
    undefined,
    toolbar(
      chooser(
        "Phase",
        run.phases.map((each) => PHASES[each.phase].name),
        phase,
      ),
      chooser(
        "Group by",
        GROUPINGS.map(({ title }) => title).slice(
          0,
          run.phases.some((each) => each.by_backend.length > 1) ? undefined : -1,
        ),
        kind,
        GROUPINGS.length,
      ),
    ),
    holder,
  );
}

/** The slowest first. @param {Run} run @param {number} index @param {Grouping} groups @param {TableView} view */
function sharesTable(run, index, { title, key, name, choose, isChosen }, view) {
  const phase = run.phases[index];
  const rows = phase[key].toSorted((one, other) => (other.time_ns ?? 0) - (one.time_ns ?? 0));
  const [count, unit] = phase.tokens > 0 ? [phase.tokens, "token"] : [phase.steps, "step"];
  const timeOf = (/** @type {Share} */ share) => share.time_ns && share.time_ns / count;
  const readOf = (/** @type {Share} */ share) => (share.weight_bytes + share.kv_bytes) / count;
  const colour = (/** @type {Share} */ share) =>
    (key === "by_component" ? familyOf(name(share)) : PHASES[phase.phase]).colour;
  /** @type {Column<Share>[]} */
  const columns = [
    { title, class: "whole", value: name },
    barColumn("Share of time", rows, (share) => share.share_of_time, percent, colour),
    {
      title: `Per ${unit}`,
      value: timeOf,
      format: nanoseconds,
      cell: (share) => [
        share.untimed_runs > 0 && share.time_ns !== null && ">",
        figure(timeOf(share), nanoseconds, "not measured"),
      ],
    },
    {
      title: `Read per ${unit}`,
      value: readOf,
      format: bytes,
      cell: (share) => [share.partial && ">", figure(readOf(share), bytes)],
    },
    { title: "Bandwidth", value: (share) => share.bytes_per_second, format: bandwidth },
    { title: "Limit", value: (share) => share.share_of_limit, format: percent },
  ];
  return new Table({ label: "Time and bytes", columns, rows, view, rowsAtFirst: 12, choose, isChosen });
}

/** @param {Run} run @param {Grouping} groups */
function sharesRoofline(run, groups) {
  const series = run.phases.map((phase) => ({
    ...PHASES[phase.phase],
    points: phase[groups.key].flatMap((share) => sharePoint(share, PHASES[phase.phase].name, groups) ?? []),
  }));
  if (series.every(({ points }) => points.length === 0)) return undefined;
  const rate = run.phases.every((phase) => phase.cpu_only) && run.about.limits.memory_bytes_per_second;
  return rooflineChart("Operators on the roofline", series, rate ? [{ name: "memory", rate }] : [], []);
}

/** @param {Share} share @param {string} phase @param {Grouping} groups @returns {Point | undefined} */
function sharePoint(share, phase, { name, isFaint, choose }) {
  const { flops_per_second: operations, bytes_per_second: traffic } = share;
  if (!operations || !traffic) return undefined;
  return {
    x: operations / traffic,
    y: operations,
    label: name(share),
    radius: 3 + 7 * Math.sqrt(share.share_of_time ?? 0),
    isFaint: () => isFaint(share),
    choose: choose && (() => choose(share)),
    tip: () => ({
      title: `${name(share)} (${phase.toLowerCase()})`,
      rows: [
        [
          "Time",
          [figure(share.time_ns, nanoseconds), ", ", figure(share.share_of_time, percent), " of the phase"],
        ],
        ["Operations", figure(operations, operationRate)],
        ["Bandwidth", figure(traffic, bandwidth)],
        ["Operations per byte", figure(operations / traffic, rounded)],
      ],
    }),
  };
}
