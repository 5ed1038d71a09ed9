import { clamp, firstAbove } from "./numbers.js";

/** @import { Range } from "./numbers.js" */
/** @typedef {{steps: Float64Array, seen: Float64Array | null}} CurveData */

/** A running total over time, such as a sensor's joules. Every sum and mean comes from one. */
export class Curve {
  /** @param {Float64Array} edges @param {CurveData} data */
  constructor(edges, { steps, seen }) {
    this.edges = edges;
    this.totals = new Float64Array(edges.length);
    for (let i = 0; i < steps.length; i++) this.totals[i + 1] = this.totals[i] + steps[i];
    this.seenTotals = edges;
    if (seen) {
      const seconds = (this.seenTotals = new Float64Array(edges.length));
      seen.forEach((share, i) => (seconds[i + 1] = seconds[i] + share * (edges[i + 1] - edges[i])));
    }
  }

  /** @param {Range} range */
  amount({ from, to }) {
    return this.#between(this.totals, [from, to])[0];
  }

  /** Seconds in which the sensor could be read. @param {Range} range */
  seen({ from, to }) {
    return this.#between(this.seenTotals, [from, to])[0];
  }

  /**
   * The mean level between successive times: NaN in a gap, and 0 while its node was not running.
   * @param {ArrayLike<number>} times
   */
  levels(times) {
    const levels = this.#between(this.totals, times);
    const hasGaps = this.seenTotals !== this.edges;
    const seen = hasGaps ? this.#between(this.seenTotals, times) : null;
    const running = hasGaps ? this.#between(this.edges, times) : null;
    for (let i = 0; i < levels.length; i++) {
      levels[i] /= times[i + 1] - times[i];
      if (seen && running?.[i])
        levels[i] *= seen[i] > 1e-6 * running[i] ? running[i] / seen[i] : NaN;
    }
    return levels;
  }

  /** @param {Float64Array} totals @param {ArrayLike<number>} times */
  #between(totals, times) {
    const { edges } = this;
    const rises = new Float64Array(times.length - 1);
    const last = edges.length - 2;
    for (let i = 0, step = 0, before = 0; i < times.length; i++) {
      const time = times[i];
      if (step < last && time >= edges[step + 1]) step++;
      if (step < last && time >= edges[step + 1])
        step = firstAbove(edges, time, step, last + 1) - 1;
      const share = clamp((time - edges[step]) / (edges[step + 1] - edges[step]), 0, 1);
      const total = totals[step] + share * (totals[step + 1] - totals[step]);
      if (i) rises[i - 1] = total - before;
      before = total;
    }
    return rises;
  }
}

/** Curves that add up, such as one from each node. With none, everything is unknown. */
export class Total {
  /** @param {Curve[]} curves */
  constructor(curves) {
    this.curves = curves;
  }

  /** Over the time that was seen. @param {Range} range */
  amount(range) {
    const seen = this.curves.filter((curve) => curve.seen(range) > 1e-12);
    return seen.length ? seen.reduce((total, curve) => total + curve.amount(range), 0) : NaN;
  }

  /** @param {ArrayLike<number>} times */
  levels(times) {
    const total = new Float64Array(times.length - 1).fill(this.curves.length ? 0 : NaN);
    for (const curve of this.curves) {
      const levels = curve.levels(times);
      for (let i = 0; i < total.length; i++) total[i] += levels[i];
    }
    return total;
  }

  /** @param {Range} range */
  mean({ from, to }) {
    return this.levels([from, to])[0];
  }
}

/** A total's level at each of its finest readings, for the peaks that a mean would hide. */
export class Readings {
  /** @param {Total} total @param {number} duration */
  constructor(total, duration) {
    /** @type {Float64Array} */
    let finest = new Float64Array(0);
    for (const { edges } of total.curves) if (edges.length > finest.length) finest = edges;
    const inner = finest.subarray(firstAbove(finest, 0), firstAbove(finest, duration * (1 - 1e-9)));
    this.edges = new Float64Array(inner.length + 2).fill(duration, 1);
    this.edges.set(inner, 1);
    this.levels = total.levels(this.edges);
    this.period = duration / this.levels.length;
  }

  /** The lowest and highest reading between successive times. @param {ArrayLike<number>} times */
  extremes(times) {
    const { edges, levels } = this;
    const low = new Float64Array(times.length - 1).fill(NaN);
    const high = low.slice();
    const slack = this.period * 1e-3; // a reading that only touches the range is not in it
    for (let column = 0; column < low.length; column++) {
      let i = clamp(firstAbove(edges, times[column] + slack) - 1, 0, levels.length - 1);
      do {
        if (Number.isNaN(levels[i])) continue;
        if (!(levels[i] >= low[column])) low[column] = levels[i];
        if (!(levels[i] <= high[column])) high[column] = levels[i];
      } while (++i < levels.length && edges[i] < times[column + 1] - slack);
    }
    return { low, high };
  }
}
