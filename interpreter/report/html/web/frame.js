// One frame: what the step reads, what it sends, and what it gives.
import { arrowsHeight, drawArrows } from "./arrows.js";
import { drawContrast, errorWords, isWrong } from "./contrast.js";
import { checkOf, data, errorOf, typeOf } from "./data.js";
import { refusalBox } from "./diagnostic.js";
import { button, byId, element, fill } from "./dom.js";
import { arrangePanels, meshGrid } from "./grid.js";
import { rowTransfersOf, transfersOf, wholeShape } from "./mesh.js";
import { drawValue, hasFewRanks, rankHeads } from "./pieces.js";
import { fontSize, isPresenting, magnification } from "./presentation.js";
import { matrixOf } from "./tensor.js";
import { bytesText, frameWords } from "./words.js";

/** @typedef {import("./data.js").Frame} Frame */

const TALLEST_ROW = 260;
const LOWEST_ROW = 72;
const CAPTION_HEIGHT = 38;
const AROUND_ROWS = 70;
const MAX_REDRAWS = 4;
const JOINING = ["gather", "all_gather", "all_to_all"];

/**
 * The class that colours a frame.
 * @param {Frame} frame
 */
export function phaseOf(frame) {
  if (frame.collective) return "communication";
  if (frame.kind === "refusal") return "refusal";
  if (frame.kind === "input" || frame.kind === "output" || frame.kind === "comparison") return "still";
  return frame.backward ? "backward" : "forward";
}

/** @param {Frame} frame */
function contextOf(frame) {
  const place = data.places[frame.place];
  const caller = data.places[frame.caller];
  const iterations = frame.iterations.join(" › ");
  return [
    place && (place.label === "library" ? "in a library function" : place.label),
    caller && `${frame.backward ? "for the grad" : "called"} on line ${caller.from[0]}`,
    iterations && `iteration ${iterations}`,
    frame.perRank && "per_rank",
    frame.followsGap && "some earlier steps are not shown",
  ]
    .filter(Boolean)
    .join(" · ");
}

/** @param {Frame} frame */
function titleOf(frame) {
  if (frame.kind === "input" || frame.kind === "output")
    return frame.gives[0].name.replace(frame.gives[1] ? /[[.].*/ : /$/, "");
  const isWholeStep =
    frame.kind === "refusal" || (!frame.backward && frame.kind !== "comparison" && frame.gives[0].check >= 0);
  return data.places[isWholeStep ? frame.step : frame.place]?.text ?? "";
}

/**
 * @param {Frame} frame
 * @param {number} chosen
 * @param {(index: number) => void} choose
 */
function drawHeading(frame, chosen, choose) {
  const label = frame.kind === "compute" || frame.kind === "collective" ? undefined : frame.kind;
  const direction = frame.backward ? "backward" : "forward";
  const choices = frame.gives.map((named, index) => {
    const hasNamesake = frame.gives.some((other) => other !== named && other.name === named.name);
    const name = hasNamesake ? `${named.name} (${typeOf(named).dtype})` : named.name;
    const choice = button("choice", () => choose(index), name, frame.collective && ` · ${bytesText(named.bytes)}`);
    choice.setAttribute("aria-pressed", String(index === chosen));
    choice.classList.toggle("wrong", isWrong(named, false));
    return choice;
  });
  const bucket = frame.collective
    ? `These tensors are sent as one bucket of ${bytesText(frame.collective.bytes)}:`
    : "Choose a result:";
  fill(
    byId("heading"),
    element(
      "div",
      "bar",
      (label || frame.backward || !frame.takesGradient) &&
        element("span", `tag ${label && frame.kind !== "recompute" ? phaseOf(frame) : direction}`, label ?? direction),
      frame.collective && element("span", "tag communication", frame.collective.kind),
      element("h2", "", element("code", "", titleOf(frame))),
      element("span", "quiet context", contextOf(frame)),
    ),
    element("p", "", frameWords(frame, frame.gives[chosen])),
    choices.length > 1 &&
      element(
        "div",
        "bar",
        element("span", "quiet", bucket),
        ...choices,
        frame.leftOut > 0 && `and ${frame.leftOut} more`,
      ),
  );
}

/**
 * Whether it is drawn beside what was wanted. The cause of an inconclusive run is, though it is not called wrong.
 * @param {Frame} frame
 * @param {boolean} wrong
 */
function hasContrast(frame, wrong) {
  return wrong || frame.kind === "output" || (frame.suspect && data.verdict === "inconclusive");
}

/**
 * The tensors that a frame reads and gives, with a collective's arrows between them.
 * @param {Frame} frame
 * @param {number} index  of the value that it gives
 * @param {import("./grid.js").GridRoom} room  for each
 */
function valuesOf(frame, index, room) {
  const named = frame.gives[index];
  if (!frame.collective) {
    const reads = frame.reads.map((read) => drawValue(read, "operand", room));
    if (!named) return reads;
    const result = drawValue(named, reads.length > 0 ? "result" : "", room);
    result.classList.toggle("result", reads.length > 0);
    return [...reads, result];
  }
  const transfers = frame.collective.ragged
    ? rowTransfersOf(frame.collective, typeOf(named), frame.reads[1])
    : transfersOf(frame.collective, typeOf(frame.reads[index]), typeOf(named));
  const showsOrigins = hasFewRanks() && JOINING.includes(frame.collective.kind);
  const after = drawValue(named, "after", room, showsOrigins ? transfers : undefined);
  after.classList.add("after");
  const arrows = drawArrows(frame.collective, transfers, named.bytes, room, meshGrid());
  return [drawValue(frame.reads[index], "before", room), arrows, after];
}

/**
 * @param {Frame} frame
 * @param {number} index  of the value that it gives
 * @param {boolean} wrong
 * @param {import("./pieces.js").Room} space  for the tensors, without their captions
 */
function drawValues(frame, index, wrong, space) {
  const named = frame.gives[index];
  const shown = [...(frame.collective ? [frame.reads[index]] : frame.reads), ...(named ? [named] : [])];
  const contrast = named && hasContrast(frame, wrong) ? checkOf(named)?.drawn : undefined;
  const grid = meshGrid();
  const rows = (grid ? 2.5 : shown.length) + (contrast ? 1 : 0);
  const refusal = frame.kind === "refusal" && refusalBox(data.diagnostics[0]);
  const message = refusal ? fill(byId("values"), refusal).offsetHeight : 0;
  const free = space.height - message - (frame.collective && !grid ? arrowsHeight() : 0);
  const tallest = isPresenting() ? Infinity : TALLEST_ROW;
  const height = Math.max(LOWEST_ROW, Math.min(free / rows - (CAPTION_HEIGHT * fontSize(12)) / 12, tallest));
  const row = { width: space.width, height };
  const words = named && errorWords(named, wrong);
  const remark = words && element("p", wrong ? "remark wrong" : "remark", words);
  const comparison = [remark, contrast && drawContrast(contrast, wrong, row)];
  /** @type {import("./dom.js").Child[]} */
  let ranks = [];
  if (grid && shown.length > 0) {
    const matrices = shown.map((each) => matrixOf(wholeShape(typeOf(each), 0)));
    const all = { width: space.width, height: (free * 2.5) / rows };
    const room = arrangePanels(grid, shown.length + (frame.collective ? 1 : 0), matrices, all);
    ranks = [element("div", "panels", ...valuesOf(frame, index, room))];
  } else if (shown.length > 0) {
    ranks = [hasFewRanks() && rankHeads(space.width), ...valuesOf(frame, index, row)];
  }
  fill(byId("values"), refusal, ...(wrong ? [...comparison, ...ranks] : [...ranks, ...comparison]));
}

/**
 * @param {Frame} frame
 * @param {boolean} isCause  of the verdict
 * @param {number} [chosen]  which of the values that it gives; by default the first, or the one furthest off
 */
export function drawFrame(frame, isCause, chosen) {
  const errors = frame.gives.map((named) => (isWrong(named, isCause) ? errorOf(named) : 0));
  const worst = errors.indexOf(Math.max(...errors));
  const index = chosen ?? worst;
  drawHeading(frame, index, (other) => drawFrame(frame, isCause, other));
  document.body.classList.toggle("at-refusal", frame.kind === "refusal");
  if (frame.collective?.kind === "barrier") {
    fill(byId("values"));
    return;
  }

  // The tensors give up height until the whole step is in view, or they would no longer be legible.
  const panel = byId("panel");
  const wrong = index >= 0 && isWrong(frame.gives[index], isCause && index === worst);
  const width = byId("values").clientWidth;
  let height = panel.clientHeight - byId("heading").offsetHeight - AROUND_ROWS * magnification();
  // On a phone the panel is as high as its content, and the page scrolls.
  if (getComputedStyle(panel).overflowY === "visible") height = 2 * width;
  for (let redraws = 0; redraws <= MAX_REDRAWS; ++redraws) {
    drawValues(frame, index, wrong, { width, height });
    const excess = panel.scrollHeight - panel.clientHeight;
    if (excess <= 0 || height < LOWEST_ROW) break;
    height -= excess + 8 * 2 ** redraws;
  }
}
