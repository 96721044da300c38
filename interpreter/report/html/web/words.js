// Numbers and sentences.
import { data } from "./data.js";
import { isPlaced, product } from "./mesh.js";

/** @typedef {import("./data.js").Frame} Frame */

/**
 * @param {number} count
 * @param {string} noun
 */
export function counted(count, noun) {
  return `${count.toLocaleString("en")} ${noun}${count === 1 ? "" : "s"}`;
}

/**
 * @param {number} value
 * @param {number} digits
 */
export function numberText(value, digits = 3) {
  if (!Number.isFinite(value)) return String(value).replace("Infinity", "inf");
  const size = Math.abs(value);
  const rounded = Number(value.toPrecision(digits));
  return size !== 0 && (size < 1e-3 || size >= 1e6) ? rounded.toExponential().replace("e+", "e") : String(rounded);
}

/** @param {number} bytes */
export function bytesText(bytes) {
  const units = ["B", "KiB", "MiB", "GiB", "TiB", "PiB", "EiB"];
  const power = bytes < 1024 ? 0 : Math.min(units.length - 1, Math.floor(Math.log2(bytes) / 10));
  const amount = bytes / 1024 ** power;
  return `${numberText(amount, amount < 1000 ? 3 : 4)} ${units[power]}`;
}

/** @param {number} seconds */
export function secondsText(seconds) {
  if (seconds === 0) return "0";
  if (seconds < 1e-3) return `${numberText(seconds * 1e6)} µs`;
  return seconds < 1 ? `${numberText(seconds * 1e3)} ms` : `${numberText(seconds)} s`;
}

/** @param {number[]} sizes */
export function shapeText(sizes) {
  return `[${sizes.join(", ")}]`;
}

/**
 * "[0:4, 3:6]"
 * @param {import("./mesh.js").Box} box
 */
export function sliceText(box) {
  return box.size.length ? `[${box.offset.map((start, d) => `${start}:${start + box.size[d]}`).join(", ")}]` : "";
}

/** @param {string} ranks  "rank 2", or "ranks 0-3, 8" */
function isOneRank(ranks) {
  return !ranks.startsWith("ranks");
}

/**
 * @param {string} ranks
 * @param {string} singular
 * @param {string} plural
 */
function ranksDo(ranks, singular, plural) {
  return `${ranks} ${isOneRank(ranks) ? singular : plural}`;
}

/**
 * What a placement means, axis by axis.
 * @param {import("./data.js").Type} type
 */
export function placementWords(type) {
  const last = type.dims.length - 1;
  if (type.holders && (data.mesh.length === 1 || isOneRank(type.holders)))
    return `only ${ranksDo(type.holders, "has", "have")} it`;
  const parts = type.axes.map(({ kind, op, index }, axis) => {
    const cut = [["entries"], ["rows", "columns"]][last]?.[index] ?? `dimension ${index}`;
    if (data.mesh.length === 1) {
      return {
        replicated: "every rank has all of it",
        sharded: `each rank has a block of ${last < 2 ? "the " : ""}${cut}`,
        partial: `the value is the ${op} of the ranks' pieces`,
        on: `only rank ${index} has it`,
        varying: "each rank has something of its own",
      }[kind];
    }
    const name = data.mesh[axis].name;
    return {
      replicated: type.holders ? "" : `copied along ${name}`,
      sharded: `${cut} cut along ${name}`,
      partial: `awaits a ${op} along ${name}`,
      on: `only where ${name}=${index}`,
      varying: `differs along ${name}`,
    }[kind];
  });
  return [type.holders && `only on ${type.holders}`, ...parts].filter(Boolean).join(", ");
}

/**
 * @param {import("./data.js").Collective} collective
 * @param {string} holders  of its result, if those are not all the ranks
 */
function collectiveWords({ kind, op, axes, message, ragged, sendsCounts }, holders) {
  if (message) return `A message, which ${holders ? ranksDo(holders, "receives", "receive") : "each rank receives"}.`;
  const total = `${op} of all the pieces`;
  const meaning = {
    scatter: "One rank cuts the tensor into blocks, and sends each rank its own.",
    broadcast: "One rank sends the whole tensor to all the others.",
    gather: "Each rank sends its block to one rank, which puts them together.",
    reduce: `Each rank sends its piece to one rank, which takes the ${total}.`,
    all_gather: "Each rank sends its block to all the others, so that all have the whole.",
    all_reduce: `Every rank gets the ${total}: each works out one block of it, and hands that round.`,
    reduce_scatter: `Each rank gets one block of the ${total}.`,
    all_to_all: "Each rank sends a different part of its block to each of the others.",
    send: "One rank hands its tensor to another.",
    shift: "Each rank gets the piece of another, round the ring.",
    barrier: "No rank goes on until all have come this far. No tensor is sent.",
    counts: "First each rank tells each of the others how many rows it has for it.",
    rows: "Each rank sends each of the others as many rows as its counts say. Zeros follow the rows that arrive.",
  }[(ragged && "rows") || (sendsCounts && "counts") || kind];
  if (axes.length === data.mesh.length) return meaning;
  const members = product(axes.map((axis) => data.mesh[axis].size));
  const names = axes.map((axis) => data.mesh[axis].name).join(" and ");
  if (holders)
    return `${meaning} Only ${ranksDo(holders, "does", "do")} so here, in groups of ${members} along ${names}.`;
  return `${meaning} Each group of ${members} along ${names} does so on its own.`;
}

/** @param {string} reason  for what a backward step sends, as the table of steps has it */
function reasonWords(reason) {
  if (reason.startsWith("each ")) return `E${reason.slice(1)}`;
  return `${reason.startsWith("gradient") ? "The" : "It is"} ${reason}`;
}

/**
 * What happens at a frame.
 * @param {Frame} frame
 * @param {import("./data.js").Type} type  of the value that is shown
 */
export function frameWords(frame, type) {
  const previous = data.frames[data.frames.indexOf(frame) - 1];
  const reason = frame.reason ? `${reasonWords(frame.reason)}. ` : "";
  if (frame.collective) {
    const { encoded, averages, async } = frame.collective;
    const meaning = collectiveWords(frame.collective, type.holders);
    if (encoded) return `What the codec made of the tensor is sent. ${meaning}`;
    const average = averages ? "  An average is that sum divided by N." : "";
    return reason + meaning + average + (async ? " It starts here, and ends at its wait." : "");
  }
  if (frame.kind === "input") return "Where this input is when the program starts.";
  if (frame.kind === "output") return "An output, after the last step.";
  if (frame.kind === "comparison") return "Here the ranks should agree with one device.";
  if (frame.kind === "recompute") return "The forward pass did not keep this value, so it is computed again.";
  if (frame.backward) return reason || "The gradient goes back through this step, on each rank alone.";
  const isSameStep = previous?.step === frame.step && String(previous.iterations) === String(frame.iterations);
  if (isSameStep && previous.backward && frame.reads.length === 0) return "This is what the backward pass has given.";
  if (frame.waits) return "This step waits for data, whose bytes are shown at the call that sends it.";
  if (type.holders) return `Only ${ranksDo(type.holders, "takes", "take")} this step here. Nothing is sent.`;
  if (isSameStep) return "The rest of this step, which each rank does alone.";
  if (frame.reads.length === 0) return "Nothing is sent.";
  if (frame.perRank) return "Each rank treats its own piece as the whole tensor. Nothing is sent.";
  const who = isPlaced(type, "on")
    ? "Only the ranks that hold the result compute"
    : "Each rank works on its own pieces";
  return `${who}. Nothing is sent.`;
}
