import { datum, el, swatch } from "./dom.js";
import { joules } from "./format.js";

export const CAUSES = [
  {
    key: "idle",
    name: "Idle",
    colour: "#8a94a6",
    hint: "What the machine would have drawn doing nothing",
  },
  {
    key: "active",
    name: "Program",
    colour: "#e69f00",
    hint: "What the program and its descendants added",
  },
  { key: "others", name: "Others", colour: "#56b4e9", hint: "What other processes added" },
  {
    key: "unattributed",
    name: "Unattributed",
    colour: "#cc79a7",
    hint: "What no activity explains",
  },
];

/** The total as a bar of its four causes. @param {Record<string, any>} split */
export function splitBar(split) {
  const parts = CAUSES.map((cause) => ({ ...cause, value: split[`${cause.key}_j`] ?? NaN }));
  const bars = parts
    .filter(({ value }) => value > 0)
    .map(({ value, colour }) =>
      el("i", { style: { flexGrow: (100 * value) / split.total_j, background: colour } }),
    );
  const keys = parts.map(({ key, name, colour, hint, value }) =>
    el("li", { title: hint }, swatch(colour), name, datum(`${key}_j`, value, joules(value))),
  );
  const total = el(
    "li",
    { class: "whole" },
    "Machine",
    datum("total_j", split.total_j ?? NaN, joules(split.total_j)),
  );
  return el("div", { class: "split" }, el("div", {}, bars), el("ul", {}, keys, total));
}
