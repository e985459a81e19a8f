// How often each layer's router chose each expert.

import { Plot } from "../charts/plot.js";
import { Span } from "../charts/span.js";
import { ticksOf } from "../charts/ticks.js";
import { layerName } from "../model/selection.js";
import { chooser, heatLegend, toolbar } from "../ui/controls.js";
import { figure, fill, h } from "../ui/dom.js";
import { bytes, percent, whole } from "../ui/format.js";
import { clamp, groupBy, largest } from "../ui/numbers.js";
import { footnote, section } from "../ui/shell.js";
import { Signal } from "../ui/signal.js";
import { Table } from "../ui/table.js";
import { heatColour, inkOn, resolved } from "../ui/theme.js";

/** @import { Tip } from "../charts/tooltip.js" */
/** @import { Experts, Router } from "./data.js" */
/** @import { Run } from "./run.js" */
/** @typedef {{ row: number, column: number }} Cell */

const FEWEST_EXPERTS = 8;

/** @param {Run} run */
export function expertsSection(run) {
  const { experts } = run.summary;
  const routers = experts?.routers ?? [];
  if (!experts || !routers.some((router) => router.tokens > 0)) return undefined;
  const width = largest(routers.map((router) => router.counts.length));
  const shareOf = (/** @type {Router} */ router, /** @type {number} */ expert) =>
    router.counts[expert] / (router.tokens || 1);
  const most = largest(routers.map((router) => largest(router.counts) / (router.tokens || 1)));
  const byNumber = routers.map((router) => [...router.counts.keys()]);
  const hottestFirst = (/** @type {number[]} */ ids, /** @type {number} */ row) =>
    ids.toSorted((one, other) => routers[row].counts[other] - routers[row].counts[one]);
  const order = new Signal(0);
  let expertsAt = byNumber;
  const span = new Span([-0.5, width - 0.5], FEWEST_EXPERTS);
  const inRange = (/** @type {number} */ wantedRow, /** @type {number} */ column) => {
    const row = clamp(Math.round(wantedRow), 0, routers.length - 1);
    return { row, column: clamp(Math.round(column), 0, Math.max(0, expertsAt[row].length - 1)) };
  };
  const boxOf = (/** @type {Cell} */ { row, column }) =>
    plot.band([column - 0.5, column + 0.5], [row - 0.5, row + 0.5]);

  /** @type {Plot<Cell>} */
  const plot = new Plot({
    label: "Share of tokens by layer and expert",
    height: clamp(routers.length * 13, 100, 480) + 56,
    span,
    x: {
      label: () => (order.value === 0 ? "Expert" : "Rank within the layer"),
      range: () => span.shown.value,
      format: whole,
      spacing: "whole",
      noGrid: true,
    },
    y: {
      label: "Layer",
      range: () => [-0.5, routers.length - 0.5],
      format: (row) => String(routers[row].layer ?? "–"),
      ticks: () => ticksOf("whole", [0, routers.length - 1], 12),
      downwards: true,
      noGrid: true,
    },
    paint(context) {
      const chosen = run.scope.value === 1 ? chosenByRouter(run, routers) : [];
      const edges = Array.from({ length: width + 1 }, (_, column) => Math.round(plot.x(column - 0.5)));
      const gap = plot.width / span.width > 8 ? 1 : 0;
      routers.forEach((router, row) => {
        const [top, bottom] = [row - 0.5, row + 0.5].map((edge) => Math.round(plot.y(edge)));
        expertsAt[row].forEach((expert, column) => {
          const [left, right] = [edges[column], edges[column + 1]];
          const colour =
            router.tokens > 0 ? heatColour(shareOf(router, expert) / most) : resolved("var(--unknown)");
          context.fillStyle = colour;
          context.fillRect(left, top, right - left - gap, bottom - top - gap);
          if (!chosen[row]?.has(expert)) return;
          const radius = clamp(Math.min(right - left, bottom - top) / 4, 1, 3);
          context.fillStyle = inkOn(colour);
          context.beginPath();
          context.arc((left + right - gap) / 2, (top + bottom - gap) / 2, radius, 0, 2 * Math.PI);
          context.fill();
        });
      });
      Object.assign(context, { strokeStyle: resolved("var(--ink)"), lineWidth: 2 });
      routers.forEach((router, row) => {
        if (!run.selection.isLayer(router.layer)) return;
        const { expert } = run.selection.value;
        const boxes = [plot.band(span.all, [row - 0.5, row + 0.5])];
        if (expert !== undefined) boxes.push(boxOf({ row, column: expertsAt[row].indexOf(expert) }));
        for (const box of boxes) context.strokeRect(box.left, box.top, box.width, box.height);
      });
    },
    items: {
      at: (x, y) => inRange(plot.yAt(y), plot.xAt(x)),
      step: (from, right, down) => (from ? inRange(from.row + down, from.column + right) : inRange(0, 0)),
      outline: (cell) => [boxOf(cell)],
      extent: ({ column }) => [column - 0.5, column + 0.5],
      describe: ({ row, column }) => expertTip(routers[row], expertsAt[row][column]),
      choose: ({ row, column }) =>
        run.selection.toggle({ layer: routers[row].layer, expert: expertsAt[row][column] }),
    },
  });
  const dots = footnote();
  const choices = new Table({
    label: "Experts of the step",
    columns: [
      { title: "Layer", class: "whole", value: (row) => layerName(row.layer) },
      { title: "Experts chosen", class: "prose", value: (row) => row.experts.join(", ") || "not seen" },
    ],
    rows: /** @type {{ layer: number | null, experts: number[] }[]} */ ([]),
    rowsAtFirst: routers.length,
  });
  const list = h(
    "details",
    { hidden: true },
    h("summary", {}, "List the experts that it chose"),
    choices.element,
  );
  run.selection.listen(() => {
    const row = routers.findIndex((router) => run.selection.isLayer(router.layer));
    const column = Math.max(0, expertsAt[row]?.indexOf(run.selection.value.expert ?? -1));
    plot.explorer.moveTo(row < 0 ? undefined : { row, column });
  });
  order.listen(() => (expertsAt = order.value === 0 ? byNumber : byNumber.map(hottestFirst)));
  for (const signal of [order, run.selection, run.scope, run.chosen]) {
    signal.listen(() => {
      plot.redraw();
      const step = run.standIn(run.readsNear(run.step), run.details.reads_stride);
      fill(dots, run.scope.value === 1 && `${step}. Dots mark the experts that it chose.`);
      list.hidden = run.scope.value === 0;
      const chosen = list.hidden ? [] : chosenByRouter(run, routers);
      choices.show(
        chosen.map((experts, row) => ({ layer: routers[row].layer, experts: [...(experts ?? [])] })),
      );
    });
  }
  return section(
    "experts",
    "Experts",
    expertsLead(experts),
    toolbar(
      chooser("Order", ["By number", "Hottest first"], order),
      heatLegend(
        experts.incomplete_routings > 0 ? "not seen chosen" : "never chosen",
        "0%",
        `${percent(most)} of tokens`,
      ),
      plot.explorer.zoomButtons(),
    ),
    plot.element,
    dots,
    list,
  );
}

/** @param {Router} router @param {number} expert @returns {Tip} */
function expertTip({ layer, counts, tokens, expert_bytes: size }, expert) {
  return {
    title: `${layerName(layer)}, expert ${expert}`,
    rows: [
      ["Chosen by", [figure(counts[expert], whole), ` of ${whole(tokens)} tokens seen`]],
      tokens > 0 && ["Share", figure(counts[expert] / tokens, percent)],
      ["Size", figure(size, bytes)],
    ],
  };
}

/** The chosen step's experts, for each of the summary's routers. @param {Run} run @param {Router[]} routers */
function chosenByRouter(run, routers) {
  const reads = run.log.of(run.readsNear(run.step).step);
  const choices = (reads?.pattern.routed ?? []).map((tensors, router) => ({
    layer: run.layout.tensors[tensors[0]]?.layer,
    experts: new Set(reads?.routing[router].experts),
  }));
  const byLayer = groupBy(choices, ({ layer }) => layer);
  return routers.map(({ layer }) => byLayer.get(layer)?.shift()?.experts);
}

/** @param {Experts} experts */
function expertsLead({ hot_share: hot, even_share: even, never_chosen: never, count, reuse }) {
  const next = reuse.find(({ phase }) => phase === "generate");
  return [
    hot !== null && [
      "Each layer's hottest quarter took ",
      figure(hot, percent),
      " of the choices; even routing would give ",
      figure(even, percent),
      ". ",
    ],
    next && [
      "A generated token reuses ",
      figure(next.share, percent),
      " of the last one's experts, against ",
      figure(next.chance, percent),
      " by chance. ",
    ],
    never !== null && ["Never chosen: ", figure(never, whole), ` of ${whole(count)}.`],
  ].flat();
}
