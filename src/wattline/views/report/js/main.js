import { once } from "./model/numbers.js";
import { Run } from "./model/run.js";
import { wattsScale } from "./model/watts.js";
import { el } from "./ui/dom.js";
import { interval } from "./ui/format.js";
import { header } from "./ui/header.js";
import { unpack } from "./unpack.js";

/** @import { RunData } from "./model/data.js" */
/** @typedef {{runs: Run[], wattsScale: () => ReturnType<typeof wattsScale>}} Page */
/** @typedef {{view: string, title: string, data: number, run: number | null}} Section */
/** @typedef {{title: string, sections: Section[], data: unknown[], runs: RunData[]}} Content */
/**
 * @typedef {object} View
 * @property {(host: HTMLElement, context: {data: any, run: Run, page: Page}) => void} mount
 * @property {boolean} [followsSelection] its title then names the selected range
 */

/** Builds the page from what page.py embedded. @param {Record<string, View>} views */
export async function start(views) {
  const [status, embedded] = ["status", "content"].map(
    (id) => /** @type {HTMLElement} */ (document.getElementById(id)),
  );
  try {
    build(await unpack(embedded.textContent ?? ""), views);
  } catch (error) {
    status.append(` This page could not be drawn: ${error}`);
    throw error;
  }
  status.remove();
  embedded.remove();
  document.body.dataset.ready = `${performance.now()}`;
}

/** @param {Content} content @param {Record<string, View>} views */
function build({ title, sections, data, runs: recorded }, views) {
  const runs = recorded.map(
    (run, i) => new Run(run, recorded.length > 1 ? String.fromCharCode(65 + i) : ""),
  );
  const page = { runs, wattsScale: once(() => wattsScale(runs)) };
  const main = el(
    "main",
    { class: runs.length > 1 && "wide" },
    runs.length ? runs.map(heading) : el("h1", {}, title),
  );
  /** @type {HTMLElement[]} */
  const links = [];
  const hosts = sections.map((section, i) => {
    if (section.title !== sections[i - 1]?.title) {
      const id = `section-${links.length + 1}`;
      main.append(el("div", { class: "row", id }));
      links.push(el("a", { href: `#${id}` }, section.title));
    }
    const host = el("div");
    const run = runs[section.run ?? -1];
    const letter = run?.letter;
    const name = el("h2", {}, letter && el("span", { class: "letter" }, letter), section.title);
    if (views[section.view].followsSelection) name.append(scope(run));
    main.lastElementChild?.append(el("section", { "data-view": section.view }, name, host));
    return host;
  });
  document.body.append(header(links, runs), main);
  sections.forEach((section, i) => {
    views[section.view].mount(hosts[i], {
      data: data[section.data],
      run: runs[section.run ?? -1],
      page,
    });
  });
}

/** @param {Run} run */
function heading({ letter, data: { title, file, start_unix_s } }) {
  const began =
    start_unix_s === null
      ? ""
      : new Date(start_unix_s * 1000).toLocaleString("en-GB", {
          dateStyle: "medium",
          timeStyle: "short",
        });
  const facts = [file !== title && file, began].filter(Boolean).join(" · ");
  return el(
    "h1",
    {},
    letter && el("span", { class: "letter" }, letter),
    el("code", { title }, title),
    el("small", {}, facts),
  );
}

/** @param {Run} run */
function scope(run) {
  const text = el("small");
  run.on("selection", () => (text.textContent = run.selection ? interval(run.selection) : ""));
  return text;
}
