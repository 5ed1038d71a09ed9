export const FONT = "12px system-ui, sans-serif";

/** Draws now, and again when the element's width, the theme or the medium changes. @param {HTMLElement} element @param {() => void} draw */
export function keepDrawn(element, draw) {
  let width = element.clientWidth;
  new ResizeObserver(() => {
    if (width === element.clientWidth) return;
    width = element.clientWidth;
    requestAnimationFrame(draw); // drawing may change the height, which is being observed
  }).observe(element);
  addEventListener("repaint", draw);
  draw();
}

export function repaint() {
  dispatchEvent(new Event("repaint"));
}

/** Clears a canvas and sizes it for the screen. Units are CSS pixels. @param {HTMLCanvasElement} canvas @param {number} height */
export function blank(canvas, height, width = canvas.clientWidth) {
  canvas.style.height = `${height}px`;
  const [across, down] = [width, height].map((size) => Math.round(size * devicePixelRatio));
  if (canvas.width !== across) canvas.width = across;
  if (canvas.height !== down) canvas.height = down;
  const pen = /** @type {CanvasRenderingContext2D} */ (canvas.getContext("2d"));
  pen.setTransform(devicePixelRatio, 0, 0, devicePixelRatio, 0, 0);
  pen.clearRect(0, 0, width + 1, height + 1);
  pen.font = FONT;
  pen.textBaseline = "middle";
  return pen;
}

/** Writes as much of a text as fits. @param {CanvasRenderingContext2D} pen @param {string} text @param {number} x @param {number} y @param {number} room */
export function caption(pen, text, x, y, room) {
  if (room < 18) return;
  let shown = text.slice(0, room / 3);
  for (let length = shown.length; length > 1; shown = `${text.slice(0, length)}…`) {
    const { width } = pen.measureText(shown);
    if (width <= room) break;
    length = Math.min(length - 1, Math.floor((length * room) / width));
  }
  pen.fillText(shown, x, y + 0.5);
}

/** @param {CanvasRenderingContext2D} pen @param {string} colour @param {number} x @param {number} y @param {number} width @param {number} height */
export function block(pen, colour, x, y, width, height) {
  pen.fillStyle = colour;
  if (width < 8) return pen.fillRect(x, y, width, height);
  pen.beginPath();
  pen.roundRect(x, y, width, height, 3);
  pen.fill();
}
