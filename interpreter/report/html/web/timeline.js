// What each rank did when.
import { data } from "./data.js";
import { addSection, button, element, fill, keepDrawn, styled, themeColour } from "./dom.js";
import { coordinatesOfRank } from "./mesh.js";
import { bubbleWords, pipelineAssumptions } from "./pipeline.js";
import { fontSize, magnification } from "./presentation.js";
import { visitPlace } from "./stepper.js";
import { numberText, secondsText } from "./words.js";

/**
 * @typedef {import("./data.js").Chart} Chart
 * @typedef {{begin: number, end: number, activity: import("./data.js").Activity}} Slice
 */

// With more slices in a track than this, the timeline opens on one iteration.
const READABLE_SLICES = 600;
const AXIS_TICKS = 5;
// On a narrower screen a pipeline's diagram scrolls sideways, so that its numbers still fit.
const NARROWEST_DIAGRAM = 900;

/**
 * @param {Chart} chart
 * @returns {Slice[][]}
 */
function tracksOf(chart) {
  const activities = data.activities ?? [];
  return chart.tracks.map((numbers) => {
    const slices = [];
    for (let i = 0, now = 0; i < numbers.length; i += 3) {
      const begin = now + numbers[i];
      now = begin + numbers[i + 1];
      slices.push({ begin: begin * chart.tick, end: now * chart.tick, activity: activities[numbers[i + 2]] });
    }
    return slices;
  });
}

/**
 * @param {Slice} slice
 * @param {boolean} isDiagram  of a pipeline
 */
function sliceWords({ begin, end, activity: { kind, place, backward, number, chunk = 0 } }, isDiagram) {
  if (isDiagram) {
    const part = (data.pipeline?.chunks ?? 1) > 1 ? ` through chunk ${chunk}` : "";
    return `${kind} pass of micro-batch ${number}${part} · from time ${Math.round(begin)} to ${Math.round(end)}`;
  }
  if (kind === "extrapolated") return `${number} more iterations like those before · ${secondsText(end - begin)}`;
  const pass = kind === "communication" ? "the message" : `${kind} pass`;
  if (number !== undefined) return `${pass} of micro-batch ${number} · ${secondsText(end - begin)}`;
  const step = data.places[place];
  const what = step ? `${backward ? "gradient of " : ""}${step.text}, ${step.label}` : "";
  return `${kind === "waiting" ? "waits for" : `${kind}:`} ${what} · ${secondsText(end - begin)}`;
}

/**
 * @param {string} label
 * @param {string[]} choices
 */
function chooser(label, choices) {
  const select = element("select", "", ...choices.map((choice) => element("option", "", choice)));
  select.setAttribute("aria-label", label);
  return select;
}

/** @param {import("./data.js").Activity} activity */
function sliceLabel({ kind, place, number }) {
  if (number === undefined) return data.places[place]?.text ?? "";
  return kind === "extrapolated" ? `${number} more iterations` : String(number);
}

class TimelineView {
  /** @param {{chart: Chart, name: string, method: string}[]} clocks */
  constructor(clocks) {
    this.clocks = clocks;
    this.chart = clocks[0].chart;
    this.tracks = tracksOf(this.chart);
    this.trackHeight = 0;
    this.begin = 0;
    this.end = 1;
    this.canvas = element("canvas");
    this.selection = element("div", "selection");
    this.names = element("div", "names");
    this.shares = element("div", "shares");
    this.keys = element("span", "bar");
    this.bubble = element("p", "bubble");
    this.axis = element("div", "axis");
    this.plot = element("div", "plot", this.canvas, this.selection, this.axis);
    this.figure = element("div", "tracks", this.names, element("div", "sideways", this.plot), this.shares);
    this.readout = element("p", "readout");
    this.note = element("p", "quiet");
    this.clock = chooser(
      "Kind of timeline",
      clocks.map(({ name }) => name),
    );
    this.clock.hidden = clocks.length === 1;
    this.stretch = chooser("Part of the run", []);
    this.clock.addEventListener("change", () => this.chooseChart());
    this.stretch.addEventListener("change", () => this.chooseStretch());
    this.followPointer();
  }

  isDiagram() {
    return this.chart === data.pipeline;
  }

  chooseChart() {
    const { chart, method } = this.clocks[this.clock.selectedIndex];
    this.chart = chart;
    this.tracks = tracksOf(this.chart);
    const { iterations, isCut } = this.chart;
    const names = [
      isCut ? "All that was recorded" : "The whole run",
      ...iterations.map(({ number }) => `Iteration ${number}`),
    ];
    const isCrowded = iterations.length > 8 && this.tracks.some((track) => track.length > READABLE_SLICES);
    const earlier = this.stretch.selectedIndex;
    fill(this.stretch, ...names.map((name) => element("option", "", name))).hidden = names.length === 1;
    this.stretch.selectedIndex =
      earlier >= 0 && earlier < names.length ? earlier : isCrowded || (isCut && names[2]) ? 2 : 0;
    fill(this.note, method, isCut && " The recording stops before the end of the run.");
    const labels = chart.ranks.map((rank) =>
      element("span", "", `rank ${rank} `, element("small", "", coordinatesOfRank(rank))),
    );
    fill(this.names, ...labels);
    this.figure.classList.toggle("diagram", this.isDiagram());
    fill(this.keys, ...timelineKeys(this.tracks));
    fill(this.bubble, data.pipeline && this.isDiagram() && bubbleWords(data.pipeline, this.tracks));
    this.chooseStretch();
  }

  chooseStretch() {
    const all = { begin: 0, end: Math.max(...this.tracks.map((track) => track[track.length - 1]?.end ?? 0)) };
    ({ begin: this.begin, end: this.end } = this.chart.iterations[this.stretch.selectedIndex - 1] ?? all);
    this.draw();
  }

  /** @param {MouseEvent} event */
  timeAt(event) {
    const { left, width } = this.canvas.getBoundingClientRect();
    return this.begin + Math.max(0, Math.min(1, (event.clientX - left) / width)) * (this.end - this.begin);
  }

  /** @param {MouseEvent} event */
  sliceAt(event) {
    const slot = Math.floor((event.clientY - this.canvas.getBoundingClientRect().top) / this.trackHeight);
    const time = this.timeAt(event);
    return { slot, slice: this.tracks[slot]?.find(({ begin, end }) => begin <= time && time < end) };
  }

  // Pointing names a slice, a click goes to its step, and a drag zooms in.
  followPointer() {
    /** @type {PointerEvent | undefined} */
    let press;
    this.canvas.addEventListener("pointerdown", (event) => {
      press = event;
      this.canvas.setPointerCapture(event.pointerId);
    });
    this.canvas.addEventListener("pointermove", (event) => {
      const { slot, slice } = this.sliceAt(event);
      fill(this.readout, slice && `rank ${this.chart.ranks[slot]} · ${sliceWords(slice, this.isDiagram())}`);
      if (!press) return;
      const left = Math.min(press.clientX, event.clientX) - this.canvas.getBoundingClientRect().left;
      styled(this.selection, { left, width: Math.abs(event.clientX - press.clientX) });
    });
    this.canvas.addEventListener("pointerup", (event) => {
      const activity = this.sliceAt(event).slice?.activity;
      if (press && Math.abs(event.clientX - press.clientX) > 4) {
        const [begin, end] = [this.timeAt(press), this.timeAt(event)].sort((a, b) => a - b);
        if (end - begin > this.chart.tick) Object.assign(this, { begin, end });
        this.draw();
      } else if (press && activity) {
        visitPlace(activity.place, activity.backward);
      }
      press = undefined;
      styled(this.selection, { width: 0 });
    });
  }

  draw() {
    const tallest = (this.isDiagram() ? 44 : 30) * magnification();
    this.trackHeight = Math.round(
      Math.max(fontSize(11), Math.min(tallest, (400 * magnification()) / this.tracks.length)),
    );
    styled(this.figure, { "--track": this.trackHeight });
    const wanted = this.isDiagram() ? Math.min(NARROWEST_DIAGRAM, (this.end - this.begin) * fontSize(11)) : 0;
    styled(this.plot, { "min-width": wanted });
    const [width, height] = [this.plot.clientWidth, this.tracks.length * this.trackHeight];
    Object.assign(styled(this.canvas, { width, height }), {
      width: width * devicePixelRatio,
      height: height * devicePixelRatio,
    });
    const pen = this.canvas.getContext("2d");
    if (!pen) return;
    pen.scale(devicePixelRatio, devicePixelRatio);
    pen.textBaseline = "middle";
    let shares = this.tracks.map((track, slot) => this.drawTrack(pen, track, slot * this.trackHeight, width));
    // The slices of a whole prediction leave out what was extrapolated.
    const plan = data.prediction;
    if (plan && this.end - this.begin > 0.999 * plan.seconds)
      shares = plan.ranks.map((rank) => rank.idleSeconds / plan.seconds);
    fill(this.shares, ...shares.map((share) => element("span", "", `${Math.round(100 * share)}% idle`)));
    this.drawAxis(width);
  }

  /** @param {number} width */
  drawAxis(width) {
    const span = this.end - this.begin;
    const count = width < 30 * fontSize(11) ? 2 : AXIS_TICKS;
    let ticks = Array.from({ length: count }, (_, i) => {
      const time = (span * i) / (count - 1);
      return { share: i / (count - 1), text: time ? `+${secondsText(time)}` : secondsText(this.begin) };
    });
    if (this.isDiagram()) {
      const step = Math.ceil((4 * fontSize(11) * span) / width);
      const first = Math.ceil(this.begin / step);
      ticks = Array.from({ length: Math.floor(this.end / step + 1e-6) - first + 1 }, (_, i) => {
        const time = (first + i) * step;
        return { share: (time - this.begin) / span, text: numberText(time, 6) };
      });
    }
    // The labels at the two ends stay inside the plot.
    const labels = ticks.map(({ share, text }) =>
      styled(element("span", "", text), {
        left: `${100 * share}%`,
        translate: share < 0.01 ? "0" : share > 0.98 ? "-100%" : "-50%",
      }),
    );
    fill(this.axis, ...labels);
  }

  /**
   * A box with the number of its micro-batch. Later chunks are paler, as in Megatron's diagrams.
   * @param {CanvasRenderingContext2D} pen
   * @param {import("./data.js").Activity} activity
   * @param {{left: number, top: number, width: number, height: number}} box
   */
  drawPass(pen, { kind, number, chunk = 0 }, { left, top, width, height }) {
    const paleness = chunk === 0 ? 0 : 0.45 + (0.3 * chunk) / (data.pipeline?.chunks ?? 1);
    const inside = width > 4 ? width - 1 : width;
    pen.fillStyle = themeColour(`--${kind}`);
    pen.fillRect(left, top, inside, height);
    pen.fillStyle = themeColour("--paper");
    pen.globalAlpha = paleness;
    pen.fillRect(left, top, inside, height);
    pen.globalAlpha = 1;
    const text = String(number);
    const font = [fontSize(15), fontSize(12), fontSize(10), fontSize(9)].find(
      (size) => 0.66 * size * text.length <= inside && size <= height,
    );
    if (!font) return;
    Object.assign(pen, { font: `bold ${font}px sans-serif`, textAlign: "center" });
    pen.fillStyle = themeColour(chunk === 0 ? "--paper" : "--ink");
    pen.fillText(text, left + inside / 2, top + height / 2 + 1);
  }

  /**
   * Returns the share of the stretch in which the rank is idle, apart from what is extrapolated.
   * @param {CanvasRenderingContext2D} pen
   * @param {Slice[]} track
   * @param {number} top
   * @param {number} width
   */
  drawTrack(pen, track, top, width) {
    const colours = Object.fromEntries(
      ["forward", "backward", "communication", "waiting", "extrapolated"].map((kind) => [
        kind,
        themeColour(`--${kind}`),
      ]),
    );
    const [ink, height] = [themeColour("--paper"), this.trackHeight - (this.trackHeight > 16 ? 4 : 1)];
    const pixels = width / (this.end - this.begin);
    pen.fillStyle = colours.waiting;
    pen.fillRect(0, top, width, height);
    pen.font = `${fontSize(11)}px sans-serif`;
    let [busy, extrapolated] = [0, 0];
    for (const { begin, end, activity } of track) {
      const [from, to] = [Math.max(begin, this.begin), Math.min(end, this.end)];
      if (to <= from || activity.kind === "waiting") continue;
      if (activity.kind === "extrapolated") extrapolated += to - from;
      else busy += to - from;
      const [left, length] = [(from - this.begin) * pixels, (to - from) * pixels];
      if (this.isDiagram()) {
        this.drawPass(pen, activity, { left, top, width: length, height });
        continue;
      }
      pen.fillStyle = colours[activity.kind];
      pen.fillRect(left, top, length > (activity.number === undefined ? 12 : 5) ? length - 1 : length + 0.4, height);
      const text = sliceLabel(activity);
      const margin = activity.number === undefined || length > 20 ? 4 : 1;
      const fits = Math.floor((length - 2 * margin) / (0.55 * fontSize(11)));
      if (fits < Math.min(9, text.length) || height < fontSize(11) + 3) continue;
      pen.fillStyle = ink;
      const shown = text.length > fits ? `${text.slice(0, fits - 1)}…` : text;
      pen.fillText(shown, left + margin, top + height / 2, length - 2 * margin);
    }
    return Math.max(0, 1 - busy / (this.end - this.begin - extrapolated)) || 0;
  }
}

/** @param {Slice[][]} tracks */
function timelineKeys(tracks) {
  const kinds = new Set(tracks.flatMap((track) => track.map(({ activity }) => activity.kind))).add("waiting");
  /** @type {[import("./data.js").Activity["kind"], string][]} */
  const keys = [
    ["forward", "forward"],
    ["backward", "backward"],
    ["communication", "communication"],
    ["waiting", "idle"],
    ["extrapolated", "more iterations like these"],
  ];
  return keys.flatMap(([kind, words]) => (kinds.has(kind) ? [element("span", "key", element("i", kind), words)] : []));
}

function clocksOfPage() {
  const stack = `This is a prediction for a well-tuned training framework on ${data.prediction?.hardware}.`;
  return [
    {
      chart: data.predicted,
      name: "Predicted",
      method: `${stack} One rank represents all the ranks that run the same steps. Communication is drawn only where it does not overlap with computation, and a pipeline's pass includes its own communication. The number on a pass is its micro-batch.`,
    },
    {
      chart: data.pipeline,
      name: "Pipeline schedule",
      method: data.pipeline ? pipelineAssumptions(data.pipeline) : "",
    },
    {
      chart: data.simulated,
      name: "If each rank had its own device",
      method:
        "The steps of the run are replayed with a separate clock for each rank. Each step takes the median measured time of similar steps, so the picture changes a little from run to run.",
    },
    {
      chart: data.measured,
      name: "As measured",
      method: `These times were measured by the ranks' own clocks (${data.backend}). Ranks that share a CPU core take turns.`,
    },
  ].flatMap(({ chart, name, method }) => (chart ? [{ chart, name, method }] : []));
}

export function addTimeline() {
  const clocks = clocksOfPage();
  if (clocks.length === 0) return;
  const view = new TimelineView(clocks);
  addSection(
    "timeline",
    data.prediction ? "Timeline as predicted" : "Timeline of each rank",
    element(
      "div",
      "bar",
      view.clock,
      view.stretch,
      button("", () => view.chooseStretch(), "Zoom out"),
      view.keys,
      element("span", "quiet", "Drag to zoom in. Click a box to go to its step."),
    ),
    view.figure,
    view.readout,
    view.bubble,
    view.note,
  );
  view.chooseChart();
  keepDrawn(() => view.draw());
}
