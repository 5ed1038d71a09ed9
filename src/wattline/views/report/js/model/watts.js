import { sum } from "./numbers.js";

/** @import { Run } from "./run.js" */

const OUTLYING_SHARE = 0.02;
const LEAST_CONTRAST = 2;

/**
 * The watts at the two ends of the colour scale, the same for every run and range. The scale is
 * never so narrow that noise would look like a difference.
 * @param {Run[]} runs
 */
export function wattsScale(runs) {
  const functions = runs.flatMap(({ whole }) => {
    const joules = whole.joules("functionSelf");
    return Array.from(whole.of("cpu_s").functionSelf(), (cpu, i) => ({
      cpu,
      watts: joules[i] / cpu,
    }));
  });
  const sorted = functions
    .filter(({ watts }) => Number.isFinite(watts))
    .sort((a, b) => a.watts - b.watts);
  const cpu = sum(sorted.map((one) => one.cpu));
  let [low, high] = [OUTLYING_SHARE, 1 - OUTLYING_SHARE].map((share) => {
    let below = 0;
    return sorted.find((one) => (below += one.cpu) >= share * cpu)?.watts ?? 0;
  });
  if (high < LEAST_CONTRAST * low) {
    low = (low + high) / (1 + LEAST_CONTRAST);
    high = LEAST_CONTRAST * low;
  }
  return { low, high, position: (/** @type {number} */ watts) => (watts - low) / (high - low) };
}
