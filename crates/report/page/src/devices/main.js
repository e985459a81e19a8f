// The page of `bench` and `compare`.

import { chooser, toolbar } from "../ui/controls.js";
import { pageData, unpackJson } from "../ui/data.js";
import { fill, h } from "../ui/dom.js";
import { findings, notices, section, showPage } from "../ui/shell.js";
import { Signal } from "../ui/signal.js";
import { caseBars, resultsTable } from "./cases.js";
import { ranksPanel } from "./ranks.js";
import { deviceRooflines } from "./rooflines.js";
import { devicesAnswer, devicesTiles } from "./summary.js";
import { sweepCharts } from "./sweeps.js";

/** @import { Child } from "../ui/dom.js" */
/** @import { Comparison, ResultTable } from "./data.js" */

showPage(async () => {
  /** @type {Comparison} */
  const { devices, cases, tables, sweeps, warnings, notes } = await unpackJson(pageData().comparison);
  const chosen = new Signal(0);
  /** A part of the page that shows the chosen table. @param {(table: ResultTable) => Child | Child[]} draw */
  const ofTable = (draw, holder = /** @type {HTMLElement} */ (h("div", { class: "stack" }))) => {
    chosen.follow(() => fill(holder, draw(tables[chosen.value])));
    return holder;
  };
  return {
    subject: document.title,
    answer: [ofTable(devicesAnswer, h("span"))],
    summary: [
      toolbar(
        chooser(
          "Compare",
          tables.map((table) => table.title),
          chosen,
          0,
        ),
      ),
      ofTable(devicesTiles),
      findings(notes),
      notices(warnings),
    ],
    sections: [
      section(
        "operators",
        "Operators",
        undefined,
        ofTable((table) => caseBars(cases, table)),
      ),
      sweeps.length > 0 &&
        section(
          "sweeps",
          "Sweeps",
          "Cases that differ in one parameter.",
          ofTable((table) => sweepCharts(sweeps, table)),
        ),
      devices.some((device) => device.job) &&
        section("ranks", "Ranks", "The slowest first.", devices.map(ranksPanel)),
      section(
        "rooflines",
        "Rooflines",
        "Each device's limits, against the cases that count operations and against every case's bytes. The gap up to the nearest limit is what better code could win.",
        deviceRooflines(cases, devices),
      ),
      section(
        "results",
        "All results",
        undefined,
        ofTable((table) => resultsTable(cases, table)),
      ),
    ],
  };
});
