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
 * @property {TableView} [view] Shared by tables that replace each other.
 * @property {boolean} [keepsOrder] For figures that are already words, which do not sort.
 */

/** What the reader has asked of a table. */
export class TableView {
  query = "";
  /** By the column's title, which is empty for the first. @type {{ title: string, sign: number } | undefined} */
  order;
}

const MORE_ROWS = 100;
/** Up to this width, a table that does not fit wraps each row instead of scrolling. */
const WIDEST_WRAPPED = 640;
const NATURAL_ORDER = new Intl.Collator("en", { numeric: true });

/** @template Row */
export class Table {
  #options;
  #body = h("tbody");
  #footer = h("p", { class: "footnote", role: "status" });
  #more = h("button", { click: () => this.#showMore() }, "Show more");
  #headings;
  #scroll = h("div", { class: "scroll" });
  #scopeNote = h("p", { class: "footnote" });
  /** @type {((row: Row) => boolean) | undefined} */
  #scope;
  #view;
  /** @type {Row[]} */
  #matches = [];
  #limit;

  /** @param {TableOptions<Row>} options */
  constructor(options) {
    this.#options = options;
    this.#limit = options.rowsAtFirst ?? 20;
    this.#view = options.view ?? new TableView();
    this.#headings = options.columns.map((column) =>
      h(
        "th",
        { scope: "col", class: classOf(column) },
        options.keepsOrder ? column.title : h("button", { click: () => this.#sortBy(column) }, column.title),
        column.axis,
      ),
    );
    const { label, search } = options;
    const box = h("input", { type: "search", placeholder: search, "aria-label": search });
    box.value = this.#view.query;
    box.addEventListener("input", () => {
      this.#view.query = box.value;
      this.show(this.#options.rows);
    });
    const grid = h("table", { "aria-label": label }, h("thead", {}, h("tr", {}, this.#headings)), this.#body);
    // It has no height, so wrapping the rows does not call its observer again.
    const ruler = h("div");
    new ResizeObserver(() => this.#fit()).observe(ruler);
    this.#scroll.append(ruler, grid);
    this.element = h(
      "div",
      { class: "table" },
      toolbar(search && box, this.#scopeNote),
      this.#scroll,
      h("div", { class: "more" }, this.#more, this.#footer),
    );
    this.show(options.rows);
  }

  /** Keeps to some rows, unless the reader searches. @param {(row: Row) => boolean} [scope] @param {Child[]} [note] */
  narrow(scope, note) {
    this.#scope = scope;
    fill(this.#scopeNote, note);
    this.show(this.#options.rows);
  }

  get #query() {
    return this.#options.search ? this.#view.query.trim() : "";
  }

  /** @param {Row[]} rows */
  show(rows) {
    this.#options.rows = rows;
    const words = this.#query.toLowerCase().split(/\s+/).filter(Boolean);
    const textual = this.#options.columns.filter((column) => !column.format);
    this.#matches = rows.filter((row) => {
      if (words.length === 0) return this.#scope?.(row) ?? true;
      const text = textual
        .map((column) => column.value(row))
        .join(" ")
        .toLowerCase();
      return words.every((word) => text.includes(word));
    });
    this.#scopeNote.hidden = words.length > 0;
    const { order } = this.#view;
    const column = this.#options.columns.find((each) => this.#titleOf(each) === order?.title);
    if (order && column) {
      this.#matches.sort((one, other) => orderOf(column.value(one), column.value(other), order.sign));
    }
    this.#headings.forEach((heading, index) => {
      const direction = order?.sign === 1 ? "ascending" : "descending";
      heading.ariaSort = this.#options.columns[index] === column ? direction : null;
    });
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
  #titleOf(column) {
    return column === this.#options.columns[0] ? "" : column.title;
  }

  #fit() {
    const scroll = this.#scroll;
    if (!scroll.isConnected) return;
    scroll.classList.remove("wrapped");
    const overflows = () => scroll.scrollWidth > scroll.clientWidth;
    scroll.classList.toggle("wrapped", scroll.clientWidth <= WIDEST_WRAPPED && overflows());
  }

  /** @param {Column<Row>} column */
  #sortBy(column) {
    const [title, { order }] = [this.#titleOf(column), this.#view];
    this.#view.order = { title, sign: order?.title === title ? -order.sign : column.format ? -1 : 1 };
    this.show(this.#options.rows);
  }

  #draw() {
    const shown = this.#matches.slice(0, this.#limit);
    fill(
      this.#body,
      shown.map((row) => this.#line(row)),
    );
    this.mark();
    this.#fit();
    this.#more.hidden = shown.length === this.#matches.length;
    const part = `${whole(shown.length)} of ${whole(this.#matches.length)}${this.#query ? " matches" : ""}`;
    fill(this.#footer, shown.length === 0 ? "Nothing matches." : (this.#query || !this.#more.hidden) && part);
  }

  /** @param {Row} row */
  #line(row) {
    const { columns, choose } = this.#options;
    const cells = columns.map((column, index) => {
      const content = column.cell?.(row) ?? contentOf(column.value(row), column.format);
      // In a wrapped row, a bare number needs its title even as the row's name.
      const title = index > 0 || /^\d+$/.test(String(column.value(row))) ? column.title : undefined;
      if (index > 0) return h("td", { class: classOf(column), "data-title": title }, content);
      return h(
        "th",
        { scope: "row", class: column.class, "data-title": title },
        choose ? h("button", {}, content) : content,
      );
    });
    return h("tr", choose ? { class: "choosable", click: () => choose(row) } : {}, cells);
  }
}

/** @typedef {{ header: string[], rows: string[][] }} Grid A table of a command's text. */

/** @param {string} label @param {Grid} grid @param {number} [rowsAtFirst] */
export function gridTable(label, { header, rows }, rowsAtFirst) {
  /** @type {Column<string[]>[]} */
  const columns = header.map((title, index) => ({
    title,
    class: index > 0 ? "number" : "indented",
    value: (row) => row[index],
  }));
  return new Table({ label, columns, rows, rowsAtFirst, keepsOrder: true }).element;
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
