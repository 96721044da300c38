// An error or a warning, with its trail or its cycle of waiting ranks, and its fix.
import { data, placeInProgram } from "./data.js";
import { button, element, shape, styled } from "./dom.js";
import { FEW_RANKS } from "./mesh.js";
import { isPresenting } from "./presentation.js";
import { counted } from "./words.js";

const NODE_RADIUS = 19;
const NODE_PITCH = 70;
const SMALLEST_RING = 56;

/**
 * @param {number} place
 * @param {((place: number) => void) | undefined} visit
 */
function lineLink(place, visit) {
  const line = placeInProgram(place)?.from[0];
  return line && visit
    ? button("link", () => visit(place), `line ${line}`)
    : element("span", "quiet", data.places[place]?.label);
}

/**
 * @param {import("./data.js").Label} entry
 * @param {(place: number) => void} visit
 */
function trailEntry({ place, text }, visit) {
  return [lineLink(place, visit), element("span", "", text)];
}

/**
 * @template {HTMLElement | SVGElement} Coloured
 * @param {Coloured} node
 * @param {number | undefined} rank
 */
function inColourOf(node, rank) {
  return styled(node, { "--colour": rank === undefined ? "var(--quiet)" : `var(--rank-${rank % FEW_RANKS})` });
}

/**
 * Nodes on a circle, clockwise from the top, each with an arrow to the next.
 * @param {(number | undefined)[]} ranks  nothing stands for those that are left out
 */
function waitingRing(ranks) {
  const radius = Math.max(SMALLEST_RING, (ranks.length * NODE_PITCH) / (2 * Math.PI));
  const half = radius + NODE_RADIUS + 2;
  const [turn, gap, tip] = [(2 * Math.PI) / ranks.length, (NODE_RADIUS + 3) / radius, 9 / radius];
  const point = (/** @type {number} */ angle, from = radius) => `${from * Math.sin(angle)} ${-from * Math.cos(angle)}`;
  const nodes = ranks.map((rank, index) => {
    const [start, neck] = [index * turn + gap, (index + 1) * turn - gap - tip];
    const arc = `M${point(start)}A${radius} ${radius} 0 ${neck - start > Math.PI ? 1 : 0} 1 ${point(neck)}`;
    const node = shape(
      "g",
      { class: rank === undefined ? "stuck others" : "stuck" },
      shape("path", { class: "shaft", d: arc }),
      shape("path", {
        class: "head",
        d: `M${point(neck, radius - 5)}L${point(neck, radius + 5)}L${point(neck + tip)}z`,
      }),
      shape(
        "g",
        { transform: `translate(${point(index * turn)})` },
        shape("circle", { r: NODE_RADIUS }),
        shape("text", {}, String(rank ?? "…")),
      ),
    );
    return inColourOf(node, rank);
  });
  // The list beside it says the same in words.
  return shape(
    "svg",
    { width: 2 * half, viewBox: `${-half} ${-half} ${2 * half} ${2 * half}`, "aria-hidden": "true" },
    ...nodes,
  );
}

/**
 * @param {import("./data.js").Diagnostic} diagnostic
 * @param {((place: number) => void) | undefined} visit
 */
function cycleFigure({ cycle, cycleLength }, visit) {
  const leftOut = cycleLength - cycle.length;
  const ranks = [...cycle.map(({ rank }) => rank), ...(leftOut > 0 ? [undefined] : [])];
  const entries = cycle.map(({ rank, call, place }, index) => {
    const next = ranks[(index + 1) % ranks.length];
    const whom = next === undefined ? "a rank that is not drawn" : `rank ${next}`;
    const words = [`rank ${rank} waits in `, element("code", "", call), ` for ${next === rank ? "itself" : whom}`];
    return inColourOf(element("li", "", ...words, place >= 0 && ", ", lineLink(place, visit)), rank);
  });
  const rest = `The cycle has ${counted(cycleLength, "rank")}. It leads back to rank ${ranks[0]} through ${counted(leftOut, "more rank")}, not drawn.`;
  const caption = element("figcaption", "", element("ol", "", ...entries), leftOut > 0 && element("p", "", rest));
  return element("figure", "cycle", waitingRing(ranks), caption);
}

/** @param {import("./data.js").DiffLine} line */
function diffRow({ sign, number, text }) {
  if (sign === ".") return element("div", "skipped", "⋮");
  return element(
    "div",
    { " ": "line", "-": "line removed", "+": "line added" }[sign],
    element("span", "number", String(number)),
    element("span", "sign-of-line", sign),
    element("code", "", text),
  );
}

/**
 * @param {import("./data.js").Diagnostic} diagnostic
 * @param {(place: number) => void} visit  leads to an entry of the trail or of the cycle
 */
export function diagnosticBox(diagnostic, visit) {
  const { severity, code, place, message, why, help, causes, trail, fix, fixHeading } = diagnostic;
  const elsewhere = data.places[place]?.file ? data.places[place] : undefined;
  /** @type {(heading: string, text?: string) => HTMLElement} */
  const headed = (heading, text) => element("p", "", element("strong", "", `${heading}: `), text);
  return element(
    "div",
    `diagnostic ${severity}`,
    headed(`${severity}[${code}]`, message),
    elsewhere &&
      element("p", "", `in ${elsewhere.file}, line ${elsewhere.from[0]}: `, element("code", "", elsewhere.text)),
    why && element("p", "", why),
    diagnostic.cycle.length > 0 && cycleFigure(diagnostic, visit),
    trail.length > 0 && headed("How the error arose"),
    trail.length > 0 && element("div", "trail", ...trail.flatMap((entry) => trailEntry(entry, visit))),
    help && headed("help", help),
    fix.length > 0 && headed(fixHeading),
    fix.length > 0 && element("div", "diff", ...fix.map(diffRow)),
    ...causes.filter((cause) => cause.place < 0).map((cause) => headed("note", cause.text)),
  );
}

/**
 * The error in short, for the frame of a refusal. The source, which a presentation hides, has all of it.
 * @param {import("./data.js").Diagnostic} diagnostic
 */
export function refusalBox(diagnostic) {
  const { message, why, help, cycle } = diagnostic;
  return element(
    "div",
    "diagnostic error refused-here",
    element("p", "", element("strong", "", message), why && ` (${why})`),
    isPresenting() && cycle.length > 0 && cycleFigure(diagnostic, undefined),
    help && element("p", "", element("strong", "", "help: "), help),
  );
}
