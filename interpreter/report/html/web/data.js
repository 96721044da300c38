// What html.cc writes. An index of -1 is none.

/**
 * @typedef {number | "nan" | "inf" | "-inf"} Real
 * @typedef {number | number[]} Extent  the same on all ranks, or one for each drawn rank
 * @typedef {{file: string, label: string, from: number[], to: number[], text: string}} Place  line and column; no file
 *   is the program; the label is "line 3", "layers.yaml:3" or "library"
 * @typedef {{place: number, text: string}} Label
 * @typedef {{sign: " " | "-" | "+" | ".", number: number, text: string}} DiffLine  "." stands for lines left out
 * @typedef {{rank: number, call: string, place: number}} StuckRank
 * @typedef {{severity: "error" | "warning", code: string, place: number, message: string, why: string, help: string,
 *   causes: Label[], trail: Label[], cycle: StuckRank[], cycleLength: number, fix: DiffLine[],
 *   fixHeading: string}} Diagnostic  Of a long cycle, `cycle` has only the first ranks.
 * @typedef {{kind: "replicated" | "sharded" | "partial" | "on" | "varying", op: string, index: number}} Placement
 * @typedef {{dtype: string, elementBytes: number, shape: string, placement: string, axes: Placement[],
 *   held: Extent, holders: string, dims: {whole: Extent, offset: Extent, size: Extent}[]}} Type
 *   If only some ranks compute the value, `held` is 0 for the others, and `holders` reads "ranks 1-3".
 * @typedef {{type: number, pieces: number[], whole: number}} Snapshot
 * @typedef {{got: number, wanted: number, difference: number, gotShape: number[], wantedShape: number[], rank: number,
 *   rankCount: number}} Contrast
 * @typedef {{error: Real | null, drawn?: Contrast}} Check
 * @typedef {{name: string, snapshot: number, check: number, bytes: number, used: number}} NamedValue
 *   `used` is the type of the blocks that the step cuts from a replica.
 * @typedef {{kind: string, axes: number[], op: string, source: Extent, bytes: number, encoded: boolean,
 *   averages: boolean, message: boolean, async: boolean, ragged: boolean, sendsCounts: boolean,
 *   isBound: boolean}} Collective  A ragged one's frame reads the rows, and then the counts that each rank sends.
 * @typedef {{kind: "input" | "compute" | "collective" | "recompute" | "comparison" | "output" | "refusal",
 *   place: number, step: number, caller: number, backward: boolean, perRank: boolean, reason: string, iterations: number[],
 *   reads: NamedValue[], gives: NamedValue[], leftOut: number, followsGap: boolean, suspect: boolean,
 *   takesGradient: boolean, waits: boolean, collective?: Collective}} Frame  Only a refusal gives nothing.
 * @typedef {{name: string, ok: boolean, inconclusive: boolean, reason: string, error: Real, tolerance: Real,
 *   detail: string, check: number}} Output
 * @typedef {{tensor: string, bytes: number, place: number, collective: string, axes: string,
 *   backward: boolean}} Traffic
 * @typedef {{name: string, byIteration: boolean, isRunningTotal: boolean, ranks: number[],
 *   points: {x: number, values: Real[], reference: Real | null}[]}} Curve
 * @typedef {{kind: "forward" | "backward" | "communication" | "waiting" | "extrapolated", place: number,
 *   backward: boolean, number?: number, chunk?: number}} Activity  `number` is a pass's micro-batch, or the iterations
 *   extrapolated.
 * @typedef {{ranks: number[], tick: number, isCut: boolean, tracks: number[][],
 *   iterations: {number: number, begin: number, end: number}[]}} Chart
 * @typedef {Chart & {microBatches: number, chunks: number, followsScheduleKey: boolean}} PipelineChart
 *   Its times are in forward passes, and those of the other charts in seconds.
 * @typedef {{hardware: string, seconds: number, mfu: number, bubble: number, tokensPerSecond?: number,
 *   capacity: number, ranks: {rank: number, idleSeconds: number, parts: number[]}[]}} Prediction
 *   The parts are the bytes of inputs, activations, the rest, and prefetching.
 *
 * @typedef {object} Data
 * @property {string} program
 * @property {string} verdict
 * @property {string} backend
 * @property {{name: string, size: number}[]} mesh
 * @property {number[]} ranks  those that are drawn; a "slot" is an index into this
 * @property {number} bytes
 * @property {number} calls
 * @property {number | null} seconds
 * @property {Prediction} [prediction]
 * @property {number[]} memory
 * @property {number} [peak]
 * @property {Diagnostic[]} diagnostics
 * @property {Label} [cause]
 * @property {[number, string][]} lines
 * @property {Place[]} places
 * @property {Frame[]} frames
 * @property {Snapshot[]} snapshots
 * @property {Type[]} types
 * @property {Check[]} checks
 * @property {string[]} pictures
 * @property {string[]} omissions
 * @property {Output[]} outputs
 * @property {Traffic[]} traffic
 * @property {Curve[]} curves
 * @property {Activity[]} [activities]
 * @property {Chart | null} [measured]
 * @property {Chart | null} [simulated]
 * @property {Chart | null} [predicted]
 * @property {PipelineChart} [pipeline]
 *
 * @typedef {{rows: number, columns: number, values: number[], largest: number, texts?: string[]}} Picture
 *   Only a picture of every element has texts. In a sample, the values are magnitudes.
 */

/** @type {Data} */
export const data = JSON.parse(document.getElementById("data")?.textContent ?? "");

const SHADES = "0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz";

/** @param {Real | string} value */
export function real(value) {
  if (value === "inf") return Infinity;
  return value === "-inf" ? -Infinity : Number(value);
}

/** @param {number[]} values */
export function largestOf(values) {
  return values.reduce((most, value) => (Number.isFinite(value) ? Math.max(most, Math.abs(value)) : most), 0);
}

/**
 * Reads the text that pictures.h describes.
 * @param {number | undefined} index
 * @returns {Picture | undefined}
 */
export function pictureAt(index) {
  if (index === undefined || index < 0) return undefined;
  const [rows, columns, form, ...rest] = data.pictures[index].split(" ");
  const grid = { rows: Number(rows), columns: Number(columns) };
  if (form === "=") {
    const values = rest.map(real);
    return { ...grid, values, largest: largestOf(values), texts: rest };
  }
  const largest = Number(rest[0]);
  const values = Array.from(rest[1], (cell) => {
    if (cell === "!") return NaN;
    return cell === "^" ? Infinity : (SHADES.indexOf(cell) / (SHADES.length - 1)) * largest;
  });
  return { ...grid, values, largest };
}

/** @param {NamedValue} named */
export function typeOf(named) {
  return data.types[data.snapshots[named.snapshot].type];
}

/**
 * @param {number} index
 * @returns {Place | undefined}
 */
export function placeInProgram(index) {
  const place = data.places[index];
  return place && !place.file ? place : undefined;
}

/**
 * How far a value is from one device's; NaN counts as furthest, and an unknown error as none.
 * @param {NamedValue} named
 */
export function errorOf(named) {
  const error = real(checkOf(named)?.error ?? 0);
  return Number.isNaN(error) ? Infinity : error;
}

/**
 * Where one device never comes by the step that made an output, the output's own check stands in.
 * @param {NamedValue} named
 * @returns {Check | undefined}
 */
export function checkOf(named) {
  const own = data.checks[named.check];
  if (own?.error !== null) return own;
  const output = data.frames.find((frame) => frame.kind === "output" && frame.gives[0].snapshot === named.snapshot);
  return output ? data.checks[output.gives[0].check] : own;
}

/** @param {NamedValue} named */
export function outputOf(named) {
  return data.outputs.find((output) => data.checks[output.check] === checkOf(named));
}
