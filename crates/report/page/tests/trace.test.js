import assert from "node:assert/strict";
import { statSync } from "node:fs";
import { test } from "node:test";
import { drawn } from "../tools/browser.js";
import {
  HOSTILE,
  assertAccessible,
  assertShows,
  click,
  contentsOf,
  input,
  pixelsOf,
  press,
  rowsOf,
  tilesOf,
  tokenroof,
  withPage,
} from "./support.js";

const MAP = "Map of the file by offset";
const EXPERTS = "Share of tokens by layer and expert";
const TIMES = "Time per token by step";
const TIMELINE = "Timeline of the step's operators";
const OFFSETS = "File offset against time";

const report = (...names) => ["report", ...names.map(input)];
const generation = (json) => json.traces[0].models[0].phases.find(({ phase }) => phase === "generate");

/** The rows of one of `export`'s tables, whose first columns hold no commas. */
function exported(name, table, ...options) {
  const [header, ...lines] = tokenroof(["export", input(name), "--table", table, ...options])
    .trim()
    .split(/\r?\n/);
  const titles = header.split(",");
  return lines.map((line) => Object.fromEntries(line.split(",").map((cell, index) => [titles[index], cell])));
}

async function chooseStep(page, number) {
  await page.getByLabel("Step number").selectText();
  await page.keyboard.type(String(number));
  await page.keyboard.press("Enter");
}

test("the page of a real llama.cpp run shows the figures of the JSON", () =>
  withPage(report("real.trace"), async (page, json, path) => {
    const [model, phase] = [json.traces[0].models[0], generation(json)];
    assertShows(await page.textContent("#answer"), phase.tokens_per_second);
    const tiles = await tilesOf(page);
    assertShows(tiles["Weights per token"], phase.weight_bytes_per_token);
    assertShows(tiles["Never read"], model.never_read.bytes);
    assertShows(tiles["First token"], model.first_token_ns / 1e9);
    for (const [grouping, shares] of [
      ["Component", phase.by_component],
      ["Operator", phase.by_op],
      ["Layer", phase.by_layer],
    ]) {
      await page.getByRole("group", { name: "Group by" }).getByRole("button", { name: grouping }).click();
      shares.sort((one, other) => other.time_ns - one.time_ns);
      (await rowsOf(page, "Time and bytes")).forEach((row, index) => {
        assertShows(row["Share of time"], shares[index].share_of_time);
        assertShows(
          row["Read per token"],
          (shares[index].weight_bytes + shares[index].kv_bytes) / phase.tokens,
        );
      });
    }
    const point = await press(page, "Operators on the roofline", "End");
    const share = phase.by_layer.find(({ key }) =>
      point.title.startsWith(key === null ? "Outside" : `Layer ${key} `),
    );
    assertShows(point.Operations, share.flops_per_second);
    assertShows(point.Bandwidth, share.bytes_per_second);
    (await rowsOf(page, "Tensors")).forEach((row, index) => {
      assert.equal(row.Tensor, model.tensors[index].tensor_name);
      assertShows(row.Read, model.tensors[index].bytes_read);
      assertShows(row.Accesses, model.tensors[index].accesses);
    });
    for (const [expert, count] of model.experts.routers[0].counts.entries()) {
      const tip = await press(page, EXPERTS, "ArrowRight");
      assert.equal(tip.title, `Layer 0, expert ${expert}`);
      assertShows(tip["Chosen by"], count);
    }
    assert.ok(!contentsOf(path).includes(process.env.TOKENROOF_TEST_MODEL));
    await assertAccessible(page);
  }));

test("steps, operators and their sources are those that export lists", () =>
  withPage(report("real.trace"), async (page) => {
    const last = exported("real.trace", "steps").at(-1);
    const tip = await press(page, TIMES, "End", "Enter");
    assert.equal(tip.title, `Step ${last.step} (generation, 1 token)`);
    assertShows(tip["Started at"], last.time_ns / 1e9);
    const operators = exported("real.trace", "ops", "--steps", last.step);
    const slowest = Math.max(...operators.map((row) => Number(row.duration_ns)));
    assertShows((await rowsOf(page, "The step's operators"))[0].Time, slowest / 1e9);
    const final = await press(page, TIMELINE, "End", "Enter");
    assert.equal(final.title, `${operators.at(-1).op} ${operators.at(-1).name}`);
    assertShows(final.Time, operators.at(-1).duration_ns / 1e9);
    const access = exported("real.trace", "accesses", "--steps", last.step).at(-1);
    const [weight] = await rowsOf(page, "Sources");
    assert.equal(weight.Source, access.tensor_name);
    assertShows(weight.Size, Number(access.size_bytes));
    assert.equal(await page.textContent("#selection"), access.tensor_name);
  }));

test("the heat map has each slice's reads, over the run and step by step", () =>
  withPage(report("disk.trace"), async (page) => {
    const [accesses, misses] = [exported("disk.trace", "accesses"), exported("disk.trace", "misses")];
    const total = (rows, tip, step) =>
      rows
        .filter((row) => row.tensor_name === tip.title && row.expert_id === String(parseInt(tip.Expert)))
        .filter((row) => step === undefined || row.step === String(step))
        .reduce((sum, row) => sum + Number(row.size_bytes), 0);
    // The first six tensors are dense, and the second has the hostile name.
    const toSlices = ["Home", ...Array(5).fill("ArrowRight")];
    assert.equal((await press(page, MAP, "Home", "ArrowRight")).title, HOSTILE);
    for (const step of [undefined, 7]) {
      if (step) await chooseStep(page, step);
      await press(page, MAP, ...toSlices);
      let sum = 0;
      for (let expert = 0; expert < 16; expert++) {
        const tip = await press(page, MAP, "ArrowRight");
        assert.equal(tip.Expert, `${expert} of 16`);
        assertShows(tip[step ? "Read in this step" : "Read"], total(accesses, tip, step));
        assertShows(tip.Missed, total(misses, tip, step));
        sum += total(misses, tip, step);
      }
      assert.ok(sum > 0);
    }
    for (const change of [() => page.getByRole("slider").press("ArrowRight"), () => click(page, "Misses")]) {
      const before = await pixelsOf(page, MAP);
      await change();
      assert.notEqual(await pixelsOf(page, MAP), before);
    }
    const tip = await press(page, "From disk by step", "End");
    assertShows(tip["From disk"], Number(exported("disk.trace", "steps").at(-1).disk_bytes));
  }));

test("a layer or tensor selected in one view is selected in the others", () =>
  withPage(report("plain.trace"), async (page) => {
    const charts = [MAP, EXPERTS, TIMELINE, OFFSETS, `${OFFSETS} in the step`];
    const pictures = () => Promise.all(charts.map((chart) => pixelsOf(page, chart)));
    let before = await pictures();
    const assertAllChanged = async () => {
      const now = await pictures();
      assert.deepEqual(
        charts.filter((_, index) => now[index] === before[index]),
        [],
      );
      before = now;
    };
    await press(page, EXPERTS, "ArrowDown", "ArrowDown", "ArrowDown", "End", "Enter");
    assert.equal(await page.textContent("#selection"), "Layer 2, expert 15");
    assert.deepEqual(new Set((await rowsOf(page, "Tensors")).map((row) => row.Layer)), new Set(["2"]));
    await assertAllChanged();
    await press(page, MAP, "Home", "ArrowRight", "Enter");
    assert.equal(await page.textContent("#tensors .chosen th"), HOSTILE);
    assert.equal(await page.textContent("#sources .chosen th"), "blk.0.attn_q.weight");
    assert.equal(await page.textContent("#operators .chosen th"), "Attention Q");
    await assertAllChanged();
    assert.equal((await press(page, OFFSETS, "End")).title, "Step 60 (generation, 1 token)");
  }));

test("what a GPU hides is shown as not measured, and traces can be switched", () =>
  withPage(report("gpu.trace", "plain.trace", "disk.trace"), async (page, json, path) => {
    const slice = await press(page, MAP, "End", "ArrowLeft");
    assert.deepEqual([slice.Expert, slice.Read], ["15 of 16", "at least 0\u00a0B"]);
    assert.match(await page.textContent("#map"), /routing not seen/);
    assert.match(await page.textContent("#sources"), /not measured on Vulkan0/);
    assert.match(await page.textContent("#disk"), /not measured/);
    assert.deepEqual(await page.locator(".notice li").allTextContents(), json.traces[0].caveats);
    const overlaps = await rowsOf(page, "Hot experts across traces");
    json.hot_experts.forEach((pair, index) => assertShows(overlaps[index]["Choices covered"], pair.coverage));
    await page.getByRole("combobox", { name: "Show" }).selectOption({ index: 1 });
    await drawn(page);
    assert.match(await page.textContent("#sources"), /s on CPU/);
    assert.ok(!/private\/folder/.test(contentsOf(path)));
  }));

for (const [name, lastStep] of [
  ["long.trace", 10_000],
  ["wide.trace", 300],
]) {
  test(`the page of ${name} is under 10 MB and has every step`, () =>
    withPage(report(name), async (page, json, path) => {
      assert.ok(statSync(path).size < 10e6);
      assertShows(await page.textContent("#answer"), generation(json).tokens_per_second);
      await chooseStep(page, lastStep);
      assert.equal(await page.textContent("#map .lead"), `Step ${lastStep} (generation, 1 token).`);
      assert.match(
        await page.textContent("#time"),
        new RegExp(`the nearest to step ${lastStep}: .* one step in \\d`),
      );
    }));
}

for (const name of ["paused.trace", "paused-prompt.trace"]) {
  test(`the page of ${name} says once what is left out`, () =>
    withPage(report(name), async (page) => {
      assert.equal((await page.textContent("#page")).match(/paused or stalled/g).length, 1);
    }));
}

test("a server's page leads with what its users felt, and has a lane for each slot", () =>
  withPage(report("server.trace"), async (page, json) => {
    const { serving } = json.traces[0].models[0];
    assert.match(await page.textContent("#answer"), /4 requests.*froze for up to 1\.53/);
    const tiles = await tilesOf(page);
    assertShows(tiles["First token"], serving.felt_first_token_ns.median / 1e9);
    assertShows(tiles["Longest gap"], serving.longest_gap_ns / 1e9);
    const tip = await press(page, "Requests by slot", "Home");
    assert.match(tip["Stalled by"], /1,500 prompt tokens/);
    assertShows((await rowsOf(page, "Requests"))[3]["In the queue"], serving.latest[3].queue_ns / 1e9);
    await assertAccessible(page);
  }));

test("the difference between two servers begins with their requests", () =>
  withPage(["diff", input("server.trace"), input("smooth.trace")], async (page) => {
    assert.match(await page.textContent("#answer"), /^For the server's users, the longest stall/);
    assert.equal((await rowsOf(page, "What the server's users felt"))[1]["Real change"], "yes");
  }));

test("the disk's section has the warm-up's bytes, and tells the process's reads from the tensors' misses", () =>
  withPage(report("cold.trace"), async (page, json) => {
    const [text, { missed_bytes: missed }] = [await page.textContent("#disk"), json.traces[0].models[0]];
    assert.match(text, /loading 0\sB, warm-up 300\sMB, generation .*--warmup counts it/);
    assertShows(text.split("generation")[1], missed + 60e6);
    assertShows(text.split("misses add up to")[1], missed);
    assert.deepEqual(
      Object.keys((await rowsOf(page, "Tensors"))[0]).filter((title) => /Missed|disk/.test(title)),
      ["Missed"],
    );
  }));

test("llama-bench's tests are not averaged in the answer", () =>
  withPage(report("tests.trace"), async (page, json) => {
    const speeds = json.traces[0].models[0].contexts
      .map((each) => each.tokens_per_second)
      .sort((one, other) => one - other);
    const shown = await page.locator("#answer data").allTextContents();
    assert.equal(shown.length, 2);
    shown.forEach((text, index) => assertShows(text, speeds[index]));
  }));

test("a step's experts are listed, and a selected expert's offsets stay in view", () =>
  withPage(report("disk.trace"), async (page) => {
    const accesses = exported("disk.trace", "accesses", "--steps", "7").filter((row) =>
      /^blk\.2\..*_exps/.test(row.tensor_name),
    );
    const experts = [...new Set(accesses.map((row) => Number(row.expert_id)))].sort(
      (one, other) => one - other,
    );
    await chooseStep(page, 7);
    await page.getByText("List the experts").click();
    assert.deepEqual((await rowsOf(page, "Experts of the step"))[2], {
      Layer: "Layer 2",
      "Experts chosen": experts.join(", "),
    });
    await press(
      page,
      EXPERTS,
      ...Array(3).fill("ArrowDown"),
      ...Array(experts[0]).fill("ArrowRight"),
      "Enter",
    );
    const offsets = await page
      .locator("#places data:last-child")
      .evaluateAll((all) => all.map((each) => each.value));
    assert.deepEqual(
      offsets.sort(),
      accesses
        .filter((row) => Number(row.expert_id) === experts[0])
        .map((row) => row.file_offset)
        .sort(),
    );
  }));

test("a difference in start-up opens on start-up, and names the folders that tell its files apart", () =>
  withPage(["diff", input("before/run.trace"), input("after/run.trace")], async (page, json, path) => {
    assert.equal(await page.textContent("h1"), "A: before/run.trace; B: after/run.trace");
    assert.ok(!contentsOf(path).includes(input("")));
    assert.match(await page.textContent("#answer"), /in start-up/);
    assertShows(
      (await tilesOf(page))["B, to start"],
      json.phases.find(({ phase }) => phase === "load").b_ms / 1e3,
    );
    await click(page, "Generation");
    assert.ok((await tilesOf(page))["B, per token"]);
  }));
