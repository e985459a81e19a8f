// What works alike on every page: selecting, searching, sorting, links and reloading.

import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { test } from "node:test";
import { drawn } from "../tools/browser.js";
import { writeModel } from "./gguf.js";
import {
  assertShows,
  chartOf,
  click,
  input,
  labelsOf,
  narrow,
  press,
  rowsOf,
  watchLabels,
  withPage,
} from "./support.js";

const MAP = "Map of the file by offset";
const model = writeModel(input("use.gguf"), { name: "use", layers: 12, experts: 128 });
const inspect = ["inspect", model, "--bandwidth", "100GB/s"];

test("the map's keys go on from a tensor that the table selected, and enter its slices", () =>
  withPage(inspect, async (page, json) => {
    const name = "blk.1.ffn_up_exps.weight";
    await click(page, name);
    const whole = await press(page, MAP, "+", "+", "+");
    assert.deepEqual([whole.title, whole.Expert], [name, undefined]);
    const slice = await press(page, MAP, "ArrowRight", "ArrowRight", "Enter");
    assert.deepEqual([slice.title, slice.Expert], [name, "1 of 128"]);
    const tensor = json.tensors.find((each) => each.tensor_name === name);
    await page.getByRole("searchbox").focus();
    assertShows(
      await page.textContent("#places data:last-child"),
      tensor.file_offset + tensor.size_bytes / 128,
    );
    await page.keyboard.press("Escape");
    assert.equal(await page.textContent("#selection"), "");
  }));

test("a search looks beyond the selected layer, and names stay readable beside a selection", () =>
  withPage(inspect, async (page) => {
    await click(page, "Dark theme");
    await watchLabels(page);
    await press(page, MAP, "End", "Enter");
    const veiled = (await labelsOf(page, MAP)).filter(({ text }) => !text.startsWith("blk.11.ffn_down"));
    assert.deepEqual(new Set(veiled.map(({ colour }) => colour)), new Set(["#ffffff"]));
    await page.getByRole("searchbox").fill("blk.3.attn");
    assert.deepEqual(
      (await rowsOf(page, "Tensors")).map((row) => row.Tensor),
      ["blk.3.attn_q.weight"],
    );
    assert.ok(await page.getByText("Layer 11 only").isHidden());
  }));

test("in a narrow window, the hint about keys leaves the zoom buttons free", () =>
  withPage(inspect, async (page) => {
    await narrow(page);
    await page.locator("#map").getByLabel("Show all").focus();
    await page.keyboard.press("Tab");
    const [hint, zoom] = await Promise.all(
      [chartOf(page, MAP).locator(".keys"), page.locator("#map .zoom")].map((each) => each.boundingBox()),
    );
    assert.ok(hint.y >= zoom.y + zoom.height);
  }));

test("a link leads to its section, and a reload keeps the place and the theme", () =>
  withPage(["report", input("plain.trace")], async (page) => {
    const address = page.url();
    await page.goto("about:blank");
    await page.goto(`${address}#operators`);
    await drawn(page);
    assert.ok(Math.abs((await page.locator("#operators").boundingBox()).y) < 40);
    await click(page, "Dark theme");
    await page.evaluate(() => scrollTo(0, 700));
    await page.reload();
    await drawn(page);
    assert.deepEqual(
      [await page.evaluate(() => scrollY), await page.textContent(".theme")],
      [700, "Light theme"],
    );
  }));

test("in a notebook's frame, a link leads to its section too", () =>
  withPage(["report", input("plain.trace")], async (page, _, path) => {
    await page.goto("about:blank");
    const [linked, scrolled] = await page.evaluate(
      async (source) => {
        const frame = Object.assign(document.createElement("iframe"), { srcdoc: source });
        document.body.append(frame);
        const link = () => frame.contentDocument.querySelector('nav a[href="#operators"]');
        for (let tries = 0; tries < 1000 && !link(); tries++)
          await new Promise((resume) => setTimeout(resume, 50));
        const click = new MouseEvent("click", { cancelable: true });
        return [link().dispatchEvent(click), frame.contentWindow.scrollY];
      },
      readFileSync(path, "utf8"),
    );
    assert.ok(!linked && scrolled > 0);
  }));

test("the slowest layer comes first, and a sort outlives a change of phase", () =>
  withPage(["report", input("plain.trace")], async (page, json) => {
    const { by_layer: layers } = json.traces[0].models[0].phases.find(({ phase }) => phase === "generate");
    const times = async () =>
      await page
        .locator("#operators tbody")
        .first()
        .locator("td:nth-child(3) data")
        .evaluateAll((all) => all.map((each) => Number(each.value)));
    await page.getByRole("group", { name: "Group by" }).getByRole("button", { name: "Layer" }).click();
    assert.deepEqual(
      await times(),
      layers.map((layer) => layer.time_ns / 60).sort((one, other) => other - one),
    );
    for (const name of ["Per token", "Per token", "Prompt"]) await click(page, name);
    const sorted = await times();
    assert.deepEqual(
      sorted,
      sorted.toSorted((one, other) => one - other),
    );
  }));

test("a copy button says so for a moment", () =>
  withPage(["plan", input("plain.trace"), "--ram", "120MB"], async (page) => {
    const button = page.getByLabel("Copy the flags").or(page.getByLabel("Copy the command")).first();
    await button.click();
    for (const text of [/^(Copied|Selected)$/, /^Copy$/])
      await button.filter({ hasText: text }).waitFor({ timeout: 10_000 });
  }));
