import { clamp, evenEdges, greatest } from "../model/numbers.js";
import { blank, block, caption } from "../ui/canvas.js";
import { heat, seriesColour, themed } from "../ui/colours.js";
import { button, el } from "../ui/dom.js";
import { count, duration, joules, place, watts } from "../ui/format.js";
import { GUTTER } from "./scale.js";

/** @import { Page } from "../main.js" */
/** @import { Machine } from "../model/run.js" */
/** @import { Reading } from "../ui/tooltip.js" */
/** @import { TimeScale } from "./scale.js" */
/** @typedef {{machine: Machine, track: number, title: string, kind: "regions" | "cpu" | "gpu"}} Lane */

const ROW = 20;
const FIRST_THREADS = 6;
const MOST_LANES = 400;
const DEEPEST_REGION = 8;

/** For each thread, its regions as blocks and then its work: taller when busier, darker when hungrier. */
export class Lanes {
  #canvas = el("canvas");
  /** @type {Lane[]} */
  #lanes;

  /** @param {TimeScale} scale @param {Page} page */
  constructor(scale, page) {
    this.scale = scale;
    this.page = page;
    const { run } = scale;
    // A meter's log alone has regions at most: its one thread only stands in for the machine.
    /** @param {Lane} lane */
    const isReal = ({ kind }) => kind === "regions" || run.data.summary.active_j !== null;
    const used = run.whole.of("joules");
    const threads = run.machines
      .flatMap((machine, m) =>
        lanesByThread(machine, run.machines.length > 1).map((lanes, thread) => {
          return {
            lanes: lanes.filter(isReal),
            joules: used.onTrack(m, 2 * thread) + used.onTrack(m, 2 * thread + 1),
          };
        }),
      )
      .filter(({ lanes }) => lanes.length)
      .sort((a, b) => b.joules - a.joules)
      .map(({ lanes }) => lanes);
    /** @param {Lane[]} lanes */
    const marked = (lanes) => lanes[0].kind === "regions";
    const withRegions = threads.filter(marked).slice(0, 2);
    this.#lanes = threads
      .filter((lanes, i) => i < FIRST_THREADS || withRegions.includes(lanes))
      .flat();
    const all = threads.flat();
    const more = button(
      all.length > MOST_LANES
        ? `Show the costliest ${MOST_LANES} of ${count(all.length)} lanes`
        : `Show all ${threads.length} threads`,
      () => {
        this.#lanes = all.slice(0, MOST_LANES);
        more.remove();
        this.draw();
      },
    );
    const { low, high } = page.wattsScale();
    const title = el("h3", {}, withRegions.length ? "Regions and threads" : "Threads");
    const legend = el(
      "div",
      { class: "legend" },
      title,
      high > 0 && heat.key(watts(low), `${watts(high)} per busy CPU`),
      all.length > this.#lanes.length && more,
    );
    this.element = el("div", { class: "lanes", hidden: !all.length }, legend, this.#canvas);
  }

  draw() {
    const pen = blank(this.#canvas, this.#lanes.length * ROW);
    const [muted, grid, line] = ["muted", "grid", "line"].map(themed);
    this.#lanes.forEach((lane, row) => {
      const opensThread = lane.title !== this.#lanes[row - 1]?.title;
      pen.fillStyle = line;
      if (opensThread && row) pen.fillRect(0, -1, GUTTER + this.scale.width, 1);
      pen.fillStyle = muted;
      if (opensThread) caption(pen, lane.title, 0, ROW / 2, GUTTER - 8);
      else if (lane.kind === "gpu") caption(pen, "on a GPU", 12, ROW / 2, GUTTER);
      if (lane.kind === "regions") this.#drawRegions(pen, lane);
      else {
        block(pen, grid, GUTTER, 1, this.scale.width, ROW - 3);
        this.#drawWork(pen, lane);
      }
      pen.translate(0, ROW);
    });
  }

  /** @param {CanvasRenderingContext2D} pen @param {Lane} lane */
  #drawRegions(pen, { machine: { spans }, track }) {
    const { scale } = this;
    const [first, beyond] = spans.within(track, scale.run.view);
    const { start, end, label } = spans;
    const pixel = scale.secondsPerPixel;
    for (let i = first, drawnTo = 0; i < beyond; i++) {
      const left = Math.max(scale.x(start[i]), GUTTER);
      // Calls too brief to tell apart make one block.
      while (
        i + 1 < beyond &&
        label[i + 1] === label[i] &&
        Math.abs(end[i + 1] - end[i]) < 2 * pixel
      )
        i++;
      const right = Math.min(scale.x(end[i]), GUTTER + scale.width);
      if (right <= drawnTo) continue;
      const width = Math.max(right - left - 1, 1);
      drawnTo = left + width;
      block(pen, `${seriesColour(label[i])}${width > 3 ? "70" : "b0"}`, left, 1, width, ROW - 2);
      if (width < 26) continue;
      pen.fillStyle = themed("ink");
      caption(pen, scale.run.data.regions[label[i]], left + 5, ROW / 2, width - 8);
    }
  }

  /** @param {CanvasRenderingContext2D} pen @param {Lane} lane */
  #drawWork(pen, lane) {
    const { run, secondsPerPixel, width } = this.scale;
    const { energy, cpu, stack } = this.#byPixel(lane);
    const { position } = this.page.wattsScale();
    const { costs, power } = lane.machine;
    const levels = costs.amounts.unseen_s ? power.levels(evenEdges(run.view, width)) : [];
    /** Grey in a sensor's gap. @param {number} x */
    const shade = (x) => heat.at(Number.isNaN(levels[x]) ? NaN : position(energy[x] / cpu[x]));
    const busy = lane.kind === "gpu" ? energy : cpu;
    const full = lane.kind === "gpu" ? greatest(energy) : secondsPerPixel;
    for (let x = 0; x < width; x++) {
      if (busy[x] <= (lane.kind === "gpu" ? 0.005 * full : 0)) continue;
      const height = clamp(busy[x] / full, 0.12, 1) * (ROW - 3);
      pen.fillStyle = lane.kind === "gpu" ? seriesColour(2) : shade(x).fill;
      pen.fillRect(GUTTER + x, ROW - 2 - height, 1, height);
    }
    if (!run.data.has_stacks || lane.kind === "gpu") return;
    // Names go on stretches of pixels in which the same function did most, and kept the CPU busy.
    /** @param {number} x */
    const functionAt = (x) =>
      cpu[x] > 0.6 * full ? run.functionOfLine(run.stacks.label[stack[x]]) : null;
    for (let x = 1, left = 0; x <= width; x++) {
      if (x < width && functionAt(x) === functionAt(left)) continue;
      const name = functionAt(left)?.name;
      if (name && x - left > 44) {
        const middle = Math.min(left + 20, x - 1);
        pen.fillStyle = shade(middle).ink;
        caption(pen, name, GUTTER + left + 4, ROW / 2 - 1, x - left - 8);
      }
      left = x;
    }
  }

  /** A lane's joules and CPU time in each pixel, and the stack of its longest stretch there. @param {Lane} lane */
  #byPixel({ machine: { costs }, track }) {
    const { run, width, secondsPerPixel } = this.scale;
    const [energy, cpu, longest] = [0, 1, 2].map(() => new Float64Array(width));
    const stack = new Int32Array(width);
    const [eachJ, eachS] = [costs.amounts.joules.each, costs.amounts.cpu_s.each];
    const { start, end, label } = costs;
    const { from } = run.view;
    const pixelsPerSecond = 1 / secondsPerPixel;
    const [first, beyond] = costs.within(track, run.view);
    const weight = costs.weightOf("joules");
    const weights = new Float64Array(width);
    weight?.addSteps(evenEdges(run.view, width), weights);
    for (let i = first; i < beyond; i++) {
      const left = (start[i] - from) * pixelsPerSecond;
      const right = (end[i] - from) * pixelsPerSecond + 1e-6;
      const whole = right - left > 2 && weight?.amount({ from: start[i], to: end[i] });
      for (let x = left > 0 ? left | 0 : 0; x < right && x < width; x++) {
        const inside = (right < x + 1 ? right : x + 1) - (left > x ? left : x);
        const share = inside / (right - left);
        energy[x] += eachJ[i] * (whole ? (weights[x] * inside) / whole : share);
        cpu[x] += eachS[i] * share;
        if (inside > longest[x]) {
          longest[x] = inside;
          stack[x] = label[i];
        }
      }
    }
    return { energy, cpu, stack };
  }

  /**
   * What is under the pointer, and what a click on it does.
   * @param {MouseEvent} event @param {number} time
   * @returns {{readings: Reading[], pick: () => void} | undefined}
   */
  at(event, time) {
    const { run, secondsPerPixel } = this.scale;
    const lane =
      this.#lanes[Math.floor((event.clientY - this.#canvas.getBoundingClientRect().top) / ROW)];
    if (!lane) return undefined;
    const stretches = lane.kind === "regions" ? lane.machine.spans : lane.machine.costs;
    const { start, end, label, amounts } = stretches;
    const [first, beyond] = stretches.within(lane.track, {
      from: time - secondsPerPixel,
      to: time,
    });
    let i = beyond - 1;
    while (i >= first && end[i] < time - secondsPerPixel) i--;
    if (i < first) return undefined;
    if (lane.kind === "regions") {
      const calls = Math.round(amounts.calls.each[i]);
      const energy = amounts.active_j.each[i] + amounts.idle_j.each[i];
      const readings = [
        {
          name: run.data.regions[label[i]],
          colour: seriesColour(label[i]),
          value: joules(run.ifSeen(energy, amounts.duration_s.each[i], amounts.unseen_s?.each[i])),
        },
        {
          name: calls > 1 ? `${count(calls)} calls in` : "Lasted",
          value: duration(end[i] - start[i]),
        },
      ];
      return { readings, pick: () => run.select(start[i], end[i]) };
    }
    const line = run.stacks.label[label[i]];
    const code = run.functionOfLine(line);
    const readings = [{ name: lane.title, value: run.data.has_stacks ? code.name : "running" }];
    if (code.file)
      readings.push({ name: "At", value: place(code, run.data.code.line_number[line]) });
    return { readings, pick: () => run.showLine(line, false) };
  }
}

/** @param {Machine} machine @param {boolean} namesNode @returns {Lane[][]} */
function lanesByThread(machine, namesNode) {
  const { processes, threads, spans, name: node } = machine.data;
  /** @type {number[][]} */
  const regionTracks = threads.map(() => []);
  spans.depth.forEach((depth, track) => {
    if (depth >= 0 && depth < DEEPEST_REGION) regionTracks[spans.thread[track]].push(track);
  });
  return threads.map(({ name, tid, process }, thread) => {
    const { rank } = processes[process];
    const title = [rank !== null && `rank ${rank}`, namesNode && node, name, tid]
      .filter(Boolean)
      .join(" ");
    /** @param {Lane["kind"]} kind @param {number} track */
    const lane = (kind, track) => ({ machine, track, title, kind });
    const work = [lane("cpu", 2 * thread), lane("gpu", 2 * thread + 1)];
    return [
      ...regionTracks[thread].map((track) => lane("regions", track)),
      ...work.filter(({ track }) => machine.costs.has(track)),
    ];
  });
}
