// The verdict, and the order in which the page is put together.
import { addCurves } from "./curves.js";
import { data, placeInProgram } from "./data.js";
import { diagnosticBox } from "./diagnostic.js";
import { button, byId, element, fill, keepDrawn } from "./dom.js";
import { rankCount } from "./mesh.js";
import { followPresentation, isPresenting } from "./presentation.js";
import { drawSource, rowOfDiagnostic } from "./source.js";
import { causeFrame, startStepper, visitFrame, visitLine, visitTrail } from "./stepper.js";
import { addMemory, addOutputs, addTraffic } from "./tables.js";
import { addTimeline } from "./timeline.js";
import { bytesText, counted, secondsText } from "./words.js";

const INCONCLUSIVE = "Nothing was shown to be wrong, but this run gives too little evidence to call the program right.";

/** @param {import("./data.js").Prediction} prediction */
function predictedFacts({ mfu, bubble, tokensPerSecond }) {
  return [
    mfu > 0 && `MFU ${(100 * mfu).toFixed(1)}%`,
    tokensPerSecond && `${tokensPerSecond.toFixed(tokensPerSecond < 100 ? 1 : 0)} tokens a second on each GPU`,
    bubble >= 0.0005 && `bubble ${(100 * bubble).toFixed(1)}%`,
  ];
}

function drawHeader() {
  const sign = { verified: "✓ ", inconclusive: "? ", mismatch: "✗ ", refused: "✗ ", failed: "✗ " }[data.verdict] ?? "";
  document.body.classList.toggle("inconclusive-run", data.verdict === "inconclusive");
  fill(byId("verdict"), sign + data.verdict).className = data.verdict;
  fill(byId("program"), data.program).hidden = data.program === "-"; // standard input, as a notebook's cell is
  document.title = `${data.program}: ${data.verdict}`;
  if (data.mesh.length === 0) return;
  const axes = data.mesh.map(({ name, size }) => `${name}=${size}`).join(", ");
  const isRefusedBeforeRun = data.frames.some(({ kind }) => kind === "refusal");
  const facts = [
    counted(rankCount(), "rank") + (data.mesh.length > 1 ? ` (${axes})` : ""),
    data.seconds !== null && rankCount() === 1 && "nothing was distributed",
    data.frames.length > 0 && !isRefusedBeforeRun && `${bytesText(data.bytes)} sent in ${counted(data.calls, "call")}`,
    data.seconds !== null && secondsText(data.seconds),
    data.prediction && `${secondsText(data.prediction.seconds)} predicted on ${data.prediction.hardware}`,
    ...(data.prediction ? predictedFacts(data.prediction) : []),
  ];
  fill(byId("facts"), facts.filter(Boolean).join(" · "));
}

function drawNotices() {
  const notices = byId("notices");
  const error = data.diagnostics.find(({ severity }) => severity === "error");
  const fault = data.cause ?? (error && rowOfDiagnostic(error) && { place: error.place, text: error.message });
  if (fault) {
    const line = placeInProgram(fault.place)?.from[0];
    const where = line ? `Line ${line}` : data.places[fault.place]?.label;
    const lead = element("strong", "", where && where !== "library" ? `${where}: ` : "");
    const link = causeFrame() >= 0 && button("link", () => visitFrame(causeFrame()), "Show the step");
    const meaning = data.verdict === "inconclusive" && element("p", "", INCONCLUSIVE);
    notices.append(element("div", "diagnostic error summary", element("p", "", lead, fault.text, " ", link), meaning));
  }
  for (const diagnostic of data.diagnostics) {
    if (!rowOfDiagnostic(diagnostic)) notices.append(diagnosticBox(diagnostic, visitTrail));
  }
  const hasValues = data.pictures.length > 0;
  if (!hasValues) {
    const words = "This page has no values. It shows only which part of each tensor a rank would hold.";
    fill(byId("hint"), words).className = "important";
  }
  if (data.omissions.length > 0) byId("legend").append(element("span", "omissions", data.omissions.join(" ")));
}

function followTheme() {
  const system = matchMedia("(prefers-color-scheme: dark)");
  const setTheme = (/** @type {boolean} */ isDark) => {
    document.documentElement.classList.toggle("dark", isDark);
    window.dispatchEvent(new Event("theme"));
  };
  system.addEventListener("change", () => setTheme(system.matches));
  byId("theme").addEventListener("click", () => setTheme(!document.documentElement.classList.contains("dark")));
  setTheme(system.matches);
}

export function start() {
  followTheme();
  followPresentation();
  drawHeader();
  document.body.classList.toggle("without-steps", data.frames.length === 0);
  drawSource(visitLine, visitTrail);
  drawNotices();
  // What a plan has to say is its prediction, so that comes before the steps.
  if (data.prediction) keepDrawn(() => byId(isPresenting() ? "stage" : "notices").after(byId("sections")));
  addTimeline();
  for (const add of data.prediction ? [addMemory, addTraffic] : [addTraffic, addMemory]) add();
  addCurves();
  addOutputs();
  const closeup = /** @type {HTMLDialogElement} */ (byId("closeup"));
  closeup.addEventListener("click", (event) => event.target === closeup && closeup.close());
  if (data.frames.length > 0) startStepper();
}
