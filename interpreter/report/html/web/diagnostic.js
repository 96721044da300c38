// An error or a warning, with its trail and its fix.
import { data, placeInProgram } from "./data.js";
import { button, element } from "./dom.js";

/**
 * @param {import("./data.js").Label} entry
 * @param {(place: number) => void} visit
 */
function trailEntry({ place, text }, visit) {
  const line = placeInProgram(place)?.from[0];
  const where = line
    ? button("link", () => visit(place), `line ${line}`)
    : element("span", "quiet", data.places[place]?.label);
  return [where, element("span", "", text)];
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
 * @param {(place: number) => void} visit  leads to an entry of the trail
 */
export function diagnosticBox({ severity, code, place, message, why, help, causes, trail, fix, fixHeading }, visit) {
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
    trail.length > 0 && headed("trail"),
    trail.length > 0 && element("div", "trail", ...trail.flatMap((entry) => trailEntry(entry, visit))),
    help && headed("help", help),
    fix.length > 0 && headed(fixHeading),
    fix.length > 0 && element("div", "diff", ...fix.map(diffRow)),
    ...causes.filter((cause) => cause.place < 0).map((cause) => headed("note", cause.text)),
  );
}
