// One step's operators: on a timeline, in a list, and each with its sources.

import { factList } from "../charts/tooltip.js";
import { familyLegend } from "../model/families.js";
import { toolbar } from "../ui/controls.js";
import { fill, h } from "../ui/dom.js";
import { bytes, counted, nanoseconds, whole } from "../ui/format.js";
import { groupBy } from "../ui/numbers.js";
import { columns, footnote, panel } from "../ui/shell.js";
import { Table } from "../ui/table.js";
import { operatorPlot } from "./lanes.js";
import { operatorFacts, operatorName } from "./operators.js";

/** @import { OperatorRun, Source, StepOperators } from "./operators.js" */
/** @import { Run } from "./run.js" */

const NAMED_LANES = 6;
const LONGEST_LANE_NAME = 15;

/** @param {Run} run @param {StepOperators} operators */
export function stepTimeline(run, operators) {
  /** @type {string[]} */
  let lanes = [];
  const plot = operatorPlot(run, operators, {
    label: "Timeline of the step's operators",
    height: 250,
    y: {
      label: "Operator",
      range: () => [-0.5, Math.max(lanes.length, 1) - 0.5],
      ticks: () => [...lanes.keys()],
      format: (lane) =>
        lanes[lane].length > LONGEST_LANE_NAME
          ? `${lanes[lane].slice(0, LONGEST_LANE_NAME - 1)}…`
          : lanes[lane],
      downwards: true,
    },
    heights() {
      const kinds = slowestKinds(operators.shown.value.all);
      lanes = kinds.length > NAMED_LANES + 1 ? [...kinds.slice(0, NAMED_LANES), "others"] : kinds;
      return ({ label }) => {
        const lane = Math.min(kinds.indexOf(label.op), lanes.length - 1);
        return [[lane - 0.4, lane + 0.4]];
      };
    },
  });
  const [which, key, untimed] = [footnote(), h("div"), footnote()];
  const chart = h("div", { class: "stack" }, toolbar(key, plot.explorer.zoomButtons()), plot.element);
  run.chosen.follow(() => {
    const { step, all } = operators.shown.value;
    const count = all.filter((operator) => operator.time === null).length;
    fill(which, `${run.standIn(step, run.details.timelines.stride)}.`);
    fill(key, familyLegend(all.map((operator) => operator.label.component)));
    fill(
      untimed,
      count > 0 &&
        `${whole(count)} of ${counted(all.length, "operator")} ran where their times cannot be measured.`,
    );
    chart.hidden = count === all.length;
  });
  return [
    panel("One step's operators", which, chart, untimed),
    columns(operatorList(operators), sourcesPanel(run, operators)),
  ];
}

/** The timed operators' kinds, by their share of the time. @param {OperatorRun[]} all */
function slowestKinds(all) {
  const kinds = [
    ...groupBy(
      all.filter(({ time }) => time !== null),
      ({ label }) => label.op,
    ),
  ];
  const totals = kinds.map(([op, runs]) => ({
    op,
    time: runs.reduce((sum, each) => sum + (each.time ?? 0), 0),
  }));
  return totals.sort((one, other) => other.time - one.time).map(({ op }) => op);
}

/** @param {StepOperators} operators */
function operatorList(operators) {
  const table = new Table({
    label: "The step's operators",
    columns: [
      { title: "Result", class: "name", value: (operator) => operator.result.name },
      { title: "Operator", value: (operator) => operator.label.op },
      { title: "Order", value: (operator) => operator.index, format: whole },
      { title: "Time", value: (operator) => operator.time, format: nanoseconds },
      { title: "Weights", value: (operator) => operator.weightBytes, format: bytes },
    ],
    rows: /** @type {OperatorRun[]} */ ([]),
    rowsAtFirst: 6,
    search: "Search this step's operators",
    choose: (operator) => operators.choose(operator),
    isChosen: (operator) => operator === operators.chosen.value,
  });
  operators.shown.follow(() =>
    table.show(operators.shown.value.all.toSorted((one, other) => (other.time ?? 0) - (one.time ?? 0))),
  );
  operators.chosen.listen(() => table.mark());
  return table.element;
}

/** @param {Run} run @param {StepOperators} operators */
function sourcesPanel(run, operators) {
  const [title, facts] = [h("h3"), h("div")];
  const table = new Table({
    label: "Sources",
    columns: [
      { title: "Source", class: "name", value: (source) => source.name },
      { title: "Kind", class: "prose", value: (source) => source.role },
      { title: "Type", class: "prose", value: (source) => source.shape },
      { title: "Size", value: (source) => source.bytes, format: bytes },
    ],
    rows: /** @type {Source[]} */ ([]),
    choose: ({ tensor }) => tensor && run.selection.togglePiece({ tensor }),
    isChosen: ({ tensor }) => tensor !== undefined && tensor === run.selection.value.tensor,
  });
  operators.chosen.follow(() => {
    const operator = operators.chosen.value;
    fill(title, operator ? operatorName(operator) : "The step ran no operator");
    fill(facts, operator && factList(operatorFacts(operator)));
    table.show(operator?.sources ?? []);
  });
  run.selection.listen(() => table.mark());
  return h("div", { class: "panel", id: "sources" }, title, facts, table.element);
}
