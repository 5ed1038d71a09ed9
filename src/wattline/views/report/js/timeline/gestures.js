import { drag, onKeys } from "../ui/dom.js";
import { GUTTER } from "./scale.js";

/** @import { Playback } from "./playback.js" */
/** @import { TimeScale } from "./scale.js" */

const GRIP = 6; // pixels
const ZOOM_PER_WHEEL_PIXEL = 0.005;
const KEY_STEP = 0.02; // of the view

/**
 * What the pointer does on the timeline.
 * @param {HTMLElement} stage
 * @param {TimeScale} scale
 * @param {(event: MouseEvent, time: number) => void} click
 */
export function listenToPointer(stage, scale, click) {
  const { run } = scale;
  /** @param {MouseEvent} event */
  const xOf = (event) => event.clientX - stage.getBoundingClientRect().x;
  /** @param {MouseEvent} event */
  const timeOf = (event) => scale.time(xOf(event));
  /** @param {MouseEvent} event @param {number | undefined} time */
  const grips = (event, time) => Math.abs(xOf(event) - scale.x(time ?? NaN)) < GRIP;
  /** @param {MouseEvent} event */
  const onRuler = (event) => /** @type {Element} */ (event.target).matches(".ruler, .reference *");
  /** @param {MouseEvent} event */
  const onControl = (event) => /** @type {Element} */ (event.target).closest("button");

  stage.addEventListener("pointerdown", (down) => {
    if (onControl(down) || xOf(down) < GUTTER - GRIP || down.button > 1) return;
    const start = timeOf(down);
    if (down.shiftKey || down.button === 1)
      return drag(stage, down, (event) => run.pan(start - timeOf(event)));
    if (onRuler(down) || grips(down, run.reference)) {
      run.refer(start);
      return drag(stage, down, (event) => run.refer(timeOf(event)));
    }
    const { from, to } = run.selection ?? {};
    const anchor = (grips(down, from) ? to : grips(down, to) ? from : start) ?? start;
    let moved = false;
    /** @param {PointerEvent} event */
    const move = (event) => {
      moved ||= Math.abs(event.clientX - down.clientX) > 3;
      if (moved) run.select(anchor, timeOf(event));
    };
    drag(stage, down, move, (up) => moved || click(up, start));
  });
  stage.addEventListener("pointermove", (event) => {
    const edges = [run.reference, run.selection?.from, run.selection?.to];
    stage.style.cursor =
      onRuler(event) || edges.some((time) => grips(event, time)) ? "ew-resize" : "";
  });
  stage.addEventListener("dblclick", (event) => onControl(event) || run.look(run.whole.range));
  /** A plain wheel is left to scroll the page. @param {WheelEvent} event */
  const wheel = (event) => {
    const pixels = event.deltaMode ? 30 : 1;
    const sideways = Math.abs(event.deltaX) > Math.abs(event.deltaY);
    if (event.ctrlKey || event.metaKey)
      run.zoom(Math.exp(event.deltaY * pixels * ZOOM_PER_WHEEL_PIXEL), timeOf(event));
    else if (sideways || event.shiftKey)
      run.pan((sideways ? event.deltaX : event.deltaY) * pixels * scale.secondsPerPixel);
    else return;
    event.preventDefault();
  };
  stage.addEventListener("wheel", wheel, { passive: false });
}

/** @param {HTMLElement} stage @param {TimeScale} scale @param {Playback} playback */
export function listenToKeys(stage, { run }, playback) {
  const span = () => run.view.to - run.view.from;
  const inView = () => run.reference >= run.view.from && run.reference <= run.view.to;
  /** @param {number} factor */
  const zoom = (factor) => () => run.zoom(factor, inView() ? run.reference : undefined);
  /** @param {number} direction */
  const step = (direction) => (/** @type {KeyboardEvent} */ event) => {
    const before = inView() ? run.reference : run.view.from;
    const { from = before, to = before } = run.selection ?? {};
    run.refer(before + direction * KEY_STEP * span());
    if (!inView()) run.pan(run.reference - before);
    if (event.shiftKey)
      run.select(from === before ? to : to === before ? from : before, run.reference);
  };
  onKeys(stage, {
    ArrowLeft: step(-1),
    ArrowRight: step(1),
    "+": zoom(0.5),
    "=": zoom(0.5),
    "-": zoom(2),
    w: zoom(0.5),
    s: zoom(2),
    a: () => run.pan(-span() / 5),
    d: () => run.pan(span() / 5),
    0: () => run.look(run.whole.range),
    Enter: () => run.look(run.figures.range),
    Escape: () => run.select(),
    " ": () => playback.toggle(),
  });
}
