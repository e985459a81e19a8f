// A roofline for each device. Most of a model's operators only move bytes, so memory has its own.

import { paddedRange, pointChart } from "../charts/points.js";
import { rooflineChart } from "../charts/roofline.js";
import { chooser, toolbar } from "../ui/controls.js";
import { figure, fill, h } from "../ui/dom.js";
import { bandwidth, bytes, operationRate, percent, rounded } from "../ui/format.js";
import { groupBy, largest } from "../ui/numbers.js";
import { columns, footnote, panel } from "../ui/shell.js";
import { Signal } from "../ui/signal.js";
import { seriesColour } from "../ui/theme.js";

/** @import { Guide, PointAxis, Series } from "../charts/points.js" */
/** @import { Limit } from "../charts/roofline.js" */
/** @import { Tip } from "../charts/tooltip.js" */
/** @import { Case, Device, Rate } from "./data.js" */

const DEVICES_AT_ONCE = 4;

/** @param {Case[]} cases @param {Device[]} all */
export function deviceRooflines(cases, all) {
  const devices = all.filter(({ rates }) =>
    rates.some((rate) => rate.bytes > 0 && rate.bytes_per_second > 0),
  );
  const others = all.filter((device) => !devices.includes(device)).map(({ name }) => name);
  const holder = h("div", { class: "stack" });
  const chosen = new Signal(0);
  const many = devices.length > DEVICES_AT_ONCE;
  chosen.follow(() => {
    fill(
      holder,
      (many ? [devices[chosen.value]] : devices).map((device) => rooflinePanel(cases, device)),
    );
  });
  return [
    many &&
      toolbar(
        chooser(
          "Device",
          devices.map((device) => device.name),
          chosen,
        ),
      ),
    holder,
    others.length > 0 && footnote(`Not drawn, since their results count no bytes: ${others.join(", ")}.`),
  ];
}

/** @param {Case[]} cases @param {Device} device */
function rooflinePanel(cases, { name, facts, limits: { memory, peaks, medians }, rates }) {
  const providers = [...groupBy(rates, (rate) => rate.provider)];
  /** @param {(rate: Rate) => [number, number]} place @returns {Series[]} */
  const seriesOf = (place) =>
    providers.map(([provider, some], index) => ({
      name: provider || name,
      colour: seriesColour(index),
      points: some.flatMap((rate) => {
        const [[x, y], each] = [place(rate), cases[rate.case]];
        const label = index === 0 && each.label === each.operator ? each.operator : undefined;
        const limit = rate.roofline_fraction ? y / rate.roofline_fraction : undefined;
        return x > 0 && y > 0 ? [{ x, y, limit, label, tip: () => rateTip(each, rate) }] : [];
      }),
    }));
  const computing = seriesOf((rate) => [rate.operations_per_byte, rate.operations_per_second]);
  const moving = seriesOf((rate) => [rate.bytes, rate.bytes_per_second]);
  const arithmetic =
    computing.some(({ points }) => points.length > 0) &&
    rooflineChart(`Roofline of ${name}`, computing, memory, peaks);
  const traffic = trafficChart(`Bandwidth of ${name}`, moving, memory);
  return panel(
    name,
    traffic.key,
    columns(arithmetic && arithmetic.plot.element, traffic.plot.element),
    footnote(facts.join(", ")),
    medians.length > 0 &&
      footnote(
        `The medians of its measured limits are ${medians.join(", ")}. `,
        "A case's roofline follows from the limits that were measured beside it, so its tick can lie off a line.",
      ),
    memory.length === 0 && footnote("Its limits were not measured; give them with --peak."),
  );
}

/** @param {string} label @param {Series[]} series @param {Limit[]} memories */
function trafficChart(label, series, memories) {
  const points = series.flatMap((each) => each.points);
  /** @type {PointAxis} */
  const x = { label: "Bytes read and written", format: bytes, spacing: "log10" };
  /** @type {PointAxis} */
  const y = { label: "Bandwidth", format: bandwidth };
  const range = paddedRange(
    points.flatMap((point) => [point.x / 1.5, point.x * 1.5]),
    x,
  );
  /** @type {Guide[]} */
  const guides = memories.map(({ name, rate }) => ({
    label: `${name} ${bandwidth(rate)}`,
    from: [range[0], rate],
    to: [range[1], rate],
    isLesser: rate < largest(memories.map((memory) => memory.rate)),
  }));
  const tops = [
    ...points.flatMap((point) => [point.y, point.limit ?? 0]),
    ...memories.map(({ rate }) => rate * 1.03),
  ];
  return pointChart({
    label,
    height: 360,
    x: { ...x, range },
    y: { ...y, range: paddedRange(tops, y) },
    series,
    guides: () => guides,
  });
}

/** @param {Case} each @param {Rate} rate @returns {Tip} */
function rateTip(each, rate) {
  const computes = rate.operations_per_second > 0;
  return {
    title: each.label,
    rows: [
      rate.provider !== "" && ["Provider", rate.provider],
      ["Bytes", figure(rate.bytes, bytes)],
      ["Bandwidth", figure(rate.bytes_per_second, bandwidth)],
      computes && ["Operations", figure(rate.operations_per_second, operationRate)],
      computes && ["Operations per byte", figure(rate.operations_per_byte, rounded)],
      rate.roofline_fraction !== null && ["Roofline", figure(rate.roofline_fraction, percent)],
      rate.roofline_bound !== null && ["Bound", rate.roofline_bound],
    ],
  };
}
