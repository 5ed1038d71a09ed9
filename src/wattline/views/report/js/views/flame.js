import { wattsPerCpu } from "../model/watts.js";
import { heat, tint } from "../ui/colours.js";
import { choice, el, fill, notice, swatch } from "../ui/dom.js";
import { FlameGraph } from "../ui/flamegraph.js";
import { baseName, duration, interval, joules, percent, place, watts } from "../ui/format.js";

/** @import { Page } from "../main.js" */
/** @import { Run } from "../model/run.js" */

const MOST_FILES = 6;

export const followsSelection = true;

/** @param {HTMLElement} host @param {{run: Run, page: Page}} context */
export function mount(host, { run, page }) {
  if (!run.data.has_stacks) {
    return host.append(
      notice(
        "This recording has no stacks. Record with ",
        el("code", {}, "wattline profile"),
        " to see functions and lines.",
      ),
    );
  }
  const { boxes, data } = run;
  const { low, high, position } = page.wattsScale();
  let measure = "joules";
  /** @param {string} amount @param {number} box */
  const inclusive = (amount, box) =>
    box < 0 ? run.figures.of(amount).total : run.figures.of(amount).boxSubtree()[box];
  /** @param {number} box */
  const power = (box) =>
    wattsPerCpu(inclusive("joules", box), inclusive("cpu_s", box), inclusive("unseen_s", box));

  /** @param {number} box */
  function readings(box) {
    const energy = inclusive("joules", box);
    const whole = [
      { name: "Energy", value: `${joules(energy)} (${percent(energy / inclusive("joules", -1))})` },
      { name: "CPU time", value: duration(inclusive("cpu_s", box)) },
    ];
    if (box < 0) return whole;
    const code = run.functions[boxes.label[box]];
    return [
      ...whole,
      { name: "In its own lines", value: joules(run.figures.of("joules").boxSelf()[box]) },
      { name: "Power", value: Number.isFinite(power(box)) ? watts(power(box)) : "" },
      { name: "In", value: place(code, code.line) },
    ].filter(({ value }) => value);
  }
  function title() {
    return `${data.title}: ${measure === "joules" ? "energy" : "CPU time"} by function, ${interval(run.figures.range)}`;
  }
  const files = costliestFiles(page.runs);
  // The model gives every function the same watts, which would make every box the same colour.
  let colouring = data.summary.origin === "measured" ? "watts" : "file";
  const key = el("figcaption", { class: "legend" });
  function showKey() {
    const fitted = data.summary.attribution === "regression";
    const basis =
      fitted || colouring === "file"
        ? ""
        : " It was shared by CPU time, so watts follow the machine's.";
    const swatches = files.map((file, rank) => el("span", {}, swatch(tint(rank).fill), file));
    fill(
      key,
      colouring === "watts" ? heat.key(watts(low), `${watts(high)} per busy CPU`) : swatches,
      el("span", { class: "push" }, `Energy above idle, ${data.summary.origin}.${basis}`),
    );
  }
  showKey();
  const colourBy = choice(
    "Colour",
    { watts: "watts", file: "file" },
    (chosen) => {
      colouring = chosen;
      showKey();
      graph.draw();
    },
    colouring,
  );
  const widthBy = choice("Width", { joules: "energy", cpu_s: "CPU time" }, (chosen) => {
    measure = chosen;
    graph.draw();
  });
  const graph = new FlameGraph(
    host,
    {
      tree: boxes,
      names: run.functions.map(({ name }) => name),
      widths: () => run.figures.of(measure).boxSubtree(),
      colour: (box) =>
        colouring === "watts"
          ? heat.at(position(power(box)))
          : tint(files.indexOf(home(run.functions[boxes.label[box]]))),
      figure: (box) => (measure === "joules" ? joules : duration)(inclusive(measure, box)),
      readings,
      title,
      open: (box, reveal) =>
        run.showLine(
          run.figures.hottestLine((stack) => data.code.box_of_stack[stack] === box),
          reveal,
        ),
    },
    [widthBy, colourBy],
    key,
  );
  run.on("selection", () => graph.draw());
}

/** @param {Run["functions"][number]} code */
function home({ file, module }) {
  return baseName(file ?? module ?? "");
}

/** By the costliest call into each. Two runs give a file the same colour. @param {Run[]} runs */
function costliestFiles(runs) {
  /** @type {Map<string, number>} */
  const files = new Map();
  for (const { whole, functions } of runs) {
    whole.joules("functionInclusive").forEach((amount, index) => {
      const file = home(functions[index]);
      if (file && amount > (files.get(file) ?? 0)) files.set(file, amount);
    });
  }
  return [...files]
    .sort((a, b) => b[1] - a[1])
    .slice(0, MOST_FILES)
    .map(([file]) => file);
}
