// Outputs, traffic by tensor, and memory by rank.
import { data, placeInProgram, real } from "./data.js";
import { addSection, button, element, fill, keepDrawn, styled } from "./dom.js";
import { colourOf, coordinatesOf, coordinatesOfRank, rankCount } from "./mesh.js";
import { hasFewRanks, rankChip } from "./pieces.js";
import { visitFrame, visitPlace } from "./stepper.js";
import { bytesText, counted, numberText } from "./words.js";

/** @typedef {import("./dom.js").Child} Child */

/**
 * @param {string[]} heads
 * @param {Child[][]} rows
 */
function table(heads, rows) {
  const head = element("tr", "", ...heads.map((text) => element("th", "", text)));
  const body = rows.map((cells) => element("tr", "", ...cells.map((cell) => element("td", "", cell))));
  return element("div", "scroller", element("table", "", element("thead", "", head), element("tbody", "", ...body)));
}

/**
 * @param {number} bytes
 * @param {number} most
 * @param {string} colour
 */
function gauge(bytes, most, colour) {
  const bar = styled(element("i"), { width: `${(100 * bytes) / Math.max(most, 1)}%`, background: colour });
  return element("span", "gauge", element("span", "", bytesText(bytes)), element("span", "", bar));
}

/** @param {import("./data.js").Output} output */
function resultOf({ ok, inconclusive, reason }) {
  if (inconclusive) return element("strong", "inconclusive", "? inconclusive");
  if (!ok) return element("strong", "wrong", "✗ out of tolerance");
  return element("span", "", element("strong", "right", "✓ ok"), reason && `: ${reason}`);
}

export function addOutputs() {
  if (data.outputs.length === 0) return;
  const rows = data.outputs.map((output) => [
    button(
      "link",
      () => visitFrame(data.frames.findIndex((frame) => frame.gives[0].check === output.check)),
      output.name,
    ),
    numberText(real(output.error), 2),
    numberText(real(output.tolerance), 2),
    resultOf(output),
  ]);
  addSection("outputs", "Outputs", table(["output", "relative error", "tolerance", "result"], rows));
}

export function addTraffic() {
  if (data.traffic.length === 0) return;
  const rows = data.traffic.map(({ tensor, bytes, place, collective, axes, backward }) => [
    button("link", () => visitPlace(place, backward), backward ? `${tensor}, backward` : tensor),
    String(placeInProgram(place)?.from[0] ?? data.places[place]?.label ?? "library"),
    data.mesh.length > 1 ? `${collective} over ${axes}` : collective,
    gauge(bytes, data.traffic[0].bytes, backward ? "var(--backward)" : "var(--forward)"),
  ]);
  const rest = data.bytes - data.traffic.reduce((sum, row) => sum + row.bytes, 0);
  const total = `The ranks send ${bytesText(data.bytes)} in ${counted(data.calls, "call")}, counting all iterations.`;
  addSection(
    "traffic",
    "Traffic by tensor",
    element(
      "p",
      "quiet",
      total,
      rest > data.bytes * 1e-9 && ` Smaller tensors that are not listed account for ${bytesText(rest)} of that.`,
    ),
    table(["tensor", "line", "collective", "bytes"], rows),
  );
}

/** @param {number} peak */
function memoryBars(peak) {
  if (hasFewRanks()) {
    const rows = data.memory.map((bytes, slot) => [
      element("span", "", rankChip(slot), " ", element("small", "", coordinatesOf(slot))),
      gauge(bytes, peak, colourOf(slot)),
    ]);
    return table(["rank", "peak bytes"], rows);
  }
  const columns = data.memory.map((bytes, slot) => {
    const bar = styled(element("i"), { height: `${(100 * bytes) / Math.max(peak, 1)}%` });
    const column = element("span", "", bar, slot % 4 === 0 && element("small", "", String(data.ranks[slot])));
    column.title = `rank ${data.ranks[slot]} ${coordinatesOf(slot)}: ${bytesText(bytes)}`;
    return column;
  });
  return element("div", "columns", ...columns);
}

/** @param {import("./data.js").Prediction} prediction */
function addPredictedMemory({ hardware, capacity, ranks: memory }) {
  const kinds = [
    ["inputs", "inputs"],
    ["activations", "activations kept for the backward pass"],
    ["rest", "all other tensors"],
    ["prefetch", "prefetched gathers"],
  ].slice(0, memory.some(({ parts }) => parts[3] > 0) ? 4 : 3);
  const sum = (/** @type {number[]} */ parts) => parts.reduce((a, b) => a + b, 0);
  const most = Math.max(1, ...memory.map(({ parts }) => sum(parts)));
  // Against a whole GPU's memory, a lesson's tensors would be invisible.
  const scale = most > capacity / 20 ? Math.max(most, capacity) : most;
  const share = (/** @type {number} */ bytes) => `${(100 * bytes) / scale}%`;
  const rows = memory.map(({ rank, parts }) => [
    element("span", "", `rank ${rank} `, element("small", "", coordinatesOfRank(rank))),
    bytesText(sum(parts.slice(0, 3))),
    ...kinds.map((_, i) => bytesText(parts[i])),
    element(
      "span",
      "stack",
      ...kinds.map(([kind], i) => styled(element("i", kind), { width: share(parts[i]) })),
      capacity <= scale && styled(element("b"), { left: share(capacity) }),
    ),
  ]);
  const fit = `A rank has ${bytesText(capacity)} on ${hardware}${capacity <= scale ? ", which the line marks" : ""}.`;
  addSection(
    "memory",
    "Memory as predicted",
    element("div", "bar", ...kinds.map(([kind, words]) => element("span", "key", element("i", kind), words))),
    table(["rank", "peak", ...kinds.map(([kind]) => kind), ""], rows),
    element("p", "quiet", fit, most > capacity && element("strong", "wrong", " The plan does not fit.")),
  );
}

export function addMemory() {
  if (data.prediction) return addPredictedMemory(data.prediction);
  const peak = data.peak;
  if (peak === undefined) return;
  const bars = element("div");
  const least = data.ranks.length === rankCount() ? Math.min(...data.memory) : undefined;
  const range =
    least === peak
      ? "on every rank"
      : `on the fullest rank${least === undefined ? "" : `, and ${bytesText(least)} on the emptiest`}`;
  const kind = data.seconds === null ? "The planned peak is" : "The peak is";
  addSection("memory", "Memory by rank", element("p", "quiet", `${kind} ${bytesText(peak)} ${range}.`), bars);
  keepDrawn(() => fill(bars, memoryBars(peak)));
}
