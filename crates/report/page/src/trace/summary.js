// The answer: how fast the run was, and how near the machine's limit.

import { figure } from "../ui/dom.js";
import { bandwidth, bytes, counted, nanoseconds, percent, rounded } from "../ui/format.js";
import { extremes } from "../ui/numbers.js";
import { entryList, footnote, section, tile, tiles } from "../ui/shell.js";
import { gridTable } from "../ui/table.js";
import { draftTile, servingAnswer, servingTiles } from "./requests.js";
import { PHASES } from "./run.js";

/** @import { Child } from "../ui/dom.js" */
/** @import { About, ModelSummary } from "./data.js" */
/** @import { Run } from "./run.js" */

/**
 * The range of a phase's speeds, if it ran in several contexts. Those are often tests of different settings, whose mean says nothing.
 * @param {ModelSummary} summary @param {string} phase
 */
function speedRange({ contexts }, phase) {
  const speeds = contexts.filter((each) => each.phase === phase && each.tokens_per_second);
  const [low, high] = extremes(speeds.map((each) => each.tokens_per_second));
  const figures = [figure(low, rounded), " to ", figure(high, rounded)];
  return speeds.length > 1 ? { figures, where: `in ${counted(speeds.length, "context")}` } : undefined;
}

/** @param {Run} run @returns {Child[]} */
export function traceAnswer({ phases: [main], summary }) {
  if (summary.serving) return servingAnswer(summary.serving);
  const { name } = PHASES[main.phase];
  const range = speedRange(summary, main.phase);
  if (range) return [`${name} ran at `, ...range.figures, ` tokens a second, ${range.where}.`];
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
    .map((phase) => {
      const range = speedRange(summary, phase.phase);
      return tile(
        PHASES[phase.phase].name,
        [...(range?.figures ?? [figure(phase.tokens_per_second, rounded)]), " tokens/s"],
        [counted(phase.tokens, "token"), range && ` ${range.where}`],
      );
    });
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

/** @param {Run} run */
export const figuresSection = ({ details: { said }, summary: { serving } }) =>
  section(
    "figures",
    "Figures",
    undefined,
    said.contexts && [
      gridTable("Contexts", said.contexts, 12),
      footnote("Every other figure on this page is of all these contexts together."),
    ],
    gridTable("Phases", said.phases),
    entryList(said.drafts && !serving ? [...said.facts, ["Drafts", said.drafts]] : said.facts),
  );
