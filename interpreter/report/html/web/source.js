// The program, with its errors in place and the present step marked.
import { data, placeInProgram } from "./data.js";
import { diagnosticBox } from "./diagnostic.js";
import { byId, element, fill, styled } from "./dom.js";
import { bytesText } from "./words.js";

/**
 * @typedef {import("./data.js").Place} Place
 * @typedef {{place: Place, style: string}} Mark
 */

const COMMUNICATION =
  /\b(shard|scatter|replicate|broadcast|gather|reduce|all_gather|all_reduce|reduce_scatter|all_to_all|send|recv|barrier|wait|shift|sync_grad)(?=\()/g;

/** @type {Map<number, {row: HTMLElement, code: HTMLElement, text: string}>} */
const sourceLines = new Map();
/** @type {Mark[]} */
const faultMarks = [];
/** @type {Mark[]} */
let stepMarks = [];

/**
 * @param {number} index  of a place
 * @param {string} style
 * @returns {Mark[]}
 */
function markAt(index, style) {
  const place = placeInProgram(index);
  return place ? [{ place, style }] : [];
}

/** @param {number} number */
function paintLine(number) {
  const line = sourceLines.get(number);
  if (!line) return;
  const characters = Array.from(line.text);
  const styles = characters.map(() => "");
  /** @type {(from: number, to: number, style: string) => void} */
  const paint = (from, to, style) => {
    for (let i = from; i < Math.min(to, styles.length); ++i) styles[i] += ` ${style}`;
  };
  const columnOf = (/** @type {number} */ index) => Array.from(line.text.slice(0, index)).length;
  const code = line.text.replace(/(^|\s)#.*/, "");
  const comment = columnOf(line.text.slice(code.length).search(/#|$/) + code.length);
  paint(comment, Infinity, code.trim() ? "comment trailing" : "comment");
  for (const { index = 0, 0: name } of code.matchAll(COMMUNICATION))
    paint(columnOf(index), columnOf(index) + name.length, "verb");
  for (const { place, style } of [...faultMarks, ...stepMarks]) {
    if (number < place.from[0] || number > place.to[0]) continue;
    const from = number === place.from[0] ? place.from[1] - 1 : line.text.search(/\S|$/);
    paint(from, number === place.to[0] ? Math.max(place.to[1] - 1, from + 1) : Infinity, style);
  }
  fill(line.code);
  for (let begin = 0, end = 1; begin < characters.length; ++end) {
    if (styles[end] === styles[begin]) continue;
    line.code.append(element("span", styles[begin].trim(), characters.slice(begin, end).join("")));
    begin = end;
  }
}

/**
 * The row of the line that a diagnostic stands under: its own, or that of a cause in the program.
 * @param {import("./data.js").Diagnostic} diagnostic
 */
export function rowOfDiagnostic({ place, causes }) {
  const first = [place, ...causes.map((cause) => cause.place)].map(placeInProgram).find(Boolean);
  return first && sourceLines.get(first.from[0])?.row;
}

/**
 * @param {(line: number) => void} visitLine
 * @param {(place: number) => void} visitTrail
 */
export function drawSource(visitLine, visitTrail) {
  const reached = new Set(data.frames.map((frame) => placeInProgram(frame.place)?.from[0]));
  const source = byId("source");
  let previous = 0;
  for (const [number, text] of data.lines) {
    if (number !== previous + 1) source.append(element("div", "skipped", "⋮"));
    previous = number;
    const bytes = data.traffic.reduce(
      (sum, row) => sum + (placeInProgram(row.place)?.from[0] === number ? row.bytes : 0),
      0,
    );
    const code = styled(element("code"), { "--hang": `${Math.min(text.search(/\S|$/), 16) + 2}ch` });
    const sent = bytes > 0 && element("span", "sent", bytesText(bytes));
    const line = element("div", "line", element("span", "number", String(number)), code, sent);
    line.dataset.line = String(number);
    line.classList.toggle("reached", reached.has(number));
    if (reached.has(number)) line.addEventListener("click", () => visitLine(number));
    const row = element("div", "", line);
    source.append(row);
    sourceLines.set(number, { row, code, text });
  }
  for (const diagnostic of data.diagnostics) {
    faultMarks.push(...markAt(diagnostic.place, `at-${diagnostic.severity}`));
    rowOfDiagnostic(diagnostic)?.append(diagnosticBox(diagnostic, visitTrail));
    for (const { place, text } of diagnostic.causes) {
      faultMarks.push(...markAt(place, "at-cause"));
      const excerpt = (data.places[place]?.text.length ?? 0) <= 40 && data.places[place]?.text;
      sourceLines
        .get(placeInProgram(place)?.from[0] ?? 0)
        ?.row.append(element("div", "diagnostic note", element("code", "name", excerpt), " ", text));
    }
  }
  for (const number of sourceLines.keys()) paintLine(number);
  source.hidden = data.lines.length === 0;
  scrollSourceTo(source.querySelector(".diagnostic.error")?.parentElement);
}

/** @param {HTMLElement | null | undefined} row */
function scrollSourceTo(row) {
  const source = byId("source");
  if (!row) return;
  const isInView =
    row.offsetTop >= source.scrollTop && row.offsetTop + row.offsetHeight <= source.scrollTop + source.clientHeight;
  if (!isInView) source.scrollTop = row.offsetTop - source.clientHeight / 3;
}

/** @param {import("./data.js").Frame} frame */
export function markFrame(frame) {
  const earlier = stepMarks;
  stepMarks = [...markAt(frame.place, frame.backward ? "present back" : "present"), ...markAt(frame.caller, "caller")];
  for (const { place } of [...earlier, ...stepMarks]) {
    for (const number of sourceLines.keys()) if (number >= place.from[0] && number <= place.to[0]) paintLine(number);
  }
  markLine(stepMarks[0]?.place.from[0]);
}

/** @param {number | undefined} number */
export function markLine(number) {
  byId("source").querySelector(".current")?.classList.remove("current");
  const row = sourceLines.get(number ?? 0)?.row;
  row?.firstElementChild?.classList.add("current");
  scrollSourceTo(row);
}
