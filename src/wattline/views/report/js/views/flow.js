import { baseName, count, joules } from "../ui/format.js";
import { SHARE, Table } from "../ui/table.js";

/** @import { Run } from "../model/run.js" */
/** @typedef {{name: string, depth: number, file: string, line: number, count: number, energy_j: number}} FlowRow */

const FIRST_ROWS = 300;
const COLUMNS = [
  { key: "place", title: "Line", look: "hint" },
  { key: "source", title: "Source", look: "code" },
  { key: "flow", title: "Control flow", look: "code" },
  { key: "count", title: "Times", format: count },
  { key: "energy_j", title: "Energy", format: joules },
  SHARE,
];

/** Each statement beside the operations that it became. @param {HTMLElement} host @param {{data: {rows: FlowRow[]}, run: Run}} context */
export function mount(host, { data: { rows }, run }) {
  const texts = new Map(run.data.sources.map(({ file, lines }) => [file, new Map(lines)]));
  const whole = rows[0].energy_j || 1;
  const shown = rows.map((row, i) => {
    const isNew = row.line !== rows[i - 1]?.line || row.file !== rows[i - 1].file;
    const parts = (isNew && texts.get(row.file)?.get(row.line)) || [];
    const name = row.file === rows[0].file ? "" : `${baseName(row.file)}:`;
    return {
      ...row,
      place: isNew ? `${name}${row.line}` : "",
      source: parts.map(([, text]) => text.replaceAll("\t", "  ")).join(""),
      flow: "  ".repeat(row.depth) + row.name,
      share: row.energy_j / whole,
    };
  });
  const table = new Table(COLUMNS, null, "", FIRST_ROWS);
  table.show(shown);
  host.append(table.element);
}
