import { el, searchBox } from "../ui/dom.js";
import { count, duration, joules, watts } from "../ui/format.js";
import { Table } from "../ui/table.js";

/** @import { Setting } from "./pareto.js" */

/** Every setting that a search tried, the cheapest first. @param {HTMLElement} host @param {{data: {rows: (Setting & {values: string[]})[], parameters: string[], origin: string}}} context */
export function mount(host, { data: { rows, parameters, origin } }) {
  const columns = [
    ...parameters.map((title, i) => ({ key: `${i}`, title })),
    { key: "energy_j", title: `Energy, ${origin}`, format: joules },
    { key: "duration_s", title: "Time", format: duration },
    { key: "power_w", title: "Power", format: watts },
    { key: "runs", title: "Runs", format: count },
    { key: "notes", title: "Notes" },
  ];
  const table = new Table(columns, "", "Nothing was tried.");
  const shown = rows.map((row) => ({ ...row, ...row.values, notes: row.notes.join(", ") }));
  const filter = searchBox("Filter", (text) => table.show(shown, text));
  table.show(shown);
  host.append(el("div", { class: "toolbar" }, filter), table.element);
}
