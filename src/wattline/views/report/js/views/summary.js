import { leading } from "../model/numbers.js";
import { button, caveatList, datum, el, notice, originBadge } from "../ui/dom.js";
import { count, duration, joules, percent, place, quantity } from "../ui/format.js";
import { splitBar } from "../ui/split.js";
import { meter } from "../ui/table.js";

/** @import { Summary } from "../model/data.js" */
/** @import { Run } from "../model/run.js" */

const COSTLIEST = 5;
/** @type {Record<string, string>} */
const ORIGINS = {
  measured: "The energy was measured by sensors",
  modelled: "At least part of the energy was modelled, not measured",
};
/** @type {Record<string, string>} */
const IDLE_ORIGINS = {
  calibration: "Idle power comes from calibration.",
  idle_intervals: "Idle power comes from moments when the machine was idle.",
  model: "Idle power comes from the model.",
  prior: "Idle power is a guess.",
};

/** @param {HTMLElement} host @param {{run: Run}} context */
export function mount(host, { run }) {
  const { summary } = run.data;
  const { energy_j, energy_low_j, energy_high_j } = summary;
  const { job, ...ofJob } = run.data.job;
  const facts = [
    energy_low_j !== null && `probably ${joules(energy_low_j)} to ${joules(energy_high_j)}`,
    energy_j !== null && quantity(summary.energy_wh, "Wh"),
    duration(summary.duration_s),
    job,
    summary.exit_status && `exit status ${summary.exit_status}`,
  ];
  const headline = el(
    "p",
    { class: "headline" },
    datum("energy_j", energy_j ?? NaN, joules(energy_j)),
    originBadge(summary.origin),
    el("span", { class: "hint" }, facts.filter(Boolean).join(" · ")),
  );
  host.append(
    el(
      "div",
      { class: "columns" },
      el(
        "div",
        {},
        headline,
        el("p", {}, inWords(summary)),
        summary.origin !== "predicted" && splitBar(summary),
        jobFacts(ofJob),
      ),
      costliest(run),
    ),
  );
  host.append(caveatList(summary.caveats.map(({ message }) => message)));
}

/** @param {Record<string, string>} facts */
function jobFacts(facts) {
  const items = Object.entries(facts).flatMap(([label, text]) => [
    el("dt", {}, label),
    el("dd", {}, text),
  ]);
  return items.length > 0 && el("dl", { class: "job" }, items);
}

/** @param {Summary} summary */
function inWords({ energy_j, idle_j, active_j, duration_s, origin, idle_origin, covers }) {
  if (energy_j === null) return "This recording holds no energy readings.";
  if (origin === "predicted") {
    const idle = idle_j ? ` It includes ${joules(idle_j)} of idle power.` : "";
    return `This is predicted from the code for ${covers.join(", ")}, not measured.${idle}`;
  }
  const cost =
    active_j === null
      ? `The machine used ${joules(energy_j)} in ${duration(duration_s)}. No activity was recorded, so none of it is put down to a program.`
      : `Running this alone costs ${joules(energy_j)}: the program added ${joules(active_j)} to the ${joules(idle_j)} that the machine draws idle in ${duration(duration_s)}.`;
  return `${cost} ${ORIGINS[origin]}, and covers ${covers.join(", ")}. ${IDLE_ORIGINS[idle_origin ?? ""] ?? ""}`;
}

/** Where most of the program's energy went: by function, or else by program. @param {Run} run */
function costliest(run) {
  const used = run.whole.of("joules");
  const byFunction = run.data.has_stacks;
  const all = byFunction
    ? Array.from(used.functionSelf(), (amount, index) => {
        const code = run.functions[index];
        return { name: code.name, where: place(code, code.line), amount, index };
      })
    : byProgram(run);
  const rows = leading(all, COSTLIEST, (a, b) => b.amount - a.amount).filter(
    ({ amount }) => amount > 0,
  );
  const title = el("h3", {}, "Where the program's energy went");
  if (!rows.length || run.data.summary.active_j === null)
    return el("div", {}, title, notice("This recording holds no work by a program."));
  const items = rows.map(({ name, where, amount, index }) => {
    const link = index < 0 ? name : button(name, () => run.showFunction(index));
    const share = amount / used.total;
    const figures = [meter(share), el("b", {}, percent(share)), el("span", {}, joules(amount))];
    return el("li", {}, el("span", { title: name }, link, el("small", {}, where)), figures);
  });
  return el("div", {}, title, el("ol", { class: "costliest" }, items));
}

/** Processes of one name together, as a build or a script starts hundreds. @param {Run} run */
function byProgram(run) {
  /** @type {Map<string, {amount: number, processes: number}>} */
  const programs = new Map();
  for (const { name, active_j } of run.whole.processes()) {
    const { amount = 0, processes = 0 } = programs.get(name) ?? {};
    programs.set(name, { amount: amount + (active_j || 0), processes: processes + 1 });
  }
  return Array.from(programs, ([name, { amount, processes }]) => {
    return { name, where: processes > 1 ? `${count(processes)} processes` : "", amount, index: -1 };
  });
}
