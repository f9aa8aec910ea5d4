// The start: choose a file, or the example.

import { loadPlotly } from "../charts/chart.js";
import { h } from "../dom.js";
import { memoryOf } from "../memory.js";
import { actionButton, fileButton, muted, slot } from "../widgets.js";
import { setup } from "./setup.js";

const STEPS = [
  ["Check the columns", "See how the file was read, and say what to forecast."],
  [
    "Train a committee",
    "Networks and simpler models are weighted by their errors on held-out data.",
  ],
  ["Take the forecast", "With intervals, a backtest and the reason for every choice."],
];

async function example() {
  const reply = await fetch("static/sunspots.csv");
  return new File([await reply.blob()], "sunspots.csv");
}

/** A file may be dropped anywhere: a near miss would otherwise open it in place of the page. */
function acceptDrops(zone, open, signal) {
  const listen = (type, listener) => addEventListener(type, listener, { signal });
  listen("dragover", (event) => {
    event.preventDefault();
    zone.classList.add("over");
  });
  listen("dragleave", () => zone.classList.remove("over"));
  listen("drop", (event) => {
    event.preventDefault();
    zone.classList.remove("over");
    open(event.dataTransfer.files[0]);
  });
}

export async function uploadView(api, { params }) {
  await api.get("models", { limit: 1 }); // Asks for a key, if need be, before any file is sent.
  const chosen = slot();
  const open = (file, kept) => file && chosen.load(() => setup(api, file, kept));
  const zone = h(
    "div",
    { class: "dropzone" },
    h("div", {}, h("strong", {}, "Drop a file here"), muted("CSV, TSV, Excel or Parquet")),
    h(
      "div",
      { class: "row" },
      fileButton("Choose a file", open, { class: "primary" }),
      actionButton("Try the sunspot example", chosen, async () => setup(api, await example())),
    ),
  );
  const earlier = memoryOf("job", params.again);
  open(earlier.file, earlier.kept);
  acceptDrops(zone, open, api.signal);
  loadPlotly().catch(() => {}); // Each chart reports a failure for itself.
  const steps = STEPS.map(([title, text]) => h("li", {}, h("strong", {}, title), muted(text)));
  return h(
    "div",
    { class: "stack wide upload" },
    h(
      "header",
      {},
      h("h1", {}, "New forecast"),
      muted("One column of numbers is enough to start."),
    ),
    zone,
    chosen.element,
    h("ol", { class: "steps" }, steps),
  );
}
