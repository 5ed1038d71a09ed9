import { Curve, Readings, Total } from "./curve.js";
import { Figures } from "./figures.js";
import { clamp } from "./numbers.js";
import { Stretches } from "./stretches.js";
import { Tree } from "./tree.js";

/** @import { NodeData, RunData } from "./data.js" */
/** @import { Range } from "./numbers.js" */
/** @typedef {"view" | "selection" | "reference" | "place"} Change */

const NARROWEST_S = 1e-4;

/** One machine's part of a run. */
export class Machine {
  /** @param {NodeData} data */
  constructor(data) {
    const { power, usage, tick_s, offset_s } = data;
    this.data = data;
    /** @type {Map<string, Curve>} */
    this.curves = new Map();
    const [powerEdges] = [power, usage].map(({ edges, curves }) => {
      const seconds = new Float64Array(edges).map((ticks) => offset_s + ticks * tick_s);
      for (const name in curves) this.curves.set(name, new Curve(seconds, curves[name]));
      return seconds;
    });
    this.domains = power.domains.map((one) => ({ ...one, curve: new Curve(powerEdges, one) }));
    this.power = new Total(this.domains.filter((one) => one.counted).map((one) => one.curve));
    this.costs = new Stretches(data.costs, data, (name) => this.curves.get(`weight_of_${name}`));
    this.spans = new Stretches(data.spans, data);
  }
}

/** A run, and what the reader is looking at in it. Views change that here, and listen here. */
export class Run {
  #events = new EventTarget();

  /** @param {RunData} data @param {string} letter its name beside another run, or "" */
  constructor(data, letter) {
    this.data = data;
    this.letter = letter;
    this.machines = data.nodes.map((node) => new Machine(node));
    this.duration = Math.max(...data.nodes.map((node) => node.offset_s + node.duration_s));
    this.power = new Total(this.machines.flatMap((machine) => machine.power.curves));
    this.readings = new Readings(this.power, this.duration);
    this.functions = data.code.functions.map(([name, file, line, module]) => {
      return { name, file: data.code.files[file], line, module };
    });
    this.stacks = new Tree(data.code.stacks, data.code.line_number.length);
    this.boxes = new Tree(data.code.boxes, this.functions.length);
    this.whole = new Figures(this, { from: 0, to: this.duration });

    this.view = this.whole.range;
    /** The figures for the selection, or else for the whole run. */
    this.figures = this.whole;
    /** The reference line, which playback moves. NaN until it is placed. */
    this.reference = NaN;
    /** The line of code in focus, and whether to scroll the page to it. */
    this.place = { line: -1, reveal: false };
  }

  /** A named curve over all nodes; unknown unless each has it. @param {string} name */
  total(name) {
    const curves = this.machines.flatMap((machine) => machine.curves.get(name) ?? []);
    return new Total(curves.length === this.machines.length ? curves : []);
  }

  /** What rounding may leave of a sum of joules that should be 0. */
  get noise() {
    return 2e-7 * (this.data.summary.total_j ?? 0);
  }

  /**
   * As in core/rows.py: what was given no energy, and spent most of its time in a sensor's gap,
   * did use some.
   * @param {number} joules @param {number} seconds @param {number} unseen
   */
  ifSeen(joules, seconds, unseen) {
    return 2 * unseen > seconds && joules <= this.noise ? NaN : joules;
  }

  /** @param {number} line */
  functionOfLine(line) {
    return this.functions[this.data.code.line_function[line]];
  }

  get selection() {
    return this.figures === this.whole ? null : this.figures.range;
  }

  /** @param {Change} change @param {() => void} listener */
  on(change, listener) {
    this.#events.addEventListener(change, listener);
  }

  /** @param {Range} range */
  look({ from, to }) {
    const width = clamp(to - from, NARROWEST_S, this.duration);
    from = clamp(from, 0, this.duration - width);
    this.view = { from, to: from + width };
    this.#tell("view");
  }

  /** @param {number} factor above 1 to see more @param {number} fixed the time that stays put */
  zoom(factor, fixed = (this.view.from + this.view.to) / 2) {
    const { from, to } = this.view;
    factor = Math.max(factor, NARROWEST_S / (to - from));
    this.look({ from: fixed - (fixed - from) * factor, to: fixed + (to - fixed) * factor });
  }

  /** @param {number} seconds */
  pan(seconds) {
    this.look({ from: this.view.from + seconds, to: this.view.to + seconds });
  }

  /** Selects between two times in either order; with none, or the same twice, clears. */
  select(one = 0, other = 0) {
    const [from, to] = [one, other].map((t) => clamp(t, 0, this.duration)).sort((a, b) => a - b);
    this.figures = to - from > 1e-9 ? new Figures(this, { from, to }) : this.whole;
    this.#tell("selection");
  }

  /** @param {number} time */
  refer(time) {
    this.reference = clamp(time, 0, this.duration);
    this.#tell("reference");
  }

  /** @param {number} line @param {boolean} reveal */
  showLine(line, reveal) {
    this.place = { line, reveal };
    this.#tell("place");
  }

  /** Goes to a function's costliest line. @param {number} index */
  showFunction(index) {
    /** @param {number} stack */
    const within = (stack) => this.data.code.line_function[this.stacks.label[stack]] === index;
    this.showLine(this.figures.hottestLine(within), true);
  }

  /** @param {Change} change */
  #tell(change) {
    this.#events.dispatchEvent(new Event(change));
  }
}
