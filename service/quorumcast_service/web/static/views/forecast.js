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

const bodyOf = (options, chooser) => chooser?.bodyOf(options) ?? options;

function downloads(api, model, options, chooser) {
  const outcome = slot();
  const button = (label, format, asked, attributes) => {
    const [name, path] = [`${model.name}-forecast.${format}`, `${model.path}/forecast`];
    const save = () => api.download(name, path, { format }, bodyOf(asked, chooser));
    return actionButton(label, outcome, save, attributes);
  };
  // Values typed in for one series say nothing of the others.
  const allKnown = model.n_series > 1 && (!chooser || chooser.isFile());
  const all = `Download all ${count(model.n_series, "series", "series")}`;
  return [
    h(
      "p",
      { class: "row" },
      button("Download CSV", "csv", options, { class: "primary" }),
      button("Download Parquet", "parquet", options),
      allKnown && button(all, "csv", { ...options, unique_id: null }),
    ),
    outcome.element,
  ];
}

export function forecastCard(api, model) {
  const { version, shown, path } = model;
  const [season = 1] = shown.committee.seasons;
  const { targets, inputs, controls } = model.columns.roles;
  const historyOf = async (last) =>
    (await api.get(`${path}/history`, { version, unique_id: shown.unique_id, last })).history;
  const horizon = numberInput(model.options.horizon, 1, 10_000);
  const levels = select(LEVELS);
  const span = select(SPANS);
  const result = slot();
  const known = [...inputs, ...controls];
  const chooser = known.length ? futureChooser(known, historyOf, update) : null;

  async function forecast() {
    const options = {
      version,
      horizon: horizon.valueAsNumber,
      level: levels.value.split(",").map(Number),
      unique_id: shown.unique_id == null ? null : [shown.unique_id],
    };
    const recent = Math.min(Math.max(4 * options.horizon, Math.ceil(3 * season), 36), MOST_HISTORY);
    const [reply, history] = await Promise.all([
      api.post(`${path}/forecast`, bodyOf(options, chooser)).catch((error) => {
        chooser?.offerFor([error.message]);
        throw error;
      }),
      historyOf(span.value || recent),
    ]);
    const pictures = targets.map((target) => {
      const rows = where(reply.forecast, "target", target);
      return [fanChart(history, rows, target), numbers(rows, target)];
    });
    return [
      chooser && muted(chooser.assumption()),
      noticeList(reply.notices),
      pictures,
      downloads(api, model, options, chooser),
    ];
  }

  function update() {
    if ((!chooser || chooser.isChosen()) && settings.reportValidity()) result.load(forecast);
  }

  const settings = form(
    { class: "row", onchange: update },
    update,
    field("Steps ahead", horizon),
    field("Intervals", levels),
    field("History shown", span),
  );
  update();
  const heading = h("div", { class: "row apart top" }, h("h2", {}, "Forecast"), settings);
  return card(null, heading, chooser?.element, result.element);
}
