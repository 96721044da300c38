// One frame: what the step reads, what it sends, and what it gives.
import { ARROWS_HEIGHT, drawArrows } from "./arrows.js";
import { drawContrast, errorWords, isWrong } from "./contrast.js";
import { checkOf, data, errorOf, typeOf } from "./data.js";
import { button, byId, element, fill } from "./dom.js";
import { rowTransfersOf, transfersOf } from "./mesh.js";
import { drawValue, hasFewRanks, rankHeads } from "./pieces.js";
import { bytesText, frameWords } from "./words.js";

/** @typedef {import("./data.js").Frame} Frame */

const TALLEST_ROW = 260;
const LOWEST_ROW = 72;
const CAPTION_HEIGHT = 38;
const AROUND_ROWS = 90;
const JOINING = ["gather", "all_gather", "all_to_all"];

/**
 * The class that colours a frame.
 * @param {Frame} frame
 */
export function phaseOf(frame) {
  if (frame.collective) return "communication";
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
    frame.followsGap && "after steps that are left out",
  ]
    .filter(Boolean)
    .join(" · ");
}

/** @param {Frame} frame */
function titleOf(frame) {
  if (frame.kind === "input" || frame.kind === "output")
    return frame.gives[0].name.replace(frame.gives[1] ? /[[.].*/ : /$/, "");
  const isWholeStep = !frame.backward && frame.kind !== "comparison" && frame.gives[0].check >= 0;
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
  const bucket = frame.collective ? `One bucket of ${bytesText(frame.collective.bytes)}:` : "It gives:";
  fill(
    byId("heading"),
    element(
      "div",
      "bar",
      (label || frame.backward || !frame.takesGradient) &&
        element("span", `tag ${label ? "still" : direction}`, label ?? direction),
      frame.collective && element("span", "tag communication", frame.collective.kind),
      element("h2", "", element("code", "", titleOf(frame))),
      element("span", "quiet context", contextOf(frame)),
    ),
    element("p", "", frameWords(frame, typeOf(frame.gives[chosen]))),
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
 * @param {Frame} frame
 * @param {number} index  of the value that it gives
 * @param {boolean} wrong
 * @param {import("./pieces.js").Room} room  for each row
 */
function drawRows(frame, index, wrong, room) {
  const named = frame.gives[index];
  const contrast = hasContrast(frame, wrong) ? checkOf(named)?.drawn : undefined;
  const words = errorWords(named, wrong);
  const remark = words && element("p", wrong ? "remark wrong" : "remark", words);
  const comparison = [remark, contrast && drawContrast(contrast, wrong, room)];
  const reads = frame.collective ? [frame.reads[index]] : frame.reads;
  const values = reads.map((read) => drawValue(read, frame.collective ? "before" : "reads", room));
  if (frame.collective) {
    const transfers = frame.collective.ragged
      ? rowTransfersOf(frame.collective, typeOf(named), frame.reads[1])
      : transfersOf(frame.collective, typeOf(reads[0]), typeOf(named));
    const showsOrigins = hasFewRanks() && JOINING.includes(frame.collective.kind);
    const after = drawValue(named, "after", room, showsOrigins ? transfers : undefined);
    after.classList.add("after");
    values.push(drawArrows(frame.collective, transfers, named.bytes, room.width), after);
  } else {
    values.push(drawValue(named, reads.length > 0 ? "gives" : "", room));
    values[reads.length].classList.toggle("result", reads.length > 0);
  }
  const ranks = [hasFewRanks() && rankHeads(room.width), ...values];
  fill(byId("values"), ...(wrong ? [...comparison, ...ranks] : [...ranks, ...comparison]));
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
  if (frame.collective?.kind === "barrier") {
    fill(byId("values"));
    return;
  }

  // Rows give up height until the whole step is in view, or would no longer be legible.
  const [panel, wrong] = [byId("panel"), isWrong(frame.gives[index], isCause && index === worst)];
  const rows = 1 + (frame.collective ? 1 : frame.reads.length) + (hasContrast(frame, wrong) ? 1 : 0);
  const spare =
    panel.clientHeight - byId("heading").offsetHeight - AROUND_ROWS - (frame.collective ? ARROWS_HEIGHT : 0);
  const height = Math.max(LOWEST_ROW, Math.min(spare / rows - CAPTION_HEIGHT, TALLEST_ROW));
  const width = byId("values").clientWidth;
  drawRows(frame, index, wrong, { width, height });
  const excess = panel.scrollHeight - panel.clientHeight;
  if (excess <= 0 || height === LOWEST_ROW) return;
  drawRows(frame, index, wrong, { width, height: Math.max(LOWEST_ROW, height - excess / rows - 2) });
}
