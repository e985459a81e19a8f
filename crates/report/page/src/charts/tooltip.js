// The one tooltip. It is real text, so screen readers announce it and tests can read it.

import { fill, h } from "../ui/dom.js";
import { clamp } from "../ui/numbers.js";

/** @import { Child } from "../ui/dom.js" */
/** @typedef {[string, Child | Child[]] | false | undefined} TipRow */
/** @typedef {{ title: string, rows: TipRow[] }} Tip */

const TIP_GAP = 12;
const tooltip = document.body.appendChild(h("div", { id: "tooltip", role: "status" }));

/** @param {TipRow[]} rows */
export const factList = (rows) =>
  h(
    "dl",
    { class: "facts" },
    rows.flatMap((row) => (row ? [h("dt", {}, row[0]), h("dd", {}, row[1])] : [])),
  );

/** @param {Tip} tip @param {number} x @param {number} y In the window. */
export function showTip(tip, x, y) {
  fill(tooltip, h("b", {}, tip.title), factList(tip.rows));
  const { offsetWidth: width, offsetHeight: height } = tooltip;
  const { clientWidth, clientHeight } = document.documentElement;
  const left = x + TIP_GAP + width < clientWidth ? x + TIP_GAP : x - TIP_GAP - width;
  const top = y + TIP_GAP + height < clientHeight ? y + TIP_GAP : y - TIP_GAP - height;
  tooltip.style.translate = `${scrollX + clamp(left, 4, clientWidth - width - 4)}px ${scrollY + top}px`;
}

export function hideTip() {
  fill(tooltip);
  // Left where it was, it would keep a narrowed window scrolling sideways.
  tooltip.style.translate = "";
}

addEventListener("resize", hideTip);
