import { firstAbove } from "./numbers.js";

/** @typedef {{parent: Int32Array, label: Int32Array}} TreeData */

/** Calls, sorted by their caller, so that parents come first and siblings stand together. */
export class Tree {
  /** @type {Uint8Array | undefined} */
  #outermost;

  /** @param {TreeData} data @param {number} labels */
  constructor({ parent, label }, labels) {
    this.parent = parent;
    this.label = label;
    this.labels = labels;
  }

  /** @param {number} node -1 for the roots */
  children(node) {
    const first = firstAbove(this.parent, node - 1);
    return Array.from({ length: firstAbove(this.parent, node) - first }, (_, i) => first + i);
  }

  /** From a root down to the node. @param {number} node */
  path(node) {
    const path = [];
    for (; node >= 0; node = this.parent[node]) path.push(node);
    return path.reverse();
  }

  /** Each node's own amount plus its descendants'. @param {Float64Array} own */
  subtreeSums(own) {
    const { parent } = this;
    const totals = own.slice();
    for (let i = totals.length - 1; i >= 0 && parent[i] >= 0; i--) totals[parent[i]] += totals[i];
    return totals;
  }

  /** Subtree sums by label, with recursion counted once. @param {Float64Array} subtree */
  inclusive(subtree) {
    const outermost = (this.#outermost ??= this.#findOutermost());
    const totals = new Float64Array(this.labels);
    for (let i = 0; i < subtree.length; i++) if (outermost[i]) totals[this.label[i]] += subtree[i];
    return totals;
  }

  /** Flags the nodes that have no ancestor with the same label. */
  #findOutermost() {
    const { parent, label } = this;
    const firstChild = new Int32Array(parent.length).fill(-1);
    for (let i = parent.length - 1; parent[i] >= 0; i--) firstChild[parent[i]] = i;
    const flags = new Uint8Array(parent.length);
    const open = new Int32Array(this.labels);
    for (let node = parent.length ? 0 : -1; node >= 0;) {
      flags[node] = open[label[node]]++ ? 0 : 1;
      let next = firstChild[node];
      for (; next < 0 && node >= 0; node = parent[node]) {
        open[label[node]]--;
        if (parent[node + 1] === parent[node]) next = node + 1;
      }
      node = next;
    }
    return flags;
  }
}
