import { moment } from "../ui/format.js";

/** @import { Run } from "../model/run.js" */

const LONG_STEPS_S = [1, 2, 5, 10, 15, 30, 60, 120, 300, 600, 900, 1800, 3600, 7200, 21600, 86400];
const TICK_ROOM = 110;

/** The room for names and axes, left of every row. */
export const GUTTER = 120;

/** Between times and places across the timeline. */
export class TimeScale {
  absolute = false;
  /** Of the part right of the gutter. */
  width = 1;

  /** @param {Run} run */
  constructor(run) {
    this.run = run;
  }

  get secondsPerPixel() {
    return (this.run.view.to - this.run.view.from) / this.width;
  }

  /** @param {number} time */
  x(time) {
    return GUTTER + (time - this.run.view.from) / this.secondsPerPixel;
  }

  /** @param {number} x */
  time(x) {
    return this.run.view.from + (x - GUTTER) * this.secondsPerPixel;
  }

  /** The time that one pixel covers. @param {number} time */
  pixelAt(time) {
    const half = this.secondsPerPixel / 2;
    return { from: Math.max(time - half, 0), to: Math.min(time + half, this.run.duration) };
  }

  /** @param {number} time */
  text(time, step = this.secondsPerPixel) {
    return moment(time, step, this.absolute ? this.run.data.start_unix_s : null);
  }

  /** Round times, on whichever clock is shown. */
  ticks() {
    const least = this.secondsPerPixel * TICK_ROOM;
    const decade = 10 ** Math.floor(Math.log10(least));
    const decimal = [1, 2, 5, 10].map((multiple) => multiple * decade);
    const steps = this.absolute && least > 1 ? [...LONG_STEPS_S, ...decimal] : decimal;
    const step = steps.find((one) => one >= least) ?? least;
    const phase = this.absolute ? (this.run.data.start_unix_s ?? 0) % step : 0;
    const times = [];
    const { from, to } = this.run.view;
    for (let n = Math.ceil((from + phase) / step); n * step - phase <= to; n++)
      times.push(n * step - phase);
    return { times, step };
  }
}
