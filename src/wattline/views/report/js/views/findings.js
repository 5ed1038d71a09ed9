import { caveatList, el } from "../ui/dom.js";

/** What a search found. @param {HTMLElement} host @param {{data: {findings: [string, string][], caveats: string[]}}} context */
export function mount(host, { data: { findings, caveats } }) {
  const style = { display: "grid", gridTemplateColumns: "auto 1fr", gap: "2px 20px" };
  const lines = findings.flatMap(([label, text]) => [
    el("dt", { class: "hint" }, label),
    el("dd", {}, label === "best" || label === "keep" ? el("strong", {}, text) : text),
  ]);
  host.append(el("dl", { style }, lines), caveatList(caveats));
}
