// Moves through the frames: buttons, keys, the slider, and the address's #step.
import { data, errorOf, outputOf, placeInProgram } from "./data.js";
import { byId, element, fill, keepDrawn } from "./dom.js";
import { drawFrame, phaseOf } from "./frame.js";
import { isPresenting, readAddress, writeAddress } from "./presentation.js";
import { markFrame, markLine } from "./source.js";

/** @typedef {import("./data.js").Frame} Frame */

const PLAY_MILLISECONDS = 1400;

let presentFrame = 0;
let playTimer = 0;

/** A program that is refused only while it runs has all its frames, and none of its own for the refusal. */
function refusedFrame() {
  const own = data.frames.findIndex(({ kind }) => kind === "refusal");
  const line = placeInProgram(data.diagnostics[0]?.place)?.from[0];
  if (own >= 0 || line === undefined) return own;
  const lines = data.frames.map((frame) => placeInProgram(frame.place)?.from[0] ?? Infinity);
  return lines.indexOf(Math.max(...lines.filter((other) => other <= line)));
}

/** The frame of the cause, or -1. A function's step may stand at the cause several times, and be right at first. */
export function causeFrame() {
  if (data.verdict === "refused") return refusedFrame();
  const errors = data.frames.map((frame) => (frame.suspect ? Math.max(...frame.gives.map(errorOf)) : -1));
  const most = Math.max(-1, ...errors);
  if (most >= 0) return errors.findIndex((error) => error >= Math.min(most, 1) / 100);
  return data.frames.findIndex((frame) => outputOf(frame.gives[0])?.ok === false);
}

function drawPresent() {
  const frame = data.frames[presentFrame];
  /** @type {HTMLInputElement} */ (byId("slider")).value = String(presentFrame);
  fill(byId("position"), `${presentFrame + 1} / ${data.frames.length}`);
  markFrame(frame);
  drawFrame(frame, presentFrame === causeFrame());
}

/** @param {number} index */
function moveTo(index) {
  presentFrame = Math.max(0, Math.min(index, data.frames.length - 1));
  byId("panel").scrollTop = 0;
  drawPresent();
  writeAddress(presentFrame);
}

/** @param {boolean} plays */
function setPlaying(plays) {
  clearInterval(playTimer);
  playTimer = 0;
  fill(byId("play"), plays ? "Pause" : "Play");
  if (!plays) return;
  if (presentFrame === data.frames.length - 1) moveTo(0);
  playTimer = window.setInterval(() => {
    moveTo(presentFrame + 1);
    if (presentFrame === data.frames.length - 1) setPlaying(false);
  }, PLAY_MILLISECONDS);
}

/** @param {number} index  or -1, for staying */
export function goTo(index) {
  setPlaying(false);
  if (index >= 0) moveTo(index);
}

/**
 * The next frame that passes the test, round the end, or -1.
 * @param {(frame: Frame) => boolean} test
 */
function nextWhere(test) {
  const later = data.frames.findIndex((frame, index) => index > presentFrame && test(frame));
  return later >= 0 ? later : data.frames.findIndex(test);
}

/** @param {number} line */
export function visitLine(line) {
  goTo(nextWhere((frame) => placeInProgram(frame.place)?.from[0] === line));
}

/**
 * From a part of the page below the stepper.
 * @param {number} place
 * @param {boolean} backward
 */
export function visitPlace(place, backward) {
  const line = placeInProgram(place)?.from[0];
  const frames = data.frames.filter((frame) => frame.backward === backward);
  const found =
    frames.find((frame) => frame.place === place) ??
    frames.find((frame) => placeInProgram(frame.place)?.from[0] === line);
  if (found) visitFrame(data.frames.indexOf(found));
}

/**
 * Of the frames of a trail's entry, the last one up to the cause, since a loop has one for each iteration.
 * @param {number} place
 */
export function visitTrail(place) {
  const line = placeInProgram(place)?.from[0];
  const indices = data.frames.flatMap((frame, index) => (placeInProgram(frame.place)?.from[0] === line ? [index] : []));
  const exact = indices.filter((index) => [data.frames[index].place, data.frames[index].step].includes(place));
  const choices = exact.length > 0 ? exact : indices;
  const cause = causeFrame();
  goTo(choices.filter((index) => index <= cause).pop() ?? choices[0] ?? -1);
  markLine(line);
}

/** @param {number} index */
export function visitFrame(index) {
  goTo(index);
  window.scrollTo(0, 0);
}

export function startStepper() {
  /** @type {Record<string, () => void>} */
  const actions = {
    ArrowLeft: () => goTo(presentFrame - 1),
    ArrowRight: () => goTo(presentFrame + 1),
    // A presenter's remote control sends these two.
    PageUp: () => goTo(presentFrame - 1),
    PageDown: () => goTo(presentFrame + 1),
    Home: () => goTo(0),
    End: () => goTo(data.frames.length - 1),
    " ": () => setPlaying(playTimer === 0),
    c: () => goTo(nextWhere((frame) => Boolean(frame.collective))),
  };
  const keys = { previous: "ArrowLeft", next: "ArrowRight", play: " ", "next-collective": "c" };
  for (const [id, key] of Object.entries(keys)) byId(id).addEventListener("click", actions[key]);
  byId("next-collective").hidden = !data.frames.some((frame) => frame.collective);
  document.addEventListener("keydown", (event) => {
    const isTaken =
      event.target instanceof Element &&
      event.target.closest(event.key === " " ? "button, select, dialog" : "select, dialog");
    if (isTaken || event.ctrlKey || event.metaKey || event.altKey || !(event.key in actions)) return;
    if (event.key.startsWith("Page") && !isPresenting()) return;
    event.preventDefault();
    actions[event.key]();
  });

  const slider = /** @type {HTMLInputElement} */ (byId("slider"));
  slider.max = String(data.frames.length - 1);
  slider.addEventListener("input", () => goTo(Number(slider.value)));
  const cause = causeFrame();
  const ticks = data.frames.map((frame, index) => element("i", `${phaseOf(frame)}${index === cause ? " cause" : ""}`));
  fill(byId("strip"), ...ticks).classList.toggle("spaced", ticks.length <= 80);
  byId("slider-box").style.setProperty("--frames", String(ticks.length));

  window.addEventListener("hashchange", () => goTo(readAddress().frame));
  const asked = readAddress().frame;
  presentFrame = Math.min(asked >= 0 ? asked : Math.max(cause, 0), data.frames.length - 1);
  keepDrawn(drawPresent);
}
