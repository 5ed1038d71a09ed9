import { sum } from "./numbers.js";

/** @import { Run } from "./run.js" */

const OUTLYING_SHARE = 0.02;
const LEAST_CONTRAST = 2;
const MOST_UNSEEN = 0.02;

/**
 * NaN for code that ran in a sensor's gap, which would make the figure low.
 * @param {number} joules @param {number} cpu @param {number} unseen
 */
export function wattsPerCpu(joules, cpu, unseen) {
  return unseen < MOST_UNSEEN * cpu ? joules / cpu : NaN;
}

/**
 * The watts at the two ends of the colour scale, the same for every run and range. The scale is
 * never so narrow that noise would look like a difference.
 * @param {Run[]} runs
 */
export function wattsScale(runs) {
  const functions = runs.flatMap(({ whole }) => {
    const [joules, unseen] = ["joules", "unseen_s"].map((name) => whole.of(name).functionSelf());
    return Array.from(whole.of("cpu_s").functionSelf(), (cpu, i) => ({
      cpu,
      watts: wattsPerCpu(joules[i], cpu, unseen[i]),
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
