// One model in one trace, and the step and selection that its views share.

import { Layout } from "../model/layout.js";
import { Selection } from "../model/selection.js";
import { counted, whole } from "../ui/format.js";
import { groupBy, lastAtMost } from "../ui/numbers.js";
import { Signal } from "../ui/signal.js";
import { ReadLog } from "./reads.js";

/** @import { About, Details, Step } from "./data.js" */

/** @type {Record<string, { name: string, colour: string }>} */
export const PHASES = {
  generate: { name: "Generation", colour: "var(--series-1)" },
  prompt: { name: "Prompt", colour: "var(--series-2)" },
  mixed: { name: "Mixed batches", colour: "var(--series-3)" },
  warmup: { name: "Warm-up", colour: "var(--series-6)" },
  unknown: { name: "Other steps", colour: "var(--series-8)" },
};

export class Run {
  selection = new Selection();
  /** 1 while the maps show one step, and 0 for the whole run. */
  scope = new Signal(0);

  /** @param {About} about @param {Details} details @param {Uint8Array} reads */
  constructor(about, details, reads) {
    this.about = about;
    this.details = details;
    this.summary = details.summary;
    this.layout = new Layout(details.table);
    this.steps = details.steps.items;
    /** Generation first. */
    this.phases = Object.keys(PHASES).flatMap((name) =>
      this.summary.phases.filter(({ phase }) => phase === name),
    );
    this.stepCount = this.phases.reduce((sum, phase) => sum + phase.steps, 0);
    this.log = new ReadLog(reads, details.patterns);
    /** The kept step whose reads stand for a step's. */
    this.readsNear = nearestKept(this.steps, this.log.steps);
    /** The kept step whose operators stand for a step's. */
    this.timelineNear = nearestKept(
      this.steps,
      details.timelines.steps.map(({ step }) => step),
    );

    const usual = this.steps.filter(({ phase }) => phase === this.phases[0]?.phase);
    const middle = usual[usual.length >> 1];
    /** An index into `steps`. */
    this.chosen = new Signal(middle ? this.indexOf(this.timelineNear(middle).step) : 0);
  }

  get step() {
    return this.steps[this.chosen.value];
  }

  /** Of the step with this number, or else the one before it. @param {number} number */
  indexOf(number) {
    return Math.max(
      0,
      lastAtMost(this.steps, number, ({ step }) => step),
    );
  }

  /** @param {number} index */
  choose(index) {
    this.chosen.set(index);
    if (this.scope.value === 0) this.scope.set(1);
  }

  /** Says so if a view shows another step than the chosen one. @param {Step} shown @param {number} stride */
  standIn(shown, stride) {
    const kept = `the page keeps this for one step in ${whole(stride)}`;
    return shown === this.step
      ? stepName(shown)
      : `${stepName(shown)}, the nearest to step ${this.step.step}: ${kept}`;
  }
}

/** @param {Step} step */
export const stepName = ({ step, phase, tokens }) =>
  `Step ${step} (${PHASES[phase].name.toLowerCase()}, ${counted(tokens, "token")})`;

/** The first step of each phase is always kept. @param {Step[]} steps @param {number[]} numbers */
function nearestKept(steps, numbers) {
  const isKept = new Set(numbers);
  const byPhase = groupBy(
    steps.filter(({ step }) => isKept.has(step)),
    ({ phase }) => phase,
  );
  return (/** @type {Step} */ wanted) => {
    const kept = byPhase.get(wanted.phase) ?? [wanted];
    const before = Math.max(
      0,
      lastAtMost(kept, wanted.step, ({ step }) => step),
    );
    const [one, other = one] = kept.slice(before, before + 2);
    return wanted.step - one.step <= other.step - wanted.step ? one : other;
  };
}
