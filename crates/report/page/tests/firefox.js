// The tests in one process, since Firefox is slow to start. What a page says is alike in all
// browsers, so text.test.js is left out.

import { readdirSync } from "node:fs";

const files = readdirSync(new URL(".", import.meta.url));
const chosen = files.filter((name) => name.endsWith(".test.js") && name !== "text.test.js");
await Promise.all(chosen.map((name) => import(`./${name}`)));
