// Starts a browser that is installed, and opens a page from disk in it.

import { existsSync } from "node:fs";
import { delimiter, join } from "node:path";
import { pathToFileURL } from "node:url";
import { chromium, firefox } from "playwright-core";

const BROWSERS = {
  chromium: {
    type: chromium,
    programs: ["chromium", "chromium-browser", "google-chrome"],
    options: { args: ["--disable-gpu", "--disable-quic"] },
  },
  // This channel drives a stock Firefox over WebDriver BiDi. Playwright 1.65 sends a command that Firefox ESR 153 lacks.
  firefox: { type: firefox, programs: ["firefox-esr", "firefox"], options: { channel: "moz-firefox" } },
};

export function launch(name = "chromium") {
  const { type, programs, options } = BROWSERS[name];
  const folders = (process.env.PATH ?? "").split(delimiter);
  const paths = programs.flatMap((program) => folders.map((folder) => join(folder, program)));
  const executablePath = paths.find(existsSync);
  if (!executablePath) throw new Error(`none of ${programs.join(", ")} is on PATH; install one`);
  return type.launch({ executablePath, ...options });
}

/** Waits until the charts are drawn. */
export const drawn = (page) => page.waitForSelector('#page[aria-busy="false"]');

export async function load(page, path) {
  await page.goto(pathToFileURL(path).href);
  await drawn(page);
}
