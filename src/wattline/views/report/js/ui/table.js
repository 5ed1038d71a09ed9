import { clamp, leading } from "../model/numbers.js";
import { button, datum, el, fill, notice } from "./dom.js";
import { count, percent } from "./format.js";

/** @import { Row } from "../model/tasks.js" */
/**
 * @typedef {object} Column
 * @property {string} key
 * @property {string} title
 * @property {(value: number) => string} [format] makes it a column of numbers
 * @property {boolean} [bar] its values are shares, to draw as bars
 * @property {boolean} [bySize] sorts without regard to sign
 * @property {string} [hint]
 * @property {string} [look] a class for its text, in place of the usual
 */

const FIRST_ROWS = 12;
const MORE_ROWS = 100;

/** @type {Column} */
export const SHARE = { key: "share", title: "Share", format: percent, bar: true };

/** Rows that sort by any column. A row's `open` makes its first cell a link. */
export class Table {
  element = el("div", { class: "table" });
  /** @type {Row[]} */
  #rows = [];
  #filter = "";
  #shown;
  #body = el("tbody");
  #footer = el("div");

  /**
   * @param {Column[]} columns
   * @param {string | null} sortKey null if the rows make sense only in their given order
   * @param {string} whenEmpty
   */
  constructor(columns, sortKey, whenEmpty, shown = FIRST_ROWS) {
    this.#shown = shown;
    this.columns = columns;
    this.whenEmpty = whenEmpty;
    this.sorted = columns.find(({ key }) => key === sortKey);
    this.descending = true;
    this.heads = columns.map((column) => {
      const attributes = { scope: "col", class: column.format && "number", title: column.hint };
      const sort = () => this.#sortBy(column);
      return el("th", attributes, sortKey === null ? column.title : button(column.title, sort));
    });
    const table = el("table", {}, el("thead", {}, el("tr", {}, this.heads)), this.#body);
    fill(this.element, table, this.#footer);
  }

  /** @param {Row[]} rows @param {string} filter in lower case */
  show(rows, filter = "") {
    this.#rows = rows;
    this.#filter = filter;
    this.#draw();
  }

  /** @param {Column} column */
  #sortBy(column) {
    this.descending = column === this.sorted ? !this.descending : Boolean(column.format);
    this.sorted = column;
    this.#draw();
  }

  #draw() {
    const texts = this.columns.filter(({ format }) => !format);
    /** @param {Row} row */
    const matches = (row) =>
      texts.some(({ key }) => `${row[key] ?? ""}`.toLowerCase().includes(this.#filter));
    const rows = this.#filter ? this.#rows.filter(matches) : this.#rows;
    this.heads.forEach((head, i) => {
      const direction = this.descending ? "descending" : "ascending";
      head.ariaSort = this.columns[i] === this.sorted ? direction : null;
    });
    const lines = this.#first(rows).map((row) =>
      el(
        "tr",
        {},
        this.columns.map((column, i) => cell(row, column, i === 0)),
      ),
    );
    fill(this.#body, lines);
    const hidden = rows.length - lines.length;
    const more = () => {
      this.#shown += MORE_ROWS;
      this.#draw();
    };
    fill(
      this.#footer,
      !rows.length && notice(this.#rows.length ? "No row matches the filter." : this.whenEmpty),
      hidden > 0 && button(`Show more (${count(hidden)} left)`, more),
    );
  }

  /** Those to show. Unknown values go last in either direction. @param {Row[]} rows */
  #first(rows) {
    if (!this.sorted) return rows.slice(0, this.#shown);
    const { key, bySize } = this.sorted;
    const sign = this.descending ? -1 : 1;
    /** @param {Row} row */
    const valueOf = (row) => (bySize ? Math.abs(row[key]) : (row[key] ?? NaN));
    return leading(rows, this.#shown, (one, other) => {
      const [a, b] = [valueOf(one), valueOf(other)];
      return a > b ? sign : a < b ? -sign : Number(Number.isNaN(a)) - Number(Number.isNaN(b));
    });
  }
}

/** @param {Row} row @param {Column} column @param {boolean} first */
function cell(row, { key, format, bar, look }, first) {
  if (!format) {
    const text = `${row[key] ?? ""}`;
    const content = first && row.open ? button(text, row.open) : text;
    return el("td", { class: look ?? (first ? "name" : "text"), title: text }, content);
  }
  const value = row[key] ?? NaN;
  const text = Number.isFinite(value) ? format(value) : "–";
  return el("td", { class: "number" }, bar && meter(value), datum(key, value, text));
}

/** @param {number} share */
export function meter(share) {
  const width = `${100 * clamp(share || 0, 0, 1)}%`;
  return el("span", { class: "meter" }, el("i", { style: { width } }));
}
