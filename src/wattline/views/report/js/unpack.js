// Reads what packing.py wrote.

/**
 * @typedef {object} Form
 * @property {number} $array its length
 * @property {number} width bytes kept of each number
 * @property {boolean} [float]
 * @property {number} [least] to add to each number
 * @property {number} [first] present if the numbers are steps from this one
 * @property {number} [unit]
 */

/** @param {string} base64 @returns {Promise<any>} */
export async function unpack(base64) {
  const text = atob(base64);
  const packed = new Uint8Array(text.length);
  for (let i = 0; i < text.length; i++) packed[i] = text.charCodeAt(i);
  const stream = new Blob([packed]).stream().pipeThrough(new DecompressionStream("deflate"));
  const bytes = new Uint8Array(await new Response(stream).arrayBuffer());
  let offset = 4 + new DataView(bytes.buffer).getUint32(0, true);
  const content = JSON.parse(new TextDecoder().decode(bytes.subarray(4, offset)));
  /** A reviver would do this ten times more slowly. @param {any} parent */
  function restoreArrays(parent) {
    for (const key of Array.isArray(parent) ? parent.keys() : Object.keys(parent)) {
      const value = parent[key];
      if (typeof value?.$array === "number")
        parent[key] = readArray(
          value,
          bytes.subarray(offset, (offset += value.$array * value.width)),
        );
      else if (value && typeof value === "object") restoreArrays(value);
    }
  }
  restoreArrays(content);
  return content;
}

/** @param {Form} form @param {Uint8Array} planes */
function readArray({ $array: length, width, float, least = 0, first, unit }, planes) {
  const words = new Int32Array(length);
  for (let plane = 0; plane < width; plane++) {
    addPlane(words, planes.subarray(plane * length), 8 * plane);
  }
  if (float) return new Float64Array(new Float32Array(words.buffer));
  if (least) shift(words, least);
  if (first !== undefined) accumulate(words, first);
  return unit === undefined ? words : scaled(words, unit);
}

// Each loop has a function to itself, which the browser compiles once for all arrays.

/** @param {Int32Array} words @param {Uint8Array} plane @param {number} bits */
function addPlane(words, plane, bits) {
  for (let i = 0; i < words.length; i++) words[i] |= plane[i] << bits;
}

/** @param {Int32Array} words @param {number} amount */
function shift(words, amount) {
  for (let i = 0; i < words.length; i++) words[i] += amount;
}

/** @param {Int32Array} steps @param {number} total */
function accumulate(steps, total) {
  for (let i = 0; i < steps.length; i++) steps[i] = total += steps[i];
}

/** @param {Int32Array} words @param {number} unit */
function scaled(words, unit) {
  const values = new Float64Array(words.length);
  for (let i = 0; i < words.length; i++) values[i] = words[i] * unit;
  return values;
}
