import assert from "node:assert/strict";
import { readFileSync, writeFileSync } from "node:fs";
import { dirname } from "node:path";
import { test } from "node:test";
import {
  HOSTILE,
  assertAccessible,
  assertShows,
  click,
  contentsOf,
  input,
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
const RELEASED_RESULTS = new URL("../../../cli/tests/fixtures/results-v1.jsonl", import.meta.url);
const writeLines = (path, records) =>
  writeFileSync(path, records.map((record) => JSON.stringify(record) + "\n").join(""));
const jsonLines = (text) =>
  text
    .trim()
    .split("\n")
    .map((line) => JSON.parse(line));

test("bench draws its own results, with the sweep as a curve", () =>
  withPage(
    ["bench", ...SWEEP],
    async (page, records) => {
      const [rows, bars] = [await rowsOf(page, "Results"), await rowsOf(page, "Bars by case")];
      assert.equal(rows.length, 3);
      for (const [index, { targets, spread, roofline, arguments: settings }] of records.entries()) {
        assertShows(rows[index].Median, targets["latency(us)"] / 1e6);
        assertShows(rows[index].High, spread["median_high(us)"] / 1e6);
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
  const [mine, theirs] = [input("mine.jsonl"), input("theirs.jsonl")];
  const measured = jsonLines(readFileSync(RELEASED_RESULTS, "utf8"));
  measured.push({ ...measured[0], op_name: "zeta" });
  writeLines(mine, measured);
  const records = measured.map((record) => structuredClone({ ...record, sku_name: HOSTILE }));
  records[0].targets["latency(us)"] /= 8;
  records[1].targets["latency(us)"] *= 2;
  records[1].method.reduced_precision = "tf32";
  records[2] = { ...records[2], targets: undefined, error: HOSTILE };
  writeLines(theirs, records);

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
    assert.ok(rows[2].Check.startsWith(`failed: ${HOSTILE}`));
    assert.match(await page.textContent("#operators tbody"), /in tf32.*failed$/);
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
  const [record] = jsonLines(readFileSync(RELEASED_RESULTS, "utf8"));
  const files = [1, 1, 3, 1].map((slowdown, number) => {
    const path = input(`job.rank${number}.jsonl`);
    const rank = { number, world_size: 4, local: number, host: `node${number}` };
    const targets = { ...record.targets, "latency(us)": slowdown * record.targets["latency(us)"] };
    writeLines(path, [{ ...record, rank, targets, spread: undefined }]);
    return path;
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
