// The words that go with a pipeline's diagram.
import { counted } from "./words.js";

/**
 * @typedef {import("./data.js").PipelineChart} PipelineChart
 * @typedef {import("./timeline.js").Slice} Slice
 */

/**
 * The share of its time that a stage is idle, and the textbook's formula if it gives that share.
 * @param {PipelineChart} chart
 * @param {Slice[][]} tracks
 */
export function bubbleWords({ microBatches, chunks }, tracks) {
  const total = Math.round(Math.max(...tracks.map((track) => track[track.length - 1].end)));
  const idle = total - Math.round(tracks[0].reduce((sum, { begin, end }) => sum + end - begin, 0));
  const stages = tracks.length;
  const [above, below] = [stages - 1, chunks * microBatches + stages - 1];
  const formula = `(stages − 1) / (${chunks > 1 ? "chunks × " : ""}micro-batches + stages − 1) = ${above}/${below}`;
  const parts = [
    counted(stages, "stage"),
    chunks > 1 && `${chunks} chunks of layers on each`,
    `${microBatches} micro-batch${microBatches === 1 ? "" : "es"}`,
  ];
  const comparison = idle * below === above * total ? "That equals" : "A schedule that keeps the pipeline full has";
  const share = `${((100 * idle) / total).toFixed(1)}%`;
  return `${parts.filter(Boolean).join(", ")}. Each stage is idle for ${idle} of ${total} time units, so the bubble is ${share}. ${comparison} ${formula}.`;
}

/** @param {PipelineChart} chart */
export function pipelineAssumptions({ followsScheduleKey, chunks }) {
  return [
    "Each box is one pass of a micro-batch through a stage, and shows the number of the micro-batch.",
    chunks > 1 && "Boxes of different shades belong to different chunks.",
    "The times are modelled, not measured: every forward pass takes 1 unit, every backward pass takes 2,",
    "and communication takes no time. A pass starts when its stage is free and the pass that it needs has finished.",
    followsScheduleKey
      ? "The order of the passes is the one that the loop's schedule key asks for. The run itself took the micro-batches one after another."
      : "The order of each stage's passes comes from the program.",
    "The diagram ends where the weights are first updated.",
  ]
    .filter(Boolean)
    .join(" ");
}
