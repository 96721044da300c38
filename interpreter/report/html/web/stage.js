// One stop: what the step reads, what it sends, and what it gives.
import { ARROWS_HEIGHT, drawArrows } from "./arrows.js";
import { drawContrast, errorWords, isWrong } from "./contrast.js";
import { checkOf, data, errorOf, typeOf } from "./data.js";
import { button, byId, element, fill } from "./dom.js";
import { transfersOf } from "./mesh.js";
import { drawValue, hasFewRanks, rankHeads } from "./pieces.js";
import { bytesText, stopWords } from "./words.js";

/** @typedef {import("./data.js").Stop} Stop */

const TALLEST_ROW = 260;
const LOWEST_ROW = 72;
const CAPTION_HEIGHT = 38;
const AROUND_ROWS = 90;
const JOINING = ["gather", "all_gather", "all_to_all"];

/**
 * The class that colours a stop.
 * @param {Stop} stop
 */
export function phaseOf(stop) {
  if (stop.collective) return "communication";
  if (stop.kind === "input" || stop.kind === "output" || stop.kind === "comparison") return "still";
  return stop.backward ? "backward" : "forward";
}

/** @param {Stop} stop */
function contextOf(stop) {
  const place = data.places[stop.place];
  const caller = data.places[stop.caller];
  const iterations = stop.iterations.join(" › ");
  return [
    place && (place.file ? "in a library function" : `line ${place.from[0]}`),
    caller && `${stop.backward ? "for the grad" : "called"} on line ${caller.from[0]}`,
    iterations && `iteration ${iterations}`,
    stop.perRank && "per_rank",
    stop.followsGap && "after steps that are left out",
  ]
    .filter(Boolean)
    .join(" · ");
}

/** @param {Stop} stop */
function titleOf(stop) {
  if (stop.kind === "input" || stop.kind === "output")
    return stop.gives[0].name.replace(stop.gives[1] ? /\[.*/ : /$/, "");
  const isWholeStep = !stop.backward && stop.kind !== "comparison" && stop.gives[0].check >= 0;
  return data.places[isWholeStep ? stop.step : stop.place]?.text ?? "";
}

/**
 * @param {Stop} stop
 * @param {number} chosen
 * @param {(index: number) => void} choose
 */
function drawHeading(stop, chosen, choose) {
  const label = stop.kind === "compute" || stop.kind === "collective" ? undefined : stop.kind;
  const direction = stop.backward ? "backward" : "forward";
  const takesGradient = /\bgrad\(/.test(titleOf(stop));
  const choices = stop.gives.map((role, index) => {
    const hasNamesake = stop.gives.some((other) => other !== role && other.name === role.name);
    const name = hasNamesake ? `${role.name} (${typeOf(role).dtype})` : role.name;
    const choice = button("choice", () => choose(index), name, stop.collective && ` · ${bytesText(role.bytes)}`);
    choice.setAttribute("aria-pressed", String(index === chosen));
    choice.classList.toggle("wrong", isWrong(role, false));
    return choice;
  });
  const bucket = stop.collective ? `One bucket of ${bytesText(stop.collective.bytes)}:` : "It gives:";
  fill(
    byId("heading"),
    element(
      "div",
      "bar",
      (label || stop.backward || !takesGradient) &&
        element("span", `tag ${label ? "still" : direction}`, label ?? direction),
      stop.collective && element("span", "tag communication", stop.collective.kind),
      element("h2", "", element("code", "", titleOf(stop))),
      element("span", "quiet context", contextOf(stop)),
    ),
    element("p", "", stopWords(stop, typeOf(stop.gives[chosen]))),
    choices.length > 1 &&
      element(
        "div",
        "bar",
        element("span", "quiet", bucket),
        ...choices,
        stop.leftOut > 0 && `and ${stop.leftOut} more`,
      ),
  );
}

/**
 * Whether it is drawn beside what was wanted. The cause of an inconclusive run is, though it is not called wrong.
 * @param {Stop} stop
 * @param {boolean} wrong
 */
function hasContrast(stop, wrong) {
  return wrong || stop.kind === "output" || (stop.suspect && data.verdict === "inconclusive");
}

/**
 * @param {Stop} stop
 * @param {number} index  of the value that it gives
 * @param {boolean} wrong
 * @param {import("./pieces.js").Room} room  for each row
 */
function drawRows(stop, index, wrong, room) {
  const role = stop.gives[index];
  const contrast = hasContrast(stop, wrong) ? checkOf(role)?.drawn : undefined;
  const words = errorWords(role, wrong);
  const remark = words && element("p", wrong ? "remark wrong" : "remark", words);
  const comparison = [remark, contrast && drawContrast(contrast, wrong, room)];
  const reads = stop.collective ? [stop.reads[index]] : stop.reads;
  const values = reads.map((read) => drawValue(read, stop.collective ? "before" : "reads", room));
  if (stop.collective) {
    const transfers = transfersOf(stop.collective, typeOf(reads[0]), typeOf(role));
    const showsOrigins = hasFewRanks() && JOINING.includes(stop.collective.kind);
    const after = drawValue(role, "after", room, showsOrigins ? transfers : undefined);
    after.classList.add("after");
    values.push(drawArrows(stop.collective.kind, transfers, role.bytes, room.width), after);
  } else {
    values.push(drawValue(role, reads.length > 0 ? "gives" : "", room));
    values[reads.length].classList.toggle("result", reads.length > 0);
  }
  const ranks = [hasFewRanks() && rankHeads(room.width), ...values];
  fill(byId("stage"), ...(wrong ? [...comparison, ...ranks] : [...ranks, ...comparison]));
}

/**
 * @param {Stop} stop
 * @param {boolean} isCause  of the verdict
 * @param {number} [chosen]  which of the values that it gives; by default the first, or the one furthest off
 */
export function drawStop(stop, isCause, chosen) {
  const errors = stop.gives.map((role) => (isWrong(role, isCause) ? errorOf(role) : 0));
  const worst = errors.indexOf(Math.max(...errors));
  const index = chosen ?? worst;
  drawHeading(stop, index, (other) => drawStop(stop, isCause, other));

  // Rows give up height until the whole step is in view, or would no longer be legible.
  const [scene, wrong] = [byId("scene"), isWrong(stop.gives[index], isCause && index === worst)];
  const rows = 1 + (stop.collective ? 1 : stop.reads.length) + (hasContrast(stop, wrong) ? 1 : 0);
  const spare = scene.clientHeight - byId("heading").offsetHeight - AROUND_ROWS - (stop.collective ? ARROWS_HEIGHT : 0);
  const height = Math.max(LOWEST_ROW, Math.min(spare / rows - CAPTION_HEIGHT, TALLEST_ROW));
  const width = byId("stage").clientWidth;
  drawRows(stop, index, wrong, { width, height });
  const excess = scene.scrollHeight - scene.clientHeight;
  if (excess <= 0 || height === LOWEST_ROW) return;
  drawRows(stop, index, wrong, { width, height: Math.max(LOWEST_ROW, height - excess / rows - 2) });
}
