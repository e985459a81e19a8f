// Miss rate and predicted speed against memory, by policy.

import { pointChart } from "../charts/points.js";
import { commandBox } from "../ui/commands.js";
import { chooser } from "../ui/controls.js";
import { figure, fill, h } from "../ui/dom.js";
import { percent, rounded, bytes } from "../ui/format.js";
import { largest } from "../ui/numbers.js";
import { columns, footnote, panel, section } from "../ui/shell.js";
import { Signal } from "../ui/signal.js";
import { Table } from "../ui/table.js";
import { seriesColour } from "../ui/theme.js";

/** @import { PointAxis, Series } from "../charts/points.js" */
/** @import { Column } from "../ui/table.js" */
/** @import { Curve, CurvePoint, Plan } from "./data.js" */

/** What no program could use, or what `run` is set against. */
const REFERENCE_POLICIES = ["plain_lru", "belady"];

/** @param {Plan} plan @param {Curve} curve */
const policyName = (plan, { policy }) =>
  plan.policy_names[policy] + (policy === plan.run_policy ? " (tokenroof run)" : "");

/** @typedef {{ ram: number, isPlanned: boolean, policies: Curve[], command: string | null }} Budget */

/** The plan's own budget, among those that the curves have a point for. @param {Plan} plan @returns {Budget[]} */
function budgetsOf({ curves, commands, ram_bytes: planned, at_budget: policies, advice }) {
  const others = (curves[0]?.points ?? []).map(({ ram_bytes: ram }, index) => ({
    ram,
    isPlanned: false,
    policies: curves.map(({ policy, points }) => ({ policy, points: [points[index]] })),
    command: commands[index],
  }));
  const own = { ram: planned, isPlanned: true, policies, command: advice.command_line };
  return [own, ...others.filter(({ ram }) => ram !== planned)].sort((one, other) => one.ram - other.ram);
}

/**
 * @param {Plan} plan @param {Budget[]} budgets @param {Signal<number>} chosen
 * @param {string} label @param {PointAxis} y @param {(point: CurvePoint) => number | null} value
 */
function curveChart(plan, budgets, chosen, label, y, value) {
  /** @type {Series[]} */
  const series = plan.curves.map((curve, index) => {
    const budget = plan.at_budget.find(({ policy }) => policy === curve.policy)?.points[0];
    const others = curve.points.filter((point) => point.ram_bytes !== budget?.ram_bytes);
    // A budget far above the model's size would squeeze the curves into a corner.
    const points = budget && budget.ram_bytes <= plan.host.weight_bytes ? [...others, budget] : curve.points;
    return {
      name: policyName(plan, curve),
      colour: seriesColour(index),
      leads: curve.policy === plan.run_policy,
      line: REFERENCE_POLICIES.includes(curve.policy) ? "dashed" : "solid",
      points: points
        .filter((point) => value(point) !== null)
        .map((point) => ({
          x: point.ram_bytes,
          y: value(point) ?? 0,
          radius: point === budget ? 4.5 : 2.2,
          choose: () => chosen.set(budgets.findIndex(({ ram }) => ram === point.ram_bytes)),
          tip: () => ({
            title: policyName(plan, curve),
            rows: [
              ["Memory", figure(point.ram_bytes, bytes)],
              ["Miss rate", figure(point.miss_ratio, percent)],
              ["From disk per token", figure(point.disk_bytes_per_token, bytes)],
              point.tokens_per_second !== null && [
                "Predicted tokens/s",
                figure(point.tokens_per_second, rounded),
              ],
            ],
          }),
        })),
    };
  });
  const all = series.flatMap(({ points }) => points);
  if (all.length === 0) return undefined;
  const top = largest(all.map((point) => point.y)) * 1.06 || 1;
  const chart = pointChart({
    label,
    height: 340,
    x: { label: "Memory for weights", format: bytes },
    y: { ...y, range: [0, top] },
    series,
    guides() {
      const { ram } = budgets[chosen.value];
      return ram <= plan.host.weight_bytes ? [{ label: "budget", from: [ram, 0], to: [ram, top] }] : [];
    },
  });
  chosen.listen(() => chart.plot.redraw());
  return chart;
}

/** @param {Plan} plan */
export function curvesSection(plan) {
  const budgets = budgetsOf(plan);
  const chosen = new Signal(budgets.findIndex((budget) => budget.isPlanned));
  const misses = curveChart(
    plan,
    budgets,
    chosen,
    "Miss rate against memory",
    { label: "Share of a token's weights from disk", format: percent },
    (point) => point.miss_ratio,
  );
  if (!misses) return undefined;
  const speed = curveChart(
    plan,
    budgets,
    chosen,
    "Predicted speed against memory",
    { label: "Predicted tokens per second", format: rounded },
    (point) => point.tokens_per_second,
  );
  /** @type {Column<Curve>[]} */
  const figures = [
    { title: "Policy", value: (curve) => policyName(plan, curve) },
    { title: "Miss rate", value: (curve) => curve.points[0]?.miss_ratio, format: percent },
    {
      title: "From disk per token",
      value: (curve) => curve.points[0]?.disk_bytes_per_token,
      format: bytes,
    },
    { title: "Predicted tokens/s", value: (curve) => curve.points[0]?.tokens_per_second, format: rounded },
  ];
  const table = new Table({ label: "Policies at the budget", columns: figures, rows: plan.at_budget });
  const command = h("div");
  chosen.follow(() => {
    table.show(budgets[chosen.value].policies);
    fill(command, commandBox("Command", budgets[chosen.value].command));
  });
  const names = budgets.map(({ ram, isPlanned }) => bytes(ram) + (isPlanned ? ", as planned" : ""));
  return section(
    "curves",
    "Memory and speed",
    "What each way of choosing which weights stay in memory would give. Choose a point to see another budget.",
    misses.key,
    columns(panel("Miss rate", misses.plot.element), speed && panel("Predicted speed", speed.plot.element)),
    footnote(
      "Plain LRU treats every weight alike, as a page cache does. The others keep the dense weights. Belady's rule knows the future.",
    ),
    panel(["At one budget", chooser("Memory for weights", names, chosen, 0)], table.element, command),
  );
}
