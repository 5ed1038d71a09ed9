// Rows by thread, process and region, for a range of time.
import { once, overlap, sum, sumBy } from "./numbers.js";

/** @import { Figures } from "./figures.js" */
/** @import { Range } from "./numbers.js" */
/** @import { Machine, Run } from "./run.js" */
/** @typedef {Record<string, any>} Row */

/**
 * For each machine, columns with an amount for each thread.
 * @param {Figures} figures @returns {Record<string, Float64Array>[]}
 */
export function threadAmounts(figures) {
  const { machines, data } = figures.run;
  return machines.map(({ data: { threads } }, machine) => {
    /** @param {string} name */
    const own = (name) => {
      const { onTrack } = figures.of(name);
      const amounts = new Float64Array(threads.length);
      return amounts.map((_, n) => onTrack(machine, 2 * n) + onTrack(machine, 2 * n + 1));
    };
    const [idle_j, active_j] = [threadIdle(figures, machine), own("joules")];
    const energy_j = idle_j.map((idle, thread) => idle + active_j[thread]);
    const counts = data.counters.map((_, index) => [`counter${index}`, own(`counter${index}`)]);
    return {
      energy_j,
      idle_j,
      active_j,
      cpu_s: own("cpu_s"),
      unseen_s: own("unseen_s"),
      ...Object.fromEntries(counts),
    };
  });
}

/** @param {Figures} figures */
export function threadRows(figures) {
  return figures.run.machines.flatMap(({ data }, machine) =>
    taskRows(figures, figures.byThread()[machine], (thread) => {
      const { name, tid, process } = data.threads[thread];
      const owner = data.processes[process];
      return { name, tid, pid: owner.pid, process: owner.name, node: data.name };
    }),
  );
}

/** @param {Figures} figures */
export function processRows(figures) {
  return figures.run.machines.flatMap(({ data }, machine) => {
    const owners = new Int32Array(data.threads.map(({ process }) => process));
    const columns = Object.entries(figures.byThread()[machine]).map(([name, amounts]) => [
      name,
      sumBy(amounts, owners, data.processes.length),
    ]);
    return taskRows(figures, Object.fromEntries(columns), (process) => {
      const { name, pid, command, rank } = data.processes[process];
      return { name, pid, command, rank, node: data.name };
    });
  });
}

/** A selection leaves out those that used nothing in it. @param {Figures} figures @param {Record<string, Float64Array>} columns @param {(index: number) => Row} describe */
function taskRows(figures, columns, describe) {
  const { energy_j, cpu_s } = columns;
  const isWhole = figures === figures.run.whole;
  return rowsOf(figures.run, columns, describe, (i) => isWhole || energy_j[i] > 0 || cpu_s[i] > 0);
}

/** @param {Run} run @param {Record<string, Float64Array>} columns @param {(index: number) => Row} describe @param {(index: number) => boolean} wanted */
function rowsOf(run, columns, describe, wanted) {
  const rows = [];
  for (let i = 0; i < columns.energy_j.length; i++) {
    if (!wanted(i)) continue;
    const row = describe(i);
    for (const name in columns) row[name] = columns[name][i];
    row.energy_j = run.ifSeen(row.energy_j, row.duration_s ?? row.cpu_s, row.unseen_s);
    if (Number.isNaN(row.energy_j)) row.idle_j = row.active_j = NaN;
    rows.push(row);
  }
  return rows;
}

/** The part of each thread's idle energy that fell in the range. @param {Figures} figures @param {number} machine */
function threadIdle(figures, machine) {
  const { data, curves } = figures.run.machines[machine];
  const asleep = curves.get("asleep");
  /** @param {Figures} part @param {number} thread */
  const borne = (part, thread) => {
    const { born_s, died_s } = data.threads[thread];
    const from = Math.max(part.range.from, data.offset_s + born_s);
    const to = Math.max(Math.min(part.range.to, data.offset_s + died_s), from);
    return part.of("idle_j").onTrack(machine, 2 * thread) + (asleep?.amount({ from, to }) ?? 0);
  };
  const running = { from: data.offset_s, to: data.offset_s + data.duration_s };
  const ofTime = overlap(figures.range, running) / data.duration_s;
  return new Float64Array(data.threads.length).map((_, thread) => {
    const whole = borne(figures.run.whole, thread);
    return data.threads[thread].idle_j * (whole ? borne(figures, thread) / whole : ofTime);
  });
}

/** @param {Run} run @param {Range} range @returns {Row[]} */
export function regionRows(run, range) {
  const { regions } = run.data;
  /** @type {Record<string, Float64Array>} */
  const columns = {};
  for (const machine of run.machines) {
    for (const [name, cut] of Object.entries(cutsOfSpans(machine, range))) {
      machine.spans.addUp(name, range, (columns[name] ??= new Float64Array(regions.length)), cut);
    }
  }
  const { calls, duration_s, cpu_s, active_j, idle_j } = columns;
  return rowsOf(
    run,
    { ...columns, calls: calls.map(Math.round), energy_j: idle_j.map((j, i) => j + active_j[i]) },
    (region) => ({ name: regions[region], region }),
    (i) => calls[i] + duration_s[i] + cpu_s[i] + active_j[i] + idle_j[i] > 0,
  );
}

/**
 * A region's power is not steady, so where a range cuts a span, what its thread did on either side
 * of the cut decides the parts.
 * @param {Machine} machine
 * @param {Range} range
 * @returns {Record<string, (span: number, share: number) => number>}
 */
function cutsOfSpans({ spans, costs, curves, power, data }, range) {
  /** @param {(thread: number, range: Range) => number} used */
  const following = (used) => (/** @type {number} */ span, /** @type {number} */ share) => {
    const thread = data.spans.thread[spans.track[span]];
    const [start, end] = [spans.start[span], spans.end[span]];
    const inside = used(thread, { from: Math.max(start, range.from), to: Math.min(end, range.to) });
    const whole = used(thread, { from: start, to: end });
    return whole > 0 ? inside / whole : share;
  };
  const gpuUsers = once(() => [...data.threads.keys()].filter((n) => costs.has(2 * n + 1)));
  /** @param {number} thread @param {Range} part */
  const onGpu = (thread, part) => {
    const users = gpuUsers().filter(
      (n) => data.threads[n].process === data.threads[thread].process,
    );
    return sum(users.map((n) => costs.onTrack("joules", 2 * n + 1, part)));
  };
  const calls = spans.amounts.calls.each;
  const counted = Object.keys(spans.amounts)
    .filter((name) => name.startsWith("counter"))
    .map((name) => [name, following((thread, part) => costs.onTrack(name, 2 * thread, part))]);
  return {
    ...Object.fromEntries(counted),
    ...(spans.amounts.unseen_s && { unseen_s: following((_, part) => power.unseen(part)) }),
    calls: (span, share) => Math.ceil(calls[span] * share) / (calls[span] || 1),
    duration_s: (_, share) => share,
    cpu_s: following((thread, part) => costs.onTrack("cpu_s", 2 * thread, part)),
    active_j: following(
      (thread, part) => costs.onTrack("joules", 2 * thread, part) + onGpu(thread, part),
    ),
    idle_j: following((_, part) => curves.get("open")?.amount(part) ?? 0),
  };
}
