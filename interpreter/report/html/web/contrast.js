// What the ranks got, beside what was wanted.
import { checkOf, data, errorOf, outputOf, pictureAt, real, typeOf } from "./data.js";
import { button, element, themeColour } from "./dom.js";
import { openCloseup } from "./pieces.js";
import { isPresenting } from "./presentation.js";
import { drawTensor, heatWords, scaleFor } from "./tensor.js";
import { numberText, shapeText } from "./words.js";

/** @typedef {import("./data.js").NamedValue} NamedValue */

// An error that no rounding of an intermediate value is taken to explain.
const PLAINLY_OFF = 1e-3;
/** @type {Record<string, number>} Errors that are worded as agreement. The verdict does not use them. */
const CLOSE = { f64: 1e-12, f32: 1e-5, f16: 2e-3, bf16: 1e-2, f8e4m3: 7e-2, f8e5m2: 0.13 };

/**
 * @param {NamedValue} named
 * @param {boolean} isCause
 */
export function isWrong(named, isCause) {
  const output = outputOf(named);
  if (output) return !output.ok && !output.inconclusive;
  if (data.verdict === "inconclusive") return false;
  // The step at fault may give the right value, as one with the wrong gradient rule does.
  const tolerances = data.outputs.filter(({ ok }) => !ok).map(({ tolerance }) => real(tolerance) || 0);
  const rounding = Math.min(CLOSE[typeOf(named).dtype] ?? 0, ...tolerances);
  return Boolean(checkOf(named)?.drawn) && errorOf(named) > (isCause ? rounding : PLAINLY_OFF);
}

/**
 * A sentence on how near a value is to what it should be, or "".
 * @param {NamedValue} named
 * @param {boolean} wrong
 */
export function errorWords(named, wrong) {
  const output = outputOf(named);
  const error = checkOf(named)?.error ?? null;
  if (output) {
    const figures = `relative error ${numberText(real(output.error), 2)}, tolerance ${numberText(real(output.tolerance), 2)}`;
    const pass = output.reason ? "✓ Passed" : "✓ Within tolerance";
    const failure = output.inconclusive ? "? Inconclusive" : "✗ Out of tolerance";
    return `${output.ok ? pass : failure}: ${[figures, output.reason, output.detail].filter(Boolean).join("; ")}.`;
  }
  if (error === null) return "";
  if (error === 0) return "✓ This equals the single-device result exactly.";
  if (error === "nan") {
    const hasNan = data.snapshots[named.snapshot].pieces.some((piece) => pictureAt(piece)?.values.some(Number.isNaN));
    if (hasNan) return "This contains a NaN.";
    return "On a single device this value has another shape or contains a NaN, so the two cannot be compared.";
  }
  if (error === "inf") return "This differs from the single-device result where one of the two is infinite.";
  const figure = `a relative error of ${numberText(real(error), 2)}`;
  const isClose = !wrong && real(error) < (CLOSE[typeOf(named).dtype] ?? 0);
  return isClose
    ? `✓ This matches the single-device result, with ${figure}.`
    : `This differs from the single-device result by ${figure}.`;
}

/**
 * @param {import("./data.js").Contrast} contrast
 * @param {boolean} wrong
 * @param {{width: number, height: number}} room
 */
export function drawContrast(contrast, wrong, room) {
  const holder = contrast.rankCount > 1 ? `the group of rank ${contrast.rank}` : `rank ${contrast.rank}`;
  const panels = [
    {
      title: contrast.rank < 0 ? "computed" : `computed on ${holder}`,
      picture: pictureAt(contrast.got),
      sizes: contrast.gotShape,
    },
    { title: "expected", picture: pictureAt(contrast.wanted), sizes: contrast.wantedShape },
    { title: "computed − expected", picture: pictureAt(contrast.difference), sizes: contrast.gotShape },
  ];
  const sides = panels.slice(0, 2).flatMap(({ picture }) => (picture ? [picture] : []));
  const each = { width: Math.min(room.width / 3 - 20, isPresenting() ? Infinity : 320), height: room.height };
  const figures = panels.map(({ title, picture, sizes }, i) => {
    if (!picture) return element("figure", "", element("figcaption", "", title), "The shapes differ.");
    const isDifference = i === 2;
    const scale = scaleFor(sizes, isDifference ? [picture] : sides, each);
    const words = heatWords([picture], { ...scale, largest: picture.largest });
    // Rounding should look as small as it is.
    if (isDifference && !wrong) scale.largest = Math.max(scale.largest, sides[1].largest);
    const colour = themeColour(isDifference && wrong ? "--bad" : "--whole");
    const parts = [{ box: { offset: sizes.map(() => 0), size: sizes }, colour, picture }];
    return element(
      "figure",
      "",
      element("figcaption", "", title, " ", sizes.length > 0 && element("code", "quiet", shapeText(sizes))),
      button("opener", () => openCloseup(title, sizes, parts), drawTensor(sizes, parts, scale)),
      element("small", "", isDifference ? words.replace("a sample", "the worst element of each cell") : words),
    );
  });
  return element("div", wrong ? "contrast wrong" : "contrast", ...figures);
}
