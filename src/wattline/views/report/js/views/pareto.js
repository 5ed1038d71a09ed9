import { blank, keepDrawn } from "../ui/canvas.js";
import { seriesColour, themed } from "../ui/colours.js";
import { choice, el, originBadge, swatch } from "../ui/dom.js";
import { duration, joules, watts } from "../ui/format.js";
import { saveButton } from "../ui/image.js";
import { hideTip, showTip } from "../ui/tooltip.js";

/** @typedef {{name: string, energy_j: number, duration_s: number, power_w: number, runs: number, notes: string[]}} Setting */

const HEIGHT = 380;
const EDGE = { left: 72, right: 36, top: 16, bottom: 44 };
const TICKS = 5;
const NEAR = 1.6; // times the worst figure on the front
const HOVER_RADIUS = 14;
// In rising order of importance. Sizes differ, so that one mark shows around another.
const MARKS = [
  { note: "", name: "other settings", colour: "#8b93a1", radius: 3.5 },
  { note: "over the cap", name: "over the cap", colour: seriesColour(3), radius: 3.5 },
  { note: "default", name: "default", colour: seriesColour(1), radius: 9 },
  { note: "best", name: "best", colour: seriesColour(2), radius: 7.5 },
  { note: "front", name: "Pareto front", colour: seriesColour(0), radius: 4.5 },
];

/** Energy against time for each setting. @param {HTMLElement} host @param {{data: {rows: Setting[], origin: string}}} context */
export function mount(host, { data: { rows, origin } }) {
  const all = rows.filter((row) => row.energy_j && row.duration_s);
  const named = all.filter((row) => row.notes.some((note) => note !== "over the cap"));
  /** @param {"energy_j" | "duration_s"} key */
  const reach = (key) => NEAR * Math.max(...named.map((row) => row[key]));
  const [mostJoules, mostSeconds] = [reach("energy_j"), reach("duration_s")];
  const near = all.filter((row) => row.energy_j <= mostJoules && row.duration_s <= mostSeconds);
  let shown = near;
  /** @type {ReturnType<typeof draw>} */
  let dots = [];

  const canvas = el("canvas", { role: "img", "aria-label": "Energy against time" });
  const redraw = () => (dots = draw(canvas, shown));
  const keys = MARKS.filter((mark) => all.some((row) => has(row, mark)))
    .map(({ name, colour }) => el("span", {}, swatch(colour), name))
    .reverse();
  const figure = el("figure", {}, el("figcaption", { class: "legend" }, keys), canvas);
  const extents = { near: `${near.length} near the front`, all: `all ${all.length}` };
  const extent = choice("Show", extents, (value) => {
    shown = value === "all" ? all : near;
    redraw();
  });
  const save = saveButton(figure, "pareto", () => `Energy (${origin}) against time`);
  const tools = [originBadge(origin), near.length < all.length && extent];
  host.append(el("div", { class: "toolbar" }, tools, el("span", { class: "push" }, save)), figure);
  keepDrawn(host, redraw);

  canvas.addEventListener("pointerleave", hideTip);
  canvas.addEventListener("pointermove", (event) => {
    /** @param {{x: number, y: number}} dot */
    const away = ({ x, y }) => Math.hypot(x - event.offsetX, y - event.offsetY);
    const nearest = dots.reduce((a, b) => (away(b) < away(a) ? b : a));
    if (away(nearest) > HOVER_RADIUS) return hideTip();
    const { name, energy_j, duration_s, power_w, runs } = nearest.row;
    showTip(event, name, [
      { name: "energy", value: joules(energy_j) },
      { name: "time", value: duration(duration_s) },
      { name: "power", value: watts(power_w) },
      { name: "runs", value: `${runs}` },
    ]);
  });
}

/** @param {Setting} row @param {{note: string}} mark */
function has(row, { note }) {
  return note ? row.notes.includes(note) : !row.notes.length;
}

/** A logarithmic axis. @param {number[]} values @param {number} from @param {number} to pixels */
function scale(values, from, to) {
  const logs = values.map(Math.log).sort((a, b) => a - b);
  const range = logs[logs.length - 1] - logs[0];
  const margin = Math.max(0.04 * range, 0.02);
  const [low, span] = [logs[0] - margin, range + 2 * margin];
  /** @param {number} value */
  const at = (value) => from + ((Math.log(value) - low) / span) * (to - from);
  const ticks = Array.from({ length: TICKS }, (_, i) => Math.exp(low + (span * (i + 0.5)) / TICKS));
  return { at, ticks: ticks.map((tick) => Number(tick.toPrecision(span > 0.5 ? 2 : 3))) };
}

/** @param {HTMLCanvasElement} canvas @param {Setting[]} rows */
function draw(canvas, rows) {
  const pen = blank(canvas, HEIGHT);
  const [right, bottom] = [canvas.clientWidth - EDGE.right, HEIGHT - EDGE.bottom];
  const across = scale(
    rows.map((row) => row.duration_s),
    EDGE.left,
    right,
  );
  const up = scale(
    rows.map((row) => row.energy_j),
    bottom,
    EDGE.top,
  );
  pen.fillStyle = themed("grid");
  for (const tick of across.ticks) pen.fillRect(across.at(tick), EDGE.top, 1, bottom - EDGE.top);
  for (const tick of up.ticks) pen.fillRect(EDGE.left, up.at(tick), right - EDGE.left, 1);
  pen.fillStyle = themed("muted");
  pen.textAlign = "right";
  for (const tick of up.ticks) pen.fillText(joules(tick), EDGE.left - 8, up.at(tick));
  pen.textAlign = "center";
  for (const tick of across.ticks) pen.fillText(duration(tick), across.at(tick), bottom + 12);
  pen.fillText("Time; both axes are logarithmic", (EDGE.left + right) / 2, HEIGHT - 10);

  const dots = rows.map((row) => ({ row, x: across.at(row.duration_s), y: up.at(row.energy_j) }));
  const front = dots.filter(({ row }) => row.notes.includes("front")).sort((a, b) => a.x - b.x);
  pen.strokeStyle = seriesColour(0);
  pen.lineWidth = 1.5;
  pen.beginPath();
  front.forEach(({ x, y }, i) => {
    pen.lineTo(x, y);
    pen.lineTo(front[i + 1]?.x ?? right, y);
  });
  pen.stroke();
  for (const mark of MARKS) {
    pen.fillStyle = mark.colour;
    for (const { x, y } of dots.filter(({ row }) => has(row, mark))) {
      pen.beginPath();
      pen.arc(x, y, mark.radius, 0, 2 * Math.PI);
      pen.fill();
    }
  }
  return dots;
}
