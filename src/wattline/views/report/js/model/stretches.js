import { firstAbove, sumBy } from "./numbers.js";

/** @import { NodeData } from "./data.js" */
/** @import { Range } from "./numbers.js" */
/** @typedef {{each: Float64Array, by_track: Float64Array, by_label: Float64Array | null}} Amount */
/**
 * @typedef {object} StretchData
 * @property {Int32Array} track
 * @property {Int32Array} label
 * @property {Int32Array} pause ticks since the previous stretch ended
 * @property {Int32Array} length
 * @property {Record<string, Amount>} amounts
 * @property {number} window_s
 */

/** Amounts spread over stretches of time, sorted by track, then start. See stretches.py. */
export class Stretches {
  /** @type {Map<string, {byTrack: Float64Array, byLabel: Float64Array}>} */
  #rounded = new Map();

  /** @param {StretchData} data @param {NodeData} node */
  constructor(
    { track, label, pause, length, amounts, window_s },
    { tick_s, offset_s, duration_s },
  ) {
    this.extent = { from: offset_s, to: offset_s + duration_s };
    this.track = track;
    this.label = label;
    this.amounts = amounts;
    this.window = window_s;
    const start = (this.start = new Float64Array(track.length));
    const end = (this.end = new Float64Array(track.length));
    /** The latest end so far on the track, which is sorted even where stretches overlap. */
    const reach = (this.reach = new Float64Array(track.length));
    for (let i = 0, ticks = 0; i < track.length; i++) {
      start[i] = offset_s + (ticks += pause[i]) * tick_s;
      end[i] = offset_s + (ticks += length[i]) * tick_s;
      reach[i] = track[i] === track[i - 1] ? Math.max(reach[i - 1], end[i]) : end[i];
    }
    const tracks = Object.values(amounts)[0].by_track.length;
    this.firsts = Int32Array.from({ length: tracks + 1 }, (_, n) => firstAbove(track, n - 1));
  }

  /** The first and beyond-last stretch that may be in a range. @param {number} track @param {Range} range */
  within(track, { from, to }) {
    const beyond = this.firsts[track + 1];
    const first = firstAbove(this.reach, from - 1e-12, this.firsts[track], beyond);
    return [first, firstAbove(this.start, to + 1e-12, first, beyond)];
  }

  /** How much of a stretch's time is in a range. @param {number} i @param {number} from @param {number} to */
  share(i, from, to) {
    const start = this.start[i];
    const end = this.end[i];
    if (start >= from - 1e-12 && end <= to + 1e-12) return 1;
    const inside = Math.min(end, to) - Math.max(start, from);
    return inside > 1e-12 ? inside / (end - start) : 0;
  }

  /** One track's part of an amount. @param {string} name @param {number} track @param {Range} range */
  onTrack(name, track, range) {
    const { each } = this.amounts[name];
    const [first, beyond] = this.within(track, range);
    let total = 0;
    for (let i = first; i < beyond; i++) total += each[i] * this.share(i, range.from, range.to);
    return total;
  }

  /**
   * An amount in a range, by track and by label.
   * @param {string} name
   * @param {Range} range
   * @param {(i: number, share: number) => number} [cut] for a stretch that the range cuts, the
   *   part of its amount that is inside, given the part of its time
   */
  addUp(name, range, cut = (_, share) => share) {
    const { each, by_track, by_label } = this.amounts[name];
    const { label, start, reach } = this;
    const { from, to } = range;
    if (from <= this.extent.from && to >= this.extent.to) {
      return { byTrack: by_track, byLabel: by_label ?? new Float64Array(0) };
    }
    const byTrack = new Float64Array(by_track.length);
    const byLabel = new Float64Array(by_label?.length ?? 0);
    for (let track = 0; track < byTrack.length; track++) {
      const [first, beyond] = this.within(track, range);
      // Nearly all are wholly inside, and get a loop with nothing to decide.
      const firstWhole = firstAbove(start, from, first, beyond);
      const beyondWhole = firstAbove(reach, to, firstWhole, beyond);
      byTrack[track] = addWhole(each, label, byLabel, firstWhole, beyondWhole);
      for (const [low, high] of [
        [first, firstWhole],
        [beyondWhole, beyond],
      ]) {
        for (let i = low; i < high; i++) {
          const share = this.share(i, from, to);
          const amount = each[i] * (share > 0 && share < 1 ? cut(i, share) : share);
          byTrack[track] += amount;
          if (by_label) byLabel[label[i]] += amount;
        }
      }
    }
    const rounded = this.#roundedTotals(name);
    undoRounding(byTrack, rounded.byTrack, by_track);
    if (by_label) undoRounding(byLabel, rounded.byLabel, by_label);
    return { byTrack, byLabel };
  }

  /** @param {string} name */
  #roundedTotals(name) {
    const { each, by_track, by_label } = this.amounts[name];
    const totals = this.#rounded.get(name) ?? {
      byTrack: sumBy(each, this.track, by_track.length),
      byLabel: by_label ? sumBy(each, this.label, by_label.length) : new Float64Array(0),
    };
    this.#rounded.set(name, totals);
    return totals;
  }
}

/** @param {Float64Array} part @param {Float64Array} rounded @param {Float64Array} exact */
function undoRounding(part, rounded, exact) {
  for (let i = 0; i < part.length; i++) if (part[i]) part[i] *= exact[i] / rounded[i];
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
