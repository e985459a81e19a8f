// A sortable table that can be searched, and shows long lists a part at a time.

import { toolbar } from "./controls.js";
import { figure, fill, h } from "./dom.js";
import { whole } from "./format.js";

/** @import { Child } from "./dom.js" */

/**
 * @template Row
 * @typedef {object} Column
 * @property {string} title
 * @property {(row: Row) => number | string | null | undefined} value What is sorted and searched.
 * @property {(value: number) => string} [format] Makes it a column of figures.
 * @property {(row: Row) => Child | Child[]} [cell] In place of the value.
 * @property {Child} [axis] Goes under the title.
 * @property {string} [class]
 */

/**
 * @template Row
 * @typedef {object} TableOptions
 * @property {string} label
 * @property {Column<Row>[]} columns The first names the row.
 * @property {Row[]} rows
 * @property {number} [rowsAtFirst]
 * @property {string} [search] The search box's label.
 * @property {(row: Row) => void} [choose]
 * @property {(row: Row) => boolean} [isChosen]
 */

const MORE_ROWS = 100;
const NATURAL_ORDER = new Intl.Collator("en", { numeric: true });

/** @template Row */
export class Table {
  #options;
  #body = h("tbody");
  #footer = h("p", { class: "footnote", role: "status" });
  #more = h("button", { click: () => this.#showMore() }, "Show more");
  #headings;
  /** @type {{ column: Column<Row>, sign: number } | undefined} */
  #order;
  #query = "";
  /** @type {Row[]} */
  #matches = [];
  #limit;

  /** @param {TableOptions<Row>} options */
  constructor(options) {
    this.#options = options;
    this.#limit = options.rowsAtFirst ?? 20;
    this.#headings = options.columns.map((column) =>
      h(
        "th",
        { scope: "col", class: classOf(column) },
        h("button", { click: () => this.#sortBy(column) }, column.title),
        column.axis,
      ),
    );
    const { label, search } = options;
    const box = h("input", { type: "search", placeholder: search, "aria-label": search });
    box.addEventListener("input", () => {
      this.#query = box.value;
      this.show(this.#options.rows);
    });
    const grid = h("table", { "aria-label": label }, h("thead", {}, h("tr", {}, this.#headings)), this.#body);
    this.element = h(
      "div",
      { class: "table" },
      search && toolbar(box),
      h("div", { class: "scroll" }, grid),
      h("div", { class: "more" }, this.#more, this.#footer),
    );
    this.show(options.rows);
  }

  /** @param {Row[]} rows */
  show(rows) {
    this.#options.rows = rows;
    const words = this.#query.toLowerCase().split(/\s+/).filter(Boolean);
    const textual = this.#options.columns.filter((column) => !column.format);
    this.#matches = rows.filter((row) => {
      if (words.length === 0) return true;
      const text = textual
        .map((column) => column.value(row))
        .join(" ")
        .toLowerCase();
      return words.every((word) => text.includes(word));
    });
    if (this.#order) {
      const { column, sign } = this.#order;
      this.#matches.sort((one, other) => orderOf(column.value(one), column.value(other), sign));
    }
    this.#draw();
  }

  /** Marks the chosen rows, and leaves the keyboard's focus where it is. */
  mark() {
    [...this.#body.rows].forEach((line, index) => {
      const chosen = this.#options.isChosen?.(this.#matches[index]) ?? false;
      line.classList.toggle("chosen", chosen);
      line.querySelector("th button")?.setAttribute("aria-pressed", String(chosen));
    });
  }

  #showMore() {
    this.#limit += MORE_ROWS;
    this.#draw();
  }

  /** @param {Column<Row>} column */
  #sortBy(column) {
    const first = column.format ? -1 : 1;
    const sign = this.#order?.column === column ? -this.#order.sign : first;
    this.#order = { column, sign };
    this.#headings.forEach((heading, index) => {
      const direction = sign > 0 ? "ascending" : "descending";
      heading.ariaSort = this.#options.columns[index] === column ? direction : null;
    });
    this.show(this.#options.rows);
  }

  #draw() {
    const shown = this.#matches.slice(0, this.#limit);
    fill(
      this.#body,
      shown.map((row) => this.#line(row)),
    );
    this.mark();
    this.#more.hidden = shown.length === this.#matches.length;
    const part = `${whole(shown.length)} of ${whole(this.#matches.length)}${this.#query ? " matches" : ""}`;
    fill(this.#footer, shown.length === 0 ? "Nothing matches." : (this.#query || !this.#more.hidden) && part);
  }

  /** @param {Row} row */
  #line(row) {
    const { columns, choose } = this.#options;
    const cells = columns.map((column, index) => {
      const content = column.cell?.(row) ?? contentOf(column.value(row), column.format);
      if (index > 0) return h("td", { class: classOf(column) }, content);
      return h("th", { scope: "row", class: column.class }, choose ? h("button", {}, content) : content);
    });
    return h("tr", choose ? { class: "choosable", click: () => choose(row) } : {}, cells);
  }
}

/** @param {{ class?: string, format?: unknown }} column */
const classOf = (column) => column.class ?? (column.format ? "number" : undefined);

/** @param {number | string | null | undefined} value @param {(value: number) => string} [format] */
const contentOf = (value, format = String) => (typeof value === "string" ? value : figure(value, format));

/** Missing values go last either way. @param {unknown} one @param {unknown} other @param {number} sign */
function orderOf(one, other, sign) {
  if (one == null || other == null) return Number(one == null) - Number(other == null);
  if (typeof one === "number" && typeof other === "number") return sign * (one - other);
  return sign * NATURAL_ORDER.compare(String(one), String(other));
}
