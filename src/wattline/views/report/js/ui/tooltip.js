import { clamp } from "../model/numbers.js";
import { el, fill, swatch } from "./dom.js";

/** @typedef {{name: string, value?: string, colour?: string}} Reading */

const GAP = 16;
const tip = el("div", { class: "tooltip", role: "tooltip", hidden: true });
document.body.append(tip);
addEventListener("scroll", hideTip, true);

/** @param {MouseEvent} pointer @param {string} title @param {Reading[]} readings */
export function showTip({ clientX, clientY }, title, readings) {
  const lines = readings.map(({ name, value, colour }) =>
    el("div", {}, colour && swatch(colour), el("span", {}, name), el("b", {}, value)),
  );
  fill(tip, el("strong", {}, title), lines);
  tip.hidden = false;
  const { offsetWidth: width, offsetHeight: height } = tip;
  const x = clientX + 2 * GAP + width < innerWidth ? clientX + GAP : clientX - GAP - width;
  tip.style.translate = `${Math.max(x, 0)}px ${clamp(clientY + GAP, 0, innerHeight - height - 4)}px`;
}

export function hideTip() {
  tip.hidden = true;
}
