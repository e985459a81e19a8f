// What every page has: a heading, the answer, a few key figures, and sections of evidence.

import { fill, h, withWholeFlags } from "./dom.js";
import { recalled, remember } from "./memory.js";
import { themeButton } from "./theme.js";

/** @import { Child } from "./dom.js" */

/**
 * @typedef {object} Page
 * @property {string} subject What the page is about, such as a model's name.
 * @property {Child[]} answer One sentence.
 * @property {Child[]} [details] Short facts about the subject.
 * @property {Child[]} summary Key figures, findings and warnings.
 * @property {Child[]} sections
 * @property {Child[]} [dock] Stays in view.
 */

let isFirstShowing = true;
addEventListener("pagehide", () => remember("scroll", scrollY));

/** The browser tries this too, but before there is anything to scroll. */
function goToPlace() {
  const [arrival] = /** @type {PerformanceNavigationTiming[]} */ (performance.getEntriesByType("navigation"));
  const before = arrival?.type === "navigate" ? null : recalled("scroll");
  if (before !== null) scrollTo(0, before);
  else if (location.hash) document.getElementById(location.hash.slice(1))?.scrollIntoView();
}

/** Shows the page, or why it cannot be shown. @param {() => Page | Promise<Page>} build */
export async function showPage(build) {
  const root = /** @type {HTMLElement} */ (document.getElementById("page"));
  root.setAttribute("aria-busy", "true");
  try {
    fill(root, layOut(await build(), root.dataset.command ?? ""));
  } catch (error) {
    fill(root, h("p", { class: "notice" }, `This page cannot be shown: ${error}. Try a newer browser.`));
    throw error;
  }
  // Charts are drawn once they have a size, which is within the first frame.
  requestAnimationFrame(() =>
    setTimeout(() => {
      if (isFirstShowing) goToPlace();
      isFirstShowing = false;
      root.setAttribute("aria-busy", "false");
      performance.mark("drawn");
    }),
  );
}

/**
 * In a notebook's frame, a link would lead to that place in the notebook's own address.
 * @param {HTMLElement} target
 * @returns {EventListener}
 */
const stayInFrame = (target) => (event) => {
  if (location.protocol !== "about:") return;
  event.preventDefault();
  target.scrollIntoView();
};

/** @param {Page} page @param {string} command */
function layOut(page, command) {
  const links = page.sections
    .filter((each) => each instanceof HTMLElement)
    .map((each) =>
      h("a", { href: `#${each.id}`, click: stayInFrame(each) }, each.querySelector("h2")?.textContent),
    );
  const details = (page.details ?? []).filter(Boolean).map((detail) => h("li", {}, detail));
  return [
    h(
      "header",
      {},
      h("p", { class: "brand" }, h("b", {}, "tokenroof"), ` ${command}`),
      h("nav", { "aria-label": "Sections" }, links),
      themeButton(),
    ),
    h(
      "main",
      {},
      h(
        "div",
        { id: "summary" },
        h("h1", {}, page.subject),
        h("p", { id: "answer" }, page.answer),
        details.length > 0 && h("ul", { class: "details" }, details),
        page.summary,
      ),
      page.sections,
      page.dock && h("div", { id: "dock" }, page.dock),
    ),
  ];
}

/** @param {string} id @param {string} title @param {Child | Child[]} lead @param {(Child | Child[])[]} content */
export function section(id, title, lead, ...content) {
  return h(
    "section",
    { id, "aria-labelledby": `${id}-title` },
    h("h2", { id: `${id}-title` }, title),
    lead && h("p", { class: "lead" }, lead),
    ...content,
  );
}

/** @param {string | [title: string, control: Child]} heading @param {(Child | Child[])[]} content */
export function panel(heading, ...content) {
  const [title, control] = typeof heading === "string" ? [heading] : heading;
  return h(
    "div",
    { class: "panel" },
    h("div", { class: "toolbar" }, h("h3", {}, title), control),
    ...content,
  );
}

/** Side by side where there is room. @param {(Child | Child[])[]} panels */
export const columns = (...panels) => h("div", { class: "columns" }, ...panels);

/** @param {(Child | Child[])[]} content */
export const footnote = (...content) => h("p", { class: "footnote" }, ...content);

/** @param {string} label @param {Child | Child[]} value @param {Child | Child[]} [remark] */
export const tile = (label, value, remark) =>
  h("div", {}, h("dt", {}, label), h("dd", {}, value), remark && h("dd", { class: "remark" }, remark));

/** @param {(Child | Child[])[]} content */
export const tiles = (...content) => h("dl", { class: "tiles" }, ...content);

/** The commands' sentences have commands between backticks. @param {string} text */
const withCode = (text) =>
  text
    .split(/`([^`]+)`/)
    .flatMap((part, index) => (index % 2 ? h("code", {}, withWholeFlags(part)) : withWholeFlags(part)));

/** Sentences in a list, folded away past the first few. @param {string} kind @param {string[]} lines */
function sentences(kind, lines, shown = 5) {
  const list = (/** @type {string[]} */ some) =>
    h(
      "ul",
      {},
      some.map((line) => h("li", {}, withCode(line))),
    );
  const rest = lines.slice(shown);
  const more = rest.length > 0 && h("details", {}, h("summary", {}, `${rest.length} more`), list(rest));
  return lines.length > 0 && h("div", { class: kind }, list(lines.slice(0, shown)), more);
}

/** @param {string[]} lines */
export const findings = (lines) => sentences("findings", lines);

/** What casts doubt on the figures. @param {string[]} lines */
export const notices = (lines) => sentences("notice", lines);

/** What is wrong. @param {string[]} lines */
export const errors = (lines) => sentences("errors", lines);

/** Sentences under short headings, as the commands' text has them. @param {[string, string][]} entries */
export const entryList = (entries) =>
  h(
    "dl",
    { class: "entries" },
    entries.flatMap(([heading, text]) => [heading && h("dt", {}, heading), h("dd", {}, withCode(text))]),
  );
