import assert from "node:assert/strict";
import { realpathSync } from "node:fs";
import { join } from "node:path";
import { homedir } from "node:os";
import { test } from "node:test";
import {
  HOSTILE,
  assertAccessible,
  assertShows,
  click,
  contentsOf,
  input,
  press,
  pixelsOf,
  rowsOf,
  tilesOf,
  withPage,
} from "./support.js";

test("a plan shows its advice, and each policy's curves", () =>
  withPage(["plan", input("plain.trace"), "--ram", "120MB"], async (page, json) => {
    assert.equal(await page.textContent("h1"), `synthetic.gguf (${HOSTILE})`);
    assert.equal(json.advice.kind, "run");
    assert.equal(await page.textContent(".findings li"), json.advice.text.replaceAll("`", ""));
    assert.equal(await page.textContent(".command pre"), json.advice.command_line);
    const tiles = await tilesOf(page);
    assertShows(tiles["Predicted speed"], json.prediction.tokens_per_second.expected);
    assertShows(tiles["Predicted from disk per token"], json.prediction.disk_bytes.expected);
    const rows = await rowsOf(page, "Policies at the budget");
    for (const [index, { points }] of json.curves.entries()) {
      assertShows(rows[index]["Miss rate"], json.at_budget[index].points[0].miss_ratio);
      const tip = await press(page, "Miss rate against memory", "ArrowDown", "Home", "ArrowRight");
      assert.equal(tip.title, rows[index].Policy);
      assertShows(tip.Memory, points[1].ram_bytes);
      assertShows(tip["Miss rate"], points[1].miss_ratio);
    }
    const fastest = json.curves.map(({ points }) => points.at(-1).tokens_per_second).find(Boolean);
    assertShows((await press(page, "Predicted speed against memory", "End"))["Predicted tokens/s"], fastest);
    await assertAccessible(page);
  }));

test("a plan gives the speeds that it assumes, draws run's curve on top, and offers other budgets", () =>
  withPage(["plan", input("plain.trace"), "--ram", "120MB", "--disk-speed", "3GB/s"], async (page, json) => {
    const tiles = await tilesOf(page);
    assertShows(tiles["Memory is read at"], 40e9);
    assertShows(tiles["The disk is read at"], 3e9);
    // With the whole model in memory all curves meet, so the last point shows which is on top.
    const CHART = "Predicted speed against memory";
    await press(page, CHART, "End");
    const [top, own] = await page.locator("#curves").evaluate((section) => {
      const [mark, canvas] = [section.querySelector(".outline"), section.querySelectorAll("canvas")[1]];
      const [at, frame] = [mark, canvas].map((each) => each.getBoundingClientRect());
      const [x, y] = [at.x + at.width / 2 - frame.x, at.y + at.height / 2 - frame.y];
      const entry = [...section.querySelectorAll(".legend li")].find((each) =>
        /tokenroof run/.test(each.textContent),
      );
      const pixel = canvas.getContext("2d").getImageData(x, y, 1, 1).data.slice(0, 3);
      return [`rgb(${pixel.join(", ")})`, getComputedStyle(entry.firstChild).backgroundColor];
    });
    assert.equal(top, own);

    const before = await pixelsOf(page, CHART);
    await press(page, CHART, "ArrowLeft", "Enter");
    assert.notEqual(await pixelsOf(page, CHART), before);
    const points = json.curves.map((curve) => curve.points.at(-2));
    (await rowsOf(page, "Policies at the budget")).forEach((row, index) =>
      assertShows(row["From disk per token"], points[index].disk_bytes_per_token),
    );
    const [, megabytes] = (await page.textContent("#curves pre")).match(
      /^tokenroof run --ram ([\d.]+)MB -- /,
    );
    assert.ok(Math.abs(megabytes * 1e6 - points[0].ram_bytes) < 1e6);
    await page.getByRole("combobox").selectOption({ index: 0 });
    assert.equal(await page.locator("#curves pre").count(), 0);
  }));

test("a page's command works from any folder", () =>
  withPage(
    ["plan", "tiny.gguf", "--ram", "4MB", "--memory-speed", "50GB/s", "--disk-speed", "1GB/s"],
    async (page, json) => {
      assert.match(json.advice.command_line, /-m tiny\.gguf/);
      assert.equal(
        await page.textContent(".command pre"),
        json.advice.command_line.replace(
          "tiny.gguf",
          realpathSync(input("tiny.gguf")).replace(`${homedir()}/`, "~/"),
        ),
      );
    },
  ));

test("a plan from a model alone says what it assumes", () =>
  withPage(
    [
      "plan",
      process.env.TOKENROOF_TEST_MODEL,
      "--ram",
      "8GB",
      "--memory-speed",
      "50GB/s",
      "--disk-speed",
      "1GB/s",
    ],
    async (page, json) => {
      assert.match(
        await page.textContent("#answer"),
        /^Everything fits, and takes [\d.]+\sMB of RAM, at a predicted/,
      );
      assert.deepEqual(
        await page.locator(".notice li").allTextContents(),
        json.notes.map((note) => note.replaceAll("`", "")),
      );
      assertShows((await rowsOf(page, "Memory"))[0].Total, json.host.total_bytes);
    },
  ));

test("several files are ranked, and each row gives its command", () => {
  const files = ["tiny.gguf", "dense.gguf"].map(input);
  const machine = [
    "--memory",
    "16GB",
    "--gpu",
    "RTX 3060",
    "--disk-speed",
    "1GB/s",
    "--memory-speed",
    "50GB/s",
  ];
  return withPage(["plan", ...files, ...machine], async (page, json) => {
    assert.equal(await page.textContent("#answer"), json.text);
    assertShows((await tilesOf(page))["The GPU is read at"], json.gpus[0].bytes_per_second);
    const rows = await rowsOf(page, "Ranking");
    for (const [index, row] of json.rows.entries()) {
      assert.equal(rows[index].File, row.file);
      assertShows(rows[index].GPU, row.gpu.total_bytes);
      assertShows(rows[index].Prompt, row.prediction.prompt_tokens_per_second.expected);
      await page.locator("tr.choosable").nth(index).click();
      assert.equal(await page.textContent(".command pre"), row.advice.command_line);
    }
    await assertAccessible(page);
  });
});

test("a GPU that holds nothing is not in the answer, and the gains are listed", () => {
  const machine = ["--memory", "16GB", "--vram", "1MB", "--gpu-speed", "1TB/s", "--memory-speed", "50GB/s"];
  return withPage(["plan", input("tiny.gguf"), "--disk-speed", "1GB/s", ...machine], async (page, json) => {
    assert.doesNotMatch(await page.textContent("#answer"), /GPU/);
    assert.ok(json.gains.length > 0);
    assert.deepEqual(
      await page.locator("#gains li").allTextContents(),
      json.gains.map((gain) => gain.advice.text),
    );
  });
});

test("a trial shows every candidate", () => {
  const program = join(process.env.TOKENROOF_TEST_LLAMA, "llama-bench");
  const command = [
    program,
    "-m",
    process.env.TOKENROOF_TEST_MODEL,
    "-t",
    "1",
    "-p",
    "0",
    "-n",
    "4",
    "-r",
    "1",
  ];
  return withPage(["plan", "--try", "--", ...command], async (page, json) => {
    assert.equal(await page.textContent("#answer"), json.advice.text);
    const rows = await rowsOf(page, "Candidates");
    assert.equal(rows.length, 1 + json.candidates.length);
    assertShows(rows[0]["Tokens/s"], json.baseline.tokens_per_second);
    json.candidates.forEach(
      ({ speed_up: ratio }, index) => ratio && assertShows(rows[index + 1]["Speed-up"], ratio),
    );
    await assertAccessible(page);
  });
});

test("a difference is a waterfall of its causes", () =>
  withPage(["diff", input("plain.trace"), input("slow.trace")], async (page, json, path) => {
    const [phase] = json.phases;
    const answer = await page.textContent("#answer");
    assert.ok(json.verdict.startsWith(answer) && answer.includes("threads"), answer);
    const falls = await rowsOf(page, "Waterfall");
    assert.deepEqual(
      falls.map((row) => row.Cause.toLowerCase()),
      ["a", ...phase.causes.map(({ text }) => text), "b"],
    );
    const times = [phase.a_ms, ...phase.causes.map((cause) => cause.change_ms), phase.b_ms];
    times.forEach((time, index) => assertShows(falls[index]["Time per token"], time / 1e3));
    assert.deepEqual(await rowsOf(page, "What differs"), [{ Setting: "Threads", A: "2", B: "1" }]);
    await click(page, "Layer");
    phase.by_layer.sort((one, other) => Math.abs(other.change_ms) - Math.abs(one.change_ms));
    (await rowsOf(page, "Time per token")).forEach((row, index) =>
      assertShows(row.Change, phase.by_layer[index].change_ms / 1e3),
    );
    assert.ok(!contentsOf(path).includes(input("")));
    await assertAccessible(page);
  }));
