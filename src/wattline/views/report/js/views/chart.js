import { keepDrawn } from "../ui/canvas.js";
import { seriesColour } from "../ui/colours.js";
import { el, swatch } from "../ui/dom.js";
import { quantity, trimmed } from "../ui/format.js";
import { saveButton } from "../ui/image.js";
import { axis } from "../ui/plot.js";

/**
 * @typedef {object} ChartData
 * @property {{title: string, unit: string, values: number[]}} x in rising order
 * @property {{title: string, unit: string}} y
 * @property {{name: string, values: (number | null)[], line?: boolean}[]} series
 */

const HEIGHT = 300;

/** Any series, as points with or without a line. @param {HTMLElement} host @param {{data: ChartData}} context */
export function mount(host, { data: { x, y, series } }) {
  const keys = series.map(({ name }, i) => el("span", {}, swatch(seriesColour(i)), name));
  const figure = el("figure", {}, el("figcaption", { class: "legend" }, keys));
  const save = saveButton(figure, "chart", () => `${y.title} against ${x.title}`);
  host.append(el("div", { class: "toolbar" }, el("span", { class: "push" }, save)), figure);
  const axes = [x, y].map(({ title, unit }, i) =>
    axis({
      label: title,
      size: i ? 64 : 30,
      values: (_, ticks) => ticks.map((tick) => trimmed(quantity(tick, unit))),
    }),
  );
  const lines = series.map(({ line = true }, i) => {
    const stroke = seriesColour(i);
    return { stroke, width: line ? 2 : 0, points: { show: true, size: 7, fill: stroke } };
  });
  const options = {
    width: 1,
    height: HEIGHT,
    axes,
    series: [{}, ...lines],
    scales: { x: { time: false } },
    legend: { show: false },
    cursor: { show: false },
  };
  const plot = new uPlot(options, [x.values, ...series.map(({ values }) => values)], figure);
  keepDrawn(host, () => plot.setSize({ width: host.clientWidth, height: HEIGHT }));
}
