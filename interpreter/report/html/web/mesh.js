// Ranks, the blocks that they hold, and what a collective moves between them.
import { data } from "./data.js";
import { themeColour } from "./dom.js";

/**
 * @typedef {import("./data.js").Type} Type
 * @typedef {import("./data.js").Collective} Collective
 * @typedef {{offset: number[], size: number[]}} Box
 * @typedef {{from: number, to: number, bytes: number, box?: Box}} Transfer  between seats
 */

export const FEW_RANKS = 8;

/** @param {number[]} sizes */
export function product(sizes) {
  return sizes.reduce((a, b) => a * b, 1);
}

export function rankCount() {
  return product(data.mesh.map((axis) => axis.size));
}

/** @param {number} seat */
export function indicesOf(seat) {
  const sizes = data.mesh.map((axis) => axis.size);
  return sizes.map((size, axis) => Math.floor(data.ranks[seat] / product(sizes.slice(axis + 1))) % size);
}

/**
 * "dp=0 tp=1", or "" on one axis.
 * @param {number} seat
 */
export function coordinatesOf(seat) {
  if (data.mesh.length === 1) return "";
  return indicesOf(seat)
    .map((index, axis) => `${data.mesh[axis].name}=${index}`)
    .join(" ");
}

/**
 * With more ranks than colours, neighbours along any axis still differ.
 * @param {number} seat
 */
export function colourOf(seat) {
  const spread = () => indicesOf(seat).reduce((sum, index, axis) => sum + index * (axis % 2 ? 3 : 1), 0);
  return themeColour(`--rank-${(data.ranks.length <= FEW_RANKS ? seat : spread()) % FEW_RANKS}`);
}

/**
 * @param {import("./data.js").Extent} extent
 * @param {number} seat
 */
function extentAt(extent, seat) {
  return typeof extent === "number" ? extent : extent[seat];
}

/**
 * @param {Type} type
 * @param {number} seat
 */
export function wholeShape(type, seat) {
  return type.dims.map((dim) => extentAt(dim.whole, seat));
}

/**
 * Where a rank's piece lies in the whole, if it has one.
 * @param {Type} type
 * @param {number} seat
 * @returns {Box | undefined}
 */
export function boxOf(type, seat) {
  const indices = indicesOf(seat);
  if (type.axes.some((placement, axis) => placement.kind === "on" && placement.index !== indices[axis])) return;
  return {
    offset: type.dims.map((dim) => extentAt(dim.offset, seat)),
    size: type.dims.map((dim) => extentAt(dim.size, seat)),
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
  return { offset, size: end.map((stop, d) => Math.max(0, stop - offset[d])) };
}

/**
 * What must cross, counted as the report counts it, and what each rank keeps of its own.
 * @param {Collective} collective
 * @param {Type} before
 * @param {Type} after
 * @returns {Transfer[]}
 */
export function transfersOf(collective, before, after) {
  const seats = data.ranks.map((_, seat) => ({
    indices: indicesOf(seat),
    has: boxOf(before, seat),
    gets: boxOf(after, seat),
  }));
  const members = product(collective.axes.map((axis) => data.mesh[axis].size));
  const isShift = collective.kind === "shift";
  const crossed = collective.axes.filter((axis) => isShift || before.axes[axis].kind !== "replicated");
  /** @type {Transfer[]} */
  const transfers = [];
  seats.forEach(({ indices: reader, gets }, to) => {
    seats.forEach(({ indices: sender, has }, from) => {
      if (!has || !gets || sender.some((index, axis) => index !== reader[axis] && !crossed.includes(axis))) return;
      const member = collective.axes.reduce((place, axis) => place * data.mesh[axis].size + sender[axis], 0);
      if (isShift && member !== extentAt(collective.source, to)) return;
      const box = isShift ? gets : overlap(has, gets);
      // An all_reduce is a reduce_scatter and an all_gather, so two blocks go each way between any two members.
      const share = collective.kind === "all_reduce" ? 2 / members : 1;
      const bytes = product(box.size) * before.elementBytes * share;
      if (bytes > 0) transfers.push({ from, to, bytes, box });
    });
  });
  return transfers;
}
