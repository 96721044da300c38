// Draws pieces in their places in a whole tensor, which is seen as a matrix whose columns are its last dimension.
import { largestOf } from "./data.js";
import { element, styled } from "./dom.js";
import { product } from "./mesh.js";
import { fontSize, isPresenting, magnification } from "./presentation.js";
import { numberText } from "./words.js";

/**
 * @typedef {import("./data.js").Picture} Picture
 * @typedef {import("./mesh.js").Box} Box
 * @typedef {{box: Box, colour: string}} Tint
 * @typedef {{box: Box, colour: string, picture?: Picture, label?: string, tints?: Tint[], used?: Box}} Part
 *   Tints colour some of a part's elements by where they came from. Outside `used`, they are faded.
 * @typedef {{cellWidth: number, cellHeight: number, largest: number, font: number,
 *   write?: (text: string, value: number) => string}} Scale
 */

const GLYPH_WIDTH = 0.61; // of a monospaced font's size
// Each size, the height of a row in that size, and how many of the shortest notations it must not use. Digits are given
// up before the letters get small, but the last of them only in the smallest fonts.
const FONTS = [
  { font: 17, line: 2, spared: Infinity },
  ...[13, 12, 11].map((font) => ({ font, line: 1.1, spared: 1 })),
  ...[10, 9].map((font) => ({ font, line: 1.1, spared: 0 })),
];
const PRESENTED_FONTS = [
  ...[48, 40, 34].map((font) => ({ font, line: 1.6, spared: Infinity })),
  ...[30, 27, 24, 22, 20, 18, 16].map((font) => ({ font, line: 1.2, spared: 1 })),
  ...[15, 14].map((font) => ({ font, line: 1.1, spared: 0 })),
];
const MAX_BANDS = 24;
const NAN_COLOUR = "#ff00aa";

/** @param {number[]} sizes */
export function matrixOf(sizes) {
  return { rows: product(sizes.slice(0, -1)), columns: sizes[sizes.length - 1] ?? 1 };
}

/**
 * Ways to write all the numbers alike, from the most digits to the fewest.
 * @param {Picture[]} pictures
 * @param {boolean} inFull
 * @returns {NonNullable<Scale["write"]>[]}
 */
function notations(pictures, inFull) {
  const largest = largestOf(pictures.map((picture) => picture.largest));
  const asStored = (/** @type {string} */ text) => text;
  const isShort = pictures.every(({ texts }) => texts?.every((text) => /^(-?\d+(\.\d\d?)?|nan|-?inf)$/.test(text)));
  const isPlain = largest >= 0.01 && largest < 1e5;
  const decimals = largest < 0.1 ? [4, 3] : [3, 2, ...(largest < 0.5 ? [] : [1]), ...(largest < 10 ? [] : [0])];
  const rounded = (isPlain ? decimals : [2, 1, 0]).map((digits) => {
    return (/** @type {string} */ text, /** @type {number} */ value) => {
      if (value === 0) return "0";
      if (!Number.isFinite(value)) return text;
      return isPlain
        ? value.toFixed(digits).replace(/^-(?=[0.]*$)/, "")
        : value.toExponential(digits).replace("e+", "e");
    };
  });
  return inFull || isShort ? [asStored, ...rounded] : rounded;
}

/**
 * The size of a cell, and how to write its number if there is room for that.
 * @param {number[]} sizes  of the whole
 * @param {Picture[]} pictures
 * @param {{width: number, height: number, inFull?: boolean}} room
 * @returns {Scale}
 */
export function scaleFor(sizes, pictures, { width, height, inFull = false }) {
  const rows = Math.max(1, matrixOf(sizes).rows);
  const columns = Math.max(1, matrixOf(sizes).columns);
  const largest = largestOf(pictures.map((picture) => picture.largest));
  const longest = isPresenting() ? 44 * magnification() : 26;
  const cellHeight = Math.min(height / rows, longest);
  if (pictures.length > 0 && pictures.every((picture) => picture.texts)) {
    const ways = notations(pictures, inFull || sizes.length === 0);
    for (const { font, line, spared } of isPresenting() ? PRESENTED_FONTS : FONTS) {
      if (font * line > height / rows) continue;
      for (const write of ways.slice(0, Math.max(1, ways.length - spared))) {
        const lengths = pictures.flatMap(({ texts = [], values }) => texts.map((t, i) => write(t, values[i]).length));
        const needed = largestOf(lengths) * font * GLYPH_WIDTH + (spared > 0 ? font / 2 : font / 3);
        if (needed * columns > width) continue;
        const cellWidth = Math.min(width / columns, Math.max(needed + 8, 2.4 * font));
        return { cellWidth, cellHeight: Math.max(Math.min(cellHeight, 2.4 * font), line * font), largest, font, write };
      }
    }
  }
  const cellWidth = Math.min(width / columns, longest);
  // Cells may be oblong, but not so much that the tensor loses its proportions.
  const fair = (/** @type {number} */ side, /** @type {number} */ other, /** @type {number} */ count) =>
    Math.min(side, Math.max(2 * other, Math.min((2.5 * longest) / count, longest)));
  return {
    cellWidth: fair(cellWidth, cellHeight, columns),
    cellHeight: fair(cellHeight, cellWidth, rows),
    largest,
    font: 0,
  };
}

/**
 * The stretches of the matrix's rows that a box covers, as fractions. A dimension outside a cut one repeats the
 * pattern, at most MAX_BANDS times.
 * @param {number[]} sizes
 * @param {Box} box
 */
function bandsOf(sizes, box) {
  let bands = [{ top: 0, height: 1 }];
  const lastCut = sizes.slice(0, -1).reduce((last, size, d) => (box.size[d] < size ? d : last), -1);
  for (let d = 0, room = product(sizes.slice(0, -1)) <= 64 ? 64 : MAX_BANDS; d <= lastCut; ++d) {
    const slots = d === lastCut ? sizes[d] : Math.min(sizes[d], Math.max(1, Math.floor(room)));
    const first = Math.floor((box.offset[d] * slots) / sizes[d]);
    const count = Math.ceil(((box.offset[d] + box.size[d]) * slots) / sizes[d]) - first;
    const runs = d === lastCut ? [[first, count]] : Array.from({ length: count }, (_, i) => [first + i, 1]);
    bands = bands.flatMap(({ top, height }) =>
      runs.map(([start, length]) => ({ top: top + (height * start) / slots, height: (height * length) / slots })),
    );
    room /= slots;
  }
  return bands;
}

/**
 * The index in the whole of the element that a cell of a part's picture begins with.
 * @param {Box} box
 * @param {Picture} picture
 * @param {number} cell
 */
function indexOfCell(box, picture, cell) {
  const { rows, columns } = matrixOf(box.size);
  const row = Math.floor((Math.floor(cell / picture.columns) * rows) / picture.rows);
  const flat = row * columns + Math.floor(((cell % picture.columns) * columns) / picture.columns);
  return box.size.map((size, d) => box.offset[d] + (Math.floor(flat / product(box.size.slice(d + 1))) % size));
}

/**
 * @param {Box} box
 * @param {number[]} index
 */
function covers(box, index) {
  return index.every((i, d) => i >= box.offset[d] && i < box.offset[d] + box.size[d]);
}

/**
 * @param {Part} part
 * @param {Picture} picture
 * @param {number} cell
 */
function colourOfCell(part, picture, cell) {
  if (Number.isNaN(picture.values[cell])) return NAN_COLOUR;
  if (!part.tints) return part.colour;
  const index = indexOfCell(part.box, picture, cell);
  return part.tints.find(({ box }) => covers(box, index))?.colour ?? part.colour;
}

/**
 * @param {Part} part
 * @param {Picture} picture
 * @param {number} cell
 */
function isUnused(part, picture, cell) {
  return part.used !== undefined && !covers(part.used, indexOfCell(part.box, picture, cell));
}

/**
 * @param {Part} part
 * @param {Picture} picture
 * @param {number[]} cells  the first, and the end
 * @param {Scale} scale
 */
function heatMap(part, picture, [first, end], scale) {
  const canvas = element("canvas");
  canvas.width = picture.columns;
  canvas.height = (end - first) / picture.columns;
  const image = new ImageData(canvas.width, canvas.height);
  // Behind numbers the colour stays pale.
  const [faintest, strongest] = scale.write ? [0.1, 0.45] : [0.12, 1];
  const bytes = image.data;
  let [name, colour] = ["", 0];
  for (let cell = first, at = 0; cell < end; ++cell) {
    const size = Math.abs(picture.values[cell]);
    const own = colourOfCell(part, picture, cell);
    if (own !== name) [name, colour] = [own, Number.parseInt(own.slice(1), 16)];
    const strength = size < scale.largest ? size / scale.largest : 1;
    const alpha =
      size === 0 ? 0 : (faintest + (strongest - faintest) * strength) * (isUnused(part, picture, cell) ? 0.2 : 1);
    for (let shift = 16; shift >= 0; shift -= 8) bytes[at++] = (colour >> shift) & 255;
    bytes[at++] = alpha * 255;
  }
  // A small canvas is quicker in main memory.
  canvas.getContext("2d", { willReadFrequently: true })?.putImageData(image, 0, 0);
  return canvas;
}

/**
 * @param {Part} part
 * @param {Picture} picture
 * @param {number[]} cells  the first, and the end
 * @param {Scale} scale
 */
function numberGrid(part, picture, [first, end], { write, font }) {
  const grid = styled(element("span", "numbers"), { "--columns": String(picture.columns), "font-size": font });
  for (let cell = first; picture.texts && write && cell < end; ++cell) {
    const number = element(
      "span",
      isUnused(part, picture, cell) ? "unused" : "",
      write(picture.texts[cell], picture.values[cell]),
    );
    number.title = `[${indexOfCell(part.box, picture, cell).join(", ")}] = ${picture.texts[cell]}`;
    grid.append(number);
  }
  return grid;
}

/**
 * @param {number[]} sizes  of the whole
 * @param {Part[]} parts
 * @param {Scale} scale
 * @param {string} look  a class for the parts
 */
export function drawTensor(sizes, parts, scale, look = "") {
  const { rows, columns } = matrixOf(sizes);
  const width = Math.max(columns, 1) * scale.cellWidth;
  const height = Math.max(rows, 1) * scale.cellHeight;
  const tensor = styled(element("span", "tensor"), { width, height, "--w": scale.cellWidth, "--h": scale.cellHeight });
  tensor.classList.toggle("ruled", Math.min(scale.cellWidth, scale.cellHeight) >= 7);
  for (const part of parts.filter(({ box }) => product(box.size) > 0)) {
    const { box, picture } = part;
    const bands = bandsOf(sizes, box);
    const across = {
      left: (box.offset[sizes.length - 1] ?? 0) * scale.cellWidth,
      width: matrixOf(box.size).columns * scale.cellWidth,
    };
    bands.forEach((band, i) => {
      const piece = element("span", `piece ${look}`);
      styled(piece, { ...across, top: band.top * height, height: band.height * height, "--colour": part.colour });
      piece.classList.toggle("thin", Math.min(across.width, band.height * height) < 9);
      if (picture) {
        const top = Math.floor((i * picture.rows) / bands.length);
        const bottom = Math.max(top + 1, Math.floor(((i + 1) * picture.rows) / bands.length));
        const cells = [top * picture.columns, bottom * picture.columns];
        piece.append(heatMap(part, picture, cells, scale));
        if (scale.write) piece.append(numberGrid(part, picture, cells, scale));
      }
      if (
        part.label &&
        !scale.write &&
        across.width >= 1.8 * fontSize(10) &&
        band.height * height >= 1.4 * fontSize(10)
      ) {
        piece.append(element("span", "owner", part.label));
      }
      tensor.append(piece);
    });
  }
  return tensor;
}

/**
 * What a heat map cannot say for itself.
 * @param {Picture[]} pictures
 * @param {Scale} scale
 */
export function heatWords(pictures, scale) {
  if (scale.write || pictures.length === 0) return "";
  const sampled = pictures.some((picture) => !picture.texts) ? "a sample, with " : "";
  const has = (/** @type {(value: number) => boolean} */ test) => pictures.some(({ values }) => values.some(test));
  const odd =
    (has(Number.isNaN) ? ", and NaN" : "") + (has((value) => Math.abs(value) === Infinity) ? ", and inf" : "");
  return `${sampled}values up to ±${numberText(scale.largest, 2)}${odd}`;
}
