import { evenEdges, greatest } from "../model/numbers.js";
import { themed } from "../ui/colours.js";
import { el, fill, swatch } from "../ui/dom.js";
import { trimmed } from "../ui/format.js";
import { axis, withGaps } from "../ui/plot.js";
import { GUTTER } from "./scale.js";

/** @import { TimeScale } from "./scale.js" */
/** @import { Plan, Series } from "./series.js" */

/** One row of curves. Each pixel shows the mean over its time, however far the zoom. */
export class Chart {
  element = el("div", { class: "chart" });
  #plotHost = el("div");
  /** @type {import("uplot") | undefined} */
  #plot;
  /** @type {Map<Series, HTMLElement>} */
  #values = new Map();

  /** @param {TimeScale} scale @param {Plan} plan */
  constructor(scale, plan) {
    this.scale = scale;
    this.plan = plan;
    this.use(plan);
  }

  /** @param {Plan} plan */
  use(plan) {
    this.plan = plan;
    this.#plot?.destroy();
    this.#plot = undefined;
    this.#values = new Map(plan.series.map((series) => [series, el("b")]));
    const keys = plan.series.map((series) => {
      const click = () => {
        series.hidden = !series.hidden;
        key.ariaPressed = `${!series.hidden}`;
        this.#plot?.destroy();
        this.#plot = undefined;
        this.draw();
      };
      const parts = [swatch(series.colour || "var(--ink)"), series.name, this.#values.get(series)];
      const key = el(
        "button",
        { type: "button", "aria-pressed": `${!series.hidden}`, click },
        parts,
      );
      return key;
    });
    fill(
      this.element,
      el("div", { class: "legend" }, el("h3", {}, plan.title), keys),
      this.#plotHost,
    );
  }

  get #shown() {
    return this.plan.series.filter(({ hidden }) => !hidden);
  }

  draw() {
    const { run, width } = this.scale;
    const { height, stacked, readings } = this.plan;
    const edges = evenEdges(run.view, width);
    const below = new Float64Array(width);
    const levels = this.#shown.map(({ total, colour }) => {
      const values = total.levels(edges);
      if (!stacked || !colour) return values;
      const unseen = readings && run.power.levels(edges);
      return values.map((value, i) =>
        unseen && Number.isNaN(unseen[i]) ? NaN : (below[i] += value),
      );
    });
    const { low, high } = (this.#hasBand && readings?.extremes(edges)) || { low: [], high: [] };
    const columns = this.#hasBand ? [high, low, ...levels] : levels;
    const times = Array.from(edges.subarray(1), (edge, i) => (edge + edges[i]) / 2);
    this.#plot ??= this.#create();
    const plot = this.#plot;
    const complete = this.#shown.length === this.plan.series.length;
    const top = greatest([complete ? this.plan.top : 0, ...columns.map(greatest)]) || 1;
    plot.batch(() => {
      if (plot.width !== GUTTER + width) plot.setSize({ width: GUTTER + width, height });
      plot.setData([times, ...columns.map(withGaps)], false);
      plot.setScale("x", { min: run.view.from, max: run.view.to });
      plot.setScale("y", { min: 0, max: top * 1.04 });
    });
  }

  get #hasBand() {
    return Boolean(this.plan.readings) && !this.plan.series.at(-1)?.hidden;
  }

  #create() {
    const { height, stacked, format } = this.plan;
    const shown = this.#shown;
    const points = { show: false };
    const envelope = this.#hasBand
      ? [0, 1].map(() => ({ points, width: 0, stroke: "transparent" }))
      : [];
    const first = 1 + envelope.length;
    /** @type {import("uplot").Band[]} */
    const bands = envelope.length ? [{ series: [1, 2], fill: () => themed("band") }] : [];
    const series = shown.map(({ colour }, i) => {
      if (!colour) return { points, width: 1, stroke: () => themed("ink") };
      const fill = `${colour}${stacked ? "99" : "1a"}`;
      if (stacked && i) bands.push({ series: [first + i, first + i - 1], fill });
      return { points, width: stacked ? 1 : 1.5, stroke: colour, fill };
    });
    /** @type {import("uplot").Options} */
    const options = {
      width: GUTTER + this.scale.width,
      height,
      padding: [6, 0, 6, 0],
      legend: { show: false },
      cursor: { show: false },
      scales: { x: { time: false }, y: { auto: false } },
      axes: [
        axis({ size: 0, splits: () => this.scale.ticks().times, values: () => [] }),
        axis({
          size: GUTTER,
          space: height > 100 ? 34 : 20,
          values: (_, ticks) => ticks.map(format).map(trimmed),
        }),
      ],
      series: [{}, ...envelope, ...series],
      bands,
    };
    return new uPlot(options, [[]], this.#plotHost);
  }

  /** Each curve's level in the pixel around a time. @param {number} time */
  readingsAt(time) {
    const { run, secondsPerPixel } = this.scale;
    const pixel = {
      from: Math.max(time - secondsPerPixel / 2, 0),
      to: Math.min(time + secondsPerPixel / 2, run.duration),
    };
    const inGap = this.plan.readings && this.plan.stacked && Number.isNaN(run.power.mean(pixel));
    return this.#shown.map((series) => {
      const value = this.plan.format(inGap ? NaN : series.total.mean(pixel));
      return { series, name: series.name, colour: series.colour || "var(--ink)", value };
    });
  }

  /** Writes the levels at the reference line into the legend. */
  showReference() {
    const { reference } = this.scale.run;
    if (Number.isNaN(reference)) return;
    for (const { series, value } of this.readingsAt(reference))
      this.#values.get(series)?.replaceChildren(value);
  }
}
