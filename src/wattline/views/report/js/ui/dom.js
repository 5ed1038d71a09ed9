// The only way in which the page makes elements: strings become text nodes, never markup.

/** @typedef {Node | string | false | null | undefined} Child */

/**
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag
 * @param {Record<string, any>} attributes functions are listeners, and `style` is an object
 * @param {(Child | Child[])[]} children
 */
export function el(tag, attributes = {}, ...children) {
  const element = document.createElement(tag);
  for (const [name, value] of Object.entries(attributes)) {
    if (typeof value === "function") element.addEventListener(name, value);
    else if (name === "style") Object.assign(element.style, value);
    else if (value !== false && value != null) element.setAttribute(name, value);
  }
  fill(element, ...children);
  return element;
}

/** @param {Element} element @param {(Child | Child[])[]} children */
export function fill(element, ...children) {
  const fragment = new DocumentFragment();
  for (const child of children.flat()) if (child) fragment.append(child);
  element.replaceChildren(fragment);
}

/** @param {string} text @param {() => void} click @param {string} [label] for a text that is a symbol */
export function button(text, click, label) {
  return el("button", { type: "button", click, title: label, "aria-label": label }, text);
}

/** @param {string} label @param {Record<string, string>} options @param {(value: string) => void} change */
export function choice(label, options, change, chosen = Object.keys(options)[0]) {
  const select = el(
    "select",
    { "aria-label": label, change: () => change(select.value) },
    Object.entries(options).map(([value, text]) => el("option", { value }, text)),
  );
  select.value = chosen;
  return el("label", { class: "choice" }, label, select);
}

/** @param {string} label @param {(text: string) => void} change gets the text in lower case */
export function searchBox(label, change) {
  const input = el("input", { type: "search", placeholder: label, "aria-label": label });
  input.addEventListener("input", () => change(input.value.trim().toLowerCase()));
  return input;
}

/** A figure as text, with its exact value for whoever reads the page by program. @param {string} name @param {number} value @param {string} text */
export function datum(name, value, text) {
  return el("data", { "data-name": name, value: Number.isNaN(value) ? null : value }, text);
}

/** @param {Child[]} children */
export function notice(...children) {
  return el("p", { class: "notice" }, children);
}

/** Text between backticks is a command. @param {string[]} messages */
export function caveatList(messages) {
  const items = messages.map((message) =>
    el(
      "li",
      {},
      message.split(/`([^`]+)`/).map((part, i) => (i % 2 ? el("code", {}, part) : part)),
    ),
  );
  return items.length ? el("ul", { class: "caveats", "aria-label": "Caveats" }, items) : "";
}

/** @param {string} colour */
export function swatch(colour) {
  return el("i", { class: "swatch", style: { background: colour } });
}

/** @param {string} origin */
export function originBadge(origin) {
  return el("span", { class: "badge", "data-origin": origin }, origin);
}

/** @param {HTMLElement} element @param {Record<string, (event: KeyboardEvent) => void>} actions */
export function onKeys(element, actions) {
  element.addEventListener("keydown", (event) => {
    const plain = !event.ctrlKey && !event.metaKey && !event.altKey;
    if (event.target !== element || !plain || !Object.hasOwn(actions, event.key)) return;
    event.preventDefault();
    actions[event.key](event);
  });
}

/** Calls `move` until the pointer is let go. @param {HTMLElement} element @param {PointerEvent} down @param {(event: PointerEvent) => void} move @param {(event: PointerEvent) => void} [end] */
export function drag(element, down, move, end) {
  const dragging = new AbortController();
  const { signal } = dragging;
  element.setPointerCapture(down.pointerId);
  element.addEventListener("pointermove", move, { signal });
  if (end) element.addEventListener("pointerup", end, { signal });
  element.addEventListener("lostpointercapture", () => dragging.abort(), { signal });
}
