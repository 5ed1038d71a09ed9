// Quantities as core/units.py writes them.

/** @type {[number, string][]} */
const PREFIXES = [
  [1e12, "T"],
  [1e9, "G"],
  [1e6, "M"],
  [1e3, "k"],
  [1, ""],
  [1e-3, "m"],
  [1e-6, "µ"],
  [1e-9, "n"],
  [1e-12, "p"],
];
const ROUNDING_NOISE = 1e-20;

/** @typedef {number | null | undefined} Maybe */

/** @param {Maybe} value @param {string} unit */
export function quantity(value, unit) {
  if (value == null || !Number.isFinite(value)) return "unknown";
  const rounded = Math.abs(value) > ROUNDING_NOISE ? Number(value.toPrecision(3)) : 0;
  const [scale, prefix] = PREFIXES.find(([scale]) => Math.abs(rounded) >= scale) ?? [];
  return (
    scale ? `${(rounded / scale).toPrecision(3)} ${prefix}${unit}` : `${rounded} ${unit}`
  ).trim();
}

/** @param {Maybe} value */
export const joules = (value) => quantity(value, "J");
/** @param {Maybe} value */
export const watts = (value) => quantity(value, "W");
/** @param {Maybe} value */
export const bytes = (value) => quantity(value, "B");
/** @param {number} value */
export const cpus = (value) => (Number.isNaN(value) ? "unknown" : `${value.toFixed(2)} CPUs`);
/** @param {number} value */
export const count = (value) => value.toLocaleString("en");

/** @param {number} seconds */
export function duration(seconds) {
  if (!(seconds >= 600)) return quantity(seconds, "s");
  return seconds < 7200 ? `${(seconds / 60).toFixed(1)} min` : `${(seconds / 3600).toFixed(2)} h`;
}

/** @param {number} share */
export function percent(share) {
  if (share > 1e-6 && share < 0.0005) return "<0.1%";
  return Number.isFinite(share) ? `${(100 * share).toFixed(1)}%` : "";
}

/** @param {number} change @param {(value: number) => string} format */
export function signed(change, format) {
  const size = format(Math.abs(change));
  return /[1-9]/.test(size) ? (change > 0 ? "+" : "−") + size : size;
}

/** Without the zeros that an axis does not need. @param {string} text */
export function trimmed(text) {
  return text.replace(/(\.\d*[1-9])0+\b|\.0+\b/, "$1");
}

/** @param {string} path */
export function baseName(path) {
  return path.slice(path.lastIndexOf("/") + 1);
}

/** @param {{file: string | null, module: string | null}} code @param {Maybe} line */
export function place({ file, module }, line) {
  return file ? baseName(file) + (line ? `:${line}` : "") : (module ?? "");
}

/** @param {{from: number, to: number}} range */
export function interval({ from, to }) {
  return [from, to].map((time) => moment(time, (to - from) / 100)).join(" to ");
}

/**
 * A time to the precision of `step`: since the run began, or by the reader's clock.
 * @param {number} seconds @param {number} step @param {number | null} epoch when the run began
 */
export function moment(seconds, step, epoch = null) {
  const digits = Math.min(Math.max(Math.ceil(-Math.log10(step) - 1e-9), 0), 6);
  if (epoch === null) return `${seconds.toFixed(digits)} s`;
  const [whole, fraction] = (epoch + seconds).toFixed(digits).split(".");
  const clock = new Date(Number(whole) * 1000).toLocaleTimeString("en-GB");
  return fraction ? `${clock}.${fraction}` : clock;
}
