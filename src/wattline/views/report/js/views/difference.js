import { greatest, sum, sumBy } from "../model/numbers.js";
import { Tree } from "../model/tree.js";
import { change } from "../ui/colours.js";
import { choice, el, notice } from "../ui/dom.js";
import { FlameGraph } from "../ui/flamegraph.js";
import { duration, interval, joules, percent, place, signed } from "../ui/format.js";
import { Table } from "../ui/table.js";

/** @import { Page } from "../main.js" */
/** @import { ComparisonData } from "../model/data.js" */
/** @import { Row } from "../model/tasks.js" */

/** How B's selection, or whole run, differs from A's. @param {HTMLElement} host @param {{data: ComparisonData, page: Page}} context */
export function mount(host, { data, page: { runs } }) {
  const without = runs.find((run) => !run.data.has_stacks);
  if (without)
    return host.append(notice(`${without.letter} has no stacks, so functions cannot be compared.`));
  const inJoules = !data.obstacles.length;
  const [amount, format] = inJoules ? ["joules", joules] : ["cpu_s", duration];
  const what = inJoules
    ? `energy above idle, ${runs[0].data.summary.origin}`
    : "CPU time, since the joules cannot be compared";
  const tree = new Tree(data.boxes, data.names.length);
  const add = () =>
    runs.map((run, i) =>
      tree.subtreeSums(sumBy(run.figures.of(amount).boxSelf(), data.box_of[i], tree.label.length)),
    );
  let sides = add();
  let widthOf = "both";
  /** @param {number} box */
  const at = (box) =>
    sides.map((side) => (box < 0 ? sum(tree.children(-1).map((root) => side[root])) : side[box]));
  /** @param {number} box */
  const figure = (box) => signed(at(box)[1] - at(box)[0], format);

  const widthBy = choice(
    "Width",
    { both: "A and B", 0: "A", 1: "B" },
    (chosen) => {
      widthOf = chosen;
      graph.draw();
    },
    widthOf,
  );
  const key = el(
    "figcaption",
    { class: "legend" },
    change.key("only in A", "only in B"),
    el("span", { class: "hint" }, `Blue is less in B and orange is more: ${what}.`),
  );
  const scope = el("span");
  key.append(scope);
  const graph = new FlameGraph(
    host,
    {
      tree,
      names: data.names,
      widths: () => sides[Number(widthOf)] ?? sides[0].map((a, box) => a + sides[1][box]),
      colour(box) {
        const [a, b] = at(box);
        return change.at(0.5 + (0.5 * (b - a)) / Math.max(a, b));
      },
      figure,
      readings(box) {
        const [a, b] = at(box);
        const relative = a ? ` (${signed(b / a - 1, percent)})` : "";
        return [
          { name: "A", value: format(a) },
          { name: "B", value: format(b) },
          { name: "Change", value: figure(box) + relative },
        ];
      },
      title: () => `From ${runs[0].data.title} (A) to ${runs[1].data.title} (B)`,
    },
    [widthBy],
    key,
  );

  const columns = [
    { key: "name", title: "Function" },
    { key: "where", title: "Where" },
    { key: "a", title: "Self in A", format },
    { key: "b", title: "Self in B", format },
    {
      key: "change",
      title: "Change",
      format: (/** @type {number} */ value) => signed(value, format),
      bySize: true,
    },
  ];
  const table = new Table(columns, "change", "Neither run did any work here.");
  host.append(table.element);
  function showRows() {
    const length = greatest(data.row_of.map(greatest)) + 1;
    const [a, b] = runs.map((run, i) =>
      sumBy(
        inJoules ? run.figures.joules("functionSelf") : run.figures.of(amount).functionSelf(),
        data.row_of[i],
        length,
      ),
    );
    /** @type {Row[]} */
    const rows = [];
    runs.forEach((run, i) => {
      data.row_of[i].forEach((row, index) => {
        const code = run.functions[index];
        rows[row] = {
          name: code.name,
          where: place(code, code.line),
          a: a[row],
          b: b[row],
          change: b[row] - a[row],
        };
      });
    });
    table.show(rows.filter((row) => row.a !== 0 || row.b !== 0));
  }
  showRows();
  for (const run of runs) {
    run.on("selection", () => {
      sides = add();
      const parts = runs.map(({ letter, selection }) =>
        selection ? `${interval(selection)} of ${letter}` : `all of ${letter}`,
      );
      scope.textContent = `Comparing ${parts.join(" with ")}.`;
      graph.draw();
      showRows();
    });
  }
}
