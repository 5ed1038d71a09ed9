import { clamp, firstAbove, greatest, overlap } from "./numbers.js";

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

  get hasGaps() {
    return this.seenTotals !== this.edges;
  }

  /** @param {Range} range */
  amount({ from, to }) {
    return this.#at(this.totals, to) - this.#at(this.totals, from);
  }

  /** Seconds in which the sensor could be read. @param {Range} range */
  seen({ from, to }) {
    return this.#at(this.seenTotals, to) - this.#at(this.seenTotals, from);
  }

  /**
   * Adds its amount between successive times to `sums`. What was seen of a step stands for all of
   * it, so a gap is NaN; and nothing is added while its node was not running.
   * @param {Float64Array} times @param {Float64Array} sums
   */
  addSteps(times, sums) {
    if (!this.hasGaps) return void this.#rises(this.totals, times, sums);
    const [amounts, seen, running] = [this.totals, this.seenTotals, this.edges].map((totals) =>
      this.#rises(totals, times, new Float64Array(sums.length)),
    );
    for (let i = 0; i < sums.length; i++) {
      if (running[i])
        sums[i] += seen[i] > 1e-6 * running[i] ? (amounts[i] * running[i]) / seen[i] : NaN;
    }
  }

  /** @param {Float64Array} totals @param {number} time */
  #at(totals, time) {
    const { edges } = this;
    const step = firstAbove(edges, time, 1, edges.length - 1) - 1;
    const share = clamp((time - edges[step]) / (edges[step + 1] - edges[step]), 0, 1);
    return totals[step] + share * (totals[step + 1] - totals[step]);
  }

  /** @param {Float64Array} totals @param {Float64Array} times @param {Float64Array} sums */
  #rises(totals, times, sums) {
    const { edges } = this;
    let [start, end, base, slope] = [0, edges[0], totals[0], 0];
    for (let i = 0, step = -1, before = 0; i < times.length; i++) {
      if (times[i] >= end) {
        step = times[i] < edges[step + 2] ? step + 1 : firstAbove(edges, times[i], step + 1) - 1;
        const isLast = step === edges.length - 1;
        start = edges[step];
        end = isLast ? Infinity : edges[step + 1];
        base = totals[step];
        slope = isLast ? 0 : (totals[step + 1] - base) / (end - start);
      }
      const total = base + slope * (times[i] - start);
      if (i) sums[i - 1] += total - before;
      before = total;
    }
    return sums;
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

  /** The longest that any of them ran unseen. @param {Range} range */
  unseen(range) {
    return greatest(
      this.curves.map((curve) => {
        const extent = { from: curve.edges[0], to: curve.edges[curve.edges.length - 1] };
        return overlap(range, extent) - curve.seen(range);
      }),
    );
  }

  /** The mean level between successive times. @param {Float64Array} times */
  levels(times) {
    const levels = new Float64Array(times.length - 1).fill(this.curves.length ? 0 : NaN);
    for (const curve of this.curves) curve.addSteps(times, levels);
    for (let i = 0; i < levels.length; i++) levels[i] /= times[i + 1] - times[i];
    return levels;
  }

  /** @param {Range} range */
  mean({ from, to }) {
    return this.levels(Float64Array.of(from, to))[0];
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
