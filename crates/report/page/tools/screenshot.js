// `screenshot.js PAGE PNG`: the top of a trace's page, down to its map of experts.

import { launch, load } from "./browser.js";

const WIDTH = 1100;

const [source, path] = process.argv.slice(2);
const browser = await launch();
const page = await browser.newPage({ viewport: { width: WIDTH, height: 4000 } });
await load(page, source);
const { y, height } = await page.locator("#map, #experts").last().boundingBox();
await page.screenshot({ path, clip: { x: 0, y: 0, width: WIDTH, height: y + height + 12 } });
await browser.close();
