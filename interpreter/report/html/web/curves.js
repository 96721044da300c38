// Followed scalars, beside one device's.
import { data, real } from "./data.js";
import { addSection, element, fill, keepDrawn, shape, styled } from "./dom.js";
import { colourOf } from "./mesh.js";
import { fontSize } from "./presentation.js";
import { numberText } from "./words.js";

/** @typedef {import("./data.js").Curve} Curve */

/** The plot grows with its labels. */
function plotArea() {
  const [width, height, left, right, top, bottom] = [520, 220, 58, 508, 10, 182].map((n) => (n * fontSize(11)) / 11);
  return { width, height, left, right, top, bottom };
}

/**
 * Round numbers that span a range.
 * @param {number} low
 * @param {number} high
 * @param {number} finest  step
 */
function ticksOver(low, high, finest) {
  const rough = Math.max((high - low) / 5, finest, Math.abs(high) * 1e-5) || 1;
  const power = 10 ** Math.floor(Math.log10(rough));
  const step = power * ([1, 2, 5].find((factor) => factor * power >= rough) ?? 10);
  const first = Math.floor(low / step);
  return Array.from({ length: Math.max(2, Math.ceil(high / step) - first + 1) }, (_, i) => (first + i) * step);
}

/** @param {Curve} curve */
function linesOf({ ranks, points }) {
  const colourOfRank = (/** @type {number} */ rank) => colourOf(Math.max(0, data.ranks.indexOf(rank)));
  const own =
    ranks.length > 0
      ? ranks.map((rank) => ({ name: `rank ${rank}`, colour: colourOfRank(rank) }))
      : [{ name: "the ranks", colour: "var(--forward)" }];
  const lines = own.map((line, i) => ({
    ...line,
    isReference: false,
    values: points.map((point) => real(point.values[i] ?? "nan")),
  }));
  const values = points.map((point) => real(point.reference ?? "nan"));
  if (values.some(Number.isFinite))
    lines.push({ name: "single device", colour: "var(--ink)", isReference: true, values });
  return lines;
}

/** @param {Curve} curve */
function drawCurve(curve) {
  const [lines, area] = [linesOf(curve), plotArea()];
  const finite = lines.flatMap((line) => line.values).filter(Number.isFinite);
  const xs = ticksOver(curve.points[0].x, curve.points[curve.points.length - 1].x, 1);
  const ys = finite.length > 0 ? ticksOver(Math.min(...finite), Math.max(...finite), 0) : [0, 1];
  /** @type {(value: number, ticks: number[]) => number} */
  const along = (value, ticks) => (value - ticks[0]) / (ticks[ticks.length - 1] - ticks[0]) || 0;
  const across = (/** @type {number} */ x) => area.left + along(x, xs) * (area.right - area.left);
  const up = (/** @type {number} */ y) => area.bottom - along(y, ys) * (area.bottom - area.top);
  const paths = lines.map(({ colour, isReference, values }) => {
    const moves = values.map((y, i) => {
      const joins = Number.isFinite(values[i - 1]);
      return Number.isFinite(y) ? `${joins ? "L" : "M"}${across(curve.points[i].x)} ${up(y)}${joins ? "" : "h0"}` : "";
    });
    return styled(shape("path", { class: isReference ? "reference" : "", d: moves.join("") }), { stroke: colour });
  });
  const counter = curve.byIteration ? "iteration" : "assignment";
  const plot = shape(
    "svg",
    { viewBox: `0 0 ${area.width} ${area.height}`, role: "img", "aria-label": `${curve.name} by ${counter}` },
    ...ys.map((y) => shape("line", { x1: area.left, x2: area.right, y1: up(y), y2: up(y) })),
    ...ys.map((y) => shape("text", { class: "y", x: area.left - 6, y: up(y) + 4 }, numberText(y, 6))),
    ...xs.map((x) => shape("text", { x: across(x), y: area.bottom + 1.5 * fontSize(11) }, numberText(x, 6))),
    shape("text", { x: (area.left + area.right) / 2, y: area.height - 4 }, counter),
    ...paths,
  );
  const keys = lines.map(({ name, colour, isReference, values }) => {
    const sample = styled(element("i", isReference ? "stroke dashed" : "stroke"), { "border-color": colour });
    return element("span", "key", sample, `${name}: ends at ${numberText(values[values.length - 1], 5)}`);
  });
  return element(
    "figure",
    "curve",
    element(
      "figcaption",
      "bar",
      element("code", "name", curve.name),
      curve.isRunningTotal && element("span", "quiet", "a running total: each iteration adds to it"),
      ...keys,
    ),
    plot,
  );
}

export function addCurves() {
  if (data.curves.length === 0) return;
  const figures = element("div", "curves");
  addSection("curves", "Curves", figures);
  keepDrawn(() => fill(figures, ...data.curves.map(drawCurve)));
}
