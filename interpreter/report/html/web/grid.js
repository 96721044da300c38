// A mesh of two axes as a grid: the first axis runs down the rows, and the second along the columns.
import { data } from "./data.js";
import { element, styled } from "./dom.js";
import { indicesOf } from "./mesh.js";
import { fontSize, magnification } from "./presentation.js";

/**
 * @typedef {{axis: number, name: string, indices: number[]}} GridSide  with the indices that are drawn
 * @typedef {{rows: GridSide, columns: GridSide}} MeshGrid  Slots fill it row by row.
 * @typedef {{width: number, height: number, isWholeBeside?: boolean}} GridRoom
 */

const PANEL_GAP = 18;
const NARROWEST_PANEL = 215;
const LOWEST_CELL = 20;
// How much wider than high an element is drawn, if it has a number.
const ELEMENT_ASPECT = 2.4;

/**
 * Nothing unless just two axes have several ranks.
 * @returns {MeshGrid | undefined}
 */
export function meshGrid() {
  const sides = data.mesh.flatMap(({ name, size }, axis) =>
    size > 1 ? [{ axis, name, indices: [...new Set(data.ranks.map((_, slot) => indicesOf(slot)[axis]))] }] : [],
  );
  return sides.length === 2 ? { rows: sides[0], columns: sides[1] } : undefined;
}

/**
 * The space that the labels of the rows and the columns take.
 * @param {MeshGrid} grid
 */
export function gridMargins({ rows }) {
  const letters = Math.min(`${rows.name}=${rows.indices[rows.indices.length - 1]}`.length, 12);
  return { left: letters * 0.62 * fontSize(11) + 6, top: 1.5 * fontSize(11) };
}

/**
 * Lays out one cell for each slot, with the labels of the axes.
 * @param {MeshGrid} grid
 * @param {HTMLElement[]} cells
 * @param {number} cellWidth
 */
export function labelledGrid(grid, cells, cellWidth) {
  const { rows, columns } = grid;
  const count = columns.indices.length;
  const widthOf = (/** @type {string} */ text) => text.length * 0.62 * fontSize(11) + 4;
  const last = columns.indices[count - 1];
  // Narrow columns have only their indices, or only some of those, and the axis is named above them all.
  const isNamed = widthOf(`${columns.name}=${last}`) <= cellWidth;
  const stride = Math.ceil(widthOf(String(last)) / cellWidth);
  const heads = columns.indices.map((index, i) =>
    element("small", "column-label", isNamed ? `${columns.name}=${index}` : i % stride === 0 && String(index)),
  );
  const lines = rows.indices.flatMap((index, row) => [
    element("small", "row-label", `${rows.name}=${index}`),
    ...cells.slice(row * count, (row + 1) * count),
  ]);
  const corner = element("small", "corner", !isNamed && `${columns.name}=`);
  return styled(element("div", "mesh-grid", corner, ...heads, ...lines), {
    "grid-template-columns": `${gridMargins(grid).left}px repeat(${count}, ${cellWidth}px)`,
  });
}

/**
 * The space of one rank in a panel. The whole tensor has as much.
 * @param {MeshGrid} grid
 * @param {GridRoom} room
 */
export function gridCell(grid, { width, height, isWholeBeside }) {
  const { left, top } = gridMargins(grid);
  const [rows, columns] = [grid.rows.indices.length, grid.columns.indices.length];
  // Beside many small tiles, the whole gets the space of several.
  const span = Math.ceil((isWholeBeside ? columns : rows) / 4);
  const cell = {
    width: (width - left) / (columns + (isWholeBeside ? span : 0)),
    height: Math.max(LOWEST_CELL, (height - top) / (rows + (isWholeBeside ? 0 : span))),
  };
  const whole = isWholeBeside
    ? { width: span * cell.width, height: rows * cell.height }
    : { width: width - left, height: span * cell.height };
  return { cell, whole };
}

/**
 * Chooses how many panels stand side by side, and where the whole goes, so that the elements come out largest.
 * @param {MeshGrid} grid
 * @param {number} panels
 * @param {{rows: number, columns: number}[]} matrices  the sizes of the tensors in them
 * @param {{width: number, height: number}} space  for all of them
 * @returns {GridRoom}
 */
export function arrangePanels(grid, panels, matrices, space) {
  const [gap, least] = [PANEL_GAP * magnification(), (NARROWEST_PANEL * fontSize(12)) / 12];
  const rooms = [1, ...(panels === 4 ? [2] : []), panels].flatMap((across) => {
    const width = Math.floor((space.width - (across - 1) * gap) / across) - 1;
    const caption = (width < 3 * least ? 4.6 : 2.4) * fontSize(12);
    const height = space.height / Math.ceil(panels / across) - caption;
    return across === 1 || width >= least
      ? [true, false].map((isWholeBeside) => ({ width, height, isWholeBeside }))
      : [];
  });
  const elementSize = (/** @type {GridRoom} */ room) => {
    const { cell } = gridCell(grid, room);
    const sizes = matrices.map(({ rows, columns }) =>
      Math.min((cell.width - 16) / (columns * ELEMENT_ASPECT), (cell.height - 2.2 * fontSize(11)) / rows),
    );
    return Math.min(...sizes);
  };
  return rooms.reduce((best, room) => (elementSize(room) >= elementSize(best) ? room : best));
}
