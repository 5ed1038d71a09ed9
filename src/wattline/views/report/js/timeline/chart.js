import { evenEdges, greatest, once } from "../model/numbers.js";
import { themed } from "../ui/colours.js";
import { el, fill, swatch } from "../ui/dom.js";
import { trimmed } from "../ui/format.js";
import { axis, withGaps } from "../ui/plot.js";
import { GUTTER } from "./scale.js";

/** @import { Range } from "../model/numbers.js" */
/** @import { TimeScale } from "./scale.js" */
/** @import { Plan, Series } from "./series.js" */

/** One row of curves. Each pixel shows the mean over its time, however far the zoom. */
export class Chart {
  element = el("div", { class: "chart" });
  #plotHost = el("div");
  #basis = el("span", { class: "basis" });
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
    this.#discardPlot();
    this.#values = new Map(plan.series.map((series) => [series, el("b")]));
    const keys = plan.series.map((series) => {
      const click = () => {
        series.hidden = !series.hidden;
        key.ariaPressed = `${!series.hidden}`;
        this.#discardPlot();
        this.draw();
        this.showLevels();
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
      el("div", { class: "legend" }, el("h3", {}, plan.title), keys, this.#basis),
      this.#plotHost,
    );
  }

  #discardPlot() {
    this.#plot?.destroy();
    this.#plot = undefined;
  }

  get #shown() {
    return this.plan.series.filter(({ hidden }) => !hidden);
  }

  draw() {
    const { run, width } = this.scale;
    const { height, stacked, readings } = this.plan;
    const edges = evenEdges(run.view, width);
    const below = new Float64Array(width);
    const whole = once(() => run.power.levels(edges));
    const levels = this.#shown.map(({ total, colour }) => {
      const values = total === run.power ? whole() : total.levels(edges);
      if (!stacked || !colour) return values;
      const unseen = readings && whole();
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
      const fill = stacked || shown.length === 1 ? `${colour}99` : undefined;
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
          values: (_, ticks) => ticks.map((tick) => trimmed(format(tick)).replace(" CPUs", "")),
        }),
      ],
      series: [{}, ...envelope, ...series],
      bands,
    };
    return new uPlot(options, [[]], this.#plotHost);
  }

  /** Each curve's mean level. @param {Range} range */
  readings(range) {
    const { readings, stacked, format } = this.plan;
    const inGap = readings && stacked && Number.isNaN(this.scale.run.power.mean(range));
    return this.#shown.map((series) => {
      const value = format(inGap ? NaN : series.total.mean(range));
      return { series, name: series.name, colour: series.colour || "var(--ink)", value };
    });
  }

  /** Writes into the legend the levels at the reference line, or else their means over the view. */
  showLevels() {
    const { reference, view } = this.scale.run;
    const placed = !Number.isNaN(reference);
    this.#basis.textContent = placed ? "at the line" : "mean in view";
    for (const { series, value } of this.readings(placed ? this.scale.pixelAt(reference) : view)) {
      this.#values.get(series)?.replaceChildren(value);
    }
  }
}
