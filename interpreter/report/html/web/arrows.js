// Who sends what to whom in a collective.
import { data } from "./data.js";
import { element, fill, shape, styled } from "./dom.js";
import { colourOf, rankCount } from "./mesh.js";
import { columnWidth, hasFewRanks } from "./pieces.js";
import { bytesText, counted } from "./words.js";

/** @typedef {import("./mesh.js").Transfer} Transfer */

export const ARROWS_HEIGHT = 96;
const MAX_FAINT_ARROWS = 600;
const MAX_LABELS = 12;

/**
 * @param {Transfer} transfer
 * @param {{pitch: number, top: number, bottom: number}} layout
 * @param {boolean} isLabelled
 */
function arrow({ from, to, bytes }, { pitch, top, bottom }, isLabelled) {
  // Arrows fan out within a column, so that their heads stay apart.
  const fan = ((to - from) / data.ranks.length) * pitch * 0.4;
  const [x1, x2] = [(from + 0.5) * pitch + fan, (to + 0.5) * pitch - fan];
  if (from === to) return shape("g", { class: "kept" }, shape("line", { x1, y1: top, x2, y2: bottom }));
  const [head, middle] = [Math.min(5, pitch / 4), (top + bottom) / 2];
  const neck = bottom - 1.6 * head;
  const words = `rank ${data.ranks[from]} sends ${bytesText(bytes)} to rank ${data.ranks[to]}`;
  const group = shape(
    "g",
    { class: "arrow", "data-bytes": bytes },
    shape("title", {}, words),
    shape("path", { class: "shaft", d: `M${x1} ${top}C${x1} ${middle} ${x2} ${middle - 10} ${x2} ${neck}` }),
    shape("path", { class: "head", d: `M${x2 - head} ${neck}h${2 * head}L${x2} ${bottom}z` }),
  );
  if (isLabelled) group.append(shape("text", { x: x1 + (x2 - x1) * 0.72, y: middle + 10 }, bytesText(bytes)));
  return styled(group, { "--colour": colourOf(from) });
}

/**
 * @param {Transfer[]} sent
 * @param {number} bytes
 */
function amountWords(sent, bytes) {
  if (bytes === 0) return "nothing has to cross";
  if (data.ranks.length < rankCount()) return "among all ranks";
  const sizes = sent.map((transfer) => transfer.bytes).sort((a, b) => a - b);
  const [least, most] = [bytesText(sizes[0]), bytesText(sizes[sizes.length - 1])];
  const about = sizes.every(Number.isInteger) ? "" : "about ";
  return `${counted(sent.length, "arrow")} of ${about}${least === most ? least : `${least} to ${most}`}`;
}

/**
 * With many ranks, one rank's arrows stand out: the one that the pointer is on.
 * @param {Transfer[]} transfers
 * @param {number} width
 */
function crowdedArrows(transfers, width) {
  const layout = { pitch: width / data.ranks.length, top: 16, bottom: ARROWS_HEIGHT - 16 };
  const faint = transfers.length <= MAX_FAINT_ARROWS ? transfers.map((each) => arrow(each, layout, false)) : [];
  const chosen = shape("g", { class: "chosen" });
  const choose = (/** @type {number} */ slot) => {
    const own = transfers.filter(({ from }) => from === slot);
    const shown = own.length > 0 ? own : transfers.filter(({ to }) => to === slot);
    fill(chosen, ...shown.map((each) => arrow(each, layout, false)));
  };
  const ends = data.ranks.map((rank, slot) => {
    const x = (slot + 0.5) * layout.pitch;
    const isNamed = slot % Math.ceil((7 * String(data.ranks[data.ranks.length - 1]).length) / layout.pitch) === 0;
    const end = shape(
      "g",
      { class: "end" },
      shape("rect", { x: x - layout.pitch / 2, width: layout.pitch, height: ARROWS_HEIGHT }),
      ...[11, ARROWS_HEIGHT - 3].map((y) => isNamed && shape("text", { x, y }, String(rank))),
    );
    end.addEventListener("pointerenter", () => choose(slot));
    return end;
  });
  choose(transfers.reduce((first, { from }) => Math.min(first, from), data.ranks.length));
  return [shape("g", { class: "faint" }, ...faint), chosen, ...ends];
}

/**
 * @param {import("./data.js").Collective} collective
 * @param {Transfer[] | undefined} known  nothing if they depend on counts that the page does not have
 * @param {number} bytes
 * @param {number} width
 */
export function drawArrows({ kind, isBound }, known, bytes, width) {
  const transfers = known ?? [];
  const sent = transfers.filter(({ from, to }) => from !== to);
  const unknown = isBound ? "only a run shows the counts" : "the counts are not on this page";
  const words = known ? amountWords(sent, bytes) : unknown;
  const side = hasFewRanks() ? columnWidth(width) : 130;
  const span = hasFewRanks() ? side * data.ranks.length : width - side;
  const picture = shape("svg", {
    width: span,
    height: ARROWS_HEIGHT,
    role: "img",
    "aria-label": words,
  });
  if (hasFewRanks()) {
    const isUneven = sent.some((transfer) => transfer.bytes !== sent[0].bytes);
    const isLabelled = sent.length <= (isUneven ? MAX_LABELS : data.ranks.length);
    const layout = { pitch: side, top: 3, bottom: ARROWS_HEIGHT - 3 };
    fill(picture, ...transfers.map((each) => arrow(each, layout, isLabelled)));
  } else {
    fill(picture, ...crowdedArrows(sent, span));
  }
  const amount = element(
    "div",
    "cell amount",
    element("code", "", kind),
    element("strong", "", isBound && "at most ", bytesText(bytes)),
    element("small", "", words),
    known && !hasFewRanks() && element("small", "", "point at a rank"),
  );
  return styled(element("div", "row arrows", picture, amount), { "--column": side });
}
