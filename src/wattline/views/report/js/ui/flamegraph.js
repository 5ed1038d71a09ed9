import { sum } from "../model/numbers.js";
import { blank, block, caption, keepDrawn } from "./canvas.js";
import { NEUTRAL, themed } from "./colours.js";
import { button, el, fill, onKeys, searchBox } from "./dom.js";
import { percent } from "./format.js";
import { saveButton } from "./image.js";
import { hideTip, showTip } from "./tooltip.js";

/** @import { Tree } from "../model/tree.js" */
/** @import { Reading } from "./tooltip.js" */
/**
 * What a flame graph shows. Node -1 is the whole.
 * @typedef {object} Flames
 * @property {Tree} tree
 * @property {string[]} names by label
 * @property {() => Float64Array} widths of each node, with its descendants
 * @property {(node: number) => {fill: string, ink: string}} colour
 * @property {(node: number) => string} figure written beside the name
 * @property {(node: number) => Reading[]} readings
 * @property {() => string} title of a saved image
 * @property {(node: number, reveal: boolean) => void} [open] shows a node's source
 */
/** @typedef {{node: number, x: number, width: number, row: number}} Box */

const ROW = 22;
const MOST_ROWS = 300;
const CALLERS_SHOWN = 4;
const MOST_ROWS_SHOWN = 22;
const LEGIBLE = 24;
const THINNEST = 0.7;

/** Callers above callees, each as wide as its amount. */
export class FlameGraph {
  #canvas = el("canvas", {
    tabindex: 0,
    role: "application",
    "aria-label": "Flame graph. Arrow keys move, Enter zooms, Escape zooms out.",
  });
  #frame = el("div", {}, this.#canvas);
  #rowsShown = 4;
  #found = el("output");
  #detail = el("div", { class: "detail", "aria-live": "polite" });
  /** @type {Box[]} */
  #boxes = [];
  #root = -1;
  #focus = -1;
  /** @type {Uint8Array | null} by label */
  #matches = null;

  /** @param {HTMLElement} host @param {Flames} flames @param {HTMLElement[]} controls @param {HTMLElement} key */
  constructor(host, flames, controls, key) {
    this.flames = flames;
    const canvas = this.#canvas;
    const figure = el("figure", { class: "flames" }, key, this.#frame);
    const search = searchBox("Search functions", (text) => {
      const has = (/** @type {string} */ name) => Number(name.toLowerCase().includes(text));
      this.#matches = text ? Uint8Array.from(flames.names, has) : null;
      this.draw();
    });
    const ending = el(
      "span",
      { class: "push" },
      controls,
      button("Reset zoom", () => this.#zoom(-1)),
      saveButton(figure, "flame-graph", flames.title),
    );
    host.append(el("div", { class: "toolbar" }, search, this.#found, ending), figure, this.#detail);

    canvas.addEventListener("pointermove", (event) => {
      const box = this.#boxAt(event);
      canvas.style.cursor = box ? "pointer" : "";
      if (box) showTip(event, this.#name(box.node), flames.readings(box.node));
      else hideTip();
    });
    canvas.addEventListener("pointerleave", hideTip);
    canvas.addEventListener("click", (event) => {
      const box = this.#boxAt(event);
      if (box) this.#zoom(box.node);
    });
    onKeys(canvas, {
      ArrowLeft: () => this.#step((box, at) => box.row === at.row && box.x < at.x, -1),
      ArrowRight: () => this.#step((box, at) => box.row === at.row && box.x > at.x, 0),
      ArrowUp: () => this.#step((box, at) => box.row < at.row && box.x <= at.x, -1),
      ArrowDown: () =>
        this.#step((box, at) => box.node >= 0 && flames.tree.parent[box.node] === at.node, 0),
      Enter: () => this.#zoom(this.#focus),
      Escape: () => this.#zoom(-1),
      s: () => this.#focus >= 0 && flames.open?.(this.#focus, true),
      "/": () => search.focus(),
    });
    keepDrawn(host, () => this.draw());
  }

  draw() {
    const { tree, colour, figure } = this.flames;
    const widths = this.flames.widths();
    const whole = sum(tree.children(-1).map((node) => widths[node]));
    if (!(widths[this.#root] > 0)) this.#root = -1;
    this.#boxes = this.#layOut(widths, whole);
    if (!this.#boxes.some(({ node }) => node === this.#focus)) this.#focus = this.#root;
    const rows = 1 + (this.#boxes.at(-1)?.row ?? 0);
    const pen = blank(this.#canvas, rows * ROW);
    // Slivers below the last legible row are left to scroll to. The frame never shrinks, or the
    // page would jump with every selection.
    const legible = this.#boxes.findLast(({ width }) => width > LEGIBLE)?.row ?? 0;
    this.#rowsShown = Math.max(this.#rowsShown, Math.min(legible + 2, MOST_ROWS_SHOWN));
    this.#frame.style.height = `${this.#rowsShown * ROW}px`;
    const [ink, faded] = [themed("ink"), themed("line")];
    const [muted, matches] = [themed("muted"), this.#matches];
    for (const { node, x, width, row } of this.#boxes) {
      let shade = node < 0 ? NEUTRAL : colour(node);
      if (matches && !matches[tree.label[node]]) shade = { fill: faded, ink: muted };
      const y = row * ROW;
      block(pen, shade.fill, x, y, width > 2 ? width - 1 : width, ROW - 1);
      if (width > LEGIBLE) {
        const [name, amount] = [this.#name(node), width > 90 ? figure(node) : ""];
        const taken = pen.measureText(amount).width + 12;
        const fits = amount && pen.measureText(name).width + taken + 12 < width;
        pen.fillStyle = shade.ink;
        caption(pen, name, x + 6, y + ROW / 2, width - 10);
        if (fits) caption(pen, amount, x + width - taken + 5, y + ROW / 2, taken + 18);
      }
      if (node === this.#focus && node >= 0) {
        Object.assign(pen, { strokeStyle: ink, lineWidth: 2 });
        pen.strokeRect(x + 1, y + 1, Math.max(width - 3, 1), ROW - 3);
      }
    }
    this.#found.value = matches
      ? `Matches: ${percent(this.#matched(widths, matches) / whole) || "0%"}`
      : "";
    this.#describe(whole);
  }

  /** Row by row, and left to right. @param {Float64Array} widths @param {number} whole */
  #layOut(widths, whole) {
    const { tree } = this.flames;
    const width = this.#canvas.clientWidth;
    const callers = [-1, ...tree.path(this.#root).slice(-CALLERS_SHOWN)];
    const boxes = callers.map((node, row) => ({ node, x: 0, width, row }));
    const scale = width / (this.#root < 0 ? whole : widths[this.#root]);
    for (let i = boxes.length - 1; i < boxes.length && boxes[i].row < MOST_ROWS; i++) {
      let { x } = boxes[i];
      const children = tree
        .children(boxes[i].node)
        .filter((node) => widths[node] * scale >= THINNEST);
      for (const node of children.sort((a, b) => widths[b] - widths[a])) {
        boxes.push({ node, x, width: widths[node] * scale, row: boxes[i].row + 1 });
        x += widths[node] * scale;
      }
    }
    return boxes;
  }

  /** What the matches and their callees amount to, each counted once. @param {Float64Array} widths @param {Uint8Array} matches */
  #matched(widths, matches) {
    const { parent, label } = this.flames.tree;
    const covered = new Uint8Array(parent.length);
    let total = 0;
    for (let node = 0; node < parent.length; node++) {
      const inherited = parent[node] >= 0 && covered[parent[node]];
      covered[node] = inherited || matches[label[node]];
      if (covered[node] && !inherited) total += widths[node];
    }
    return total;
  }

  /** @param {number} whole */
  #describe(whole) {
    const { readings, open } = this.flames;
    const node = this.#focus;
    if (node < 0) {
      const hint = `Click a function to zoom in${open ? " and to see its lines" : ""}.`;
      return fill(
        this.#detail,
        el("span", {}, whole > 0 ? hint : "No energy was put down to the program in this range."),
      );
    }
    fill(
      this.#detail,
      el("strong", {}, this.#name(node)),
      readings(node).map(({ name, value }) => el("span", {}, name, " ", el("b", {}, value))),
      open && button("Go to source", () => open(node, true)),
    );
  }

  /** @param {number} node */
  #name(node) {
    return node < 0 ? "all" : this.flames.names[this.flames.tree.label[node]];
  }

  /** @param {MouseEvent} event */
  #boxAt({ offsetX, offsetY }) {
    const row = Math.floor(offsetY / ROW);
    return this.#boxes.find(
      (box) => box.row === row && offsetX >= box.x && offsetX < box.x + box.width,
    );
  }

  /** @param {number} node */
  #zoom(node) {
    this.#root = this.#focus = node;
    this.draw();
    this.#frame.scrollTo(0, 0);
    if (node >= 0) this.flames.open?.(node, false);
  }

  /** @param {(box: Box, at: Box) => boolean} candidate @param {number} which the first, or the last */
  #step(candidate, which) {
    const at = this.#boxes.find(({ node }) => node === this.#focus);
    const next = at && this.#boxes.filter((box) => candidate(box, at)).at(which);
    if (!next) return;
    this.#focus = next.node;
    this.draw();
    this.#frame.scrollTo(0, (next.row + 2 - this.#rowsShown) * ROW);
  }
}
