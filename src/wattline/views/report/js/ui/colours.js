import { clamp } from "../model/numbers.js";
import { el } from "./dom.js";

// Okabe and Ito's colours, which readers with any common colour blindness can tell apart.
const SERIES = ["#2b86c5", "#e69f00", "#009e73", "#cc79a7", "#56b4e9", "#d55e00", "#c9bd2c"];
const TINTS = ["#f5c869", "#93c9ee", "#7fd3b9", "#e6b3d0", "#f0a87c", "#e9e385"];
// Darker at every step, so that the order survives colour blindness and a grey print.
const HEAT = ["#fdeeb3", "#fcc765", "#f6923e", "#df5341", "#a3235a"];
const CHANGE = ["#1f66ac", "#8cbfe0", "#e6e6e3", "#f7b267", "#b8500a"];
const SHADES = 64;

export const NEUTRAL = { fill: "#c5cad3", ink: "#16181d" };

/** @param {number} index */
export function seriesColour(index) {
  return SERIES[index % SERIES.length];
}

/** A light colour for each of the first few kinds, and grey for the rest. @param {number} index */
export function tint(index) {
  return TINTS[index] ? { ...NEUTRAL, fill: TINTS[index] } : NEUTRAL;
}

/** A colour of the current theme. @param {string} name */
export function themed(name) {
  return getComputedStyle(document.documentElement).getPropertyValue(`--${name}`);
}

/** @param {string[]} stops */
function ramp(stops) {
  const channels = stops.map((stop) => [1, 3, 5].map((i) => parseInt(stop.slice(i, i + 2), 16)));
  const shades = Array.from({ length: SHADES + 1 }, (_, shade) => {
    const position = (shade / SHADES) * (stops.length - 1);
    const below = Math.min(Math.floor(position), stops.length - 2);
    const [r, g, b] = channels[below].map((low, i) => {
      return Math.round(low + (channels[below + 1][i] - low) * (position - below));
    });
    const isLight = 0.299 * r + 0.587 * g + 0.114 * b > 125;
    return { fill: `rgb(${r},${g},${b})`, ink: isLight ? NEUTRAL.ink : "#ffffff" };
  });
  return {
    /** @param {number} position from 0 to 1; unknown is grey */
    at: (position) =>
      Number.isFinite(position) ? shades[Math.round(clamp(position, 0, 1) * SHADES)] : NEUTRAL,
    /** @param {string} low @param {string} high */
    key: (low, high) => {
      const steps = shades.filter((_, shade) => shade % 4 === 0);
      const bar = steps.map(({ fill }) => el("i", { style: { background: fill } }));
      return el("span", { class: "ramp" }, low, el("span", {}, bar), high);
    },
  };
}

export const heat = ramp(HEAT);
export const change = ramp(CHANGE);
