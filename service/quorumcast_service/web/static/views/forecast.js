// A model's fan chart, its numbers and their download.

import { fanChart } from "../charts/forecasts.js";
import { where } from "../columns.js";
import { h } from "../dom.js";
import { count } from "../format.js";
import { memoryOf } from "../memory.js";
import { card, downloadButton, field, form, muted, noticeList } from "../widgets.js";
import { numberInput, select, slot } from "../widgets.js";
import { effectsFigure } from "./effects.js";
import { futureChooser } from "./future.js";
import { anomalyNumbers, forecastNumbers } from "./numbers.js";

const LEVELS = [
  ["80,95", "80% and 95%"],
  ["50,90", "50% and 90%"],
  ["90,99", "90% and 99%"],
];
const EFFECTS = [
  ["hidden", "Hidden"],
  ["shown", "Shown"],
];
const MOST_HISTORY = 20_000;
const SPANS = [
  ["", "Recent"],
  [1000, "1,000 rows"],
  [MOST_HISTORY, "20,000 rows"],
];

/** `request(changes)` gives the body that the settings stand for at that moment. */
function downloads(api, model, request) {
  const outcome = slot();
  const button = (label, format, changes, attributes) => {
    const [name, path] = [`${model.name}-forecast.${format}`, `${model.path}/forecast`];
    const save = () => api.download(name, path, { format }, request(changes));
    return downloadButton(label, outcome, save, attributes);
  };
  const total = count(model.n_series, "series", "series");
  const all = button(
    `Download all ${total}${model.totals.length ? " and the totals" : ""}`,
    "csv",
    { unique_id: null },
  );
  const buttons = [
    button("Download CSV", "csv", {}, { class: "primary" }),
    button("Download Parquet", "parquet"),
    all,
  ];
  const element = h(
    "div",
    { class: "stack", hidden: true },
    h("p", { class: "row" }, buttons),
    outcome.element,
  );
  const offer = (forAll) => {
    element.hidden = false;
    all.hidden = !forAll;
  };
  return { element, offer };
}

function settingsOf({ name, version, shown, options, columns }, onChange) {
  const kept = memoryOf("forecast", name);
  const hasCauses = Boolean(options.holidays || (columns.roles.inputs.length && !shown.readiness));
  const controls = {
    horizon: numberInput(kept.horizon ?? options.horizon, 1, 10_000),
    levels: select(LEVELS, kept.levels),
    span: select(SPANS, kept.span),
    effects: select(EFFECTS, kept.effects ?? (hasCauses ? "shown" : "hidden")),
  };
  const { horizon, levels, span, effects } = controls;
  for (const [key, control] of Object.entries(controls)) {
    control.addEventListener("input", () => control.validity.valid && (kept[key] = control.value));
  }
  const [season = 1] = shown.committee.seasons;
  const recent = () => Math.max(4 * horizon.valueAsNumber, Math.ceil(3 * season), 36);
  const fields = [
    field("Steps ahead", horizon),
    field("Intervals", levels),
    field("History shown", span),
    field("Effects", effects),
  ];
  return {
    element: form({ class: "row", onchange: onChange }, onChange, fields),
    historyRows: () => Math.min(span.value || recent(), MOST_HISTORY),
    options: () => ({
      version,
      horizon: horizon.valueAsNumber,
      level: levels.value.split(",").map(Number),
      explain: effects.value === "shown",
      unique_id: shown.unique_id == null ? null : [shown.unique_id],
    }),
  };
}

function pictures(shown, target, { forecast, history, holidays, anomalies }) {
  const [rows, flagged] = [forecast, anomalies].map((own) => own && where(own, "target", target));
  const marks = { holidays, anomalies: flagged, lastRow: shown.rows - 1 };
  return [
    fanChart(history, rows, target, marks),
    effectsFigure(rows, target),
    forecastNumbers(rows, target),
    anomalyNumbers(flagged, target),
  ];
}

export function forecastCard(api, model) {
  const { version, shown, path } = model;
  const { targets, inputs, controls } = model.columns.roles;
  const own = async (table, params) =>
    (await api.get(`${path}/${table}`, { version, unique_id: shown.unique_id, ...params }))[table];
  const historyOf = (last) => own("history", { last });
  const known = [...inputs, ...controls];
  const future = known.length ? futureChooser(model, known, historyOf, update) : null;
  const settings = settingsOf(model, update);
  const saving = downloads(api, model, request);
  const result = slot();
  let flagged;

  function request(changes) {
    const options = { ...settings.options(), ...changes };
    return future?.bodyOf(options) ?? options;
  }

  async function draw() {
    const [last, { horizon }] = [settings.historyRows(), settings.options()];
    const [{ forecast, notices }, history, holidays] = await Promise.all([
      api.post(`${path}/forecast`, request()),
      historyOf(last),
      model.options.holidays && own("holidays", { last, horizon }),
    ]).catch((error) => {
      future?.offerFor([error.message]);
      throw error;
    });
    if (!shown.readiness?.operating_points) flagged ??= await own("anomalies");
    saving.offer(model.n_series > 1 && (!future || future.servesAll()));
    const tables = { forecast, history, holidays, anomalies: flagged };
    const drawn = targets.map((target) => pictures(shown, target, tables));
    return [future && muted(future.assumption()), noticeList(notices), drawn];
  }

  function update() {
    if ((!future || future.isChosen()) && settings.element.reportValidity()) result.load(draw);
  }

  update();
  const heading = h("div", { class: "row apart top" }, h("h2", {}, "Forecast"), settings.element);
  return card(null, heading, future?.element, result.element, saving.element);
}
