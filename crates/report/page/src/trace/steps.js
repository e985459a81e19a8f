// Time, disk reads and resident bytes, step by step.

import { columnChart } from "../charts/columns.js";
import { legend, toolbar } from "../ui/controls.js";
import { figure } from "../ui/dom.js";
import { bytes, nanoseconds, whole } from "../ui/format.js";
import { columns, footnote, panel, section } from "../ui/shell.js";
import { PHASES, stepName } from "./run.js";

/** @import { Axis } from "../charts/plot.js" */
/** @import { Tip } from "../charts/tooltip.js" */
/** @import { Step } from "./data.js" */
/** @import { Run } from "./run.js" */

/** More steps than this may have to share a pixel. */
const DENSE_STEPS = 600;

/** With the work around the graph, which llama.cpp's own figure counts too. @param {Step} step */
const timeOf = (step) => step.duration_ns + (step.overhead_ns ?? 0);

/** @param {Step} step @returns {Tip} */
export const stepTip = (step) => ({
  title: stepName(step),
  rows: [
    ["Time", figure(timeOf(step), nanoseconds)],
    step.tokens > 1 && ["Per token", figure(timeOf(step) / step.tokens, nanoseconds)],
    ["Started at", figure(step.time_ns, nanoseconds)],
    step.disk_bytes !== null && ["From disk", figure(step.disk_bytes, bytes)],
    step.major_faults !== null && ["Major faults", figure(step.major_faults, whole)],
    step.resident_bytes !== null && ["Resident", figure(step.resident_bytes, bytes)],
  ],
});

/** @param {Run} run @param {Omit<Axis, "range">} y @param {(step: Step) => number | null} value */
function stepChart(run, y, value) {
  const { steps } = run;
  const [first, last] = [steps[0].step, steps[steps.length - 1].step];
  const plot = columnChart({
    label: `${y.label} by step`,
    height: 220,
    stacks: steps.map((step) => [{ value: value(step) ?? 0, colour: PHASES[step.phase].colour }]),
    x: {
      label: "Step",
      name: (index) => whole(steps[index].step),
      first: last - first < steps.length ? first : 0,
    },
    y,
    cutsOutliers: true,
    describe: (index) => stepTip(steps[index]),
    choose: (index) => run.choose(index),
    chosen: () => run.chosen.value,
  });
  run.chosen.listen(plot.followChoice);
  const key = legend(run.phases.map(({ phase }) => PHASES[phase]));
  return [toolbar(key, plot.explorer.zoomButtons()), plot.element];
}

/** @param {Run} run */
export function timePerToken(run) {
  const { stride } = run.details.steps;
  // Each of a server's replies waits for the whole step, however many tokens share it.
  const { serving } = run.summary;
  return [
    ...stepChart(
      run,
      { label: serving ? "Time per step" : "Time per token", format: nanoseconds },
      (step) => step.tokens && timeOf(step) / (serving ? 1 : step.tokens),
    ),
    footnote(
      "Click a step to see its operators. A triangle marks a column that is cut off. ",
      run.steps.length > DENSE_STEPS && "Steps that share a pixel show their mean, and the slowest faintly. ",
      stride > 1 && `The page keeps one step in ${whole(stride)}.`,
    ),
  ];
}

/** @param {Run} run */
export function diskSection(run) {
  const observed = run.phases.filter((phase) => phase.disk_bytes !== null);
  if (observed.length === 0) return section("disk", "Disk", "Disk reads were not measured in this trace.");
  const [{ warmup_disk_bytes: warmup }, { missed_bytes: missed }] = [run.about, run.summary];
  const parts = [
    ...run.summary.loads.map((load) => ({ name: "loading", size: load.disk_bytes })),
    ...(warmup === null ? [] : [{ name: "warm-up", size: warmup }]),
    ...observed.map((phase) => ({ name: PHASES[phase.phase].name.toLowerCase(), size: phase.disk_bytes })),
  ];
  const sizes = parts.flatMap(({ name, size }, index) => [
    index > 0 && ", ",
    `${name} `,
    figure(size, bytes, "not measured"),
  ]);
  const didRead = observed.some((phase) => phase.disk_bytes);
  const knowsResident = run.steps.some((step) => step.resident_bytes !== null);
  return section(
    "disk",
    "Disk",
    [!didRead && "No counted step waited for the disk. ", "The process read from disk: ", ...sizes, "."],
    Boolean(warmup) && footnote("What warm-up read is in no other figure on this page; --warmup counts it."),
    didRead &&
      missed !== null &&
      footnote(
        "The tensors' misses add up to ",
        figure(missed, bytes),
        ". A miss is a part of a tensor that came into memory during a step. ",
        "The process's reads can be far more, since they also count libraries, direct I/O, and pages that were evicted and read again within one step.",
      ),
    didRead &&
      columns(
        panel(
          "Read in each step",
          stepChart(run, { format: bytes, label: "From disk" }, (step) => step.disk_bytes),
        ),
        knowsResident &&
          panel(
            "The model's pages in memory",
            stepChart(run, { format: bytes, label: "Resident" }, (step) => step.resident_bytes),
          ),
      ),
  );
}
