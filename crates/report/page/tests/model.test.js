import assert from "node:assert/strict";
import { statSync, truncateSync } from "node:fs";
import { dirname } from "node:path";
import { test } from "node:test";
import { writeModel } from "./gguf.js";
import {
  HOSTILE,
  assertAccessible,
  assertShows,
  chartOf,
  click,
  contentsOf,
  input,
  pixelsOf,
  press,
  rowsOf,
  tilesOf,
  tipOf,
  withPage,
} from "./support.js";

const MAP = "Map of the file by offset";
const small = writeModel(input("small.gguf"), { name: HOSTILE, layers: 3, experts: 8 });
const inspect = (path) => ["inspect", path, "--bandwidth", "100GB/s"];

test("the model page shows the figures of the JSON", () =>
  withPage(inspect(small), async (page, json) => {
    assertShows(await page.textContent("#answer"), json.parameters);
    const tiles = await tilesOf(page);
    assertShows(tiles.Weights, json.size_bytes);
    assertShows(tiles["Active parameters"], json.active_parameters);
    assertShows(tiles["KV cache"], json.kv_cache.size_bytes);
    assertShows(tiles["Speed limit"], json.ceiling.tokens_per_second);
    const tensors = await rowsOf(page, "Tensors");
    assert.deepEqual(
      tensors.map((row) => row.Tensor),
      json.tensors.map((tensor) => tensor.tensor_name),
    );
    json.tensors.forEach((tensor, index) => {
      assertShows(tensors[index].Size, tensor.size_bytes);
      assertShows(tensors[index].Offset, tensor.file_offset);
      assertShows(tensors[index]["Read per token"], tensor.bytes_per_token);
    });
    for (const [label, groups] of [
      ["By component", json.components],
      ["By type", json.types],
    ]) {
      const rows = await rowsOf(page, label);
      groups.forEach((group, index) => assertShows(rows[index].Size, group.size_bytes));
    }
    for (const layer of json.layers.filter(({ layer_id: id }) => id >= 0)) {
      const tip = await press(page, "Size by layer", "ArrowRight");
      assert.equal(tip.title, `Layer ${layer.layer_id}`);
      assertShows(tip.Size, layer.size_bytes);
    }
    await assertAccessible(page);
  }));

test("a hostile name stays text, and no script but the page's own can run", () =>
  withPage(inspect(small), async (page) => {
    assert.equal(await page.textContent("h1"), `small.gguf (${HOSTILE})`);
    assert.equal((await press(page, MAP, "ArrowRight", "ArrowRight", "Enter")).title, HOSTILE);
    assert.equal(await page.textContent("#selection"), HOSTILE);
    const policy = await page.getAttribute("meta[http-equiv=Content-Security-Policy]", "content");
    assert.match(policy, /^default-src 'none'; script-src 'sha256-[^' ]+'; style-src 'sha256-[^' ]+';/);
    assert.match(await page.textContent("footer"), /The MIT License/);
  }));

test("the table sorts and searches, and a selection reaches every view", () =>
  withPage(inspect(small), async (page, json) => {
    await page.locator("#tensors").getByRole("button", { name: "Size" }).click();
    assert.equal((await rowsOf(page, "Tensors"))[0].Tensor, json.largest_tensors[0].tensor_name);
    await page.getByRole("searchbox").fill("BLK.2 attention");
    assert.deepEqual(
      (await rowsOf(page, "Tensors")).map((row) => row.Tensor),
      ["blk.2.attn_q.weight"],
    );
    await page.getByRole("searchbox").fill("");

    const [map, layers] = [await pixelsOf(page, MAP), await pixelsOf(page, "Size by layer")];
    await click(page, "blk.1.attn_q.weight");
    assert.notEqual(await pixelsOf(page, MAP), map);
    assert.notEqual(await pixelsOf(page, "Size by layer"), layers);
    await press(page, "Size by layer", "End", "Enter");
    assert.equal(await page.textContent("#selection"), "Layer 2");
    assert.deepEqual(new Set((await rowsOf(page, "Tensors")).map((row) => row.Layer)), new Set(["2"]));
    await click(page, "Clear the selection");
    assert.equal((await rowsOf(page, "Tensors")).length, json.tensors.length);
  }));

test("the map of 60 layers with 256 experts zooms down to a slice", () =>
  withPage(
    inspect(writeModel(input("wide.gguf"), { name: "wide", layers: 60, experts: 256 })),
    async (page, json, path) => {
      assert.ok(statSync(path).size < 10e6);
      const map = chartOf(page, MAP);
      await map.hover({ position: { x: 400, y: 180 } });
      const whole = await tipOf(page);
      assert.equal(whole.Expert, undefined);
      await page.mouse.down();
      await map.hover({ position: { x: 440, y: 180 } });
      await page.mouse.up();
      await map.hover({ position: { x: 5, y: 5 } });
      const slice = await tipOf(page);
      assert.equal(slice.title, whole.title);
      const tensor = json.tensors.find((each) => each.tensor_name === slice.title);
      assertShows(slice.Size, tensor.size_bytes / 256);
      assertShows(slice.Offset, tensor.file_offset + (parseInt(slice.Expert) * tensor.size_bytes) / 256);
      assert.equal((await press(page, MAP, "0", "End")).Expert, undefined);
      assert.equal((await press(page, MAP, "+", "+", "+", "End", "ArrowLeft")).Expert, "254 of 256");
    },
  ));

test("a cut-off file says so, without naming its folder", () => {
  const cut = writeModel(input("cut.gguf"), { name: "cut", layers: 1, experts: 2 });
  truncateSync(cut, 10_000);
  return withPage(inspect(cut), async (page, json, path) => {
    assert.ok(json.problems[0].message.includes(cut));
    assert.ok(
      (await page.textContent(".notice")).includes(json.problems[0].message.replace(cut, "cut.gguf")),
    );
    assert.ok(!contentsOf(path).includes(dirname(cut)));
  });
});

test("the difference of two models adds up", () =>
  withPage(
    ["diff", small, writeModel(input("f32.gguf"), { name: HOSTILE, layers: 3, experts: 8, type: "F32" })],
    async (page, json) => {
      const falls = (await rowsOf(page, "Waterfall")).map((row) => row["Size of the weights"]);
      assertShows(falls[0], json.a.size_bytes);
      assertShows(falls.at(-1), json.b.size_bytes);
      const exact = await page
        .locator(".waterfall data")
        .evaluateAll((all) => all.map((each) => Number(each.value)));
      assert.equal(
        exact.pop(),
        exact.reduce((sum, value) => sum + value),
      );
      const rows = await rowsOf(page, "Tensors that differ");
      assert.deepEqual(
        rows.map((row) => row.Tensor),
        json.tensors.map((tensor) => tensor.tensor_name),
      );
      json.tensors.forEach((tensor, index) => assertShows(rows[index]["Size in B"], tensor.b.size_bytes));
      json.tensors.forEach(({ a, b }, index) => assertShows(rows[index].Change, b.size_bytes - a.size_bytes));
      await page.getByRole("group", { name: "Split by" }).getByRole("button", { name: "Type" }).click();
      assert.deepEqual(
        (await rowsOf(page, "Waterfall")).map((row) => row.Type),
        ["A", "F16", "F32", "B"],
      );
      assert.deepEqual((await rowsOf(page, "Keys that differ")).at(-1), {
        Key: "general.file_type",
        A: "u32 1 (F16)",
        B: "u32 0 (F32)",
      });
      assert.deepEqual(
        (await rowsOf(page, "Keys that differ")).map((row) => row.Key),
        json.metadata.map(({ key }) => key),
      );
      await assertAccessible(page);
    },
  ));
