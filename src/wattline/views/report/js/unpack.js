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
  return JSON.parse(new TextDecoder().decode(bytes.subarray(4, offset)), (_, value) => {
    if (typeof value?.$array !== "number") return value;
    const planes = bytes.subarray(offset, (offset += value.$array * value.width));
    return readArray(value, planes);
  });
}

/** @param {Form} form @param {Uint8Array} planes */
function readArray({ $array: length, width, float, least = 0, first, unit }, planes) {
  const words = new Int32Array(length);
  for (let plane = 0; plane < width; plane++) {
    for (let i = 0; i < length; i++) words[i] |= planes[plane * length + i] << (8 * plane);
  }
  if (float) return Float64Array.from(new Float32Array(words.buffer));
  if (least) for (let i = 0; i < length; i++) words[i] += least;
  if (first !== undefined) for (let i = 0, sum = first; i < length; i++) words[i] = sum += words[i];
  if (unit === undefined) return words;
  const scaled = new Float64Array(length);
  for (let i = 0; i < length; i++) scaled[i] = words[i] * unit;
  return scaled;
}
