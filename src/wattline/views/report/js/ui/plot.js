import { FONT } from "./canvas.js";
import { themed } from "./colours.js";

/** An axis in the page's style. @param {import("uplot").Axis} settings @returns {import("uplot").Axis} */
export function axis(settings) {
  return {
    font: FONT,
    labelFont: FONT,
    stroke: () => themed("muted"),
    grid: { stroke: () => themed("grid"), width: 1 },
    ticks: { show: false },
    ...settings,
  };
}

/** uPlot's way to say that a value is unknown. @param {ArrayLike<number>} values */
export function withGaps(values) {
  return Array.from(values, (value) => (Number.isNaN(value) ? null : value));
}
