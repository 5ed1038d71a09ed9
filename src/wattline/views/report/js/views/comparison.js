import { caveatList, datum, el, originBadge } from "../ui/dom.js";
import { duration, joules, percent, signed, watts } from "../ui/format.js";
import { Table } from "../ui/table.js";

/** @import { Page } from "../main.js" */
/** @import { ComparisonData } from "../model/data.js" */

/** @param {HTMLElement} host @param {{data: ComparisonData, page: Page}} context */
export function mount(host, { data, page }) {
  const [a, b] = page.runs.map((run) => ({
    ...run.data.summary,
    mean_w: run.power.mean(run.whole.range),
  }));
  const comparable = !data.obstacles.length;
  /** @param {string} name @param {"energy_j" | "idle_j" | "active_j" | "mean_w" | "duration_s" | "cpu_s"} key @param {(value: number) => string} format */
  const row = (name, key, format) => {
    const [before, after] = [a[key] ?? NaN, b[key] ?? NaN];
    const change = comparable || key.endsWith("_s") ? after / before - 1 : NaN;
    return { name, a: format(before), b: format(after), change };
  };
  const rows = [
    row("Energy", "energy_j", joules),
    row("Idle", "idle_j", joules),
    row("Program", "active_j", joules),
    row("Mean machine power", "mean_w", watts),
    row("Time", "duration_s", duration),
    row("CPU time", "cpu_s", duration),
  ];
  const columns = [
    { key: "name", title: "Figure" },
    { key: "a", title: `A, ${a.origin}` },
    { key: "b", title: `B, ${b.origin}` },
    {
      key: "change",
      title: "Change",
      format: (/** @type {number} */ share) => signed(share, percent),
    },
  ];
  const table = new Table(columns, "", "");
  table.show(rows);

  const { change } = rows[0];
  const saved = (a.energy_j ?? NaN) - (b.energy_j ?? NaN);
  const verdict = comparable
    ? [
        el(
          "p",
          { class: "headline" },
          datum("change", change, signed(change, percent) || signed(-saved, joules)),
          originBadge(a.origin),
        ),
        el(
          "p",
          {},
          saved
            ? `B used ${joules(Math.abs(saved))} ${saved > 0 ? "less" : "more"} than A.`
            : "B used as much as A.",
        ),
      ]
    : [
        el("p", { class: "headline" }, el("strong", {}, "Joules not compared")),
        el("p", {}, "These two energies do not mean the same thing, so only times are compared."),
      ];
  const caveats = caveatList([...data.obstacles, ...data.notes]);
  host.append(el("div", { class: "columns" }, el("div", {}, verdict, caveats), table.element));
}
