// Backtests: starting one for a model, and showing the result of any.

import { backtestChart, errorByStepChart, levelsOf } from "../charts/forecasts.js";
import { distinct, where } from "../columns.js";
import { fill, h } from "../dom.js";
import { count, number, percent } from "../format.js";
import { actionButton, card, failure, field, muted, noticeList } from "../widgets.js";
import { numberInput, plainChoices, select, slot, tiles } from "../widgets.js";
import { follow, whyNoResult } from "./progress.js";

const wanted = new Set();

/** Have the model's page start a backtest when this training job leads to it. */
export const backtestAfterTraining = (job) => wanted.add(job.id);

function scores({ rows, metrics }) {
  const coverage = (level) => [
    `Inside the ${level}% interval`,
    percent(metrics[`coverage-${level}`]),
    `of the outcomes; ${level}% is ideal`,
  ];
  const ratio = metrics.mase / metrics.naive_mase;
  const against = `${percent(Math.abs(1 - ratio))} ${ratio <= 1 ? "less" : "more"}`;
  return tiles([
    [
      "Error against naive",
      Number.isFinite(ratio) ? against : "–",
      "than the last season or value",
    ],
    ["Error (MASE)", number(metrics.mase), `naive has ${number(metrics.naive_mase)}`],
    ...levelsOf(rows).map(coverage),
  ]);
}

/** With a `model`, the windows of its shown series; otherwise there is a choice of series. */
export async function backtestResult(api, job, model) {
  const path = `jobs/${job.id}/result`;
  const result = await api.get(path);
  const ids = distinct(result.rows.unique_id ?? []);
  const windows = h("div", { class: "stack" });

  function showWindows(id) {
    const rows = where(result.rows, "unique_id", id);
    if (!rows.step.length) return fill(windows, muted("This series was left out of the backtest."));
    const targets = distinct(rows.target ?? [model?.columns.roles.targets[0]]);
    return fill(
      windows,
      targets.map((target) => backtestChart(where(rows, "target", target), target)),
    );
  }

  showWindows(model ? model.shown.unique_id : ids[0]);
  const onchange = ({ target }) => showWindows(target.value);
  const picker =
    !model && ids.length > 1 && field("Series", select(plainChoices(ids), ids[0], { onchange }));
  const outcome = slot();
  const save = () => api.download(`${job.model ?? job.id}-backtest.csv`, path, { format: "csv" });
  const pooled = ids.length > 1 ? `, pooled over ${count(ids.length, "series", "series")}` : "";
  const scored = count(result.rows.y.filter((value) => value != null).length, "outcome");
  return [
    scores(result),
    muted(`Scored on ${scored}${pooled}.`),
    picker && h("div", { class: "row" }, picker),
    h("div", { class: "halves uneven" }, windows, errorByStepChart(result.by_step)),
    noticeList(result.notices.filter((notice) => notice.code !== "columns_chosen")),
    h("p", {}, actionButton("Download the backtest", outcome, save)),
    outcome.element,
  ];
}

export function backtestCard(api, model) {
  // A job does not say which version it backtested, so this tab remembers.
  const memory = `quorumcast.backtest ${model.name} ${model.version} ${model.created_at}`;
  const place = h("div", { class: "stack" });
  const windows = numberInput(3, 1, 1000);

  async function show(job) {
    const ended = await follow(api, job, place);
    fill(
      place,
      ended.status === "succeeded" ? await backtestResult(api, ended, model) : whyNoResult(ended),
    );
  }

  async function run() {
    const asked = { version: model.version, n_windows: windows.valueAsNumber };
    const job = await api.post(`${model.path}/backtest`, asked);
    sessionStorage.setItem(memory, job.id);
    await show(job);
  }

  async function resume() {
    const id = sessionStorage.getItem(memory);
    const job = id && (await api.find(`jobs/${id}`));
    if (job) await show(job);
    else if (wanted.delete(model.job)) await run();
  }

  const outcome = slot();
  const start = actionButton("Run backtest", outcome, run, { type: "submit" });
  start.ariaDisabled = "true";
  resume()
    .catch((error) => fill(place, failure(error)))
    .finally(() => (start.ariaDisabled = null));
  const about = muted("Trains again without the latest rows, then forecasts them.");
  const heading = h(
    "div",
    { class: "row apart top" },
    h("div", {}, h("h2", {}, "Backtest"), about),
    h("form", { class: "row" }, field("Windows", windows), start),
  );
  return card(null, heading, outcome.element, place);
}
