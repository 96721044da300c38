// Who sends what to whom in a collective.
import { data } from "./data.js";
import { element, fill, shape, styled } from "./dom.js";
import { gridMargins, labelledGrid } from "./grid.js";
import { colourOf, rankCount } from "./mesh.js";
import { columnWidth, hasFewRanks } from "./pieces.js";
import { fontSize, magnification } from "./presentation.js";
import { bytesText, counted } from "./words.js";

/**
 * @typedef {import("./mesh.js").Transfer} Transfer
 * @typedef {[number, number]} Point
 * @typedef {(transfer: Transfer) => Point[]} Route  the four control points of an arrow's cubic curve
 */

const MAX_FAINT_ARROWS = 600;
const MAX_LABELS = 12;
// How far along its arrow a label may stand, in order of preference. Between two rows, arrows cross in the middle.
const LABEL_POSITIONS = { rows: [0.8, 0.2], grid: [0.5, 0.35, 0.65] };

export function arrowsHeight() {
  return 96 * magnification();
}

/**
 * @param {Point[]} curve
 * @param {number} t  from 0 to 1
 */
function pointOn(curve, t) {
  const weights = [(1 - t) ** 3, 3 * t * (1 - t) ** 2, 3 * t ** 2 * (1 - t), t ** 3];
  return [0, 1].map((d) => curve.reduce((sum, point, i) => sum + weights[i] * point[d], 0));
}

/**
 * @param {Transfer} transfer
 * @param {Route} route
 * @param {number} head  half the width of the arrowhead
 */
function arrow(transfer, route, head) {
  const { from, to, elements, bytes } = transfer;
  const [start, first, second, tip] = route(transfer);
  const length = Math.hypot(tip[0] - second[0], tip[1] - second[1]) || 1;
  const [dx, dy] = [0, 1].map((d) => (head * (tip[d] - second[d])) / length);
  const [x, y] = [tip[0] - 1.6 * dx, tip[1] - 1.6 * dy];
  const words = `rank ${data.ranks[from]} sends ${counted(elements, "element")} (${bytesText(bytes)}) to rank ${data.ranks[to]}`;
  const group = shape(
    "g",
    { class: "arrow", "data-bytes": bytes },
    shape("title", {}, words),
    shape("path", { class: "shaft", d: `M${start}C${first} ${second} ${x},${y}` }),
    shape("path", { class: "head", d: `M${x - dy},${y + dx}L${x + dy},${y - dx}L${tip}z` }),
  );
  return styled(group, { "--colour": colourOf(from) });
}

/**
 * A label for each arrow, or none if they cannot all stand clear of each other.
 * @param {Transfer[]} sent
 * @param {Route} route
 * @param {number[]} positions
 * @param {{x: number, y: number, width: number}[]} taken  what else they must not cover
 */
function arrowLabels(sent, route, positions, taken = []) {
  const isUneven = sent.some((transfer) => transfer.bytes !== sent[0].bytes);
  if (sent.length > (isUneven ? MAX_LABELS : data.ranks.length)) return [];
  const labels = [];
  for (const transfer of sent) {
    const text = bytesText(transfer.bytes);
    const width = (text.length + 0.5) * 0.6 * fontSize(12);
    const isFree = (/** @type {number[]} */ [x, y]) =>
      taken.every((box) => Math.abs(box.x - x) > (box.width + width) / 2 || Math.abs(box.y - y) > 1.2 * fontSize(12));
    const spot = positions.map((t) => pointOn(route(transfer), t)).find(isFree);
    if (!spot) return [];
    taken.push({ x: spot[0], y: spot[1], width });
    labels.push(shape("text", { class: "load", x: spot[0], y: spot[1] }, text));
  }
  return labels;
}

/**
 * With many ranks, the arrows of one rank stand out. Gives the two layers, and a way to choose that rank.
 * @param {Transfer[]} sent
 * @param {Route} route
 * @param {number} head
 */
function crowdedArrows(sent, route, head) {
  const faint = sent.length <= MAX_FAINT_ARROWS ? sent.map((each) => arrow(each, route, head)) : [];
  const chosen = shape("g", { class: "chosen" });
  const choose = (/** @type {number} */ slot) => {
    const own = sent.filter(({ from }) => from === slot);
    const shown = own.length > 0 ? own : sent.filter(({ to }) => to === slot);
    fill(chosen, ...shown.map((each) => arrow(each, route, head)));
  };
  choose(sent.reduce((first, { from }) => Math.min(first, from), data.ranks.length));
  return { layers: [shape("g", { class: "faint" }, ...faint), chosen], choose };
}

/**
 * From a row of ranks to the same row below it.
 * @param {Transfer[]} transfers
 * @param {number} width
 */
function arrowsBetweenRows(transfers, width) {
  const [pitch, height] = [width / data.ranks.length, arrowsHeight()];
  const top = hasFewRanks() ? 3 : fontSize(9) + 7;
  /** @type {Route} */
  const route = ({ from, to }) => {
    // Arrows fan out within a column, so that their heads stay apart.
    const fan = ((to - from) / data.ranks.length) * pitch * 0.4;
    const [x1, x2] = [(from + 0.5) * pitch + fan, (to + 0.5) * pitch - fan];
    return [
      [x1, top],
      [x1, height / 2],
      [x2, height * 0.4],
      [x2, height - top],
    ];
  };
  const sent = transfers.filter(({ from, to }) => from !== to);
  const head = Math.min(5 * magnification(), pitch / 4);
  const picture = shape("svg", { width, height });
  if (hasFewRanks()) {
    const kept = transfers.flatMap(({ from, to }) =>
      from === to ? [shape("path", { class: "kept", d: `M${(to + 0.5) * pitch} ${top}V${height - top}` })] : [],
    );
    return fill(
      picture,
      ...kept,
      ...sent.map((each) => arrow(each, route, head)),
      ...arrowLabels(sent, route, LABEL_POSITIONS.rows),
    );
  }
  const { layers, choose } = crowdedArrows(sent, route, head);
  const stride = Math.ceil((0.8 * fontSize(9) * String(data.ranks[data.ranks.length - 1]).length) / pitch);
  const ends = data.ranks.map((rank, slot) => {
    const x = (slot + 0.5) * pitch;
    const end = shape(
      "g",
      { class: "end" },
      shape("rect", { x: x - pitch / 2, width: pitch, height }),
      ...[top / 2, height - top / 2].map((y) => slot % stride === 0 && shape("text", { x, y }, String(rank))),
    );
    end.addEventListener("pointerenter", () => choose(slot));
    return end;
  });
  return fill(picture, ...layers, ...ends);
}

/**
 * Between the ranks in their places in the grid.
 * @param {Transfer[]} sent
 * @param {import("./grid.js").MeshGrid} grid
 * @param {{width: number, height: number}} room
 */
function arrowsInGrid(sent, grid, room) {
  const [rows, columns] = [grid.rows.indices.length, grid.columns.indices.length];
  const { left, top } = gridMargins(grid);
  const across = Math.min((room.width - left) / columns, 170 * magnification());
  const fitting = (room.height - top) / rows;
  const down = Math.min(Math.max(fitting, hasFewRanks() ? 64 : 24), 130 * magnification());
  const digits = String(data.ranks[data.ranks.length - 1]).length;
  const needed = fontSize(11) * Math.max(1.1, 0.34 * digits + 0.3);
  const hasNumbers = 3.4 * needed <= Math.min(across, down);
  const radius = hasNumbers ? needed : Math.min(across, down) / 7;
  /** @type {(slot: number) => Point} */
  const centre = (slot) => [((slot % columns) + 0.5) * across, (Math.floor(slot / columns) + 0.5) * down];
  /** @type {Route} An arrow bends to its left, which keeps it clear of the opposite arrow and of the ranks between. */
  const route = ({ from, to }) => {
    const [a, b] = [centre(from), centre(to)];
    const [dx, dy] = [b[0] - a[0], b[1] - a[1]];
    const length = Math.hypot(dx, dy);
    const cells = Math.max(Math.abs(dx) / across, Math.abs(dy) / down);
    const bend = (dx === 0 ? across : down) * (0.62 - 0.38 / cells);
    /** @type {(t: number) => Point} */
    const control = (t) => [a[0] + t * dx + (bend * dy) / length, a[1] + t * dy - (bend * dx) / length];
    /** @type {(node: Point, towards: Point) => Point} */
    const rim = ([x, y], towards) => {
      const share = (radius + 2) / Math.hypot(towards[0] - x, towards[1] - y);
      return [x + share * (towards[0] - x), y + share * (towards[1] - y)];
    };
    return [rim(a, control(0.35)), control(0.35), control(0.65), rim(b, control(0.65))];
  };
  const head = Math.min(5 * magnification(), Math.min(across, down) / 10);
  const crowded = hasFewRanks() ? undefined : crowdedArrows(sent, route, head);
  const nodes = data.ranks.map((rank, slot) => {
    const node = shape(
      "g",
      { class: "node", transform: `translate(${centre(slot)})` },
      shape("rect", { x: -across / 2, y: -down / 2, width: across, height: down }),
      shape("circle", { r: radius }),
      hasNumbers && shape("text", {}, String(rank)),
    );
    node.addEventListener("pointerenter", () => crowded?.choose(slot));
    return styled(node, { "--colour": colourOf(slot) });
  });
  const covered = data.ranks.map((_, slot) => ({ x: centre(slot)[0], y: centre(slot)[1], width: 2 * radius }));
  const arrows = crowded?.layers ?? [
    ...sent.map((each) => arrow(each, route, head)),
    ...arrowLabels(sent, route, LABEL_POSITIONS.grid, covered),
  ];
  const picture = shape("svg", { width: columns * across, height: rows * down }, ...nodes, ...arrows);
  // The picture starts in the first cell, and lies over the others.
  const cells = data.ranks.map((_, slot) => styled(element("div", "spot", slot === 0 && picture), { height: down }));
  return labelledGrid(grid, cells, across);
}

/**
 * @param {Transfer[]} sent
 * @param {number} bytes
 */
function amountWords(sent, bytes) {
  if (bytes === 0) return "no data has to be sent";
  if (data.ranks.length < rankCount() || sent.length === 0) return "in total, over all ranks";
  const sizes = sent.map((transfer) => transfer.elements).sort((a, b) => a - b);
  const [least, most] = [sizes[0], sizes[sizes.length - 1]];
  const range = least === most ? "" : `${least.toLocaleString("en")} to `;
  return `${counted(sent.length, "arrow")} of ${range}${counted(most, "element")}`;
}

/**
 * @param {import("./data.js").Collective} collective
 * @param {Transfer[] | undefined} known  nothing if they depend on counts that the page does not have
 * @param {number} bytes
 * @param {{width: number, height: number}} room  only a grid uses its height
 * @param {import("./grid.js").MeshGrid} [grid]
 */
export function drawArrows({ kind, isBound }, known, bytes, room, grid) {
  const transfers = known ?? [];
  const sent = transfers.filter(({ from, to }) => from !== to);
  const unknown = isBound ? "the counts are known only in a run" : "the counts are not on this page";
  const amount = element(
    "div",
    "amount",
    element("code", "", kind),
    element("strong", "", isBound && "at most ", bytesText(bytes)),
    element("small", "", known ? amountWords(sent, bytes) : unknown),
    known && !hasFewRanks() && element("small", "", "point at a rank to see its arrows"),
  );
  if (grid)
    return styled(element("div", "arrows panel", amount, arrowsInGrid(sent, grid, room)), { width: room.width });
  const side = hasFewRanks() ? columnWidth(room.width) : Math.min(room.width / 3, 11 * fontSize(12));
  const picture = arrowsBetweenRows(transfers, hasFewRanks() ? side * data.ranks.length : room.width - side);
  picture.setAttribute("aria-hidden", "true");
  const row = styled(element("div", "row arrows", picture, amount), { "--column": side });
  // The amount goes under the arrows if its column is too narrow for it.
  row.classList.toggle("narrow", side < 8.6 * fontSize(12));
  return row;
}
