// Presentation mode: one step fills the window, in text that can be read from the back of a room.
import { byId } from "./dom.js";

const LEAST_PRESENTED_FONT = 14;
// In a window of this size the text has its usual size, and in a larger one it grows.
const UNSCALED_WINDOW = { width: 1280, height: 720 };

export function isPresenting() {
  return document.documentElement.classList.contains("presenting");
}

/** The factor by which text and the space around it grow. */
export function magnification() {
  if (!isPresenting()) return 1;
  return Math.max(1, Math.min(innerWidth / UNSCALED_WINDOW.width, innerHeight / UNSCALED_WINDOW.height));
}

/**
 * As base.css works out its sizes.
 * @param {number} usual  in pixels
 */
export function fontSize(usual) {
  return isPresenting() ? Math.max(LEAST_PRESENTED_FONT, usual * magnification()) : usual;
}

/** What the address asks for, as in "#step-5&present". The first frame is 0, and none is -1. */
export function readAddress() {
  const words = location.hash.slice(1).split("&");
  const step = words.map((word) => /^step-(\d+)$/.exec(word)?.[1]).find(Boolean);
  return { frame: Number(step ?? 0) - 1, presents: words.includes("present") };
}

/** @param {number} frame  or -1 */
export function writeAddress(frame) {
  const words = [frame >= 0 && `step-${frame + 1}`, isPresenting() && "present"];
  // In a notebook the page is an iframe's srcdoc, whose address cannot be changed.
  if (location.protocol !== "about:") history.replaceState(null, "", `#${words.filter(Boolean).join("&")}`);
}

/** @param {boolean} presents */
function setPresenting(presents) {
  document.documentElement.classList.toggle("presenting", presents);
  byId("present").textContent = presents ? "Stop presenting" : "Present";
  window.dispatchEvent(new Event("resize"));
}

/** Call it before anything is drawn, so that the sizes change before what depends on them. */
export function followPresentation() {
  const toggle = () => {
    setPresenting(!isPresenting());
    writeAddress(readAddress().frame);
    window.scrollTo(0, 0);
  };
  window.addEventListener("resize", () => document.documentElement.style.setProperty("--zoom", `${magnification()}`));
  window.addEventListener("hashchange", () => setPresenting(readAddress().presents));
  byId("present").addEventListener("click", () => {
    toggle();
    byId("present").blur(); // so that the space bar plays the steps
  });
  document.addEventListener("keydown", (event) => {
    const isTaken = event.target instanceof Element && event.target.closest("select, dialog");
    if (isTaken || event.ctrlKey || event.metaKey || event.altKey) return;
    if (event.key.toLowerCase() === "p" || (event.key === "Escape" && isPresenting())) toggle();
  });
  setPresenting(readAddress().presents);
}
