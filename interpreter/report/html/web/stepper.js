// Moves through the stops: buttons, keys, the slider, and the address's #step.
import { data, errorOf, outputOf, placeInProgram } from "./data.js";
import { byId, element, fill, keepDrawn } from "./dom.js";
import { markStop } from "./source.js";
import { drawStop, phaseOf } from "./stage.js";

/** @typedef {import("./data.js").Stop} Stop */

const PLAY_MILLISECONDS = 1400;

let presentStop = 0;
let playTimer = 0;

/** The stop of the cause, or -1. A function's step may stand at the cause several times, and be right at first. */
export function causeStop() {
  const errors = data.stops.map((stop) => (stop.suspect ? Math.max(...stop.gives.map(errorOf)) : -1));
  const most = Math.max(-1, ...errors);
  if (most >= 0) return errors.findIndex((error) => error >= Math.min(most, 1) / 100);
  return data.stops.findIndex((stop) => outputOf(stop.gives[0])?.ok === false);
}

function drawPresent() {
  const stop = data.stops[presentStop];
  /** @type {HTMLInputElement} */ (byId("slider")).value = String(presentStop);
  fill(byId("position"), `${presentStop + 1} / ${data.stops.length}`);
  markStop(stop);
  drawStop(stop, presentStop === causeStop());
}

/** @param {number} index */
function moveTo(index) {
  presentStop = Math.max(0, Math.min(index, data.stops.length - 1));
  byId("scene").scrollTop = 0;
  drawPresent();
  history.replaceState(null, "", `#step-${presentStop + 1}`);
}

/** @param {boolean} plays */
function setPlaying(plays) {
  clearInterval(playTimer);
  playTimer = 0;
  fill(byId("play"), plays ? "Pause" : "Play");
  if (!plays) return;
  if (presentStop === data.stops.length - 1) moveTo(0);
  playTimer = window.setInterval(() => {
    moveTo(presentStop + 1);
    if (presentStop === data.stops.length - 1) setPlaying(false);
  }, PLAY_MILLISECONDS);
}

/** @param {number} index  or -1, for staying */
export function goTo(index) {
  setPlaying(false);
  if (index >= 0) moveTo(index);
}

/**
 * The next stop that passes the test, round the end, or -1.
 * @param {(stop: Stop) => boolean} test
 */
function nextWhere(test) {
  const later = data.stops.findIndex((stop, index) => index > presentStop && test(stop));
  return later >= 0 ? later : data.stops.findIndex(test);
}

/** @param {number} line */
export function visitLine(line) {
  goTo(nextWhere((stop) => placeInProgram(stop.place)?.from[0] === line));
}

/**
 * From a part of the page below the stepper.
 * @param {number} place
 * @param {boolean} backward
 */
export function visitPlace(place, backward) {
  const line = placeInProgram(place)?.from[0];
  const stops = data.stops.filter((stop) => stop.backward === backward);
  const found =
    stops.find((stop) => stop.place === place) ?? stops.find((stop) => placeInProgram(stop.place)?.from[0] === line);
  if (found) visitStop(data.stops.indexOf(found));
}

/** @param {number} index */
export function visitStop(index) {
  goTo(index);
  window.scrollTo(0, 0);
}

function stopInAddress() {
  return Number(/^#step-(\d+)$/.exec(location.hash)?.[1] ?? 0) - 1;
}

export function startStepper() {
  /** @type {Record<string, () => void>} */
  const actions = {
    ArrowLeft: () => goTo(presentStop - 1),
    ArrowRight: () => goTo(presentStop + 1),
    Home: () => goTo(0),
    End: () => goTo(data.stops.length - 1),
    " ": () => setPlaying(playTimer === 0),
    c: () => goTo(nextWhere((stop) => Boolean(stop.collective))),
  };
  const keys = { previous: "ArrowLeft", next: "ArrowRight", play: " ", "next-collective": "c" };
  for (const [id, key] of Object.entries(keys)) byId(id).addEventListener("click", actions[key]);
  byId("next-collective").hidden = !data.stops.some((stop) => stop.collective);
  document.addEventListener("keydown", (event) => {
    const isTaken =
      event.target instanceof Element &&
      event.target.closest(event.key === " " ? "button, select, dialog" : "select, dialog");
    if (isTaken || event.ctrlKey || event.metaKey || event.altKey || !(event.key in actions)) return;
    event.preventDefault();
    actions[event.key]();
  });

  const slider = /** @type {HTMLInputElement} */ (byId("slider"));
  slider.max = String(data.stops.length - 1);
  slider.addEventListener("input", () => goTo(Number(slider.value)));
  const cause = causeStop();
  const ticks = data.stops.map((stop, index) => element("i", `${phaseOf(stop)}${index === cause ? " cause" : ""}`));
  fill(byId("strip"), ...ticks).classList.toggle("spaced", ticks.length <= 80);
  byId("track").style.setProperty("--stops", String(ticks.length));

  window.addEventListener("hashchange", () => goTo(stopInAddress()));
  presentStop = Math.min(stopInAddress() >= 0 ? stopInAddress() : Math.max(cause, 0), data.stops.length - 1);
  keepDrawn(drawPresent);
}
