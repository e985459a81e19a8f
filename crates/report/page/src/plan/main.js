// The page of `plan`.

import { adviceLines } from "../ui/commands.js";
import { pageData } from "../ui/data.js";
import { figure } from "../ui/dom.js";
import { counted, rounded, bytes } from "../ui/format.js";
import { findings, notices, showPage, tile, tiles } from "../ui/shell.js";
import { speedTiles } from "../ui/speeds.js";
import { budgetSection } from "./budget.js";
import { curvesSection } from "./curves.js";
import { gainsSection } from "./gains.js";

/** @import { Estimate, Plan } from "./data.js" */

/** @param {Plan} plan */
function planAnswer({ advice, prediction, gpu, ram_bytes: ram, memory_needed_bytes: needed }) {
  const memory = [
    ...(advice.kind === "fits" ? [figure(needed, bytes)] : [figure(ram, bytes)]),
    " of RAM",
    ...(gpu?.weight_bytes ? [" and ", figure(gpu.total_bytes, bytes), " on the GPU"] : []),
  ];
  const speed = prediction.tokens_per_second;
  if (advice.kind === "too_small") return ["The weights do not fit in ", ...memory, "."];
  const outcome = speed ? [", at a predicted ", figure(speed.expected, rounded), " tokens a second."] : ["."];
  return [
    advice.kind === "fits" ? "Everything fits, and takes " : "tokenroof run can serve the weights from ",
    ...memory,
    ...outcome,
  ];
}

/** @param {Estimate} estimate @param {(value: number) => string} format */
const rangeOf = ({ low, high }, format) =>
  format(low) !== format(high) && [figure(low, format), " to ", figure(high, format)];

/** @param {Plan} plan */
function planTiles({ prediction, traced_tokens_per_second: traced, model_bytes: size }) {
  const { tokens_per_second: speed, disk_bytes: disk } = prediction;
  const { tokens_per_second_when_empty: empty, prompt_tokens_per_second: prompt } = prediction;
  /** @param {string} label @param {Estimate} rate */
  const speedTile = (label, rate) =>
    tile(label, [figure(rate.expected, rounded), " tokens/s"], rangeOf(rate, rounded));
  return tiles(
    speed && speedTile("Predicted speed", speed),
    empty && speedTile("With the context empty", empty),
    prompt && speedTile("Reading a prompt", prompt),
    traced !== null && tile("Measured in the trace", [figure(traced, rounded), " tokens/s"]),
    tile("Predicted from disk per token", figure(disk.expected, bytes), rangeOf(disk, bytes)),
    tile("Model", figure(size, bytes)),
  );
}

showPage(() => {
  /** @type {Plan} */
  const plan = pageData();
  const source =
    plan.traces === 0
      ? "its header alone"
      : `${counted(plan.generated_tokens, "generated token")} in ${counted(plan.traces, "trace")}`;
  return {
    subject: document.title,
    answer: planAnswer(plan),
    details: [
      `from ${source}`,
      plan.machine && `for ${plan.machine}`,
      plan.context !== null && `a context of ${counted(plan.context, "token")}`,
    ],
    summary: [
      planTiles(plan),
      tiles(speedTiles(plan.speeds, plan.gpus)),
      findings([plan.advice.text, plan.prediction.text].filter(Boolean)),
      ...adviceLines(plan.advice),
      notices(plan.notes),
    ],
    sections: [gainsSection(plan), plan.advice.kind !== "fits" && curvesSection(plan), budgetSection(plan)],
  };
});
