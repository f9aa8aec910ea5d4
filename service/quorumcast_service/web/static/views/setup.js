// Check how a file was understood, and start training on it.

import { formOf } from "../api.js";
import { historyChart } from "../charts/forecasts.js";
import { fill, h } from "../dom.js";
import { count, extent } from "../format.js";
import { memoryOf } from "../memory.js";
import { jobAddress } from "../routes.js";
import { actionButton, card, checkbox, failure, field, muted, noticeList } from "../widgets.js";
import { numberInput, select, slot } from "../widgets.js";
import { LABELS } from "../wording.js";
import { readingOptions, TRAINING_OPTIONS } from "./reading.js";
import { roleChooser } from "./roles.js";
import { totalsChooser } from "./totals.js";

const PRESETS = [
  ["fast", "Fast: a first look"],
  ["default", "Default"],
  ["best", "Best: can take minutes"],
  ["paper", "Paper: the 1990s method"],
];
const USUAL_HORIZON = 12;
const ROWS_PER_STEP_AHEAD = 8; // A shorter history is given a shorter horizon.
// After a change of these options the file may have other columns.
const RESHAPING = ["delimiter", "encoding", "sheet", "header_row"];

function understanding({ n_series: total, series: [first], sample, columns }) {
  const summary =
    total === 1 ? "One series:" : `${count(total, "series", "series")}. The first has`;
  const target = columns.find((column) => column.role === "target").name;
  const shown = sample[target].length;
  const part = shown < first.rows ? ` The chart shows the last ${shown}.` : "";
  return [muted(`${summary} ${extent(first)}.${part}`), historyChart(sample, target)];
}

/** The card of columns, once the first preview is in. `onPreview` hears of each. */
async function columnsCard(api, file, kept, onPreview) {
  const verdict = slot();
  const picture = h("div", { class: "stack" });
  const roles = roleChooser(refresh, (kept.columns ??= {}));
  const reading = readingOptions(refresh, TRAINING_OPTIONS, (kept.reading ??= {}));
  const options = () => ({ ...reading.options(), ...roles.options() });
  const refused = (error) => ({ problem: error.message, columns: [], notices: [] });
  const look = (asked) => api.post("preview", formOf(file, asked)).catch(refused);
  const reshapedBy = new Set();

  function refresh(changed) {
    if (RESHAPING.includes(changed)) reshapedBy.add(changed);
    return verdict.load(async (isLatest) => {
      if (reshapedBy.size) {
        const { columns } = await look({ ...reading.options(), exclude: null });
        if (!isLatest()) return null;
        roles.carryOver(columns, reshapedBy.size === 1 && reshapedBy.has("encoding"));
        if (columns.length) reshapedBy.clear();
      }
      const preview = await look(options());
      if (!isLatest()) return null;
      const { problem, notices } = preview;
      onPreview(preview);
      roles.show(preview);
      reading.listSheets(preview.sheets ?? [], preview.source?.sheet);
      reading.offerFor([problem ?? "", ...notices.map((notice) => notice.message)]);
      fill(picture, !problem && understanding(preview));
      // The roles on display say what this notice says.
      const remarks = notices.filter((notice) => notice.code !== "columns_chosen");
      const advice = /`(target|\w+_col)`/.test(problem)
        ? ". Choose the roles of the columns below."
        : "";
      return [problem && failure({ message: problem + advice }), noticeList(remarks)];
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
  async function warnIfTaken() {
    const name = input.value;
    const taken = input.validity.valid && (await isTaken(api, name).catch(() => false));
    if (name !== input.value) return;
    fill(hint, taken ? h("strong", {}, "Exists: this becomes its current version") : usual);
  }
  input.addEventListener("input", warnIfTaken);
  warnIfTaken();
  return { input, element: field(LABELS.name, input, hint) };
}

/** Note each control's value in `kept` once it is changed, and restore what was noted before. */
function remember(controls, kept) {
  for (const [name, control] of Object.entries(controls)) {
    const property = control.type === "checkbox" ? "checked" : "value";
    if (name in kept) control[property] = kept[name];
    control.addEventListener("input", () => (kept[name] = control[property]));
  }
}

/** All choices are noted in `kept`, so that a job that fails can be set up again as it was. */
export async function setup(api, file, kept = {}) {
  const outcome = slot();
  const horizon = numberInput(USUAL_HORIZON, 1, 10_000);
  const totals = totalsChooser((kept.totals ??= {}));
  const columns = await columnsCard(api, file, kept, (preview) => {
    outcome.clear();
    if (preview.problem) return;
    // A default gives way to whatever has been typed.
    const fitting = Math.ceil(preview.median_rows / ROWS_PER_STEP_AHEAD);
    horizon.defaultValue = Math.min(USUAL_HORIZON, fitting);
    totals.show(preview);
  });
  const name = nameField(api, kept.name ?? (await freeName(api, file)));
  const season = h("input", { placeholder: "Automatic", pattern: "\\s*\\d+([ ,]+\\d+)*\\s*" });
  const holidays = h("input", { placeholder: "None", spellcheck: "false" });
  const preset = select(PRESETS, "default");
  const backtest = h("input", { type: "checkbox", checked: true });
  const pretrained = h("input", { type: "checkbox" });
  remember({ horizon, season, holidays, preset, backtest, pretrained }, (kept.fields ??= {}));

  async function train() {
    const settings = {
      name: (kept.name = name.input.value),
      horizon: horizon.valueAsNumber,
      preset: preset.value,
      holidays: holidays.value.trim() || null,
      hierarchy: totals.hierarchy(),
      season_length: season.value.match(/\d+/g)?.map(Number),
      pretrained: pretrained.checked || null,
      backtest: backtest.checked || null,
    };
    const job = await api.post("models", formOf(file, { ...columns.options(), ...settings }));
    Object.assign(memoryOf("job", job.id), { file, kept });
    location.hash = jobAddress(job.id, { then: "model" });
  }

  const fields = h(
    "div",
    { class: "fields" },
    field(LABELS.horizon, horizon, "The horizon to train for"),
    field(LABELS.preset, preset, "How much work goes into it"),
    field(LABELS.season_length, season, "Such as 12, or 24, 168; 1 for none"),
    field(LABELS.holidays, holidays, "A country such as DE or US-NY, or a column that holds one"),
    name.element,
  );
  const extras = [
    checkbox(`${LABELS.pretrained}, if this server has one`, pretrained),
    checkbox("Then backtest it, which trains up to three more times", backtest),
  ];
  const start = actionButton("Train and forecast", outcome, train, {
    type: "submit",
    class: "primary",
  });
  const form = h(
    "form",
    { class: "stack", oninput: outcome.clear },
    fields,
    totals.element,
    extras,
    h("p", {}, start),
    outcome.element,
  );
  return [columns.element, card("Train", form)];
}
