import { firstAbove, sumBy } from "./numbers.js";

/** @import { Curve } from "./curve.js" */
/** @import { NodeData } from "./data.js" */
/** @import { Range } from "./numbers.js" */
/** @typedef {{each: Float64Array, by_track: Float64Array, by_label: Float64Array | null}} Amount */
/**
 * @typedef {object} StretchData
 * @property {Int32Array} track
 * @property {Int32Array} label an index into `labels`, as for `by_label`
 * @property {Int32Array} labels those of the run's that this node has
 * @property {Int32Array} pause ticks since the previous stretch ended
 * @property {Int32Array} length
 * @property {Record<string, Amount>} amounts
 * @property {number} window_s
 */

/** Amounts spread over stretches of time, sorted by track, then start. See stretches.py. */
export class Stretches {
  #label;
  #labels;
  /** For each amount, what takes sums of rounded amounts to the exact ones. */
  #corrections;

  /**
   * @param {StretchData} data
   * @param {NodeData} node
   * @param {(name: string) => Curve | undefined} weightOf how an amount is spread within a
   *   stretch, if not evenly
   */
  constructor(
    { track, label, labels, pause, length, amounts, window_s },
    { tick_s, offset_s, duration_s },
    weightOf = () => undefined,
  ) {
    this.extent = { from: offset_s, to: offset_s + duration_s };
    this.weightOf = weightOf;
    this.track = track;
    this.#label = label;
    this.#labels = labels;
    this.label = new Int32Array(track.length);
    this.amounts = amounts;
    this.window = window_s;
    const start = (this.start = new Float64Array(track.length));
    const end = (this.end = new Float64Array(track.length));
    /** The latest end so far on the track, which is sorted even where stretches overlap. */
    const reach = (this.reach = new Float64Array(track.length));
    for (let i = 0, ticks = 0; i < track.length; i++) {
      this.label[i] = labels[label[i]];
      start[i] = offset_s + (ticks += pause[i]) * tick_s;
      end[i] = offset_s + (ticks += length[i]) * tick_s;
      reach[i] = track[i] === track[i - 1] ? Math.max(reach[i - 1], end[i]) : end[i];
    }
    const tracks = Object.values(amounts)[0].by_track.length;
    this.firsts = new Int32Array(tracks + 1).map((_, n) => firstAbove(track, n - 1));
    this.#corrections = new Map(
      Object.entries(amounts).map(([name, { each, by_track, by_label }]) => [
        name,
        [correction(each, track, by_track), by_label && correction(each, label, by_label)],
      ]),
    );
  }

  /** Whether a track has any. @param {number} track */
  has(track) {
    return this.firsts[track] < this.firsts[track + 1];
  }

  /** The first and beyond-last stretch that may be in a range. @param {number} track @param {Range} range */
  within(track, { from, to }) {
    const beyond = this.firsts[track + 1];
    const first = firstAbove(this.reach, from - 1e-12, this.firsts[track], beyond);
    return [first, firstAbove(this.start, to + 1e-12, first, beyond)];
  }

  /** How much of a stretch's amount is in a range. @param {string} name @param {number} i @param {number} from @param {number} to */
  #share(name, i, from, to) {
    const start = this.start[i];
    const end = this.end[i];
    if (start >= from - 1e-12 && end <= to + 1e-12) return 1;
    const inside = { from: Math.max(start, from), to: Math.min(end, to) };
    if (inside.to - inside.from <= 1e-12) return 0;
    const weight = this.weightOf(name);
    const whole = weight?.amount({ from: start, to: end });
    return weight && whole
      ? weight.amount(inside) / whole
      : (inside.to - inside.from) / (end - start);
  }

  /** One track's part of an amount. @param {string} name @param {number} track @param {Range} range */
  onTrack(name, track, range) {
    const { each } = this.amounts[name];
    const [first, beyond] = this.within(track, range);
    let total = 0;
    for (let i = first; i < beyond; i++)
      total += each[i] * this.#share(name, i, range.from, range.to);
    return total;
  }

  /**
   * An amount in a range: returns it by track, and adds it to the run's totals by label.
   * @param {string} name
   * @param {Range} range
   * @param {Float64Array} totals
   * @param {(i: number, share: number) => number} [cut] for a stretch that the range cuts, the
   *   part of its amount that is inside, given the part of its time
   */
  addUp(name, range, totals, cut = (_, share) => share) {
    const { by_track, by_label } = this.amounts[name];
    const isWhole = range.from <= this.extent.from && range.to >= this.extent.to;
    const [byTrack, byLabel] = isWhole ? [by_track, by_label] : this.#part(name, range, cut);
    const labels = this.#labels;
    if (byLabel) for (let i = 0; i < byLabel.length; i++) totals[labels[i]] += byLabel[i];
    return byTrack;
  }

  /** @param {string} name @param {Range} range @param {(i: number, share: number) => number} cut @returns {[Float64Array, Float64Array]} */
  #part(name, range, cut) {
    const { each, by_track, by_label } = this.amounts[name];
    const { start, reach } = this;
    const { from, to } = range;
    const label = this.#label;
    const byTrack = new Float64Array(by_track.length);
    const byLabel = new Float64Array(by_label?.length ?? 0);
    /** @param {number} first @param {number} beyond */
    const addCut = (first, beyond) => {
      let total = 0;
      for (let i = first; i < beyond; i++) {
        const share = this.#share(name, i, from, to);
        const amount = each[i] * (share > 0 && share < 1 ? cut(i, share) : share);
        total += amount;
        if (by_label) byLabel[label[i]] += amount;
      }
      return total;
    };
    for (let track = 0; track < byTrack.length; track++) {
      if (!this.has(track)) continue;
      const [first, beyond] = this.within(track, range);
      // Nearly all are wholly inside, and get a loop with nothing to decide.
      const firstWhole = firstAbove(start, from, first, beyond);
      const beyondWhole = firstAbove(reach, to, firstWhole, beyond);
      byTrack[track] =
        addCut(first, firstWhole) +
        addWhole(each, label, byLabel, firstWhole, beyondWhole) +
        addCut(beyondWhole, beyond);
    }
    const [ofTracks, ofLabels] = this.#corrections.get(name) ?? [];
    return [correct(byTrack, ofTracks), correct(byLabel, ofLabels)];
  }
}

/** @param {Float64Array} each @param {Int32Array} group @param {Float64Array} exact */
function correction(each, group, exact) {
  const factors = sumBy(each, group, exact.length);
  for (let i = 0; i < factors.length; i++) factors[i] &&= exact[i] / factors[i];
  return factors;
}

/** @param {Float64Array} part @param {Float64Array | null | undefined} factors */
function correct(part, factors) {
  if (factors) for (let i = 0; i < part.length; i++) part[i] *= factors[i];
  return part;
}

/**
 * Adds amounts to their labels' totals, if there are any, and returns their sum.
 * @param {Float64Array} each @param {Int32Array} label @param {Float64Array} byLabel
 * @param {number} first @param {number} beyond
 */
function addWhole(each, label, byLabel, first, beyond) {
  let total = 0;
  for (let i = first; i < beyond; i++) total += each[i];
  if (byLabel.length) for (let i = first; i < beyond; i++) byLabel[label[i]] += each[i];
  return total;
}
