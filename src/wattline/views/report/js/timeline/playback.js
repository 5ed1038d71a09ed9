import { button, choice, el } from "../ui/dom.js";

/** @import { Run } from "../model/run.js" */

const SPEEDS = [0.01, 0.1, 0.25, 1, 4, 10, 100, 1000];
const LONGEST_PLAY_S = 60;
const FOLLOWED_AT = 0.7; // of the view's width

/** Moves the reference line through the selection, or else through the run. */
export class Playback {
  #button = button("Play", () => this.toggle());
  #follow = el("input", { type: "checkbox", checked: true });
  #frame = 0;

  /** @param {Run} run */
  constructor(run) {
    this.run = run;
    this.speed =
      SPEEDS.find((speed) => speed >= 1 && run.duration / speed <= LONGEST_PLAY_S) ?? 1000;
    const speeds = Object.fromEntries(SPEEDS.map((speed) => [`${speed}×`, `${speed}×`]));
    this.#button.className = "primary";
    this.controls = [
      this.#button,
      choice("Speed", speeds, (speed) => (this.speed = parseFloat(speed)), `${this.speed}×`),
      el("label", { class: "choice" }, this.#follow, "Follow"),
    ];
  }

  toggle() {
    if (this.#frame) return this.#stop();
    const { run } = this;
    const { from, to } = run.figures.range;
    if (!(run.reference >= from && run.reference < to)) run.refer(from);
    this.#button.textContent = "Pause";
    let before = performance.now();
    const advance = () => {
      const now = performance.now();
      const end = run.figures.range.to;
      run.refer(Math.min(run.reference + ((now - before) / 1000) * this.speed, end));
      before = now;
      if (this.#follow.checked) this.#keepInView();
      if (run.reference < end) this.#frame = requestAnimationFrame(advance);
      else this.#stop();
    };
    this.#frame = requestAnimationFrame(advance);
  }

  #keepInView() {
    const { view, reference, duration } = this.run;
    const ahead = reference - (view.from + FOLLOWED_AT * (view.to - view.from));
    if (reference < view.from || (ahead > 0 && view.to < duration)) this.run.pan(ahead);
  }

  #stop() {
    cancelAnimationFrame(this.#frame);
    this.#frame = 0;
    this.#button.textContent = "Play";
  }
}
