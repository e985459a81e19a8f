import assert from "node:assert/strict";
import { dirname } from "node:path";
import { test } from "node:test";
import {
  HOSTILE,
  assertAccessible,
  assertShows,
  click,
  contentsOf,
  chartOf,
  jsonLines,
  labelsOf,
  narrow,
  storedResults,
  tilesOf,
  watchLabels,
  writeResults,
  press,
  rowsOf,
  withPage,
} from "./support.js";

const SWEEP = [
  "exp",
  "--set",
  "batch_size=8",
  "--set",
  "dim_size=64,256,1024",
  "--max-time",
  "0.02",
  "--threads",
  "1",
];

/** A stored result for another operator, device and time, with a roofline of `least` microseconds. */
function result(op_name, sku_name, time, { least = time / 2, provider = "own", ...more } = {}) {
  const [record] = storedResults();
  const scale = time / record.targets["latency(us)"];
  record.targets["latency(us)"] = time;
  for (const rate of ["mem_bw(GB/s)", "calc_flops_power(tflops)"]) record.targets[rate] /= scale;
  Object.assign(record.roofline, { "latency(us)": least, fraction: least / time });
  return { ...record, op_name, sku_name, provider, spread: undefined, ...more };
}

test("bench draws its own results, with the sweep as a curve", () =>
  withPage(
    ["bench", ...SWEEP],
    async (page, records) => {
      const [rows, bars] = [await rowsOf(page, "Results"), await rowsOf(page, "Bars by case")];
      assert.equal(rows.length, 3);
      for (const [index, { targets, spread, roofline, arguments: settings }] of records.entries()) {
        assertShows(rows[index].Median, targets["latency(us)"] / 1e6);
        const [time, low, high] = [
          targets["latency(us)"],
          spread["median_low(us)"],
          spread["median_high(us)"],
        ];
        assertShows(rows[index]["±"], Math.max(high - time, time - low) / time);
        assertShows(Object.values(bars[index])[1], roofline.fraction);
        const tip = await press(page, "Time of exp by dim_size", "ArrowRight");
        assert.ok(tip.title.endsWith(`dim_size=${settings.dim_size}`));
        assertShows(tip.Median, targets["latency(us)"] / 1e6);
      }
      assert.equal(await page.locator("#operators .whisker").count(), 3);
      const point = await press(page, `Roofline of ${records[0].sku_name}`, "ArrowRight");
      const { targets } = records.find((record) => point.title.endsWith(`=${record.arguments.dim_size}`));
      assertShows(point.Bandwidth, targets["mem_bw(GB/s)"] * 1e9);
      assert.deepEqual(await press(page, `Bandwidth of ${records[0].sku_name}`, "ArrowRight"), point);
      assertShows(point.Operations, targets["calc_flops_power(tflops)"] * 1e12);
    },
    { parse: jsonLines },
  ));

test("compare shows speed-ups, failures and a roofline for each device", () => {
  const measured = storedResults();
  measured.push({ ...measured[0], op_name: "zeta" });
  const mine = writeResults("mine.jsonl", measured);
  const records = measured.map((record) => structuredClone({ ...record, sku_name: HOSTILE }));
  records[0].targets["latency(us)"] /= 8;
  records[1].targets["latency(us)"] *= 2;
  records[1].method.reduced_precision = "tf32";
  records[2] = { ...records[2], targets: undefined, error: HOSTILE };
  const theirs = writeResults("theirs.jsonl", records);

  return withPage(["compare", mine, theirs], async (page, json, path) => {
    const [baseline, other] = json.tables[0].columns;
    assert.equal(
      await page.textContent("#answer"),
      `${HOSTILE} is 2× as fast as ${baseline.device}, in the geometric mean of 2 cases.`,
    );
    assertShows(await page.textContent("#answer data"), other.mean.speedup);
    const rows = (await rowsOf(page, "Results")).filter((row) => row["Run on"] === HOSTILE);
    for (const index of [0, 1]) {
      assertShows(rows[index].Median, other.results[index].latency_us / 1e6);
      assertShows(rows[index]["Speed-up"], other.results[index].speedup);
      assertShows(rows[index].Software, other.results[index].software);
    }
    assert.equal(rows[2].Median, "–");
    assert.ok(rows[2].Check.startsWith(`not run: ${HOSTILE}`));
    assert.match(await page.textContent("#operators tbody"), /in tf32.*did not run$/);
    const widths = await page
      .locator("#operators .bar")
      .evaluateAll((bars) => bars.map((bar) => parseFloat(bar.style.width)));
    assert.ok(Math.abs(widths[0] / widths[1] - 8) < 0.01, String(widths));
    await click(page, "Share of roofline");
    assertShows(
      await page.locator("#operators tbody data").first().textContent(),
      baseline.results[0].roofline_fraction,
    );
    assert.deepEqual(
      await page.locator("#rooflines h3").allTextContents(),
      json.devices.map(({ name }) => name),
    );
    assert.ok(!contentsOf(path).includes(dirname(mine)));
    await assertAccessible(page);
  });
});

test("a job's ranks are listed, the slowest first", () => {
  const [record] = storedResults();
  const files = [1, 1, 3, 1].map((slowdown, number) => {
    const rank = { number, world_size: 4, local: number, host: `node${number}` };
    const targets = { ...record.targets, "latency(us)": slowdown * record.targets["latency(us)"] };
    return writeResults(`job.rank${number}.jsonl`, [{ ...record, rank, targets, spread: undefined }]);
  });
  return withPage(["compare", ...files], async (page, json) => {
    const [{ name, job }] = json.devices;
    const rows = await rowsOf(page, `Ranks of ${name}`);
    assert.equal(rows[0].Host, "host 3");
    job.ranks.forEach((rank, index) =>
      assertShows(rows[index]["Time over the others' median"], rank.over_others),
    );
  });
});

test("devices are ranked by the cases that all of them have, and a row marks its winner", () => {
  const files = Object.entries({ base: [800, 100], gpu: [10, 400], cpu: [100] }).map(([name, times]) =>
    writeResults(
      `${name}.jsonl`,
      times.map((time, index) => result(["one", "two"][index], name, time)),
    ),
  );
  return withPage(["compare", ...files], async (page, json) => {
    const [, gpu, cpu] = json.tables[0].columns;
    assert.ok(cpu.mean.speedup > gpu.mean.speedup);
    assert.match(await page.textContent("#answer"), /^gpu is 10× as fast as cpu, .* 1 case that all 3 have/);
    assert.deepEqual(await page.locator(".track:has(.winner) .who").allTextContents(), ["gpu", "base"]);
    await narrow(page);
    const track = page.locator(".track:has(.winner)").first();
    assert.match(await track.innerText(), /gpu\s+80×\s+10\.0\sus\s*copy/);
    for (const part of [".who", ".value"]) {
      const { x, width } = await track.locator(part).boundingBox();
      assert.ok(width > 20 && x + width <= 400, part);
    }
  });
});

test("a case is drawn against its own roofline, under limits whose labels stay apart", () => {
  const records = [
    result("one", "chip", 20e3, { least: 18e3 }),
    result("two", "chip", 40e3, { least: 10e3 }),
    storedResults()[1],
  ];
  records[1].roofline.bound = "arithmetic";
  records.push(structuredClone({ ...records[2], op_name: "three" }));
  records[3].roofline.limits.matrix_dtype = "bfloat16";
  for (const record of records) {
    record.sku_name = "chip";
    Object.assign(record.roofline.limits, { "copy_bw(GB/s)": 40, "read_bw(GB/s)": 39.5 });
  }
  return withPage(
    [
      "compare",
      writeResults(
        "limits.jsonl",
        records.map((each) => ({ ...each, provider: "own" })),
      ),
    ],
    async (page) => {
      for (const [keys, share, bound] of [
        [["End"], 0.25, "arithmetic"],
        [["ArrowLeft"], 0.9, "copy"],
      ]) {
        const tip = await press(page, "Bandwidth of chip", ...keys);
        assertShows(tip.Roofline, share);
        assert.equal(tip.Bound, bound);
        const [point, tick] = await chartOf(page, "Bandwidth of chip").evaluate((area) =>
          [...area.querySelectorAll(".outline")].map(
            ({ style }) => area.clientHeight - parseFloat(style.top) - parseFloat(style.height) / 2,
          ),
        );
        assert.ok(Math.abs(point / tick - share) < 0.01, `${point} of ${tick}`);
      }
      assert.match(await page.textContent("#operators"), /25%arithmetic.*arithmetic is the peak of vector/);
      await watchLabels(page);
      await click(page, "Dark theme");
      const labels = await labelsOf(page, "Roofline of chip");
      for (const name of ["copy", "read", "int8 peak", "bfloat16 peak"])
        assert.ok(
          labels.some(({ text }) => text.startsWith(name)),
          name,
        );
      for (const [index, one] of labels.entries()) {
        for (const other of labels.slice(index + 1)) {
          const meet = one.points.some(([x, y]) =>
            other.points.some(([u, v]) => Math.abs(x - u) < 2 && Math.abs(y - v) < 9),
          );
          assert.ok(!meet, `${one.text} and ${other.text}`);
        }
      }
    },
  );
});

test("a wrong output leads the page, and a case that did not run is not counted as wrong", () => {
  const untimed = { targets: undefined, roofline: undefined };
  const check = { status: "fail", max_error: 1, max_error_over_tolerance: 9 };
  const file = writeResults("wrong.jsonl", [
    result("one", "chip", 10),
    result("two", "chip", 10, { ...untimed, check }),
    result("three", "chip", 10, { ...untimed, check: undefined, error: "needs 9 GB of memory" }),
  ]);
  return withPage(["compare", file], async (page) => {
    assert.match(await page.textContent("#answer"), /^1 output was wrong\./);
    assert.match(
      await page.textContent(".errors"),
      /^two failed its check in chip own: its output was wrong$/,
    );
    assert.match(await page.textContent(".notice"), /three did not run in chip own: needs 9 GB/);
    assert.equal((await tilesOf(page))["Outputs checked and right"], "1 of 2");
    await assertAccessible(page);
  });
});

test("a mixed column names its providers, and another table keeps the measure and the search", () => {
  const names = Array.from({ length: 16 }, (_, index) => `op${index}`);
  const files = ["left", "right"].map((device) =>
    writeResults(
      `${device}.jsonl`,
      names.flatMap((name, index) => [
        result(name, device, 10, { provider: "eager" }),
        result(name, device, index % 2 ? 5 : 20, { provider: "compiled" }),
      ]),
    ),
  );
  return withPage(["compare", ...files, "--provider", "best", "--provider", "eager"], async (page) => {
    const providers = ["eager", "eager", "compiled", "compiled"];
    assert.deepEqual(
      (await page.locator("#operators .track small").allTextContents()).slice(0, 4),
      providers,
    );
    assert.deepEqual(
      (await rowsOf(page, "Results")).slice(0, 4).map((row) => row.Provider),
      providers,
    );
    await click(page, "Share of roofline");
    for (const name of ["Search cases", "Search results"]) await page.getByLabel(name).fill("op15");
    await page.getByRole("combobox", { name: "Compare" }).selectOption({ index: 1 });
    const [row, ...others] = await rowsOf(page, "Bars by case");
    assert.deepEqual([row.Case, others], ["op15", []]);
    assert.match(Object.keys(row)[1], /^Share of the roofline/);
    assert.deepEqual(
      (await rowsOf(page, "Results")).map((each) => each.Median),
      ["10.0\u00a0us", "10.0\u00a0us"],
    );
  });
});
