import { blank, caption } from "./canvas.js";
import { themed } from "./colours.js";
import { button, el } from "./dom.js";

const MARGIN = 16;
const TITLE_HEIGHT = 28;

/** @param {HTMLElement} figure @param {string} name of the file @param {() => string} title */
export function saveButton(figure, name, title) {
  return button("Save image", () => {
    picture(figure, title()).toBlob((blob) => {
      if (!blob) return;
      const href = URL.createObjectURL(blob);
      el("a", { href, download: `${name}.png` }).click();
      setTimeout(() => URL.revokeObjectURL(href), 60_000);
    });
  });
}

/** A figure's canvases, plain backgrounds and text, where they stand on the page. @param {HTMLElement} figure @param {string} title */
function picture(figure, title) {
  const bounds = figure.getBoundingClientRect();
  const canvas = el("canvas");
  const [width, height] = [bounds.width + 2 * MARGIN, bounds.height + 2 * MARGIN + TITLE_HEIGHT];
  const pen = blank(canvas, height, width);
  pen.fillStyle = themed("card");
  pen.fillRect(0, 0, width, height);
  pen.fillStyle = themed("ink");
  pen.font = "600 14px system-ui, sans-serif";
  caption(pen, title, MARGIN, MARGIN + 6, bounds.width);
  pen.translate(MARGIN - bounds.x, MARGIN + TITLE_HEIGHT - bounds.y);

  /** @param {Element} element */
  function paint(element) {
    const style = getComputedStyle(element);
    const { x, y, width, height } = element.getBoundingClientRect();
    pen.save();
    if (style.overflow !== "visible") {
      pen.beginPath();
      pen.rect(x, y, width, height);
      pen.clip();
    }
    pen.fillStyle = style.backgroundColor;
    pen.fillRect(x, y, width, height);
    if (element instanceof HTMLCanvasElement && width && height)
      pen.drawImage(element, x, y, width, height);
    for (const child of element.childNodes) {
      if (child instanceof Element) paint(child);
      else if (child instanceof Text) {
        const range = new Range();
        range.selectNode(child);
        const box = range.getBoundingClientRect();
        pen.font = `${style.fontWeight} ${style.fontSize} ${style.fontFamily}`;
        pen.fillStyle = style.color;
        if (box.width) pen.fillText(child.data, box.x, box.y + box.height / 2);
      }
    }
    pen.restore();
  }
  paint(figure);
  return canvas;
}
