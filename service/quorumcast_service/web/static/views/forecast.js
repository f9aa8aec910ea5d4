// A model's fan chart, its numbers and their download.

import { fanChart, levelsOf } from "../charts/forecasts.js";
import { lengthOf, upTo, where } from "../columns.js";
import { h } from "../dom.js";
import { count, precise } from "../format.js";
import { actionButton, card, field, form, muted, noticeList } from "../widgets.js";
import { numberInput, select, slot, table } from "../widgets.js";
import { futureChooser } from "./future.js";

const LEVELS = [
  ["80,95", "80% and 95%"],
  ["50,90", "50% and 90%"],
  ["90,99", "90% and 99%"],
];
const MOST_HISTORY = 20_000;
const SPANS = [
  ["", "Recent"],
  [1000, "1,000 rows"],
  [MOST_HISTORY, "20,000 rows"],
];
const MOST_TABLE_ROWS = 500;

function numbers(rows, target) {
  const levels = levelsOf(rows);
  const text = precise(rows[`hi-${levels[0]}`][0] - rows[`lo-${levels[0]}`][0]);
  const interval = (level) => ({
    title: `${level}% interval`,
    numeric: true,
    cell: (row) => `${text(rows[`lo-${level}`][row])} to ${text(rows[`hi-${level}`][row])}`,
  });
  const columns = [
    { title: rows.ds ? "Time" : "Step", cell: (row) => (rows.ds ?? rows.step)[row] },
    { title: "Forecast", numeric: true, cell: (row) => h("strong", {}, text(rows.yhat[row])) },
    ...levels.map(interval),
  ];
  const shown = Math.min(lengthOf(rows), MOST_TABLE_ROWS);
  return h(
    "details",
    {},
    h("summary", {}, "The numbers"),
    table(`Forecast of ${target}`, columns, upTo(shown)),
    shown < lengthOf(rows) && muted(`The first ${shown} steps. The download has them all.`),
  );
}

/** `request(changes)` gives the body that the settings stand for at that moment. */
function downloads(api, model, request) {
  const outcome = slot();
  const button = (label, format, changes, attributes) => {
    const [name, path] = [`${model.name}-forecast.${format}`, `${model.path}/forecast`];
    const save = () => api.download(name, path, { format }, request(changes));
    return actionButton(label, outcome, save, attributes);
  };
  const total = count(model.n_series, "series", "series");
  const all = button(`Download all ${total}`, "csv", { unique_id: null });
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

function settingsOf({ version, shown, options }, onChange) {
  const horizon = numberInput(options.horizon, 1, 10_000);
  const levels = select(LEVELS);
  const span = select(SPANS);
  const [season = 1] = shown.committee.seasons;
  const recent = () => Math.max(4 * horizon.valueAsNumber, Math.ceil(3 * season), 36);
  const fields = [
    field("Steps ahead", horizon),
    field("Intervals", levels),
    field("History shown", span),
  ];
  return {
    element: form({ class: "row", onchange: onChange }, onChange, fields),
    historyRows: () => Math.min(span.value || recent(), MOST_HISTORY),
    options: () => ({
      version,
      horizon: horizon.valueAsNumber,
      level: levels.value.split(",").map(Number),
      unique_id: shown.unique_id == null ? null : [shown.unique_id],
    }),
  };
}

export function forecastCard(api, model) {
  const { version, shown, path } = model;
  const { targets, inputs, controls } = model.columns.roles;
  const historyOf = async (last) =>
    (await api.get(`${path}/history`, { version, unique_id: shown.unique_id, last })).history;
  const known = [...inputs, ...controls];
  const future = known.length ? futureChooser(known, historyOf, update) : null;
  const settings = settingsOf(model, update);
  const saving = downloads(api, model, request);
  const result = slot();

  function request(changes) {
    const options = { ...settings.options(), ...changes };
    return future?.bodyOf(options) ?? options;
  }

  async function forecast() {
    const [reply, history] = await Promise.all([
      api.post(`${path}/forecast`, request()),
      historyOf(settings.historyRows()),
    ]).catch((error) => {
      future?.offerFor([error.message]);
      throw error;
    });
    // Values typed in for one series say nothing of the others.
    saving.offer(model.n_series > 1 && (!future || future.isFile()));
    const pictures = targets.map((target) => {
      const rows = where(reply.forecast, "target", target);
      return [fanChart(history, rows, target), numbers(rows, target)];
    });
    return [future && muted(future.assumption()), noticeList(reply.notices), pictures];
  }

  function update() {
    if ((!future || future.isChosen()) && settings.element.reportValidity()) result.load(forecast);
  }

  update();
  const heading = h("div", { class: "row apart top" }, h("h2", {}, "Forecast"), settings.element);
  return card(null, heading, future?.element, result.element, saving.element);
}
