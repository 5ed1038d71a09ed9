import { datum, el, fill, originBadge, swatch } from "../ui/dom.js";
import { seriesColour } from "../ui/colours.js";
import { bytes, count, cpus, duration, joules, percent, quantity, watts } from "../ui/format.js";
import { splitBar } from "../ui/split.js";
import { greatest, leading } from "../model/numbers.js";

/** @import { Run } from "../model/run.js" */

const MOST_PHASES = 8;

/** The figures for the selection, or for the whole run, and fields to type a range into. @param {Run} run */
export function rangeSummary(run) {
  /** An end typed beyond the other pushes that one out of the way. @param {number} edited */
  function change(edited) {
    const ends = fields.map((field) => field.valueAsNumber || 0);
    if (ends[0] >= ends[1]) ends[1 - edited] = edited ? 0 : run.data.summary.duration_s;
    run.select(ends[0], ends[1]);
  }
  /** @type {HTMLInputElement[]} */
  const fields = ["From", "To"].map((name, index) =>
    el("input", {
      type: "number",
      step: "any",
      min: 0,
      "aria-label": `${name}, in seconds`,
      change: () => change(index),
    }),
  );
  const [title, remark, body] = [el("h3"), el("span", { class: "hint" }), el("div")];
  const phases = new Set(
    run.machines.flatMap(({ spans, data }) => [
      ...new Set(spans.label.filter((_, i) => data.spans.depth[spans.track[i]] === 0)),
    ]),
  );
  const window = greatest(run.machines.flatMap(({ costs, spans }) => [costs.window, spans.window]));

  function draw() {
    const { range } = run.figures;
    const split = run.figures.split();
    const digits = Math.max(Math.ceil(3 - Math.log10(range.to - range.from)), 3);
    [range.from, range.to].forEach(
      (time, i) => (fields[i].value = `${Number(time.toFixed(digits))}`),
    );
    title.textContent = run.selection ? "Selection" : "Whole run";
    const unseen = run.power.unseen(range);
    const remarks = [
      unseen > 1e-3 * (range.to - range.from) &&
        `A sensor saw nothing for ${duration(unseen)} of this; the energy covers the rest.`,
      run.selection &&
        window > run.readings.period &&
        `Code and regions are placed to within ${duration(window)}.`,
    ];
    remark.textContent = remarks.filter(Boolean).join(" ");
    const shares = run.figures.regions().filter((row) => phases.has(row.region));
    const costliest = leading(shares, MOST_PHASES, (a, b) => (b.energy_j || 0) - (a.energy_j || 0));
    const phaseItems = costliest.map(({ name, region, energy_j }) => {
      const share = Math.min(energy_j / split.energy_j, 1);
      return el(
        "li",
        { title: joules(energy_j) },
        swatch(seriesColour(region)),
        el("span", {}, name),
        datum("phase", share, percent(share) || "unknown"),
      );
    });
    const rest =
      shares.length > MOST_PHASES && el("li", {}, `and ${count(shares.length - MOST_PHASES)} more`);
    fill(
      body,
      el("dl", { class: "tiles" }, tiles(run)),
      splitBar(split),
      phases.size > 0 &&
        el(
          "ul",
          { class: "phases" },
          el("li", {}, "Share of the energy by phase"),
          phaseItems,
          rest,
        ),
    );
  }
  run.on("selection", draw);
  draw();
  const head = el(
    "div",
    { class: "legend" },
    title,
    originBadge(run.data.summary.origin),
    remark,
    el("span", { class: "push" }, fields[0], "to", fields[1], "s"),
  );
  return el("div", { class: "range" }, head, body);
}

/** @param {Run} run */
function tiles(run) {
  const { figures } = run;
  const { range } = figures;
  const seconds = run.selection ? range.to - range.from : run.data.summary.duration_s;
  /** @param {string} title @param {string} name @param {number} value @param {(value: number) => string} format */
  const tile = (title, name, value, format) =>
    el("div", {}, el("dt", {}, title), el("dd", {}, datum(name, value, format(value))));
  /** @param {string} title @param {string} curve @param {(value: number) => string} format */
  const mean = (title, curve, format) => {
    const total = run.total(curve);
    return total.amount(run.whole.range) > 0 && tile(title, curve, total.mean(range), format);
  };
  return [
    tile("Energy", "energy_j", figures.split().energy_j, joules),
    tile("Time", "duration_s", seconds, duration),
    tile("Mean machine power", "mean_w", run.power.mean(range), watts),
    tile(`Peak over ${duration(run.readings.period)}`, "peak_w", figures.peakWatts, watts),
    mean("Mean CPU", "program_cpus", cpus),
    mean("Mean memory", "program_memory_bytes", bytes),
    mean("Mean voltage", "voltage_v", (value) => quantity(value, "V")),
    mean("Mean current", "current_a", (value) => quantity(value, "A")),
  ];
}
