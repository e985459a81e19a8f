// The answer: how fast the run was, and how near the machine's limit.

import { figure } from "../ui/dom.js";
import { bandwidth, bytes, counted, nanoseconds, percent, rounded } from "../ui/format.js";
import { tile, tiles } from "../ui/shell.js";
import { draftTile, servingAnswer, servingTiles } from "./requests.js";
import { PHASES } from "./run.js";

/** @import { Child } from "../ui/dom.js" */
/** @import { About } from "./data.js" */
/** @import { Run } from "./run.js" */

/** @param {Run} run @returns {Child[]} */
export function traceAnswer({ phases: [main], summary: { serving } }) {
  if (serving) return servingAnswer(serving);
  const { name } = PHASES[main.phase];
  if (!main.tokens_per_second) return [`The trace has ${counted(main.steps, "step")} and no speed to give.`];
  const speed = [`${name} ran at `, figure(main.tokens_per_second, rounded), " tokens a second"];
  if (!main.bytes_per_second) return [...speed, "."];
  const share =
    main.share_of_limit === null
      ? []
      : [": ", figure(main.share_of_limit, percent), " of the traced machine's memory bandwidth"];
  return [...speed, ", reading ", figure(main.bytes_per_second, bandwidth), ...share, "."];
}

/** @param {About} about */
export function traceDetails({ file, machine, processes, cold, contention, ram_budget: budget }) {
  const programs = processes.map(({ program, build }) => [program, build].filter(Boolean).join(" "));
  return [
    file,
    machine.cpu,
    ...[...new Set(programs)].slice(0, 3),
    cold && "cold start",
    contention,
    budget !== null && `${bytes(budget)} for weights`,
  ];
}

/** @param {Run} run */
export function traceTiles({ phases, summary }) {
  if (summary.serving) return servingTiles(summary.serving, summary.speculation);
  const generation = phases.find(({ phase }) => phase === "generate");
  const perToken = generation?.weight_bytes_per_token;
  const ofModel = (/** @type {number} */ size) => `${percent(size / summary.size_bytes)} of the model`;
  const speeds = phases
    .filter((phase) => phase.tokens_per_second)
    .map((phase) =>
      tile(
        PHASES[phase.phase].name,
        [figure(phase.tokens_per_second, rounded), " tokens/s"],
        counted(phase.tokens, "token"),
      ),
    );
  return tiles(
    speeds,
    draftTile(summary.speculation),
    perToken != null &&
      tile("Weights per token", [generation?.partial && ">", figure(perToken, bytes)], ofModel(perToken)),
    summary.never_read &&
      tile("Never read", figure(summary.never_read.bytes, bytes), ofModel(summary.never_read.bytes)),
    summary.first_token_ns !== null &&
      tile("First token", figure(summary.first_token_ns, nanoseconds), "after the command started"),
  );
}
