import { greatest, sum } from "../model/numbers.js";
import { blank, keepDrawn } from "../ui/canvas.js";
import { heat, themed } from "../ui/colours.js";
import { datum, el, fill, notice, originBadge } from "../ui/dom.js";
import { baseName, count, duration, joules, percent } from "../ui/format.js";

/** @import { Token } from "../model/data.js" */
/** @import { Run } from "../model/run.js" */
/**
 * @typedef {object} File
 * @property {string} path
 * @property {number} length in lines
 * @property {Map<number, Token[]>} text of the lines that the recording kept
 * @property {Map<number, number[]>} sampled by line number, the run's lines there (one per function)
 */

const MOST_ROWS = 400;
const STRIP_HEIGHT = 22;

export const followsSelection = true;

/** @param {HTMLElement} host @param {{run: Run}} context */
export function mount(host, { run }) {
  const files = sampledFiles(run);
  if (run.data.has_stacks && files.length) return void new SourceView(host, run, files);
  const reason = run.data.has_stacks
    ? "No sample has a file and line: build with debug information (-g)."
    : "This recording has no stacks, so it has no lines to show.";
  host.append(notice(reason));
}

/** Costliest first. @param {Run} run */
function sampledFiles(run) {
  const kept = new Map(run.data.sources.map((source) => [source.file, source]));
  /** @type {Map<string, File & {joules: number}>} */
  const files = new Map();
  const self = run.whole.of("joules").lineSelf();
  run.data.code.line_number.forEach((number, line) => {
    const path = run.functionOfLine(line).file;
    if (!path || number <= 0) return;
    const source = kept.get(path);
    const file = files.get(path) ?? {
      path,
      length: source?.length ?? 0,
      text: new Map(source?.lines),
      sampled: new Map(),
      joules: 0,
    };
    files.set(path, file);
    file.sampled.set(number, [...(file.sampled.get(number) ?? []), line]);
    file.length = Math.max(file.length, number);
    file.joules += self[line];
  });
  return [...files.values()].sort((a, b) => b.joules - a.joules);
}

class SourceView {
  #picker = el("select", {
    "aria-label": "File",
    change: () => this.#open(this.files[this.#picker.selectedIndex]),
  });
  #total = el("span", { class: "push hint" });
  #remark = el("div");
  #strip = el("canvas", {
    class: "strip",
    role: "img",
    "aria-label": "Energy along the whole file",
  });
  #ends = el("div", { class: "ends hint" });
  #body = el("tbody");
  #scroller = el("div", {
    class: "listing",
    tabindex: 0,
    role: "region",
    "aria-label": "Source lines",
  });
  #marked = 0;
  /** @type {Map<number, HTMLElement[]>} for the figures of each listed line that has any */
  #cells = new Map();

  /** @param {HTMLElement} host @param {Run} run @param {File[]} files */
  constructor(host, run, files) {
    this.run = run;
    this.files = files;
    this.file = files.find(({ text }) => text.size) ?? files[0];
    fill(
      this.#picker,
      files.map(({ path }) => el("option", {}, path)),
    );
    const heads = ["Self", "Inclusive", "CPU time", "Line", ""].map((title) =>
      el("th", { scope: "col" }, title),
    );
    fill(this.#scroller, el("table", {}, el("thead", {}, el("tr", {}, heads)), this.#body));
    host.append(
      el("div", { class: "toolbar" }, this.#picker, this.#total),
      this.#strip,
      this.#ends,
      this.#remark,
      this.#scroller,
    );
    this.#strip.addEventListener("click", ({ offsetX }) => {
      const wanted = (offsetX / this.#strip.clientWidth) * this.file.length + 0.5;
      const nearest = [...this.file.sampled.keys()].reduce((a, b) =>
        Math.abs(b - wanted) < Math.abs(a - wanted) ? b : a,
      );
      this.#open(this.file, nearest);
    });
    run.on("selection", () => this.#draw());
    run.on("place", () => {
      this.#follow(run.place.line);
      if (!run.place.reveal) return;
      host.parentElement?.scrollIntoView({ block: "nearest" });
      this.#scroller.focus({ preventScroll: true });
    });
    this.#open(this.file);
    keepDrawn(host, () => this.#drawStrip());
  }

  /** @param {number} line */
  #follow(line) {
    const code = this.run.functionOfLine(line);
    const number = this.run.data.code.line_number[line];
    const file = this.files.find(({ path }) => path === code?.file);
    if (file && number) return this.#open(file, number);
    this.#body.querySelector("[aria-current]")?.removeAttribute("aria-current");
    fill(this.#remark, notice(`No source line is known for ${code?.name ?? "this"}.`));
  }

  /** @param {File} file @param {number} [number] the line to mark; by default the costliest */
  #open(file, number) {
    this.file = file;
    this.#picker.selectedIndex = this.files.indexOf(file);
    this.#marked =
      number ??
      [...this.#byNumber("joules", "lineSelf")].reduce((a, b) => (b[1] > a[1] ? b : a))[0];
    const missing = this.run.data.has_source
      ? `The recording holds no text of ${baseName(file.path)}: it was missing when the program ran, or was left out.`
      : "Source text was left out of this page.";
    fill(this.#remark, !file.text.size && notice(missing));
    fill(this.#ends, el("span", {}, "line 1"), el("span", {}, `line ${count(file.length)}`));
    this.#list();
    this.#draw();
    const row = /** @type {HTMLElement | null} */ (this.#body.querySelector("[aria-current]"));
    this.#scroller.scrollTop = (row?.offsetTop ?? 0) - this.#scroller.clientHeight / 2;
  }

  /** @param {string} amount @param {"lineSelf" | "lineInclusive"} kind */
  #byNumber(amount, kind) {
    const values = this.run.figures.of(amount)[kind]();
    // Functions on one line, such as a lambda and its caller, include each other.
    const join = kind === "lineSelf" ? sum : greatest;
    return new Map(
      Array.from(this.file.sampled, ([number, lines]) => [
        number,
        join(lines.map((line) => values[line])),
      ]),
    );
  }

  /** The rows around the marked line, without their figures. */
  #list() {
    const { text, sampled } = this.file;
    const all = [...new Set([...text.keys(), ...sampled.keys()])].sort((a, b) => a - b);
    const first = Math.max(
      Math.min(all.indexOf(this.#marked) - MOST_ROWS / 2, all.length - MOST_ROWS),
      0,
    );
    const numbers = all.slice(first, first + MOST_ROWS);
    /** @param {string} words */
    const gap = (words) =>
      el("tr", { class: "gap" }, el("td", { colspan: 4 }), el("td", {}, words));
    this.#cells.clear();
    const rows = numbers.flatMap((number, i) => {
      const cells = [el("td"), el("td"), el("td")];
      if (sampled.has(number)) this.#cells.set(number, cells);
      const tokens = (text.get(number) ?? []).map(([style, part]) =>
        style ? el("span", { class: style }, part) : part,
      );
      const attributes = { "aria-current": number === this.#marked && "true", "data-line": number };
      const row = el("tr", attributes, cells, el("td", {}, `${number}`), el("td", {}, tokens));
      const skipped = i && text.size ? number - numbers[i - 1] - 1 : 0;
      return skipped
        ? [gap(`⋯ ${count(skipped)} ${skipped > 1 ? "lines" : "line"} not recorded`), row]
        : [row];
    });
    const beyond = "⋯ click the strip above to see more of this file";
    fill(this.#body, first > 0 && gap(beyond), rows, first + MOST_ROWS < all.length && gap(beyond));
  }

  #draw() {
    const self = this.#byNumber("joules", "lineSelf");
    const inclusive = this.#byNumber("joules", "lineInclusive");
    const cpu = this.#byNumber("cpu_s", "lineSelf");
    const most = greatest([...self.values()]);
    this.#drawStrip(self);
    /** @param {string} name @param {number | undefined} value @param {(value: number) => string} format */
    const figure = (name, value, format) => (value ? datum(name, value, format(value)) : "");
    for (const [number, cells] of this.#cells) {
      const own = self.get(number);
      const shade = own ? heat.at(own / most) : { fill: "", ink: "" };
      Object.assign(cells[0].style, { backgroundColor: shade.fill, color: shade.ink });
      fill(cells[0], figure("self_j", own, joules));
      fill(cells[1], figure("inclusive_j", inclusive.get(number), joules));
      fill(cells[2], figure("cpu_s", cpu.get(number), duration));
    }
    const [joulesHere, seconds, unseen] = [self, cpu, this.#byNumber("unseen_s", "lineSelf")].map(
      (amounts) => sum([...amounts.values()]),
    );
    const total = this.run.ifSeen(joulesHere, seconds, unseen);
    const share = percent(total / this.run.figures.of("joules").total);
    fill(
      this.#total,
      `${joules(total)} in this file${share && `, ${share} of the program's`}`,
      originBadge(this.run.data.summary.origin),
    );
  }

  #drawStrip(self = this.#byNumber("joules", "lineSelf")) {
    const width = this.#strip.clientWidth;
    const pen = blank(this.#strip, STRIP_HEIGHT);
    const perLine = width / this.file.length;
    /** @param {number} number @param {string} colour */
    const mark = (number, colour) => {
      pen.fillStyle = colour;
      pen.fillRect(
        Math.min(Math.floor((number - 1) * perLine), width - 3),
        0,
        Math.max(Math.ceil(perLine), 3),
        STRIP_HEIGHT,
      );
    };
    const kept = themed("line");
    for (const number of this.file.text.keys()) mark(number, kept);
    const hottestLast = [...self].filter(([, amount]) => amount > 0).sort((a, b) => a[1] - b[1]);
    for (const [number, amount] of hottestLast)
      mark(number, heat.at(amount / hottestLast[hottestLast.length - 1][1]).fill);
  }
}
