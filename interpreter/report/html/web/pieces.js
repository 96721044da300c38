// One value across the ranks: each rank's piece, and the whole that they make.
import { data, pictureAt, typeOf } from "./data.js";
import { button, byId, element, fill, styled, themeColour } from "./dom.js";
import { gridCell, labelledGrid, meshGrid } from "./grid.js";
import { boxOf, colourOf, coordinatesOf, FEW_RANKS, indicesOf, isPlaced, product, wholeShape } from "./mesh.js";
import { fontSize, isPresenting, magnification } from "./presentation.js";
import { drawTensor, heatWords, scaleFor } from "./tensor.js";
import { placementWords, shapeText, sliceText } from "./words.js";

/**
 * @typedef {import("./data.js").NamedValue} NamedValue
 * @typedef {import("./data.js").Type} Type
 * @typedef {import("./tensor.js").Part} Part
 * @typedef {{width: number, height: number}} Room
 * @typedef {{named: NamedValue, type: Type, parts: (Part | undefined)[], whole: Part[],
 *   pictures: import("./data.js").Picture[], sizes: number[]}} DrawnValue  It has a part for each slot.
 */

const MAX_COLUMNS = 16;

/**
 * The space between two ranks' tensors, in which a + or an = may stand. A partial needs more, for its hatched frame.
 * @param {Type} type
 */
function signWidth(type) {
  return (lookOf(type) === "partial" ? 30 : Math.min(24, innerWidth / 22)) * magnification();
}

export function hasFewRanks() {
  return data.ranks.length <= FEW_RANKS;
}

/**
 * The width of a rank's column, which is also that of the whole's.
 * @param {number} width
 */
export function columnWidth(width) {
  return Math.min(width / (data.ranks.length + 1), isPresenting() ? Infinity : 340);
}

/**
 * The look that matters most: a term or a private piece must never pass for the value.
 * @param {Type} type
 */
function lookOf(type) {
  if (isPlaced(type, "varying")) return "varying";
  if (isPlaced(type, "partial")) return "partial";
  return isPlaced(type, "replicated") ? "replicated" : "sharded";
}

/**
 * The outermost axis along which a rank differs from the one before it.
 * @param {number} slot
 */
function axisBefore(slot) {
  return slot === 0 ? -1 : indicesOf(slot).findIndex((index, axis) => index !== indicesOf(slot - 1)[axis]);
}

/**
 * @param {Type} type
 * @param {number} slot
 */
function signBefore(type, slot) {
  const placement = type.axes[axisBefore(slot)];
  if (!placement || !boxOf(type, slot) || !boxOf(type, slot - 1)) return "";
  // Between two groups, a sign would seem to speak of the two pieces beside it.
  const inner = type.axes.filter((_, axis) => axis > axisBefore(slot) && data.mesh[axis].size > 1);
  if (inner.some(({ kind }) => kind !== placement.kind)) return "";
  return signOf(placement);
}

/** @param {import("./data.js").Placement} placement */
function signOf({ kind, op }) {
  if (kind === "partial") return op === "sum" ? "+" : op;
  return kind === "replicated" ? "=" : "";
}

/** @param {Part[]} parts */
function picturesIn(parts) {
  return parts.flatMap((part) => (part.picture ? [part.picture] : []));
}

/**
 * Shows parts as large as the window allows.
 * @param {string} title
 * @param {number[]} sizes
 * @param {Part[]} parts
 * @param {string} look
 */
export function openCloseup(title, sizes, parts, look = "") {
  const dialog = /** @type {HTMLDialogElement} */ (byId("closeup"));
  const room = {
    width: Math.min(innerWidth - 80, 1200 * magnification()),
    height: innerHeight - 220 * magnification(),
    inFull: true,
  };
  const scale = scaleFor(sizes, picturesIn(parts), room);
  const close = button("", () => dialog.close(), "Close");
  fill(
    dialog,
    element("div", "bar", element("h2", "", title), close),
    drawTensor(sizes, parts, scale, look),
    element("p", "quiet", heatWords(picturesIn(parts), scale)),
  );
  dialog.showModal();
}

/**
 * @param {NamedValue} named
 * @param {number} slot
 * @param {Part | undefined} part
 * @param {import("./tensor.js").Scale} scale
 */
function rankPiece(named, slot, part, scale) {
  const type = typeOf(named);
  const sizes = wholeShape(type, slot);
  const tensor = drawTensor(sizes, part ? [part] : [], scale, lookOf(type));
  const rank = `rank ${data.ranks[slot]} ${coordinatesOf(slot)}`.trim();
  if (!part || product(part.box.size) === 0) {
    tensor.classList.add("absent");
    tensor.title = `${rank} has ${part ? "an empty shard" : "no part of this tensor"}`;
    if (
      Number.parseFloat(tensor.style.width) >= 4.6 * fontSize(11) &&
      Number.parseFloat(tensor.style.height) >= fontSize(11)
    )
      tensor.append(part ? "empty" : "nothing");
    return tensor;
  }
  const title = `${named.name}${isPlaced(type, "sharded") ? sliceText(part.box) : ""} on ${rank}`;
  // On its own, a piece has more room for its numbers.
  const alone = {
    ...part,
    box: { offset: sizes.map(() => 0), size: part.box.size },
    tints: undefined,
    used: undefined,
  };
  const opener = button("opener", () => openCloseup(title, part.box.size, [alone], lookOf(type)), tensor);
  opener.title = title;
  return opener;
}

/**
 * The parts that make the whole: its own picture, or else the blocks of one replica.
 * @param {NamedValue} named
 * @param {(Part | undefined)[]} parts  of each slot
 * @returns {Part[]}
 */
function partsOfWhole(named, parts) {
  const type = typeOf(named);
  const sizes = wholeShape(type, 0);
  const first = indicesOf(Math.max(0, parts.findIndex(Boolean)));
  const isFirstReplica = (/** @type {number} */ slot) =>
    indicesOf(slot).every((index, axis) => index === first[axis] || type.axes[axis].kind !== "replicated");
  const blocks = parts.flatMap((part, slot) =>
    part && isFirstReplica(slot)
      ? [{ ...part, tints: undefined, used: undefined, label: String(data.ranks[slot]) }]
      : [],
  );
  const own = pictureAt(data.snapshots[named.snapshot].whole);
  if (isPlaced(type, "sharded") && !isPlaced(type, "partial") && !own) return blocks;
  const picture = own ?? (isPlaced(type, "partial") ? undefined : blocks[0]?.picture);
  return [{ box: { offset: sizes.map(() => 0), size: sizes }, colour: themeColour("--whole"), picture }];
}

/**
 * @param {NamedValue} named
 * @param {Part[]} parts
 * @param {import("./tensor.js").Scale} scale
 */
function wholePiece(named, parts, scale) {
  if (isPlaced(typeOf(named), "varying")) return element("span", "quiet", "none: it varies");
  const sizes = wholeShape(typeOf(named), 0);
  const title = `${named.name} ${shapeText(sizes)}, the whole tensor`;
  const opener = button("opener", () => openCloseup(title, sizes, parts), drawTensor(sizes, parts, scale));
  opener.title = title;
  return opener;
}

/**
 * @param {number} slot
 * @param {number} width  that it may take
 */
export function rankChip(slot, width = Infinity) {
  const text = `${width >= 4.6 * fontSize(14) ? "rank " : ""}${data.ranks[slot]}`;
  return styled(element("span", "rank", text), { "--colour": colourOf(slot) });
}

/**
 * The heads of the ranks' columns.
 * @param {number} width
 */
export function rankHeads(width) {
  const heads = data.ranks.map((_, slot) =>
    element("div", "cell", rankChip(slot, columnWidth(width)), element("small", "", coordinatesOf(slot))),
  );
  const whole = element(
    "div",
    "cell whole",
    columnWidth(width) < 4 * fontSize(14) ? element("small", "", "whole") : element("span", "quiet", "whole tensor"),
  );
  return styled(element("div", "row heads", ...heads, whole), { "--column": columnWidth(width) });
}

/**
 * @param {NamedValue} named
 * @param {string} lead
 * @param {string} heat
 */
function captionOf(named, lead, heat) {
  const type = typeOf(named);
  const folded = type.dims.length > 2 ? `the rows run through dimensions 0–${type.dims.length - 2}` : "";
  return element(
    "div",
    "caption",
    element("span", "lead", lead),
    element("code", "name", named.name),
    element("code", "quiet", `${type.shape} ${type.dtype}`),
    element("code", `placement ${lookOf(type)}`, type.placement),
    element("span", "", placementWords(type), named.used >= 0 && "; each rank uses only its own slice"),
    element("span", "quiet", [folded, heat].filter(Boolean).join("; ")),
  );
}

/**
 * @param {NamedValue} named
 * @param {string} lead  its part in the step
 * @param {import("./grid.js").GridRoom} room
 * @param {import("./mesh.js").Transfer[]} [arrivals]  to colour its elements by the rank that they came from
 */
export function drawValue(named, lead, room, arrivals) {
  const type = typeOf(named);
  const parts = data.ranks.map((_, slot) => {
    const box = boxOf(type, slot);
    const tints = arrivals?.flatMap(({ from, to, box }) =>
      to === slot && box ? [{ box, colour: colourOf(from) }] : [],
    );
    const used = named.used >= 0 && hasFewRanks() ? boxOf(data.types[named.used], slot) : undefined;
    return (
      box && {
        box,
        used,
        colour: colourOf(slot),
        picture: pictureAt(data.snapshots[named.snapshot].pieces[slot]),
        tints,
      }
    );
  });
  const whole = partsOfWhole(named, parts);
  const pictures = picturesIn([...parts.flatMap((part) => (part ? [part] : [])), ...whole]);
  const sizes = type.dims.map(({ whole }) => Math.max(...[whole].flat()));
  const grid = meshGrid();
  const value = { named, type, parts, whole, pictures, sizes };
  const { body, scale } = grid
    ? valueInGrid(value, room, grid)
    : (hasFewRanks() ? valueInRow : valueInTiles)(value, room);
  const figure = element(
    "div",
    grid ? "value panel" : "value",
    captionOf(named, lead, heatWords(pictures, scale)),
    body,
  );
  return grid ? styled(figure, { width: room.width }) : figure;
}

/**
 * @param {DrawnValue} value
 * @param {Room} room
 */
function valueInRow({ named, type, parts, whole, pictures, sizes }, room) {
  const column = columnWidth(room.width);
  const scale = scaleFor(sizes, pictures, {
    width: Math.max(column - signWidth(type), 0.6 * column),
    height: room.height,
  });
  const cells = parts.map((part, slot) => {
    const sign = element("span", "sign", signBefore(type, slot));
    const cell = element("div", "cell", sign, rankPiece(named, slot, part, scale));
    cell.classList.toggle("parted", slot > 0 && axisBefore(slot) < data.mesh.length - 1);
    return cell;
  });
  const sums = isPlaced(type, "partial") && !isPlaced(type, "varying");
  const last = element("div", "cell whole", sums && element("span", "sign", "→"), wholePiece(named, whole, scale));
  return { body: styled(element("div", "row", ...cells, last), { "--column": column }), scale };
}

/**
 * @param {DrawnValue} value
 * @param {import("./grid.js").GridRoom} room
 * @param {import("./grid.js").MeshGrid} grid
 */
function valueInGrid({ named, type, parts, whole, pictures, sizes }, room, grid) {
  const { cell, whole: wholeRoom } = gridCell(grid, room);
  const isLabelled = hasFewRanks() || (cell.width >= 5 * fontSize(11) && cell.height >= 4 * fontSize(11));
  const label = 1.3 * fontSize(11) + 16 * magnification();
  const scale = scaleFor(sizes, pictures, {
    width: cell.width - (isLabelled ? Math.min(signWidth(type), 0.45 * cell.width) : Math.min(9, cell.width / 3)),
    height: isLabelled ? Math.max(cell.height - label, 30) : cell.height - 8,
  });
  const columns = grid.columns.indices.length;
  const cells = parts.map((part, slot) => {
    /** @type {(axis: number, neighbour: number | false, classes: string) => HTMLElement | false} */
    const sign = (axis, neighbour, classes) =>
      isLabelled &&
      neighbour !== false &&
      Boolean(part && parts[neighbour]) &&
      element("span", classes, signOf(type.axes[axis]));
    return element(
      "div",
      isLabelled ? "cell" : "cell bare",
      sign(grid.columns.axis, slot % columns > 0 && slot - 1, "sign"),
      sign(grid.rows.axis, slot >= columns && slot - columns, "sign above"),
      isLabelled && rankChip(slot, cell.width),
      rankPiece(named, slot, part, scale),
    );
  });
  const large = hasFewRanks()
    ? scale
    : scaleFor(sizes, picturesIn(whole), {
        width: wholeRoom.width - 20,
        height: Math.max(wholeRoom.height - label, 40),
      });
  const last = element("div", "cell whole", element("small", "", "whole tensor"), wholePiece(named, whole, large));
  const body = element("div", room.isWholeBeside ? "row" : "pile", labelledGrid(grid, cells, cell.width), last);
  return { body: styled(body, { "--column": wholeRoom.width }), scale };
}

/**
 * @param {DrawnValue} value
 * @param {Room} room
 */
function valueInTiles({ named, type, parts, whole, pictures, sizes }, room) {
  const wholeWidth = Math.min(room.width * 0.27, 300 * magnification());
  const label = fontSize(9) + 7;
  const large = scaleFor(sizes, picturesIn(whole), {
    width: wholeWidth - signWidth(type),
    height: Math.max(room.height - label, 112),
  });
  const columns = tilesInLine(room.width - wholeWidth);
  const small = scaleFor(sizes, pictures, {
    width: (room.width - wholeWidth) / columns - 12,
    height: Math.max(room.height / (parts.length / columns) - label, 16),
  });
  const tiles = parts.map((part, slot) => {
    const tile = element(
      "div",
      "tile",
      element("small", "", String(data.ranks[slot])),
      rankPiece(named, slot, part, small),
    );
    tile.classList.toggle("parted", slot % columns > 0 && axisBefore(slot) < data.mesh.length - 1);
    return tile;
  });
  const all = styled(element("div", "tiles", ...tiles), { "--columns": String(columns) });
  const beside = element("div", "cell whole", element("small", "", "whole tensor"), wholePiece(named, whole, large));
  const body = styled(element("div", "row", all, beside), { "--column": wholeWidth });
  return { body, scale: isPlaced(type, "varying") || picturesIn(whole).length === 0 ? small : large };
}

/**
 * Each line has whole groups along the last axis, where they fit.
 * @param {number} width
 */
function tilesInLine(width) {
  const most = width < MAX_COLUMNS * 3 * fontSize(9) ? MAX_COLUMNS / 2 : MAX_COLUMNS;
  const starts = data.ranks.filter((_, slot) => axisBefore(slot) < data.mesh.length - 1).length;
  const group = data.ranks.length / (data.mesh.length === 1 ? 1 : starts);
  return Math.min(data.ranks.length, group > most ? most : most - (most % group));
}
