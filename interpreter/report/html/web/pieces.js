// One value across the ranks: each rank's piece, and the whole that they make.
import { data, pictureAt, typeOf } from "./data.js";
import { button, byId, element, fill, styled, themeColour } from "./dom.js";
import { boxOf, colourOf, coordinatesOf, FEW_RANKS, indicesOf, isPlaced, product, wholeShape } from "./mesh.js";
import { drawTensor, heatWords, scaleFor } from "./tensor.js";
import { placementWords, shapeText, sliceText } from "./words.js";

/**
 * @typedef {import("./data.js").NamedValue} NamedValue
 * @typedef {import("./data.js").Type} Type
 * @typedef {import("./tensor.js").Part} Part
 * @typedef {{width: number, height: number}} Room
 */

const SIGN_WIDTH = 22;
const MAX_COLUMNS = 16;

export function hasFewRanks() {
  return data.ranks.length <= FEW_RANKS;
}

/**
 * The width of a rank's column, which is also that of the whole's.
 * @param {number} width
 */
export function columnWidth(width) {
  return Math.min(width / (data.ranks.length + 1), 340);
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
  if (placement.kind === "partial") return placement.op === "sum" ? "+" : placement.op;
  return placement.kind === "replicated" ? "=" : "";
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
  const room = { width: Math.min(innerWidth - 120, 1200), height: innerHeight - 220, inFull: true };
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
    tensor.title = `${rank} has ${part ? "an empty piece" : "nothing"}`;
    if (Number.parseFloat(tensor.style.width) >= 50) tensor.append(part ? "empty" : "nothing");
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
  if (isPlaced(typeOf(named), "varying")) return element("span", "quiet", "has none");
  const sizes = wholeShape(typeOf(named), 0);
  const title = `${named.name} ${shapeText(sizes)}, whole`;
  const opener = button("opener", () => openCloseup(title, sizes, parts), drawTensor(sizes, parts, scale));
  opener.title = title;
  return opener;
}

/** @param {number} slot */
export function rankChip(slot) {
  return styled(element("span", "rank", `rank ${data.ranks[slot]}`), { "--colour": colourOf(slot) });
}

/**
 * The heads of the ranks' columns.
 * @param {number} width
 */
export function rankHeads(width) {
  const heads = data.ranks.map((_, slot) =>
    element("div", "cell", rankChip(slot), element("small", "", coordinatesOf(slot))),
  );
  const whole = element("div", "cell whole", element("span", "quiet", "the whole"));
  return styled(element("div", "row heads", ...heads, whole), { "--column": columnWidth(width) });
}

/**
 * @param {NamedValue} named
 * @param {string} lead
 * @param {string} heat
 */
function captionOf(named, lead, heat) {
  const type = typeOf(named);
  const folded = type.dims.length > 2 ? `rows are dimensions 0–${type.dims.length - 2}` : "";
  return element(
    "div",
    "caption",
    element("span", "lead", lead),
    element("code", "name", named.name),
    element("code", "quiet", `${type.shape} ${type.dtype}`),
    element("code", `placement ${lookOf(type)}`, type.placement),
    element("span", "", placementWords(type), named.used >= 0 && "; each rank uses only its own block"),
    element("span", "quiet", [folded, heat].filter(Boolean).join("; ")),
  );
}

/**
 * @param {NamedValue} named
 * @param {string} lead  its part in the step
 * @param {Room} room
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
  const figure = element("div", "value");
  let scale;
  if (hasFewRanks()) {
    const column = columnWidth(room.width);
    scale = scaleFor(sizes, pictures, { width: column - SIGN_WIDTH, height: room.height });
    const row = styled(element("div", "row"), { "--column": column });
    for (const [slot, part] of parts.entries()) {
      const cell = element(
        "div",
        "cell",
        element("span", "sign", signBefore(type, slot)),
        rankPiece(named, slot, part, scale),
      );
      cell.classList.toggle("parted", slot > 0 && axisBefore(slot) < data.mesh.length - 1);
      row.append(cell);
    }
    const sums = isPlaced(type, "partial") && !isPlaced(type, "varying");
    row.append(element("div", "cell whole", sums && element("span", "sign", "→"), wholePiece(named, whole, scale)));
    figure.append(row);
  } else {
    const wholeWidth = Math.min(room.width * 0.27, 300);
    scale = scaleFor(sizes, picturesIn(whole), {
      width: wholeWidth - SIGN_WIDTH,
      height: Math.max(room.height - 16, 112),
    });
    const { grid, columns } = meshGrid();
    const tile = {
      width: (room.width - wholeWidth) / columns - 9,
      height: room.height / (parts.length / columns) - 16,
    };
    const small = scaleFor(sizes, pictures, { width: tile.width, height: Math.max(tile.height, 16) });
    for (const [slot, part] of parts.entries()) {
      const cell = element(
        "div",
        "tile",
        element("small", "", String(data.ranks[slot])),
        rankPiece(named, slot, part, small),
      );
      cell.classList.toggle("parted", slot % columns > 0 && axisBefore(slot) < data.mesh.length - 1);
      grid.append(cell);
    }
    const beside = element("div", "cell whole", element("small", "", "the whole"), wholePiece(named, whole, scale));
    figure.append(styled(element("div", "row", grid, beside), { "--column": wholeWidth }));
    if (isPlaced(type, "varying") || picturesIn(whole).length === 0) scale = small;
  }
  figure.prepend(captionOf(named, lead, heatWords(pictures, scale)));
  return figure;
}

// Each line has whole groups along the last axis, where they fit.
function meshGrid() {
  const starts = data.ranks.filter((_, slot) => axisBefore(slot) < data.mesh.length - 1).length;
  const group = data.ranks.length / (data.mesh.length === 1 ? 1 : starts);
  const columns = Math.min(data.ranks.length, group > MAX_COLUMNS ? MAX_COLUMNS : MAX_COLUMNS - (MAX_COLUMNS % group));
  return { grid: styled(element("div", "tiles"), { "--columns": String(columns) }), columns };
}
