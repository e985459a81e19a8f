// Starts the Chromium that is installed, and opens a page from disk in it.

import { existsSync } from "node:fs";
import { delimiter, join } from "node:path";
import { pathToFileURL } from "node:url";
import { chromium } from "playwright-core";

const NAMES = ["chromium", "chromium-browser", "google-chrome"];

export function launch() {
  const folders = (process.env.PATH ?? "").split(delimiter);
  const executablePath = NAMES.flatMap((name) => folders.map((folder) => join(folder, name))).find(
    existsSync,
  );
  if (!executablePath) throw new Error(`none of ${NAMES.join(", ")} is on PATH; install one`);
  return chromium.launch({ executablePath, args: ["--disable-gpu", "--disable-quic"] });
}

/** Waits until the charts are drawn. */
export const drawn = (page) => page.waitForSelector('#page[aria-busy="false"]');

export async function load(page, path) {
  await page.goto(pathToFileURL(path).href);
  await drawn(page);
}
