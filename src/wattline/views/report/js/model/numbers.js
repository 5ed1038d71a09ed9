// An unknown number is NaN throughout the page, so that no sum can turn it into a zero.

/** @typedef {{from: number, to: number}} Range seconds since the run began */

/** @param {number} value @param {number} low @param {number} high */
export function clamp(value, low, high) {
  return Math.min(Math.max(value, low), high);
}

/** @param {ArrayLike<number>} values */
export function sum(values) {
  let total = 0;
  for (let i = 0; i < values.length; i++) total += values[i];
  return total;
}

/** The greatest known value, or NaN. @param {ArrayLike<number>} values */
export function greatest(values) {
  let most = -Infinity;
  for (let i = 0; i < values.length; i++) if (values[i] > most) most = values[i];
  return most === -Infinity ? NaN : most;
}

/** The first index whose value is above `value`. @param {ArrayLike<number>} sorted @param {number} value */
export function firstAbove(sorted, value, low = 0, high = sorted.length) {
  while (low < high) {
    const middle = (low + high) >>> 1;
    if (sorted[middle] > value) high = middle;
    else low = middle + 1;
  }
  return low;
}

/** @param {Float64Array} values @param {Int32Array} group @param {number} count */
export function sumBy(values, group, count) {
  const totals = new Float64Array(count);
  for (let i = 0; i < values.length; i++) totals[group[i]] += values[i];
  return totals;
}

/**
 * The start of the items' sorted order, without sorting them all.
 * @template T @param {T[]} items @param {number} count @param {(a: T, b: T) => number} compare
 */
export function leading(items, count, compare) {
  /** @type {T[]} */
  let kept = [];
  for (let i = 0, last; i < items.length; i++) {
    if (last !== undefined && compare(items[i], last) >= 0) continue;
    if (kept.push(items[i]) < 2 * count) continue;
    kept = kept.sort(compare).slice(0, count);
    last = kept[count - 1];
  }
  return kept.sort(compare).slice(0, count);
}

/** @param {Range} range @param {number} steps */
export function evenEdges({ from, to }, steps) {
  return Float64Array.from({ length: steps + 1 }, (_, i) => from + ((to - from) * i) / steps);
}

/** @param {Range} a @param {Range} b */
export function overlap(a, b) {
  return Math.max(Math.min(a.to, b.to) - Math.max(a.from, b.from), 0);
}

/** Computes on first use. @template T @param {() => T} compute @returns {() => T} */
export function once(compute) {
  /** @type {T | undefined} */
  let value;
  return () => (value ??= compute());
}
