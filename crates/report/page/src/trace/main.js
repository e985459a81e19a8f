// The page of `report`.

import { tensorTable } from "../model/tensors.js";
import { chooser, toolbar } from "../ui/controls.js";
import { pageData, unpackBytes, unpackJson } from "../ui/data.js";
import { figure } from "../ui/dom.js";
import { bytes, percent, whole } from "../ui/format.js";
import { recalled, remember } from "../ui/memory.js";
import { findings, notices, section, showPage } from "../ui/shell.js";
import { Signal } from "../ui/signal.js";
import { Table } from "../ui/table.js";
import { expertsSection } from "./experts.js";
import { heatSection } from "./heat.js";
import { offsetsSection } from "./offsets.js";
import { StepOperators } from "./operators.js";
import { depthSection, requestsSection } from "./requests.js";
import { Run } from "./run.js";
import { sharesSection } from "./shares.js";
import { stepControls } from "./slider.js";
import { diskSection, timePerToken } from "./steps.js";
import { figuresSection, traceAnswer, traceDetails, traceTiles } from "./summary.js";
import { stepTimeline } from "./timeline.js";

/** @import { Tensor } from "../model/layout.js" */
/** @import { Page } from "../ui/shell.js" */
/** @import { Column } from "../ui/table.js" */
/** @import { About } from "./data.js" */
/** @typedef {{ trace: About, name: string, details?: string, reads?: string }} PackedRun */
/** @typedef {{ chosen_on: number, scored_on: number, shared: number, coverage: number, chance: number }} Overlap */

/** @type {{ runs: PackedRun[], files: string[], hot_experts: Overlap[] }} */
const report = pageData();
const shownRun = new Signal(Math.min(recalled("run") ?? 0, report.runs.length - 1));
shownRun.listen(() => remember("run", shownRun.value));
const runNames = report.runs.map(({ trace, name }) =>
  report.files.length > 1 ? `${trace.file}: ${name}` : name,
);
const runChooser = chooser("Show", runNames, shownRun, 0);

/** @param {Run} run */
function tensorsSection({ layout, selection, summary }) {
  const use = (/** @type {Tensor} */ tensor) => summary.tensors[tensor.id];
  /** @type {Column<Tensor>[]} */
  const more = [
    {
      title: "Read",
      value: (tensor) => use(tensor).bytes_read,
      format: bytes,
      cell: (tensor) => [use(tensor).partial && ">", figure(use(tensor).bytes_read, bytes)],
    },
    { title: "Accesses", value: (tensor) => use(tensor).accesses, format: whole },
  ];
  if (summary.missed_bytes)
    more.push({ title: "Missed", value: (tensor) => use(tensor).disk_bytes, format: bytes });
  return section("tensors", "Tensors", undefined, tensorTable(layout, selection, more));
}

function overlapSection() {
  /** @type {Column<Overlap>[]} */
  const columns = [
    { title: "Hot in", value: (pair) => report.files[pair.chosen_on] },
    { title: "Scored on", value: (pair) => report.files[pair.scored_on] },
    { title: "Hot in both", value: (pair) => pair.shared, format: percent },
    { title: "Choices covered", value: (pair) => pair.coverage, format: percent },
    { title: "By chance", value: (pair) => pair.chance, format: percent },
  ];
  const { element } = new Table({ label: "Hot experts across traces", columns, rows: report.hot_experts });
  const lead = "Whether each layer's hottest quarter of experts in one trace is hot in another.";
  return report.hot_experts.length > 0 && section("overlap", "Across traces", lead, element);
}

/** @param {PackedRun} packed @returns {Promise<Page>} */
async function tracePage({ trace, name, details, reads = "" }) {
  const run =
    details === undefined
      ? undefined
      : new Run(trace, ...(await Promise.all([unpackJson(details), unpackBytes(reads)])));
  const page = { subject: name, details: traceDetails(trace) };
  const remarks = [findings(trace.findings), notices(trace.caveats)];
  if (!run || run.summary.phases.length === 0) {
    return {
      ...page,
      answer: ["This trace has no step to show."],
      summary: [toolbar(runChooser), ...remarks],
      sections: [],
    };
  }
  const operators = new StepOperators(run);
  return {
    ...page,
    answer: traceAnswer(run),
    summary: [toolbar(runChooser), traceTiles(run), ...remarks],
    sections: [
      requestsSection(run),
      // Speeds that the answer gives as a range come before the maps.
      run.details.said.contexts && figuresSection(run),
      heatSection(run),
      expertsSection(run),
      overlapSection(),
      !run.details.said.contexts && figuresSection(run),
      depthSection(run),
      sharesSection(run),
      section(
        "time",
        run.summary.serving ? "Time per step" : "Time per token",
        undefined,
        timePerToken(run),
        stepTimeline(run, operators),
      ),
      offsetsSection(run, operators),
      diskSection(run),
      tensorsSection(run),
    ],
    dock: [stepControls(run), run.selection.status(run.layout)],
  };
}

shownRun.follow(async () => {
  const focused = document.activeElement;
  await showPage(() => tracePage(report.runs[shownRun.value]));
  if (focused instanceof HTMLSelectElement) focused.focus();
});
