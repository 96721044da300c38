// Numbers and sentences.
import { data, typeOf } from "./data.js";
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
    return `only ${ranksDo(type.holders, "holds", "hold")} it`;
  const parts = type.axes.map(({ kind, op, index }, axis) => {
    const cut = [["entries"], ["rows", "columns"]][last]?.[index] ?? `dimension ${index}`;
    if (data.mesh.length === 1) {
      return {
        replicated: "every rank holds a full copy",
        sharded: `each rank holds a shard of ${last < 2 ? "the " : ""}${cut}`,
        partial:
          op === "sum"
            ? "each rank holds a partial sum, and the value is their total"
            : `each rank holds a partial result, and the value is their ${op}`,
        on: `only rank ${index} holds it`,
        varying: "each rank may hold a different tensor",
      }[kind];
    }
    const name = data.mesh[axis].name;
    return {
      replicated: type.holders ? "" : `replicated along ${name}`,
      sharded: `${cut} sharded along ${name}`,
      partial: `partial ${op === "sum" ? "sums" : `results of a ${op}`} along ${name}`,
      on: `only on the ranks with ${name}=${index}`,
      varying: `may differ along ${name}`,
    }[kind];
  });
  return [type.holders && `only on ${type.holders}`, ...parts].filter(Boolean).join(", ");
}

/**
 * @param {import("./data.js").Collective} collective
 * @param {string} holders  of its result, if those are not all the ranks
 */
function collectiveWords({ kind, op, axes, message, ragged, sendsCounts }, holders) {
  if (message)
    return `One rank sends a message, and ${holders ? ranksDo(holders, "receives", "receive") : "another receives"} it.`;
  const total = `${op} of all the ranks' local tensors`;
  const meaning = {
    scatter: "One rank splits the tensor into shards, and sends one shard to each rank.",
    broadcast: "One rank sends the whole tensor to all the others.",
    gather: "Each rank sends its shard to one rank, which joins the shards.",
    reduce: `One rank receives the ${total}.`,
    all_gather: "Each rank sends its shard to all the others, so every rank ends up with the whole tensor.",
    all_reduce: `Every rank receives the ${total}. Each rank computes one shard of the result, and sends that shard to the others.`,
    reduce_scatter: `Each rank receives one shard of the ${total}.`,
    all_to_all: "Each rank sends a different slice of its shard to each of the other ranks.",
    send: "One rank sends its tensor to another rank.",
    shift: "The ranks form a ring, and each rank sends its local tensor to a rank further round the ring.",
    barrier: "Every rank waits until all the ranks have reached this step. No tensor is sent.",
    counts: "First, each rank tells each of the other ranks how many rows it will send to that rank.",
    rows: "Each rank sends each of the other ranks as many rows as its counts say. The result is padded with zeros.",
  }[(ragged && "rows") || (sendsCounts && "counts") || kind];
  if (axes.length === data.mesh.length) return meaning;
  const members = counted(product(axes.map((axis) => data.mesh[axis].size)), "rank");
  const names = axes.map((axis) => data.mesh[axis].name).join(" and ");
  if (holders)
    return `${meaning} Only ${ranksDo(holders, "takes", "take")} part, in groups of ${members} along ${names}.`;
  return `${meaning} This happens separately in each group of ${members} along ${names}.`;
}

/** @param {string} reason  for what a backward step sends, as the table of steps has it */
function reasonWords(reason) {
  if (reason.startsWith("each ")) return `E${reason.slice(1)}`;
  return `${reason.startsWith("gradient") ? "The" : "This is"} ${reason}`;
}

/**
 * What happens at a frame.
 * @param {Frame} frame
 * @param {import("./data.js").NamedValue | undefined} shown  the value that it gives; a refusal has none
 */
export function frameWords(frame, shown) {
  if (!shown) {
    const operands = frame.reads.length > 0 ? " The tensors below are the operands of the refused operation." : "";
    return `The program is refused here. Press Back to see the steps before this one.${operands}`;
  }
  const type = typeOf(shown);
  const previous = data.frames[data.frames.indexOf(frame) - 1];
  const reason = frame.reason ? `${reasonWords(frame.reason)}. ` : "";
  if (frame.collective) {
    const { encoded, averages, async } = frame.collective;
    const meaning = collectiveWords(frame.collective, type.holders);
    if (encoded) return `The codec has compressed the tensor, and the compressed form is sent. ${meaning}`;
    const average = averages ? " To get the average, the sum is divided by the number of ranks, N." : "";
    return reason + meaning + average + (async ? " The call starts here, and finishes at its wait()." : "");
  }
  const silent = "No data is sent.";
  if (frame.kind === "input") return "This is an input, as the ranks hold it when the program starts.";
  if (frame.kind === "output") return "This is an output, as the ranks hold it after the last step.";
  if (frame.kind === "comparison") return "At this point the ranks should agree with the single-device result.";
  if (frame.kind === "recompute")
    return "The forward pass did not keep this value, so the backward pass computes it again.";
  if (frame.backward) return reason || `Each rank computes the gradient of this step from its local tensors. ${silent}`;
  const isSameStep = previous?.step === frame.step && String(previous.iterations) === String(frame.iterations);
  if (isSameStep && previous.backward && frame.reads.length === 0) return "This is the result of the backward pass.";
  if (frame.waits) return "This step waits for data to arrive. The bytes are shown at the call that sends them.";
  if (type.holders) return `Only ${ranksDo(type.holders, "runs", "run")} this step here. ${silent}`;
  if (isSameStep) return `Each rank computes the rest of this step from its local tensors. ${silent}`;
  if (frame.reads.length === 0) return silent;
  if (frame.perRank) return `Each rank treats its local tensor as if it were the whole tensor. ${silent}`;
  const who = isPlaced(type, "on")
    ? "Only the ranks that hold the result compute it"
    : "Each rank computes with its local tensors";
  return `${who}. ${silent}`;
}
