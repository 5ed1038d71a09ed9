// Which curves the timeline offers.
import { Readings, Total } from "../model/curve.js";
import { greatest } from "../model/numbers.js";
import { seriesColour } from "../ui/colours.js";
import { bytes, cpus, quantity, watts } from "../ui/format.js";
import { CAUSES } from "../ui/split.js";

/** @import { Curve } from "../model/curve.js" */
/** @import { Run } from "../model/run.js" */
/** @typedef {{name: string, colour: string, total: Total, hidden?: boolean}} Series */
/**
 * @typedef {object} Plan
 * @property {string} title
 * @property {number} height
 * @property {(value: number) => string} format
 * @property {Series[]} series
 * @property {boolean} [stacked]
 * @property {Readings} [readings] of the whole, whose range within each pixel is shaded
 * @property {number} top the least that the axis reaches
 */

const MOST_SHOWN = 8;

/** The ways to divide the power. @param {Run} run @param {number} top */
export function powerPlans(run, top) {
  const common = {
    title: `Power, ${run.data.summary.origin}`,
    height: 190,
    format: watts,
    readings: run.readings,
    top,
  };
  const whole = { name: "Total", colour: "", total: run.power };
  const causes = CAUSES.map(({ key, name, colour }) => ({ name, colour, total: run.total(key) }));
  const known = causes.filter(({ total }) => total.curves.length);
  /** @type {Record<string, Plan>} */
  const plans = {};
  if (known.length) plans.cause = { ...common, series: [...known, whole], stacked: true };

  /** @type {Map<string, Curve[]>} */
  const domains = new Map();
  for (const { name, origin, inside, counted, curve } of run.machines.flatMap(
    (one) => one.domains,
  )) {
    const remarks = [
      origin !== "measured" && origin,
      inside ? `in ${inside}` : !counted && "not counted",
    ];
    const remark = remarks.filter(Boolean).join(", ");
    const title = remark ? `${name} (${remark})` : name;
    if (!domains.has(title)) domains.set(title, []);
    domains.get(title)?.push(curve);
  }
  /** @param {[string, Curve[]][]} parts */
  const lines = (parts) => {
    const series = parts.map(([name, curves], i) => {
      return { name, colour: seriesColour(i), total: new Total(curves), hidden: i >= MOST_SHOWN };
    });
    return { ...common, series: parts.length === 1 ? series : [...series, whole] };
  };
  plans.component = lines([...domains]);
  if (run.machines.length > 1 && run.machines.length <= MOST_SHOWN)
    plans.node = lines(run.machines.map((one) => [one.data.name, one.power.curves]));
  return plans;
}

/** Those that were recorded. @param {Run} run @returns {Plan[]} */
export function usagePlans(run) {
  const [, program, others] = CAUSES;
  /** @param {string} title @param {(value: number) => string} format @param {[string, {name: string, colour: string}][]} parts */
  const plan = (title, format, ...parts) => {
    const all = parts.map(([curve, { name, colour }]) => ({
      name,
      colour,
      total: run.total(curve),
    }));
    const series = all.filter(({ total }) => total.curves.length);
    const curves = series.flatMap(({ total }) => total.curves);
    const top = greatest(new Readings(new Total(curves), run.duration).levels);
    return { title, format, series, top, height: 62, stacked: true };
  };
  const supply = { name: "Supply", colour: seriesColour(2) };
  return [
    plan("CPU use", cpus, ["program_cpus", program], ["others_cpus", others]),
    plan("Memory", bytes, ["program_memory_bytes", { name: "Program", colour: seriesColour(2) }]),
    plan("Voltage", (value) => quantity(value, "V"), ["voltage_v", supply]),
    plan("Current", (value) => quantity(value, "A"), ["current_a", supply]),
  ].filter(({ top }) => top > 0);
}
