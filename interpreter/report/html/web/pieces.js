// One value across the ranks: each rank's piece, and the whole that they make.
import { data, pictureAt, typeOf } from "./data.js";
import { button, byId, element, fill, styled, themeColour } from "./dom.js";
import { boxOf, colourOf, coordinatesOf, FEW_RANKS, indicesOf, isPlaced, product, wholeShape } from "./mesh.js";
import { drawTensor, heatWords, scaleFor } from "./tensor.js";
import { placementWords, shapeText, sliceText } from "./words.js";

/**
 * @typedef {import("./data.js").Role} Role
 * @typedef {import("./data.js").Type} Type
 * @typedef {import("./tensor.js").Part} Part
 * @typedef {{width: number, height: number}} Room
 */

const SIGN_WIDTH = 22;
const MOST_COLUMNS = 16;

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
 * @param {number} seat
 */
function axisBefore(seat) {
  return seat === 0 ? -1 : indicesOf(seat).findIndex((index, axis) => index !== indicesOf(seat - 1)[axis]);
}

/**
 * @param {Type} type
 * @param {number} seat
 */
function signBefore(type, seat) {
  const placement = type.axes[axisBefore(seat)];
  if (!placement || !boxOf(type, seat) || !boxOf(type, seat - 1)) return "";
  // Between two groups, a sign would seem to speak of the two pieces beside it.
  const inner = type.axes.filter((_, axis) => axis > axisBefore(seat) && data.mesh[axis].size > 1);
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
 * @param {Role} role
 * @param {number} seat
 * @param {Part | undefined} part
 * @param {import("./tensor.js").Scale} scale
 */
function rankPiece(role, seat, part, scale) {
  const type = typeOf(role);
  const sizes = wholeShape(type, seat);
  const tensor = drawTensor(sizes, part ? [part] : [], scale, lookOf(type));
  const rank = `rank ${data.ranks[seat]} ${coordinatesOf(seat)}`.trim();
  if (!part || product(part.box.size) === 0) {
    tensor.classList.add("absent");
    tensor.title = `${rank} has ${part ? "an empty piece" : "nothing"}`;
    if (Number.parseFloat(tensor.style.width) >= 50) tensor.append(part ? "empty" : "nothing");
    return tensor;
  }
  const title = `${role.name}${isPlaced(type, "sharded") ? sliceText(part.box) : ""} on ${rank}`;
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
 * @param {Role} role
 * @param {(Part | undefined)[]} parts  of each seat
 * @returns {Part[]}
 */
function partsOfWhole(role, parts) {
  const type = typeOf(role);
  const sizes = wholeShape(type, 0);
  const isFirstReplica = (/** @type {number} */ seat) =>
    indicesOf(seat).every((index, axis) => index === 0 || type.axes[axis].kind !== "replicated");
  const blocks = parts.flatMap((part, seat) =>
    part && isFirstReplica(seat)
      ? [{ ...part, tints: undefined, used: undefined, label: String(data.ranks[seat]) }]
      : [],
  );
  const own = pictureAt(data.takes[role.take].whole);
  if (isPlaced(type, "sharded") && !isPlaced(type, "partial") && !own) return blocks;
  const picture = own ?? (isPlaced(type, "partial") ? undefined : blocks[0]?.picture);
  return [{ box: { offset: sizes.map(() => 0), size: sizes }, colour: themeColour("--whole"), picture }];
}

/**
 * @param {Role} role
 * @param {Part[]} parts
 * @param {import("./tensor.js").Scale} scale
 */
function wholePiece(role, parts, scale) {
  if (isPlaced(typeOf(role), "varying")) return element("span", "quiet", "has none");
  const sizes = wholeShape(typeOf(role), 0);
  const title = `${role.name} ${shapeText(sizes)}, whole`;
  const opener = button("opener", () => openCloseup(title, sizes, parts), drawTensor(sizes, parts, scale));
  opener.title = title;
  return opener;
}

/** @param {number} seat */
export function rankChip(seat) {
  return styled(element("span", "rank", `rank ${data.ranks[seat]}`), { "--colour": colourOf(seat) });
}

/**
 * The heads of the ranks' columns.
 * @param {number} width
 */
export function rankHeads(width) {
  const heads = data.ranks.map((_, seat) =>
    element("div", "cell", rankChip(seat), element("small", "", coordinatesOf(seat))),
  );
  const whole = element("div", "cell whole", element("span", "quiet", "the whole"));
  return styled(element("div", "row heads", ...heads, whole), { "--column": columnWidth(width) });
}

/**
 * @param {Role} role
 * @param {string} lead
 * @param {string} heat
 */
function captionOf(role, lead, heat) {
  const type = typeOf(role);
  const folded = type.dims.length > 2 ? `rows are dimensions 0–${type.dims.length - 2}` : "";
  return element(
    "div",
    "caption",
    element("span", "lead", lead),
    element("code", "name", role.name),
    element("code", "quiet", `${type.shape} ${type.dtype}`),
    element("code", `placement ${lookOf(type)}`, type.placement),
    element("span", "", placementWords(type), role.used >= 0 && "; each rank uses only its own block"),
    element("span", "quiet", [folded, heat].filter(Boolean).join("; ")),
  );
}

/**
 * @param {Role} role
 * @param {string} lead  its part in the step
 * @param {Room} room
 * @param {import("./mesh.js").Transfer[]} [arrivals]  to colour its elements by the rank that they came from
 */
export function drawValue(role, lead, room, arrivals) {
  const type = typeOf(role);
  const parts = data.ranks.map((_, seat) => {
    const box = boxOf(type, seat);
    const tints = arrivals?.flatMap(({ from, to, box }) =>
      to === seat && box ? [{ box, colour: colourOf(from) }] : [],
    );
    const used = role.used >= 0 && hasFewRanks() ? boxOf(data.types[role.used], seat) : undefined;
    return box && { box, used, colour: colourOf(seat), picture: pictureAt(data.takes[role.take].pieces[seat]), tints };
  });
  const whole = partsOfWhole(role, parts);
  const pictures = picturesIn([...parts.flatMap((part) => (part ? [part] : [])), ...whole]);
  const sizes = type.dims.map(({ whole }) => Math.max(...[whole].flat()));
  const figure = element("div", "value");
  let scale;
  if (hasFewRanks()) {
    const column = columnWidth(room.width);
    scale = scaleFor(sizes, pictures, { width: column - SIGN_WIDTH, height: room.height });
    const row = styled(element("div", "row"), { "--column": column });
    for (const [seat, part] of parts.entries()) {
      const cell = element(
        "div",
        "cell",
        element("span", "sign", signBefore(type, seat)),
        rankPiece(role, seat, part, scale),
      );
      cell.classList.toggle("parted", seat > 0 && axisBefore(seat) < data.mesh.length - 1);
      row.append(cell);
    }
    const sums = isPlaced(type, "partial") && !isPlaced(type, "varying");
    row.append(element("div", "cell whole", sums && element("span", "sign", "→"), wholePiece(role, whole, scale)));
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
    for (const [seat, part] of parts.entries()) {
      const cell = element(
        "div",
        "tile",
        element("small", "", String(data.ranks[seat])),
        rankPiece(role, seat, part, small),
      );
      cell.classList.toggle("parted", seat % columns > 0 && axisBefore(seat) < data.mesh.length - 1);
      grid.append(cell);
    }
    const beside = element("div", "cell whole", element("small", "", "the whole"), wholePiece(role, whole, scale));
    figure.append(styled(element("div", "row", grid, beside), { "--column": wholeWidth }));
    if (isPlaced(type, "varying")) scale = small;
  }
  figure.prepend(captionOf(role, lead, heatWords(pictures, scale)));
  return figure;
}

// Each line has whole groups along the last axis, where they fit.
function meshGrid() {
  const starts = data.ranks.filter((_, seat) => axisBefore(seat) < data.mesh.length - 1).length;
  const group = data.ranks.length / (data.mesh.length === 1 ? 1 : starts);
  const columns = Math.min(
    data.ranks.length,
    group > MOST_COLUMNS ? MOST_COLUMNS : MOST_COLUMNS - (MOST_COLUMNS % group),
  );
  return { grid: styled(element("div", "tiles"), { "--columns": String(columns) }), columns };
}
