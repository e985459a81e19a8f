// `load-time.js PAGE...`: each page's size, and the time from opening it to its drawn charts.

import { statSync } from "node:fs";
import { launch, load } from "./browser.js";

const LOADS = 5;

const browser = await launch();
for (const path of process.argv.slice(2)) {
  const times = [];
  for (let count = 0; count < LOADS; count++) {
    const page = await browser.newPage();
    await load(page, path);
    times.push(Math.round(await page.evaluate(() => performance.getEntriesByName("drawn")[0].startTime)));
    await page.close();
  }
  times.sort((one, other) => one - other);
  const megabytes = (statSync(path).size / 1e6).toFixed(2);
  console.log(`${path}: ${megabytes} MB, median ${times[LOADS >> 1]} ms (${times[0]} to ${times.at(-1)})`);
}
await browser.close();
