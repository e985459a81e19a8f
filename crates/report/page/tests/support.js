// Runs a command, opens its page, and reads what a user would. crates/cli/tests/pages starts these tests.

import assert from "node:assert/strict";
import { spawnSync } from "node:child_process";
import { readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { after } from "node:test";
import { gunzipSync } from "node:zlib";
import axe from "axe-core";
import { launch, load } from "../tools/browser.js";

export const HOSTILE = "</script><img src=x onerror=alert(1)>";

const BROWSER = process.env.TOKENROOF_TEST_BROWSER ?? "chromium";
const browser = await launch(BROWSER);
after(() => browser.close());

// A process's tests take turns in one tab, since opening one takes Firefox longer than most of them do.
const page = await browser.newPage();
const faults = [];
page.setDefaultTimeout(90_000);
page.on("console", (message) => faults.push(message.text()));
page.on("pageerror", (error) => faults.push(error.stack));
page.on("dialog", (dialog) => faults.push(`a dialog: ${dialog.message()}`));
page.on("request", (request) => request.isNavigationRequest() || faults.push(request.url()));

export const input = (name) => join(process.env.TOKENROOF_TEST_INPUTS, name);

export function tokenroof(args, status = 0) {
  const outcome = spawnSync(process.env.TOKENROOF, args, {
    cwd: input(""),
    encoding: "utf8",
    maxBuffer: 1 << 30,
  });
  assert.equal(outcome.status, status, outcome.stderr);
  return outcome.stdout;
}

export const jsonLines = (text) =>
  text
    .trim()
    .split("\n")
    .map((line) => JSON.parse(line));

/** Fresh copies of two stored results: one bound by memory, and a matrix product. */
export const storedResults = () =>
  jsonLines(readFileSync(new URL("../../../cli/tests/fixtures/results-v1.jsonl", import.meta.url), "utf8"));

export function writeResults(name, records) {
  writeFileSync(input(name), records.map((record) => JSON.stringify(record) + "\n").join(""));
  return input(name);
}

let pages = 0;

/** Gives `check` the page and the output of one run. An error, a request or an injected element fails. */
export async function withPage(args, check, { status = 0, format = "json", parse = JSON.parse } = {}) {
  const path = input(`${process.pid}-${pages++}.html`);
  const [command, ...rest] = args;
  const json = parse(
    tokenroof([command, ...(format ? ["--format", format] : []), "--html", path, ...rest], status),
  );
  await page.setViewportSize({ width: 1200, height: 900 });
  await page.mouse.move(0, 0);
  try {
    await load(page, path);
    await check(page, json, path);
    assert.equal(await page.locator("img").count(), 0);
    assert.doesNotMatch(await page.innerText("body"), /\b(NaN|undefined|null|Infinity)\b|∞|\[object/);
  } finally {
    assert.deepEqual(faults.splice(0), []);
  }
}

/** Everything that the page carries, with its packed parts unpacked. */
export function contentsOf(path) {
  return readFileSync(path, "utf8").replace(/H4sI[\w+/=]+/g, (text) =>
    gunzipSync(Buffer.from(text, "base64")).toString(),
  );
}

const UNITS = { "%": 0.01, "×": 1, "": 1, ns: 1e-9, us: 1e-6, ms: 1e-3, s: 1, k: 1e3, M: 1e6, B: 1 };
for (const [power, prefix] of ["", "k", "M", "G", "T"].entries()) {
  for (const unit of ["B", "B/s", "op/s"]) UNITS[prefix + unit] = 1000 ** power;
}

/** The first figure in `text`, in bytes, seconds or a plain number, must be `expected` rounded. */
export function assertShows(text, expected) {
  if (text.trim().startsWith("<0.1%"))
    return assert.ok(expected > 0 && expected < 0.001, `${text} for ${expected}`);
  const found = text.match(/(−?)(\d[\d,]*)(\.\d+)?(?:\u00a0([\w/]+)|([%×]))?/);
  assert.ok(found, `no figure in "${text}"`);
  const [, sign, whole, fraction = "", unit, symbol] = found;
  const scale = UNITS[unit ?? symbol ?? ""];
  const shown = (sign ? -1 : 1) * Number(whole.replaceAll(",", "") + fraction);
  // Half of the last digit, and no worse than three digits unless it is a percentage.
  const half = 0.5 * 10 ** -Math.max(0, fraction.length - 1);
  const slack = symbol === "%" ? half : Math.min(half, Math.abs(shown) * 0.005);
  assert.ok(Math.abs(shown - expected / scale) <= slack * 1.000001, `"${text}" for ${expected}`);
}

/** The rows of a table, each cell's text under its column's title. */
export function rowsOf(page, label) {
  return page
    .getByRole("table", { name: label, exact: true })
    .first()
    .evaluate((table) => {
      const titles = [...table.rows[0].cells].map((cell) => cell.firstChild.textContent);
      return [...table.tBodies[0].rows].map((row) =>
        Object.fromEntries([...row.cells].map((cell, index) => [titles[index], cell.textContent])),
      );
    });
}

/** The terms of a description list, each with its first description. */
const termsOf = (locator) =>
  locator
    .locator("dt")
    .evaluateAll((terms) =>
      Object.fromEntries(terms.map((term) => [term.textContent, term.nextElementSibling.textContent])),
    );

export const tilesOf = (page) => termsOf(page.locator(".tiles"));

export async function tipOf(page) {
  return { title: await page.textContent("#tooltip b"), ...(await termsOf(page.locator("#tooltip"))) };
}

export const chartOf = (page, name) => page.getByRole("application", { name, exact: true });

/** Presses keys in a chart, and reads its tooltip. */
export async function press(page, chart, ...keys) {
  await chartOf(page, chart).focus();
  for (const key of keys) await page.keyboard.press(key);
  return tipOf(page);
}

/** What a chart's canvas holds. */
export const pixelsOf = (page, name) =>
  chartOf(page, name).evaluate((area) => area.closest(".plot").querySelector("canvas").toDataURL());

/** From now on, notes each text that a canvas draws: its colour, and points along it. */
export const watchLabels = (page) =>
  page.evaluate(() => {
    const { prototype } = CanvasRenderingContext2D;
    const { fillText } = prototype;
    prototype.fillText = function (text, x, y, ...rest) {
      const [width, place] = [this.measureText(text).width, this.getTransform()];
      const points = [];
      for (let far = 0; far <= width; far += 2) {
        const point = place.transformPoint({ x: x + far, y });
        points.push([point.x, point.y]);
      }
      // A redrawn label replaces itself.
      const labels = (this.canvas.labels ??= new Map());
      if (this.textAlign !== "right" && this.textAlign !== "center")
        labels.set(text, { text, colour: this.fillStyle, points });
      fillText.call(this, text, x, y, ...rest);
    };
  });

export const labelsOf = (page, name) =>
  chartOf(page, name).evaluate((area) => [...area.closest(".plot").querySelector("canvas").labels.values()]);

/** Waits until the charts and tables have followed. */
export async function narrow(page) {
  await page.setViewportSize({ width: 400, height: 800 });
  await page.evaluate(async () => {
    for (let frames = 0; frames < 3; frames++) await new Promise(requestAnimationFrame);
  });
}

export const click = (page, name) => page.getByRole("button", { name, exact: true }).first().click();

/** axe judges the document, which is the same in every browser, so one of them is enough. */
async function assertRulesHold(page, runOnly) {
  if (BROWSER !== "chromium") return;
  await page.evaluate(axe.source);
  const { violations } = await page.evaluate(
    (runOnly) => globalThis.axe.run({ preload: false, runOnly }),
    runOnly,
  );
  assert.deepEqual(
    violations.map(({ id, nodes }) => `${id}: ${nodes[0].html}`),
    [],
  );
}

/** In both themes, and in a narrow window: no WCAG fault that axe can see, and nothing that scrolls sideways. */
export async function assertAccessible(page) {
  await assertRulesHold(page, ["wcag2a", "wcag2aa", "wcag21a", "wcag21aa"]);
  const background = () => page.evaluate(() => getComputedStyle(document.body).backgroundColor);
  const light = await background();
  await click(page, "Dark theme");
  assert.notEqual(await background(), light);
  await narrow(page);
  await assertRulesHold(page, ["color-contrast", "scrollable-region-focusable"]);
  assert.equal(
    await page.evaluate(() => document.documentElement.scrollWidth - document.documentElement.clientWidth),
    0,
  );
  const clipped = await page
    .locator(".scroll")
    .evaluateAll((all) =>
      all
        .filter((each) => each.scrollWidth > each.clientWidth)
        .map((each) => each.querySelector("table").ariaLabel),
    );
  assert.deepEqual(clipped, []);
}
