import { caveatList, datum, el, originBadge } from "../ui/dom.js";

/**
 * @typedef {object} Ratio
 * @property {string} name of the candidate
 * @property {string} title of the figure
 * @property {"less" | "more" | "indistinguishable"} verdict
 * @property {string} text
 * @property {number | null} value
 * @property {number | null} low
 * @property {number | null} high
 */
/**
 * @typedef {object} StandingsData
 * @property {string} origin
 * @property {string} objective the title of the figure that the verdict is about
 * @property {string[]} conclusions
 * @property {string[]} gate
 * @property {string[]} caveats
 * @property {number | null} limit
 * @property {Ratio[]} ratios
 */

const COLOURS = {
  less: "var(--good)",
  more: "var(--reference)",
  indistinguishable: "var(--muted)",
};
const LEAST_REACH = 0.02;
const GRID = {
  display: "grid",
  gridTemplateColumns: "4em minmax(80px, 1fr) minmax(0, 15em)",
  columnGap: "16px",
  alignItems: "center",
};

/** The verdict of `compare`, and each ratio with its interval. @param {HTMLElement} host @param {{data: StandingsData}} context */
export function mount(host, { data }) {
  const bounds = data.ratios.flatMap(({ value, low, high }) => [value, low, high]);
  const logs = [...bounds, data.limit].map((ratio) => (ratio ? Math.abs(Math.log(ratio)) : 0));
  const reach = 1.05 * Math.max(LEAST_REACH, ...logs);
  /** Per cent across a logarithmic scale with the baseline in the middle. @param {number} ratio */
  const place = (ratio) => Math.max(50 + (50 * Math.log(ratio)) / reach, 0);

  const rows = data.ratios.map((ratio, i) => {
    const isObjective = ratio.title === data.objective;
    const marks = [mark(50, 50, 26, "var(--ink)")];
    if (isObjective && data.limit !== null) {
      marks.push(mark(place(data.limit), place(data.limit), 26, "var(--warning)", "The limit"));
    }
    const colour = COLOURS[ratio.verdict];
    if (ratio.low !== null && ratio.high !== null) {
      marks.push(mark(place(ratio.low), place(ratio.high), 4, colour));
    }
    if (ratio.value !== null) {
      marks.push(mark(place(ratio.value) - 0.4, place(ratio.value) + 0.4, 12, colour));
    }
    const heading =
      ratio.name !== data.ratios[i - 1]?.name &&
      el("h3", { style: { marginTop: "14px", overflowWrap: "anywhere" } }, ratio.name);
    const row = el(
      "div",
      { "data-verdict": ratio.verdict, style: { ...GRID, fontWeight: isObjective ? 700 : 400 } },
      el("span", {}, ratio.title),
      el("span", { style: { position: "relative", height: "26px" } }, marks),
      datum(ratio.title, ratio.value ?? NaN, ratio.text),
    );
    return el("div", {}, heading, row);
  });

  const hint = "Against A, the line in the middle. Less is to the left; bars are 95% intervals.";
  host.append(
    ...data.conclusions.map((text) => el("p", { style: { fontSize: "18px" } }, text)),
    el("p", {}, originBadge(data.origin)),
    ...data.gate.map((text, i) => el("p", {}, i ? text : el("strong", {}, text))),
    ...rows,
  );
  if (rows.length) host.append(el("p", { class: "hint" }, hint));
  host.append(caveatList(data.caveats));
}

/** @param {number} from @param {number} to @param {number} height @param {string} background @param {string} [title] */
function mark(from, to, height, background, title) {
  const style = {
    position: "absolute",
    left: `${from}%`,
    width: `max(${to - from}%, 1px)`,
    top: `calc(50% - ${height / 2}px)`,
    height: `${height}px`,
    background,
    printColorAdjust: "exact",
  };
  return el("i", { style, title });
}
