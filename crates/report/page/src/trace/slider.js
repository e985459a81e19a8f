// The controls that choose a step for every view.

import { chooser } from "../ui/controls.js";
import { h } from "../ui/dom.js";
import { stepName } from "./run.js";

/** @import { Run } from "./run.js" */

/** @param {Run} run */
export function stepControls(run) {
  const last = run.steps.length - 1;
  const slider = h("input", { type: "range", min: 0, max: last, "aria-label": "Step" });
  const box = h("input", {
    type: "number",
    min: run.steps[0].step,
    max: run.steps[last].step,
    "aria-label": "Step number",
  });
  slider.addEventListener("input", () => run.choose(slider.valueAsNumber));
  box.addEventListener("change", () => {
    const wanted = box.valueAsNumber;
    // In a sample, the box's own arrow must reach the next step that was kept.
    const index = wanted === run.step.step + 1 ? run.chosen.value + 1 : run.indexOf(wanted);
    run.choose(Math.min(index, last));
  });
  run.chosen.follow(() => {
    slider.valueAsNumber = run.chosen.value;
    slider.ariaValueText = stepName(run.step);
    box.valueAsNumber = run.step.step;
  });
  return h(
    "div",
    { class: "slider" },
    chooser("The maps show", ["Whole run", "Step"], run.scope),
    box,
    slider,
  );
}
