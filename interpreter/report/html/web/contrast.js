// What the ranks got, beside what was wanted.
import { checkOf, data, errorOf, outputOf, pictureAt, real, typeOf } from "./data.js";
import { button, element, themeColour } from "./dom.js";
import { openCloseup } from "./pieces.js";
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
    const failure = output.inconclusive ? "? Inconclusive" : "✗ Off";
    return `${output.ok ? pass : failure}: ${[figures, output.reason, output.detail].filter(Boolean).join("; ")}.`;
  }
  if (error === null) return "";
  if (error === 0) return "✓ One device has exactly the same here.";
  if (error === "nan") return "This has a NaN, or not the shape that it has on one device.";
  if (error === "inf") return "This and one device's differ in an infinity.";
  const figure = `a relative error of ${numberText(real(error), 2)}`;
  const isClose = !wrong && real(error) < (CLOSE[typeOf(named).dtype] ?? 0);
  return isClose ? `✓ One device has the same here, to ${figure}.` : `This differs from one device's by ${figure}.`;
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
      title: contrast.rank < 0 ? "got" : `got, on ${holder}`,
      picture: pictureAt(contrast.got),
      sizes: contrast.gotShape,
    },
    { title: "wanted", picture: pictureAt(contrast.wanted), sizes: contrast.wantedShape },
    { title: "got − wanted", picture: pictureAt(contrast.difference), sizes: contrast.gotShape },
  ];
  const sides = panels.slice(0, 2).flatMap(({ picture }) => (picture ? [picture] : []));
  const each = { width: Math.min(room.width / 3 - 36, 320), height: room.height };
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
      element("figcaption", "", title, " ", element("code", "quiet", shapeText(sizes))),
      button("opener", () => openCloseup(title, sizes, parts), drawTensor(sizes, parts, scale)),
      element("small", "", isDifference ? words.replace("sampled", "the worst in each cell") : words),
    );
  });
  return element("div", wrong ? "contrast wrong" : "contrast", ...figures);
}
