// The page of `bench` and `compare`.

import { chooser, toolbar } from "../ui/controls.js";
import { pageData, unpackJson } from "../ui/data.js";
import { fill, h } from "../ui/dom.js";
import { counted } from "../ui/format.js";
import { errors, findings, footnote, notices, section, showPage } from "../ui/shell.js";
import { Signal } from "../ui/signal.js";
import { TableView } from "../ui/table.js";
import { caseBars } from "./cases.js";
import { ranksPanel } from "./ranks.js";
import { resultsTable } from "./results.js";
import { deviceRooflines } from "./rooflines.js";
import { devicesAnswer, devicesTiles } from "./summary.js";
import { sweepCharts } from "./sweeps.js";

/** @import { Child } from "../ui/dom.js" */
/** @import { Comparison, ResultTable } from "./data.js" */

showPage(async () => {
  /** @type {Comparison} */
  const comparison = await unpackJson(pageData().comparison);
  const { devices, cases, tables, sweeps, warnings, notes, wrong_outputs: wrong } = comparison;
  const [chosen, resultsView, sweepView] = [new Signal(0), new TableView(), { title: "" }];
  /** A part of the page that shows the chosen table. @param {(table: ResultTable) => Child | Child[]} draw */
  const ofTable = (draw, holder = /** @type {HTMLElement} */ (h("div", { class: "stack" }))) => {
    chosen.follow(() => fill(holder, draw(tables[chosen.value])));
    return holder;
  };
  return {
    subject: document.title,
    answer: [
      wrong > 0 &&
        h("span", { class: "bad" }, `${counted(wrong, "output")} ${wrong > 1 ? "were" : "was"} wrong. `),
      ofTable(devicesAnswer, h("span")),
    ],
    summary: [
      errors(comparison.errors),
      toolbar(
        chooser(
          "Compare",
          tables.map((table) => table.title),
          chosen,
          0,
        ),
      ),
      ofTable(devicesTiles),
      ofTable((table) => findings([...notes, ...table.notes])),
      notices(warnings),
    ],
    sections: [
      section("operators", "Operators", undefined, caseBars(comparison, chosen)),
      sweeps.length > 0 &&
        section(
          "sweeps",
          "Sweeps",
          "Cases that differ in one parameter.",
          ofTable((table) => sweepCharts(sweeps, table, sweepView)),
        ),
      devices.some((device) => device.job) &&
        section("ranks", "Ranks", "The slowest first.", devices.map(ranksPanel)),
      section(
        "rooflines",
        "Rooflines",
        "Each device's limits, against the cases that count operations and against every case's bytes. A tick marks each case's own roofline, and the gap up to it is what better code could win.",
        deviceRooflines(cases, devices),
      ),
      section(
        "results",
        "All results",
        undefined,
        ofTable((table) => resultsTable(cases, table, resultsView)),
        footnote(comparison.key),
      ),
    ],
  };
});
