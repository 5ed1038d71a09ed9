import { sum } from "../model/numbers.js";
import { wattsPerCpu } from "../model/watts.js";
import { button, el, fill, originBadge, searchBox } from "../ui/dom.js";
import { count, duration, joules, percent, place, quantity, watts } from "../ui/format.js";
import { SHARE, Table } from "../ui/table.js";

/** @import { Run } from "../model/run.js" */
/** @import { Row } from "../model/tasks.js" */
/** @import { Column } from "../ui/table.js" */
/** @typedef {{columns: Column[], by: string, rows: () => Row[]}} Kind */

const ENERGY = {
  key: "energy_j",
  title: "Energy",
  format: joules,
  hint: "Active energy and a share of idle",
};
const ACTIVE = { key: "active_j", title: "Active", format: joules, hint: "Energy above idle" };
const CPU = { key: "cpu_s", title: "CPU time", format: duration };

// As in core/counters.py: a column, then the counters above and below the line.
/** @type {[Column, string, string][]} */
const RATIOS = [
  [
    { key: "ipc", title: "IPC", format: twoPlaces, hint: "Instructions per cycle" },
    "instructions",
    "cycles",
  ],
  [{ key: "l1_miss_ratio", title: "L1 miss", format: percent }, "l1_misses", "l1_accesses"],
  [{ key: "llc_miss_ratio", title: "LLC miss", format: percent }, "llc_misses", "llc_accesses"],
  [
    { key: "stalls_per_instruction", title: "Stalls per instruction", format: twoPlaces },
    "stalls",
    "instructions",
  ],
];
const CLOCKS = ["task_clock", "clock_cycles"];

export const followsSelection = true;

/** @param {HTMLElement} host @param {{run: Run}} context */
export function mount(host, { run }) {
  const kinds = {
    ...(run.data.has_stacks ? codeKinds(run) : {}),
    ...taskKinds(run),
    ...machineKinds(run),
  };
  const tabs = Object.entries(kinds).map(([name, kind]) => {
    const table = new Table(kind.columns, kind.by, `There are no ${name.toLowerCase()} here.`);
    const tab = { kind, table, button: button(name, () => draw((current = tab))) };
    return tab;
  });
  let [current] = tabs;
  let filter = "";
  const panel = el("div");

  function draw({ kind, table } = current) {
    for (const tab of tabs) tab.button.ariaPressed = `${tab === current}`;
    if (panel.firstChild !== table.element) fill(panel, table.element);
    table.show(withRatios(run, kind.rows()), filter);
  }
  const search = searchBox("Filter rows", (text) => {
    filter = text;
    draw();
  });
  const switcher = el(
    "span",
    { class: "tabs", role: "group", "aria-label": "Table" },
    tabs.map((tab) => tab.button),
  );
  host.append(
    el(
      "div",
      { class: "toolbar" },
      switcher,
      el("span", { class: "push" }, originBadge(run.data.summary.origin), search),
    ),
    panel,
  );
  run.on("selection", () => draw());
  draw();
}

/** @param {number} value */
function twoPlaces(value) {
  return value.toFixed(2);
}

/** @param {Run} run */
function knownRatios({ data: { counters } }) {
  return RATIOS.filter(([, part, whole]) => counters.includes(part) && counters.includes(whole));
}

/** @param {Run} run @param {Row[]} rows */
function withRatios(run, rows) {
  for (const [{ key }, ...names] of knownRatios(run)) {
    const [part, whole] = names.map((name) => `counter${run.data.counters.indexOf(name)}`);
    for (const row of rows) row[key] = row[whole] ? row[part] / row[whole] : NaN;
  }
  return rows;
}

/** Cycles, the ratios, and every count that is in none of them. @param {Run} run @returns {Column[]} */
function counterColumns(run) {
  const ratios = knownRatios(run);
  const hidden = [...CLOCKS, ...ratios.flatMap(([, ...names]) => names)];
  const counts = run.data.counters.map((title, index) => ({
    key: `counter${index}`,
    title,
    format: (/** @type {number} */ value) => quantity(Math.round(value), ""),
  }));
  return [
    ...counts.filter(({ title }) => title === "cycles").map((one) => ({ ...one, title: "Cycles" })),
    ...ratios.map(([column]) => column),
    ...counts.filter(({ title }) => title !== "cycles" && !hidden.includes(title)),
  ];
}

/** @param {Run} run @returns {Record<string, Kind>} */
function codeKinds(run) {
  const counters = run.data.counters.map((_, index) => `counter${index}`);
  const numbers = [
    SHARE,
    { key: "self_j", title: "Self", format: joules, hint: "Energy above idle, without callees" },
    {
      key: "inclusive_j",
      title: "Inclusive",
      format: joules,
      hint: "Energy above idle, with callees",
    },
    CPU,
    { key: "watts", title: "Power", format: watts, hint: "Self energy over CPU time" },
    ...counterColumns(run),
  ];
  /** @param {"function" | "line"} kind @param {(index: number) => Row} describe */
  function rowsOf(kind, describe) {
    /** @type {Row[]} rows are kept between selections, since there may be very many */
    const kept = [];
    return () => {
      const [energy, cpu] = [run.figures.of("joules"), run.figures.of("cpu_s")];
      const [self, inclusive, seconds] = [
        run.figures.joules(`${kind}Self`),
        run.figures.joules(`${kind}Inclusive`),
        cpu[`${kind}Self`](),
      ];
      const unseen = run.figures.of("unseen_s")[`${kind}Self`]();
      const counts = counters.map((key) => run.figures.of(key)[`${kind}Self`]());
      const rows = [];
      for (let i = 0; i < self.length; i++) {
        if (inclusive[i] === 0 && !seconds[i]) continue;
        const row = (kept[i] ??= describe(i));
        row.share = self[i] / energy.total;
        row.self_j = self[i];
        row.inclusive_j = inclusive[i];
        row.cpu_s = seconds[i];
        row.watts = wattsPerCpu(self[i], seconds[i], unseen[i]);
        counters.forEach((key, counter) => (row[key] = counts[counter][i]));
        rows.push(row);
      }
      return rows;
    };
  }
  return {
    Functions: {
      columns: [{ key: "name", title: "Function" }, { key: "where", title: "Where" }, ...numbers],
      by: "self_j",
      rows: rowsOf("function", (index) => {
        const code = run.functions[index];
        return {
          name: code.name,
          where: place(code, code.line),
          open: () => run.showFunction(index),
        };
      }),
    },
    Lines: {
      columns: [{ key: "where", title: "Line" }, { key: "name", title: "Function" }, ...numbers],
      by: "self_j",
      rows: rowsOf("line", (line) => {
        const code = run.functionOfLine(line);
        const where = place(code, run.data.code.line_number[line]) || code.name;
        return { name: code.name, where, open: () => run.showLine(line, true) };
      }),
    },
  };
}

/** @param {Run} run @returns {Record<string, Kind>} */
function taskKinds(run) {
  const node = run.machines.length > 1 ? [{ key: "node", title: "Node" }] : [];
  const ranked = run.machines.some(({ data }) => data.processes.some(({ rank }) => rank !== null));
  const numbers = [SHARE, ENERGY, ...(run.data.summary.active_j === null ? [] : [ACTIVE, CPU])];
  const counters = counterColumns(run);
  /** @param {string} key @param {string} title */
  const id = (key, title) => ({ key, title, format: String });
  /** @param {Row[]} rows @param {number} whole */
  function withShares(rows, whole = sum(rows.map((row) => row.energy_j || 0))) {
    for (const row of rows) row.share = row.energy_j / whole;
    return rows;
  }
  /** A meter's log alone says nothing of who used the energy. @param {"processes" | "threads"} kind */
  const tasks = (kind) =>
    run.data.summary.active_j === null ? [] : withShares(run.figures[kind]());
  return {
    Processes: {
      columns: [
        { key: "name", title: "Process" },
        { key: "command", title: "Command" },
        ...node,
        ...(ranked ? [id("rank", "Rank")] : []),
        id("pid", "PID"),
        ...numbers,
        ...counters,
      ],
      by: "energy_j",
      rows: () => tasks("processes"),
    },
    Threads: {
      columns: [
        { key: "name", title: "Thread" },
        { key: "process", title: "Process" },
        ...node,
        id("pid", "PID"),
        id("tid", "TID"),
        ...numbers,
        ...counters,
      ],
      by: "energy_j",
      rows: () => tasks("threads"),
    },
    Regions: {
      columns: [
        { key: "name", title: "Region" },
        ...numbers,
        { key: "duration_s", title: "Time", format: duration },
        { key: "calls", title: "Calls", format: count },
        ...counters,
      ],
      by: "energy_j",
      rows: () => withShares(run.figures.regions(), run.figures.split().energy_j),
    },
  };
}

/** @param {Run} run @returns {Record<string, Kind>} */
function machineKinds(run) {
  const rows = () =>
    run.machines.flatMap(({ data, domains }) =>
      domains.map(({ name, origin, inside, counted, curve }) => {
        const seen = curve.seen(run.figures.range);
        const total_j = seen > 1e-12 ? curve.amount(run.figures.range) : NaN;
        const part = counted ? "yes" : inside ? `in ${inside}` : "no";
        const share = total_j / run.figures.split().total_j;
        return { name, node: data.name, origin, part, share, total_j, mean_w: total_j / seen };
      }),
    );
  const columns = [
    { key: "name", title: "Component" },
    ...(run.machines.length > 1 ? [{ key: "node", title: "Node" }] : []),
    { key: "origin", title: "Origin" },
    { key: "part", title: "Counted" },
    SHARE,
    { key: "total_j", title: "Total", format: joules, hint: "All that its sensor saw" },
    { key: "mean_w", title: "Mean power", format: watts },
  ];
  return { Components: { columns, by: "", rows } };
}
