// Check how a file was understood, and start training on it.

import { formOf } from "../api.js";
import { historyChart } from "../charts/forecasts.js";
import { fill, h } from "../dom.js";
import { count, extent } from "../format.js";
import { memoryOf } from "../memory.js";
import { jobAddress } from "../routes.js";
import { actionButton, card, failure, field, muted, noticeList } from "../widgets.js";
import { numberInput, select, slot } from "../widgets.js";
import { backtestAfterTraining } from "./backtest.js";
import { OPTION_LABELS, readingOptions, TIME_OPTIONS } from "./reading.js";
import { ROLE_LABELS, roleChooser } from "./roles.js";
import { totalsChooser } from "./totals.js";

const PRESETS = [
  ["fast", "Fast: a first look"],
  ["default", "Default"],
  ["best", "Best: can take minutes"],
  ["paper", "Paper: the 1990s method"],
];
const USUAL_HORIZON = 12;

const LABELS = { ...OPTION_LABELS, ...ROLE_LABELS };

/** A message of the server's, with its options under the names that they have here. */
function inPageWords({ message, ...rest }) {
  const reworded = message
    .replace("turn `missing_codes` off", "change `missing_codes`")
    .replace(/`(\w+)`|^(\w+)(?=: )/g, (text, quoted, leading) => {
      const name = quoted ?? leading;
      return Object.hasOwn(LABELS, name) ? `“${LABELS[name]}”` : text;
    });
  return { ...rest, message: reworded };
}

function understanding({ n_series: total, series: [first], sample, columns }) {
  const summary =
    total === 1 ? "One series:" : `${count(total, "series", "series")}. The first has`;
  const target = columns.find((column) => column.role === "target").name;
  const shown = sample[target].length;
  const part = shown < first.rows ? ` The chart shows the last ${shown}.` : "";
  return [muted(`${summary} ${extent(first)}.${part}`), historyChart(sample, target)];
}

/** The card of columns, once the first preview is in. `onSound` hears of each that has no problem. */
async function columnsCard(api, file, onSound) {
  const verdict = slot();
  const picture = h("div", { class: "stack" });
  const roles = roleChooser(refresh);
  const reading = readingOptions((reshaped) => {
    if (reshaped) roles.reset();
    refresh();
  }, TIME_OPTIONS);
  const options = () => ({ ...reading.options(), ...roles.options() });

  function refresh() {
    return verdict.load(async (isLatest) => {
      const refused = (error) => ({ problem: error.message, columns: [], notices: [] });
      const preview = await api.post("preview", formOf(file, options())).catch(refused);
      if (!isLatest()) return null;
      const { problem, notices } = preview;
      if (!problem) onSound(preview);
      roles.show(preview);
      reading.listSheets(preview.sheets ?? [], preview.source?.sheet);
      reading.offerFor([problem ?? "", ...notices.map((notice) => notice.message)]);
      fill(picture, !problem && understanding(preview));
      // The roles on display say what this notice says.
      const remarks = notices.filter((notice) => notice.code !== "columns_chosen");
      const advice = /`(target|\w+_col)`/.test(problem)
        ? ". Choose the roles of the columns below."
        : "";
      return [
        problem && failure(inPageWords({ message: problem + advice })),
        noticeList(remarks.map(inPageWords)),
      ];
    });
  }

  await refresh();
  const title = ["Check the columns of ", h("span", { class: "file" }, file.name)];
  const element = card(
    title,
    verdict.element,
    reading.offered,
    roles.element,
    picture,
    reading.others,
  );
  return { element, options };
}

/** Whether a model has this name, or will have once its job is done. */
async function isTaken(api, name) {
  const jobs = (status) => api.get("jobs", { model: name, status, limit: 1 });
  // In this order, a job that moves on meanwhile is still seen.
  for (const status of ["pending", "running"]) {
    if ((await jobs(status)).items.length) return true;
  }
  return Boolean(await api.find(`models/${name}/versions`, { limit: 1 }));
}

/** A name after the file's that no model has, so that no model in use is replaced unasked. */
async function freeName(api, file) {
  const words = file.name
    .replace(/\.[^.]*$/, "")
    .normalize("NFKD")
    .replace(/\p{M}/gu, "");
  const stem = (words.match(/[A-Za-z0-9]+/g) ?? ["model"]).join("-").slice(0, 100);
  let name = stem;
  for (let suffix = 2; await isTaken(api, name); suffix++) name = `${stem}-${suffix}`;
  return name;
}

function nameField(api, value) {
  const usual = "Letters, digits, dots and dashes";
  const hint = h("span", { "aria-live": "polite" }, usual);
  const pattern = "[A-Za-z0-9][A-Za-z0-9_.\\-]{0,127}";
  const input = h("input", { value, required: true, pattern, spellcheck: "false" });
  input.addEventListener("input", async () => {
    const name = input.value;
    const taken = input.validity.valid && (await isTaken(api, name).catch(() => false));
    if (name !== input.value) return;
    fill(hint, taken ? h("strong", {}, "Exists: this becomes its current version") : usual);
  });
  return { input, element: field("Model name", input, hint) };
}

export async function setup(api, file) {
  const horizon = numberInput(USUAL_HORIZON, 1, 10_000);
  const totals = totalsChooser();
  const columns = await columnsCard(api, file, (preview) => {
    // A default gives way to whatever has been typed.
    horizon.defaultValue = Math.min(USUAL_HORIZON, Math.ceil(preview.series[0].rows / 8));
    totals.show(preview);
  });
  const name = nameField(api, await freeName(api, file));
  const season = h("input", { placeholder: "Automatic", pattern: "\\s*\\d+([ ,]+\\d+)*\\s*" });
  const holidays = h("input", { placeholder: "None", spellcheck: "false" });
  const preset = select(PRESETS, "default");
  const backtest = h("input", { type: "checkbox", checked: true });
  const outcome = slot();

  async function train() {
    const settings = {
      name: name.input.value,
      horizon: horizon.valueAsNumber,
      preset: preset.value,
      holidays: holidays.value.trim() || null,
      hierarchy: totals.hierarchy(),
      season_length: season.value.match(/\d+/g)?.map(Number),
    };
    const job = await api.post("models", formOf(file, { ...columns.options(), ...settings }));
    Object.assign(memoryOf("job", job.id), { file });
    if (backtest.checked) backtestAfterTraining(job);
    location.hash = jobAddress(job.id, { then: "model" });
  }

  const fields = h(
    "div",
    { class: "fields" },
    field("Steps ahead", horizon, "The horizon to train for"),
    field("Preset", preset, "How much work goes into it"),
    field("Steps per season", season, "Such as 12, or 24, 168; 1 for none"),
    field("Holidays", holidays, "A country such as DE or US-NY, or a column that holds one"),
    name.element,
  );
  const start = actionButton("Train and forecast", outcome, train, {
    type: "submit",
    class: "primary",
  });
  const check = h(
    "label",
    { class: "check" },
    backtest,
    "Then backtest it, which trains three more times",
  );
  const last = h("div", { class: "row" }, start, check);
  return [
    columns.element,
    card("Train", h("form", { class: "stack" }, fields, totals.element, last, outcome.element)),
  ];
}
