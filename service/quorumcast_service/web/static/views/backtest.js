// Backtests: starting one for a model, and showing the result of any.

import { backtestChart, errorByStepChart } from "../charts/forecasts.js";
import { distinct, where } from "../columns.js";
import { h } from "../dom.js";
import { finder } from "../finder.js";
import { count, fileName } from "../format.js";
import { jobAddress } from "../routes.js";
import { actionButton, card, downloadButton, field, muted } from "../widgets.js";
import { noticeList, slot } from "../widgets.js";
import { LABELS } from "../wording.js";
import { follow, isUnfinished, whyNoResult } from "./progress.js";
import { SCORE_COLUMNS, scoreTiles, WORST_FIRST, worstFirst } from "./scores.js";

const resultPath = (job) => `jobs/${job.id}/result`;
export const backtestScores = (api, job) => api.get(resultPath(job), { rows: false });

/** The newest backtest of a model's version, of any `status` unless one is given. */
async function newestBacktest(api, { name, version, created_at: created }, status) {
  const asked = { model: name, kind: "backtest", version, status, limit: 1 };
  const [job] = (await api.get("jobs", asked)).items;
  // One that ended before the version was made belongs to a deleted model of the same name.
  return job?.finished_at && new Date(job.finished_at) < new Date(created) ? undefined : job;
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
  const tested = { name: job.model ?? job.id, version: job.version };
  const button = (label, name, params) =>
    downloadButton(label, outcome, () =>
      api.download(`${fileName(tested, name)}.csv`, resultPath(job), params),
    );
  const buttons = [
    button("Download the backtest", "backtest", { format: "csv" }),
    total > 1 &&
      button("Download each series' scores", "backtest-scores", { format: "csv", rows: false }),
  ];
  return [h("p", { class: "row" }, buttons), outcome.element];
}

/** The pooled scores, and every series with the worst first. One of them is shown in full. */
export async function backtestResult(api, job) {
  const all = await backtestScores(api, job);
  const series = worstFirst(all.by_series);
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
    muted(`All series together, in the ${scope(all)}.`),
    scoreTiles(all.metrics),
    noticeList(
      all.notices.filter((notice) => notice.code === "series_skipped"),
      "warn",
    ),
    muted(WORST_FIRST),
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

/** The latest finished backtest of the model's version, and a way to run another. */
export function backtestCard(api, model, resultOf = resultOfShown) {
  const [result, outcome] = [slot(), slot()];
  outcome.element.classList.add("quiet");
  const progress = h("div", { class: "stack" });
  const windows = h("input", { type: "number", min: 1, max: 1000, placeholder: "Up to 3" });
  const show = (job) => result.load(async () => resultOf(api, job, model));

  /** The last result stays while a job runs, and if that job gives none. */
  async function awaitResult(job) {
    const ended = await follow(api, job, progress).finally(() => progress.replaceChildren());
    return ended.status === "succeeded" ? show(ended) : whyNoResult(ended);
  }

  async function run() {
    const asked = { version: model.version, n_windows: windows.valueAsNumber || undefined };
    outcome.element.replaceChildren();
    return awaitResult(await api.post(`${model.path}/backtest`, asked));
  }

  async function resume() {
    const newest = await newestBacktest(api, model);
    if (!newest || newest.status === "succeeded") return newest && show(newest);
    const finished = await newestBacktest(api, model, "succeeded");
    if (finished) show(finished);
    return isUnfinished(newest) ? awaitResult(newest) : !finished && whyNoResult(newest);
  }

  const start = actionButton("Run backtest", outcome, run, { type: "submit" });
  start.ariaDisabled = "true";
  outcome.load(resume).then(() => (start.ariaDisabled = null));
  windows.addEventListener("input", () => start.ariaDisabled || outcome.clear());
  const about = muted("Trains again without the latest rows, then forecasts them.");
  const heading = h(
    "div",
    { class: "row apart top" },
    h("div", {}, h("h2", {}, "Backtest"), about),
    h("form", { class: "row" }, field(LABELS.n_windows, windows), start),
  );
  return card(null, heading, progress, outcome.element, result.element);
}
