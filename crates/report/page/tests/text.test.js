// A page says what its command's text says.

import assert from "node:assert/strict";
import { test } from "node:test";
import { input, storedResults, tokenroof, withPage, writeResults } from "./support.js";

/** Text is wrapped and pages set commands apart, so neither spaces nor backticks count. */
const squeezed = (text) => text.replace(/[\s`]/g, "");

/** Each line that `pick` takes from the text must be on the page. `examples` show that it took those that matter. */
const assertSays = (args, pick, examples) =>
  withPage(
    args,
    async (page, text) => {
      const lines = pick(text.split("\n\n")).flatMap((block) => block.split("\n"));
      for (const example of examples) assert.match(lines.join(" ").replace(/\s+/g, " "), example);
      const shown = squeezed(await page.textContent("#page"));
      const lacking = lines.filter((line) => !shown.includes(squeezed(line.replace(/^(-|\d+\.) /, ""))));
      assert.deepEqual(lacking, []);
    },
    { format: null, parse: (text) => text.replaceAll(input("/"), "") },
  );

/** The page has the breakdown and the depths in tables of its own, and its own headings for lists. */
const ofReport = (blocks) =>
  blocks
    .filter((block) => !/^(In |By depth)/.test(block))
    .map((block) => block.replace(/^(Trace|CPUs|Notes|Findings)\b/gm, ""))
    // Only one phase's kernels show at a time.
    .filter((block) => !block.startsWith("Kernels in prompt"));

for (const [name, ...examples] of [
  ["cold.trace", /Warm-up \(1 step\) is left out/, /Kernels in generation/, /most missed/],
  ["offloaded.trace", /taken from the device's timestamps/],
  ["tests.trace", /By context/],
  ["server.trace", /For a request/, /Stalls/],
]) {
  test(`report's page has the text of ${name}`, () =>
    assertSays(["report", input(name)], ofReport, examples));
}

test("report's page has the time that is in no operator", () =>
  withPage(["report", input("offloaded.trace")], async (page) => {
    const text = tokenroof(["report", input("offloaded.trace")]);
    const shown = squeezed(await page.textContent("#operators"));
    for (const name of ["uploading weights", "between CPU and GPU"]) {
      const [row] = text.match(new RegExp(`${name} +\\S+ +\\S+ \\w+`));
      assert.ok(shown.includes(squeezed(row)), row);
    }
    assert.match(shown, /Backend/);
  }));

test("diff's page has the text's verdicts, kernels and caveats", () =>
  assertSays(
    ["diff", input("plain.trace"), input("slow.trace"), "--all"],
    (blocks) => {
      const kernels = blocks.find((block) => block.startsWith("Kernel")).split("\n");
      return [...kernels.slice(1, 9), blocks.at(-1), ...blocks[1].split(/(?<=\.)\s/)].map((line) =>
        line.replace(/\*$/, ""),
      );
    },
    [/MUL_MAT_ID/, /--also-a/],
  ));

test("inspect's page has the text's facts", () =>
  assertSays(["inspect", input("tiny.gguf"), "--bandwidth", "100GB/s"], ([facts]) => [facts], [
    /compute buffers come on top/,
  ]));

test("plan's page has the text's advice, prediction and notes", () =>
  assertSays(
    ["plan", input("plain.trace"), "--ram", "120MB"],
    (blocks) => [blocks[1].replace(/^ +\w+:/gm, ""), blocks[2], blocks.at(-1)],
    [/tokenroof run --ram/, /Measured in the trace/],
  ));

test("compare's page has the text's conclusions and key, and doubts about timers", async () => {
  const first = storedResults().map((record) => ({ ...record, sku_name: "one" }));
  const slow = storedResults().slice(0, 1);
  Object.assign(slow[0], { sku_name: "other", method: { timer: "CUDA events", mode: "eager" } });
  const args = ["compare", writeResults("stored.jsonl", first), writeResults("other.jsonl", slow)];
  await assertSays(args, (blocks) => [blocks.find((block) => /win back/.test(block)), blocks.at(-1)], [
    /leaves out/,
    /roof:/,
  ]);
  await withPage(args, async (page) => {
    assert.match(await page.textContent(".notice"), /timed by host clock and other by CUDA events/);
    assert.match(await page.textContent("#operators"), /\^25\.6.*\^ Could not run in a CUDA graph/);
  });
});

test("bench's page has the medians of the limits", () =>
  assertSays(
    ["bench", "exp", "--set", "batch_size=8", "--max-time", "0.02", "--threads", "1"],
    ([device]) => device.match(/copy .*/),
    [/read/],
  ));
