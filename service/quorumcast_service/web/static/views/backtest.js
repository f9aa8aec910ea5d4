// Backtests: starting one for a model, and showing the result of any.

import { backtestChart, errorByStepChart } from "../charts/forecasts.js";
import { distinct, rowsOf, where } from "../columns.js";
import { fill, h } from "../dom.js";
import { finder } from "../finder.js";
import { count } from "../format.js";
import { jobAddress } from "../routes.js";
import { actionButton, card, downloadButton, failure, field, muted } from "../widgets.js";
import { noticeList, numberInput, slot } from "../widgets.js";
import { follow, whyNoResult } from "./progress.js";
import { SCORE_COLUMNS, scoreTiles } from "./scores.js";

const wanted = new Set();

/** Have the model's page start a backtest when this training job leads to it. */
export const backtestAfterTraining = (job) => wanted.add(job.id);

const resultPath = (job) => `jobs/${job.id}/result`;
export const backtestScores = (api, job) => api.get(resultPath(job), { rows: false });

/** The recent backtests of a model's version, newest first. A deleted model's are not its own. */
async function backtestsOf(api, { name, version, created_at: created }) {
  const { items } = await api.get("jobs", { model: name, limit: 200 });
  const isLater = (job) => new Date(job.created_at) >= new Date(created);
  return items.filter((job) => job.kind === "backtest" && job.version === version && isLater(job));
}

/** Which version was tested, and on what. */
export function scope({ version, windows: { start, end } }) {
  const last = end.reduce((a, b) => (a > b ? a : b));
  const tested = version == null ? "" : ` of version ${version}`;
  return `backtest${tested}, on ${count(start.length, "window")} from ${start[0]} to ${last}`;
}

/** The scores and windows of one series, or of the only one. */
async function ownResult(api, job, id, target) {
  const result = await api.get(resultPath(job), { unique_id: id });
  const { rows, metrics, notices } = result;
  const charts = distinct(rows.target ?? [target]).map((each) =>
    backtestChart(where(rows, "target", each), each),
  );
  return [
    muted(
      id == null ? "The " : ["Series ", h("strong", {}, id), " alone, in the "],
      scope(result),
      ".",
    ),
    scoreTiles(metrics),
    h(
      "div",
      { class: "halves uneven" },
      h("div", { class: "stack" }, charts),
      errorByStepChart(result.by_step),
    ),
    noticeList(notices.filter((notice) => notice.code !== "columns_chosen")),
  ];
}

function downloads(api, job, total) {
  const outcome = slot();
  const button = (label, name, params) =>
    downloadButton(label, outcome, () =>
      api.download(`${job.model ?? job.id}-${name}.csv`, resultPath(job), params),
    );
  const buttons = [
    button("Download the backtest", "backtest", { format: "csv" }),
    total > 1 && button("Download each series' scores", "scores", { format: "csv", rows: false }),
  ];
  return [h("p", { class: "row" }, buttons), outcome.element];
}

/** The pooled scores, and every series with the worst first. One of them is shown in full. */
export async function backtestResult(api, job) {
  const all = await backtestScores(api, job);
  const series = rowsOf(all.by_series);
  if (series.length === 1) return [await ownResult(api, job), downloads(api, job, 1)];
  const own = slot();
  const show = (id) => own.load(() => ownResult(api, job, id));
  const choose = (id) => show(id).then(() => own.element.scrollIntoView({ block: "nearest" }));
  const name = {
    title: "Series",
    value: (row) => row.unique_id,
    cell: ({ unique_id: id }) => h("button", { class: "link", onclick: () => choose(id) }, id),
  };
  await show(series[0].unique_id);
  return [
    muted(`All ${count(series.length, "series", "series")} together, in the ${scope(all)}.`),
    scoreTiles(all.metrics),
    noticeList(
      all.notices.filter((notice) => notice.code === "series_skipped"),
      "warn",
    ),
    finder("Scores by series", [name, ...SCORE_COLUMNS], series),
    own.element,
    downloads(api, job, series.length),
  ];
}

async function resultOfShown(api, job, { shown, columns }) {
  const own = await ownResult(api, job, shown.unique_id, columns.roles.targets[0]).catch(
    (error) => {
      if (error.status !== 422) throw error;
      return muted("This series is not in the backtest: it was too short, or was added later.");
    },
  );
  const all = h("a", { href: jobAddress(job.id) }, "The scores of all series");
  return [own, job.series > 1 && h("p", {}, all), downloads(api, job, job.series)];
}

/** The latest backtest of the model's version, and a way to run another. */
export function backtestCard(api, model, resultOf = resultOfShown) {
  const place = h("div", { class: "stack" });
  const windows = numberInput(3, 1, 1000);

  async function show(job) {
    const ended = await follow(api, job, place);
    fill(
      place,
      ended.status === "succeeded" ? await resultOf(api, ended, model) : whyNoResult(ended),
    );
  }

  async function run() {
    const asked = { version: model.version, n_windows: windows.valueAsNumber };
    await show(await api.post(`${model.path}/backtest`, asked));
  }

  async function resume() {
    const [job] = await backtestsOf(api, model);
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
