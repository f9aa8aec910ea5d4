// The settings of a forecast. They are kept for the model, through changes of series and tab.

import { unitOf } from "../format.js";
import { memoryOf } from "../memory.js";
import { field, form, numberInput, select } from "../widgets.js";
import { LABELS } from "../wording.js";

const MOST_STEPS = 10_000;
const MOST_HISTORY = 20_000;
const LEVELS = [
  ["80,95", "80% and 95%"],
  ["50,90", "50% and 90%"],
  ["90,99", "90% and 99%"],
];
const EFFECTS = [
  ["hidden", "Hidden"],
  ["shown", "Shown"],
];
const SPANS = [
  ["", "Recent"],
  [1000, "1,000 rows"],
  [MOST_HISTORY, "20,000 rows"],
];
export const PERIODS = { W: "week", M: "month", Q: "quarter", Y: "year" };
// The periods that are longer than a step of each unit. For a day or less, all are.
const LONGER_PERIODS = { W: "MQY", SM: "MQY", M: "QY", Q: "Y", Y: "" };

function sumChoices({ freq, start }) {
  const periods = typeof start === "string" ? (LONGER_PERIODS[unitOf(freq)] ?? "WMQY") : "";
  const byPeriod = [...periods].map((code) => [code, `Each ${PERIODS[code]}`]);
  return [["", "No sums"], ...byPeriod, ["all", "All steps ahead"]];
}

/** A form with the settings that `offered` names. */
export function forecastSettings({ name, version, shown, options, columns }, offered, onChange) {
  const kept = memoryOf("forecast", name);
  const hasCauses = Boolean(options.holidays || (columns.roles.inputs.length && !shown.readiness));
  const controls = {
    horizon: [LABELS.horizon, numberInput(kept.horizon ?? options.horizon, 1, MOST_STEPS)],
    sums: [LABELS.sum_over, select(sumChoices(shown), kept.sums)],
    levels: ["Intervals", select(LEVELS, kept.levels)],
    span: ["History shown", select(SPANS, kept.span)],
    effects: ["Effects", select(EFFECTS, kept.effects ?? (hasCauses ? "shown" : "hidden"))],
  };
  for (const [key, [, control]] of Object.entries(controls)) {
    control.addEventListener("input", () => control.validity.valid && (kept[key] = control.value));
  }
  const valueOf = (key) => controls[key][1].value;
  const horizon = () => Number(valueOf("horizon"));
  const [season = 1] = shown.committee.seasons;
  const recentRows = () => Math.max(4 * horizon(), Math.ceil(3 * season), 36);
  const fields = offered.map((key) => field(...controls[key]));
  return {
    element: form({ class: "row", onchange: onChange }, onChange, fields),
    historyRows: () => Math.min(valueOf("span") || recentRows(), MOST_HISTORY),
    /** The request's `sum_over`, or null for single steps. */
    sumOver: () => (valueOf("sums") === "all" ? horizon() : valueOf("sums") || null),
    options: () => ({
      version,
      horizon: horizon(),
      level: valueOf("levels").split(",").map(Number),
      explain: offered.includes("effects") && valueOf("effects") === "shown",
    }),
  };
}
