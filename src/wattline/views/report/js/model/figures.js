import { once, sum, sumBy } from "./numbers.js";
import { processRows, regionRows, threadAmounts, threadRows } from "./tasks.js";

/** @import { Range } from "./numbers.js" */
/** @import { Run } from "./run.js" */

/** What a run used in a range of time. Each figure is added up when a view first asks for it. */
export class Figures {
  /** @type {Map<string, ReturnType<typeof addUp>>} */
  #amounts = new Map();

  /** @param {Run} run @param {Range} range */
  constructor(run, range) {
    this.run = run;
    this.range = range;
    this.split = once(() => split(run, range));
    this.byThread = once(() => threadAmounts(this));
    this.threads = once(() => threadRows(this));
    this.processes = once(() => processRows(this));
    this.regions = once(() => regionRows(run, range));
  }

  /** @param {string} name joules, cpu_s, idle_j, unseen_s or counterN */
  of(name) {
    const amount = this.#amounts.get(name) ?? addUp(this.run, name, this.range);
    this.#amounts.set(name, amount);
    return amount;
  }

  /** With NaN for code that ran unseen. @param {`${"function" | "line"}${"Self" | "Inclusive"}`} kind */
  joules(kind) {
    const joules = this.of("joules")[kind]();
    if (!this.of("unseen_s").total) return joules;
    const [cpu, unseen] = ["cpu_s", "unseen_s"].map((name) => this.of(name)[kind]());
    return joules.map((amount, i) => this.run.ifSeen(amount, cpu[i], unseen[i]));
  }

  get peakWatts() {
    return this.run.readings.extremes([this.range.from, this.range.to]).high[0];
  }

  /** The costliest line among the stacks that pass a test, or -1. @param {(stack: number) => boolean} chosen */
  hottestLine(chosen) {
    const { label, labels } = this.run.stacks;
    const joules = new Float64Array(labels);
    const subtree = this.of("joules").stackSubtree();
    let hottest = -1;
    for (let stack = 0; stack < label.length; stack++) {
      if (!chosen(stack)) continue;
      joules[label[stack]] += subtree[stack];
      if (hottest < 0 || joules[label[stack]] > joules[hottest]) hottest = label[stack];
    }
    return hottest;
  }
}

/** @param {Run} run @param {string} name @param {Range} range */
function addUp({ machines, stacks, boxes, data }, name, range) {
  const byStack = new Float64Array(stacks.label.length);
  const byTrack = machines.map(({ costs }) =>
    costs.amounts[name] ? costs.addUp(name, range, byStack) : null,
  );
  const boxSelf = once(() => sumBy(byStack, data.code.box_of_stack, boxes.label.length));
  const boxSubtree = once(() => boxes.subtreeSums(boxSelf()));
  const stackSubtree = once(() => stacks.subtreeSums(byStack));
  return {
    total: sum(byTrack.map((tracks) => sum(tracks ?? []))),
    /** @param {number} machine @param {number} track */
    onTrack: (machine, track) => byTrack[machine]?.[track] ?? NaN,
    boxSelf,
    boxSubtree,
    stackSubtree,
    functionSelf: once(() => sumBy(boxSelf(), boxes.label, boxes.labels)),
    functionInclusive: once(() => boxes.inclusive(boxSubtree())),
    lineSelf: once(() => sumBy(byStack, stacks.label, stacks.labels)),
    lineInclusive: once(() => stacks.inclusive(stackSubtree())),
  };
}

/** @param {Run} run @param {Range} range */
function split(run, range) {
  const total_j = run.power.amount(range);
  const [idle_j, active_j, others_j] = ["idle", "active", "others"].map((cause) => {
    return Number.isNaN(total_j) ? NaN : run.total(cause).amount(range);
  });
  const energy_j = Number.isNaN(idle_j + active_j) ? total_j : idle_j + active_j;
  const rest = total_j - (idle_j || 0) - (active_j || 0) - (others_j || 0);
  // Each of the four sums is rounded to within a unit, which leaves a little over.
  const unattributed_j = rest < run.noise ? 0 : rest;
  return { energy_j, total_j, idle_j, active_j, others_j, unattributed_j };
}
