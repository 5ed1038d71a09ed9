import { evenEdges, greatest } from "../model/numbers.js";
import { blank, caption } from "../ui/canvas.js";
import { themed } from "../ui/colours.js";
import { drag, el } from "../ui/dom.js";
import { GUTTER } from "./scale.js";

/** @import { TimeScale } from "./scale.js" */

const RULER_HEIGHT = 24;
const OVERVIEW_HEIGHT = 30;

export class Ruler {
  element = el("canvas", { class: "ruler" });

  /** @param {TimeScale} scale */
  constructor(scale) {
    this.scale = scale;
  }

  draw() {
    const { scale } = this;
    const pen = blank(this.element, RULER_HEIGHT);
    const { times, step } = scale.ticks();
    pen.fillStyle = themed("line");
    pen.fillRect(GUTTER, RULER_HEIGHT - 1, scale.width, 1);
    pen.fillStyle = themed("muted");
    for (const time of times) {
      const [x, text] = [Math.round(scale.x(time)), scale.text(time, step)];
      pen.fillRect(x, RULER_HEIGHT - 7, 1, 7);
      if (x + pen.measureText(text).width + 4 < GUTTER + scale.width)
        pen.fillText(text, x + 4, RULER_HEIGHT / 2);
    }
    const began = scale.run.data.start_unix_s;
    if (scale.absolute && began !== null) {
      const day = new Date((began + scale.run.view.from) * 1000).toLocaleDateString("en-GB", {
        dateStyle: "medium",
      });
      caption(pen, day, 0, RULER_HEIGHT / 2, GUTTER - 8);
    }
  }
}

/** The whole run's power, with the part in view as a window to drag. */
export class Overview {
  #canvas = el("canvas");
  #window = el("div", { class: "window" });
  element = el("div", { class: "overview", title: "Drag to pan" }, this.#canvas, this.#window);

  /** @param {TimeScale} scale */
  constructor(scale) {
    this.scale = scale;
    const { run } = scale;
    /** @param {MouseEvent} event */
    const timeAt = (event) =>
      ((event.clientX - this.element.getBoundingClientRect().x) / scale.width) * run.duration;
    this.element.addEventListener("pointerdown", (down) => {
      const { from, to } = run.view;
      const grip = down.target === this.#window ? timeAt(down) - from : (to - from) / 2;
      /** @param {PointerEvent} event */
      const move = (event) => run.pan(timeAt(event) - grip - run.view.from);
      move(down);
      drag(this.element, down, move);
    });
  }

  draw() {
    const { run, width } = this.scale;
    const pen = blank(this.#canvas, OVERVIEW_HEIGHT);
    const levels = run.power.levels(evenEdges(run.whole.range, width));
    const scale = (OVERVIEW_HEIGHT - 3) / greatest(levels);
    pen.fillStyle = themed("overview");
    levels.forEach((level, x) => pen.fillRect(x, OVERVIEW_HEIGHT, 1, -level * scale));
  }

  showView() {
    const { view, duration } = this.scale.run;
    this.#window.style.left = `${(100 * view.from) / duration}%`;
    this.#window.style.width = `${(100 * (view.to - view.from)) / duration}%`;
  }
}
