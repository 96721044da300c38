// Ranks, the blocks that they hold, and what a collective moves between them.
import { data, pictureAt } from "./data.js";
import { themeColour } from "./dom.js";

/**
 * @typedef {import("./data.js").Type} Type
 * @typedef {import("./data.js").Collective} Collective
 * @typedef {{offset: number[], size: number[]}} Box
 * @typedef {{from: number, to: number, elements: number, bytes: number, box?: Box}} Transfer  between slots
 */

export const FEW_RANKS = 8;

/** @param {number[]} sizes */
export function product(sizes) {
  return sizes.reduce((a, b) => a * b, 1);
}

export function rankCount() {
  return product(data.mesh.map((axis) => axis.size));
}

/** @param {number} rank */
function indicesOfRank(rank) {
  const sizes = data.mesh.map((axis) => axis.size);
  return sizes.map((size, axis) => Math.floor(rank / product(sizes.slice(axis + 1))) % size);
}

/** @param {number} slot */
export function indicesOf(slot) {
  return indicesOfRank(data.ranks[slot]);
}

/**
 * "dp=0 tp=1", or "" on one axis.
 * @param {number} rank
 */
export function coordinatesOfRank(rank) {
  if (data.mesh.length === 1) return "";
  return indicesOfRank(rank)
    .map((index, axis) => `${data.mesh[axis].name}=${index}`)
    .join(" ");
}

/** @param {number} slot */
export function coordinatesOf(slot) {
  return coordinatesOfRank(data.ranks[slot]);
}

/**
 * With more ranks than colours, neighbours along any axis still differ.
 * @param {number} slot
 */
export function colourOf(slot) {
  const spread = () => indicesOf(slot).reduce((sum, index, axis) => sum + index * (axis % 2 ? 3 : 1), 0);
  return themeColour(`--rank-${(data.ranks.length <= FEW_RANKS ? slot : spread()) % FEW_RANKS}`);
}

/**
 * @param {import("./data.js").Extent} extent
 * @param {number} slot
 */
function extentAt(extent, slot) {
  return typeof extent === "number" ? extent : extent[slot];
}

/**
 * @param {Type} type
 * @param {number} slot
 */
export function wholeShape(type, slot) {
  return type.dims.map((dim) => extentAt(dim.whole, slot));
}

/**
 * Where a rank's piece lies in the whole, if it has one.
 * @param {Type} type
 * @param {number} slot
 * @returns {Box | undefined}
 */
export function boxOf(type, slot) {
  if (!extentAt(type.held, slot)) return;
  const indices = indicesOf(slot);
  if (type.axes.some((placement, axis) => placement.kind === "on" && placement.index !== indices[axis])) return;
  return {
    offset: type.dims.map((dim) => extentAt(dim.offset, slot)),
    size: type.dims.map((dim) => extentAt(dim.size, slot)),
  };
}

/**
 * @param {Type} type
 * @param {import("./data.js").Placement["kind"]} kind
 */
export function isPlaced(type, kind) {
  return type.axes.some((placement) => placement.kind === kind);
}

/**
 * @param {Box} a
 * @param {Box} b
 * @returns {Box}
 */
function overlap(a, b) {
  const offset = a.offset.map((start, d) => Math.max(start, b.offset[d]));
  const end = a.offset.map((start, d) => Math.min(start + a.size[d], b.offset[d] + b.size[d]));
  return { offset, size: end.map((limit, d) => Math.max(0, limit - offset[d])) };
}

/**
 * A rank's index in its group.
 * @param {Collective} collective
 * @param {number[]} indices
 */
function memberOf({ axes }, indices) {
  return axes.reduce((place, axis) => place * data.mesh[axis].size + indices[axis], 0);
}

/**
 * The rows that the counts of a ragged all_to_all move, or nothing if the page does not have all those counts.
 * @param {Collective} collective
 * @param {Type} after
 * @param {import("./data.js").NamedValue} counts
 * @returns {Transfer[] | undefined}
 */
export function rowTransfersOf(collective, after, counts) {
  const indices = data.ranks.map((_, slot) => indicesOf(slot));
  const pictures = data.snapshots[counts.snapshot].pieces.map(pictureAt);
  /** @type {Transfer[]} */
  const transfers = [];
  for (const [to, reader] of indices.entries()) {
    const gets = boxOf(after, to);
    if (!gets) continue;
    let filled = 0;
    for (const [from, sender] of indices.entries()) {
      if (sender.some((index, axis) => index !== reader[axis] && !collective.axes.includes(axis))) continue;
      const picture = pictures[from];
      if (!picture?.texts) return;
      const rows = picture.values[memberOf(collective, reader)];
      const box = { offset: [filled, ...gets.offset.slice(1)], size: [rows, ...gets.size.slice(1)] };
      const elements = product(box.size);
      if (elements > 0) transfers.push({ from, to, elements, bytes: elements * after.elementBytes, box });
      filled += rows;
    }
  }
  return transfers;
}

/**
 * What must cross, counted as the report counts it, and what each rank keeps of its own.
 * @param {Collective} collective
 * @param {Type} before
 * @param {Type} after
 * @returns {Transfer[]}
 */
export function transfersOf(collective, before, after) {
  const slots = data.ranks.map((_, slot) => ({
    indices: indicesOf(slot),
    has: boxOf(before, slot),
    gets: boxOf(after, slot),
  }));
  const members = product(collective.axes.map((axis) => data.mesh[axis].size));
  const isShift = collective.kind === "shift" || collective.message;
  const crossed = collective.axes.filter((axis) => isShift || before.axes[axis].kind !== "replicated");
  /** @type {Transfer[]} */
  const transfers = [];
  slots.forEach(({ indices: reader, gets }, to) => {
    slots.forEach(({ indices: sender, has }, from) => {
      if (!has || !gets || sender.some((index, axis) => index !== reader[axis] && !crossed.includes(axis))) return;
      if (isShift && memberOf(collective, sender) !== extentAt(collective.source, to)) return;
      const box = isShift ? gets : overlap(has, gets);
      const count = product(box.size);
      const shardOf = (/** @type {number[]} */ member) =>
        Math.floor(count / members) + (memberOf(collective, member) < count % members ? 1 : 0);
      // An all_reduce is a reduce_scatter, which sends the reader's shard, and an all_gather, which sends the sender's.
      const elements = collective.kind === "all_reduce" ? shardOf(reader) + shardOf(sender) : count;
      if (elements > 0) transfers.push({ from, to, elements, bytes: elements * before.elementBytes, box });
    });
  });
  return transfers;
}
