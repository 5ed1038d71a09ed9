import { repaint } from "./canvas.js";
import { button, el, fill } from "./dom.js";
import { interval } from "./format.js";

/** @import { Run } from "../model/run.js" */

const KEYS = {
  Timeline: [
    ["← →", "Move the reference line; with Shift, select"],
    ["+ − or W S", "Zoom in and out"],
    ["A D", "Pan"],
    ["Enter, 0", "Zoom to the selection, or to the whole run"],
    ["Space", "Play or pause"],
    ["Esc", "Clear the selection"],
  ],
  "Flame graph": [
    ["← → ↑ ↓", "Move between functions"],
    ["Enter, Esc", "Zoom in and out"],
    ["S", "Go to the source"],
    ["/", "Search"],
  ],
};

/** The bar that stays at the top. @param {HTMLElement[]} links @param {Run[]} runs */
export function header(links, runs) {
  const help = helpDialog();
  addEventListener("keydown", ({ key, target }) => {
    if (key === "?" && !(target instanceof HTMLInputElement) && !help.open) help.showModal();
  });
  const actions = [
    themeButton(),
    button("Print", () => print()),
    button("?", () => help.showModal(), "Keys"),
  ];
  return el(
    "header",
    {},
    el("b", { class: "brand" }, "wattline"),
    el("nav", {}, links),
    el("span", { class: "push" }, runs.map(selectionChip), actions),
    help,
  );
}

/** Says, wherever the page is scrolled to, that the figures are for part of a run. @param {Run} run */
function selectionChip(run) {
  const chip = el("button", {
    type: "button",
    class: "chip",
    hidden: true,
    title: "Clear the selection",
    click: () => run.select(),
  });
  run.on("selection", () => {
    chip.hidden = !run.selection;
    fill(chip, `${run.letter} ${interval(run.figures.range)} ×`);
  });
  return chip;
}

function themeButton() {
  const root = document.documentElement;
  const system = matchMedia("(prefers-color-scheme: dark)");
  let dark = system.matches;
  const toggle = button("", () => apply((dark = !dark)));
  /** @param {boolean} inDark */
  function apply(inDark, printing = false) {
    root.dataset.theme = inDark ? "dark" : "light";
    root.classList.toggle("printing", printing);
    toggle.textContent = inDark ? "Light" : "Dark";
    repaint();
  }
  system.addEventListener(
    "change",
    () => root.matches(".printing") || apply((dark = system.matches)),
  );
  // Canvases cannot reflow for paper, so they are drawn again at its width, on white.
  addEventListener("beforeprint", () => apply(false, true));
  addEventListener("afterprint", () => apply(dark));
  apply(dark);
  return toggle;
}

function helpDialog() {
  const lists = Object.entries(KEYS).flatMap(([title, keys]) => [
    el("h3", {}, title),
    el(
      "dl",
      {},
      keys.flatMap(([key, action]) => [el("dt", {}, el("kbd", {}, key)), el("dd", {}, action)]),
    ),
  ]);
  const intro = el("p", {}, "Tab to a chart, or click it, to give it the keyboard.");
  const dialog = el(
    "dialog",
    { "aria-label": "Keys" },
    intro,
    lists,
    button("Close", () => dialog.close()),
  );
  return dialog;
}
