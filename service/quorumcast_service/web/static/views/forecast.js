// A model's fan chart, its numbers and their download.

import { fanChart } from "../charts/forecasts.js";
import { where } from "../columns.js";
import { fill, h } from "../dom.js";
import { count, fileName } from "../format.js";
import { card, downloadButton, failure, noticeList, slot } from "../widgets.js";
import { effectsFigure } from "./effects.js";
import { futureChooser } from "./future.js";
import { anomalyNumbers, forecastNumbers } from "./numbers.js";
import { publishButton } from "./published.js";
import { forecastSettings } from "./settings.js";
import { sumsFigure } from "./sums.js";

/** Downloading and publishing. `request(changes)` gives the body that the settings stand for. */
function exportButtons(api, model, request, sumOver) {
  const outcome = slot();
  const withSums = (changes) =>
    request(sumOver() ? { ...changes, sum_over: sumOver(), mean: true } : changes);
  function button(label, format, series, attributes) {
    function save() {
      const body = withSums({ unique_id: series == null ? null : [series] });
      const name = fileName(model, "forecast", series, sumOver() && `sums-${sumOver()}`);
      return api.download(`${name}.${format}`, `${model.path}/forecast`, { format }, body);
    }
    return downloadButton(label, outcome, save, attributes);
  }
  const { unique_id: shown } = model.shown;
  const totals = model.totals.length ? " and the totals" : "";
  const all = button(`Download all ${count(model.n_series, "series", "series")}${totals}`, "csv");
  const buttons = [
    button("Download CSV", "csv", shown, { class: "primary" }),
    button("Download Excel", "xlsx", shown),
    button("Download Parquet", "parquet", shown),
    all,
  ];
  const publishing = h("div", { class: "stack" });
  const element = h(
    "div",
    { class: "stack", hidden: true },
    h("p", { class: "row" }, buttons),
    outcome.element,
    publishing,
  );

  /** Values that are held for one series are not for the others, which a publication includes. */
  function offer(servesAll) {
    const isAlone = model.n_series === 1;
    element.hidden = false;
    all.hidden = isAlone || !servesAll;
    fill(publishing, (isAlone || servesAll) && publishButton(api, model, withSums));
  }
  return { element, offer, clear: outcome.clear };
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
  const { targets } = model.columns.roles;
  const own = async (table, params) =>
    (await api.get(`${path}/${table}`, { version, unique_id: shown.unique_id, ...params }))[table];
  const future = futureChooser(api, model, update);
  const offered = ["horizon", "sums", "levels", "span", "effects"];
  const settings = forecastSettings(model, offered, update);
  const saving = exportButtons(api, model, request, settings.sumOver);
  const result = slot();
  let flagged;

  function request(changes) {
    const ids = shown.unique_id == null ? null : [shown.unique_id];
    return future.bodyOf({ ...settings.options(), unique_id: ids, ...changes });
  }

  /** The sums, with those of their notices that the single steps did not have. */
  async function sumsOver(sumOver, told) {
    const asked = request({ sum_over: sumOver, mean: true, explain: false });
    const { forecast, notices } = await api.post(`${path}/forecast`, asked);
    return [
      targets.map((target) =>
        sumsFigure(where(forecast, "target", target), target, sumOver, notices),
      ),
      noticeList(notices.filter(({ code }) => !told.some((notice) => notice.code === code))),
    ];
  }

  async function draw() {
    const [last, { horizon }] = [settings.historyRows(), settings.options()];
    const [{ forecast, notices }, history, holidays] = await Promise.all([
      api.post(`${path}/forecast`, request()).catch(future.explain),
      own("history", { last }),
      model.options.holidays && own("holidays", { last, horizon }),
    ]);
    if (!shown.readiness?.operating_points) flagged ??= await own("anomalies");
    const sums = settings.sumOver() && (await sumsOver(settings.sumOver(), notices).catch(failure));
    saving.offer(future.servesAll());
    const tables = { forecast, history, holidays, anomalies: flagged };
    const drawn = targets.map((target) => pictures(shown, target, tables));
    return [future.assumption(), noticeList(notices), sums, drawn];
  }

  function update() {
    saving.clear();
    if (future.isChosen() && settings.element.reportValidity()) result.load(draw);
  }

  update();
  const heading = h("div", { class: "row apart top" }, h("h2", {}, "Forecast"), settings.element);
  return card(null, heading, future.element, result.element, saving.element);
}
